"""A model as the methods see it, whichever library made it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ferroshap import core
from ferroshap._data.table import Table
from ferroshap._types import Array, Floats
from ferroshap.errors import InputError, ModelError

CHECKED_ROWS = 8
#: Libraries that add up leaves in float32 are this far from the exact sum.
CHECK_TOLERANCE = 2e-5


@dataclass(frozen=True)
class Linear:
    """Coefficients shaped (columns, outputs), and an intercept for each output."""

    coefficients: Floats
    intercepts: Floats


@dataclass(frozen=True)
class Link:
    """How margins become probabilities."""

    kind: str
    scale: float = 1.0

    def __call__(self, margins: Floats) -> Floats:
        from scipy.special import expit, softmax

        return softmax(margins, axis=1) if self.kind == "softmax" else expit(self.scale * margins)


@dataclass(kw_only=True)
class Model:
    #: Trees, coefficients, or a black box: a function from a `Table` to an array of (rows, outputs).
    engine: core.Ensemble | Linear | Callable[[Table], Floats]
    #: Turns the model's columns into the engine's float array or CSR matrix.
    encode: Callable[[Table], Any] = lambda table: table
    #: The model's column behind each of the engine's, unless they are the same.
    sources: Array | None = None
    #: What a cell that a sparse matrix does not store stands for.
    absent: float = 0.0
    names: list[str] | None = None
    width: int | None = None
    #: How the library spells a column's name.
    spell: Callable[[str], str] = str
    output: str = "raw"
    output_names: list[str] | None = None
    #: Which of the engine's outputs count. A binary classifier keeps its positive class.
    kept_outputs: slice = field(default_factory=lambda: slice(None))
    link: Link | None = None
    applies_link: bool = False
    #: Compares the engine with the library on a few rows. It is dropped once it has passed.
    check: Callable[[Table], None] | None = None
    note: str | None = None

    def order_of(self, table: Table, what: str) -> list[int] | None:
        """Where each of the model's columns is in `table`, or `None` if they are in place."""
        if self.names and table.kind == "frame":
            order = table.match(self.names, what, "the model", self.spell)
            return None if order == sorted(order) else order
        if not table.width or self.width not in (None, table.width):
            raise InputError(f"{what} has {table.width} columns, but the model takes {self.width or 'at least one'}")
        return None

    def prepare(self, table: Table) -> Any:
        """Encode rows, and on first use check the loaded model on some of them."""
        if not len(table):
            return np.empty((0, table.width if self.sources is None else len(self.sources)))
        matrix = self.encode(table)
        if check := self.check:
            check(table.rows(slice(None, None, -(-len(table) // CHECKED_ROWS))))
            self.check = None
        return matrix

    def rows(self, matrix: Any) -> Any:
        """An encoded matrix as the core takes it."""
        if isinstance(matrix, np.ndarray):
            return matrix
        parts = [(matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, np.float64)]
        return *(np.ascontiguousarray(part, kind) for part, kind in parts), matrix.shape[1], self.absent

    def margins(self, matrix: Any, threads: int | None = 1) -> Floats:
        """The additive output of trees or coefficients."""
        if isinstance(self.engine, Linear):
            return matrix @ self.engine.coefficients + self.engine.intercepts
        assert isinstance(self.engine, core.Ensemble)
        return self.engine.predict(self.rows(matrix), threads=threads)

    def name_outputs(self, count: int) -> list[str]:
        if self.output_names and len(self.output_names) == count:
            return list(self.output_names)
        return ["output"] if count == 1 else [str(at) for at in range(count)]

    def name_classes(self, classes: Sequence[Any] | None) -> None:
        """Name the outputs after a classifier's classes."""
        if classes is not None and len(classes):
            self.output_names = [str(label) for label in (classes[1:] if len(classes) == 2 else classes)]

    def check_against(self, predict: Callable[[Table, Any], Any]) -> None:
        """Arrange the check with the library's own additive output for a table and its encoding."""

        def check(table: Table) -> None:
            matrix = self.encode(table)
            ours = self.margins(matrix)
            theirs = np.asarray(predict(table, matrix), dtype=float)
            allowed = CHECK_TOLERANCE * (np.abs(ours).max() + self._magnitude(matrix))
            if theirs.size != ours.size or not np.abs(ours - theirs.reshape(ours.shape)).max() <= allowed:
                raise ModelError(
                    f"ferroshap reads this model as predicting {ours.ravel()[:3]}, but its library predicts "
                    f"{theirs.ravel()[:3]}. This release of the library may store models in a new way; "
                    "pass its predict function as the model instead"
                )

        self.check = check

    def _magnitude(self, matrix: Any) -> float:
        """The size of a prediction's terms, which sets its rounding even where they cancel."""
        if isinstance(self.engine, Linear):
            return float((abs(matrix) @ np.abs(self.engine.coefficients) + np.abs(self.engine.intercepts)).max())
        assert isinstance(self.engine, core.Ensemble)
        return self.engine.magnitude


def from_ensemble(ensemble: core.Ensemble) -> tuple[Model, dict[str, Any]]:
    """A model with what its file's header says, and that header."""
    header = json.loads(ensemble.header)
    link = header["link"] and Link(**header["link"])
    model = Model(engine=ensemble, names=header["feature_names"] or None, width=ensemble.columns, link=link)
    if model.names and not len(set(model.names)) == len(model.names) == model.width:
        raise ModelError(f"the model is damaged: it does not give each of its {model.width} columns one name")
    if link and link.kind == "softmax" and len(ensemble.base) == 2:
        model.kept_outputs = slice(1, 2)
    model.name_classes(header["classes"])
    return model, header


def library_of(model: Any) -> str | None:
    """The package whose `predict` the model uses. A subclass that overrides it is not that library's."""
    owners = [
        next((kind for kind in type(model).__mro__ if name in vars(kind)), None)
        for name in ("predict", "predict_proba", "decision_function")
    ]
    packages = {owner.__module__.partition(".")[0] for owner in owners if owner}
    return packages.pop() if len(packages) == 1 else None


def fitted_names(model: Any) -> list[str] | None:
    """The column names that a scikit-learn style model saw in training."""
    names = getattr(model, "feature_names_in_", None)
    return None if names is None else [str(name) for name in names]
