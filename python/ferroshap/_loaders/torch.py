"""PyTorch's modules, which are run as they are for inference and left as they were found."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from ferroshap._data.table import Table, is_a
from ferroshap._data.tensors import TensorForm, is_tensor, to_array
from ferroshap._model.coding import Coding
from ferroshap._types import Array
from ferroshap.errors import ModelError

#: A module gets sparse rows filled in, this many cells at a time.
DENSE_CELLS = 1 << 22
#: One thread must not put a module back into training while another runs it.
_MODE_LOCK = threading.RLock()


def as_function(source: Any) -> Any:
    """A function of rows in place of a module. Anything else stays, as does a module with a `predict` of its own."""
    has_predict = hasattr(source, "predict") or hasattr(source, "predict_proba")
    return Forward(source) if is_a(source, "torch.nn", "Module") and not has_predict else source


@dataclass(frozen=True, eq=False)
class Forward:
    module: Any

    def __call__(self, batch: Any) -> Array:
        """`batch` is a tensor, an array of any shape or a table."""
        if is_tensor(batch):
            return self.run(self.tensor(to_array(batch)))
        if isinstance(batch, np.ndarray):
            return self.run(self.tensor(batch))
        table = Table.of(batch)
        if table.kind == "sparse":
            step = max(1, DENSE_CELLS // table.width)
            parts = (table.cells[start : start + step] for start in range(0, len(table), step))
            return np.concatenate([self(part.toarray()) for part in parts])
        numbers = table.plain()
        return self(Coding()(table, {}) if numbers is None else numbers)

    def tensor(self, cells: Array) -> Any:
        """On the module's device and in its dtype. Whole numbers stay whole if it has embeddings to look them up."""
        import torch

        held = chain(self.module.parameters(), self.module.buffers())
        first = next((tensor for tensor in held if tensor.is_floating_point()), None)
        embeddings = torch.nn.Embedding, torch.nn.EmbeddingBag
        if cells.dtype.kind in "iu" and any(isinstance(layer, embeddings) for layer in self.module.modules()):
            cells = cells.astype(np.int64)
        elif cells.dtype.kind != "f":
            cells = _as_floats(cells)
        return TensorForm("cpu", None)(cells) if first is None else TensorForm.of(first)(cells)

    def run(self, *tensors: Any, **named: Any) -> Array:
        import torch

        try:
            with _evaluating(self.module), torch.no_grad():
                found = self.module(*tensors, **named)
        except (IndexError, RuntimeError, ValueError) as error:
            given = ", ".join(f"{tensor.dtype} shaped {tuple(tensor.shape)}" for tensor in (*tensors, *named.values()))
            raise ModelError(f"the module failed on a batch of {given}: {error}") from error
        found = getattr(found, "logits", found)
        if not is_tensor(found):
            raise ModelError(
                f"the module returned a {type(found).__name__}; wrap it in a module that returns one tensor, "
                "shaped (batch,) or (batch, outputs)"
            )
        return to_array(found)


def _as_floats(cells: Array) -> Array:
    try:
        return cells.astype(float)
    except (TypeError, ValueError) as error:
        raise ModelError(f"a module takes only numbers ({error}); pass a function that encodes the rows") from None


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Each layer gets its own mode back, since some may have been frozen while others train."""
    with _MODE_LOCK:
        modes = [(layer, layer.training) for layer in module.modules()]
        module.eval()
        try:
            yield
        finally:
            for layer, was_training in modes:  # Parents come first, and set their children too.
                if layer.training != was_training:
                    layer.train(was_training)
