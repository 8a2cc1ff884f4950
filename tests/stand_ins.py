"""The little of PyTorch and transformers that ferroshap uses, so that its tests run where they are not installed."""

import sys
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace

import numpy as np


class Tensor:
    def __init__(self, cells, device="cpu"):
        self.cells, self.device, self.dtype, self.shape, self.ndim = cells, device, cells.dtype, cells.shape, cells.ndim

    def __len__(self):
        return len(self.cells)

    def is_floating_point(self):
        return self.dtype.kind == "f"

    def to(self, device=None, dtype=None):
        return Tensor(self.cells if dtype is None else self.cells.astype(dtype), device or self.device)

    def detach(self):
        return self

    def cpu(self):
        return self.to("cpu")

    def numpy(self):
        assert self.device == "cpu"
        return self.cells


class Module:
    """Applies a function to arrays, and lists the state in which it was called."""

    def __init__(self, function, weight=None, layers=()):
        self.function, self.layers, self.training, self.calls = function, layers, True, []
        self.weight = weight or Tensor(np.ones(1, np.float32))

    def modules(self):
        return [self, *self.layers]

    def parameters(self):
        return [self.weight]

    def buffers(self):
        return []

    def train(self, mode):
        for layer in self.modules():
            layer.training = mode

    def eval(self):
        self.train(False)

    def __call__(self, *tensors, **named):
        first = (*tensors, *named.values())[0]
        is_training = any(layer.training for layer in self.modules())
        self.calls.append((first.dtype, first.device, is_training, sys.modules["torch"].has_gradients))
        return Tensor(self.function(first.cells), self.weight.device)


class Embedding(Module):
    pass


def install_torch(monkeypatch):
    torch, nn = ModuleType("torch"), ModuleType("torch.nn")

    @contextmanager
    def no_grad():
        torch.has_gradients = False
        yield
        torch.has_gradients = True

    vars(nn).update(Module=Module, Embedding=Embedding, EmbeddingBag=Embedding)
    vars(torch).update(nn=nn, Tensor=Tensor, from_numpy=Tensor, no_grad=no_grad, has_gradients=True)
    vars(torch).update(float16=np.float16, float32=np.float32, float64=np.float64)
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setitem(sys.modules, "torch.nn", nn)


class Tokenizer:
    """Each word's number is its worth. Unknown words are worth nothing."""

    mask_token, pad_token, model_max_length = "<hidden>", "<pad>", 6

    def __call__(self, texts, **_):
        worths = {"good": 2, "bad": -3, self.mask_token: 1}
        rows = [[worths.get(word, 0) for word in text.split()] for text in texts]
        length = max(1, *map(len, rows))
        return {"input_ids": np.array([row + [0] * (length - len(row)) for row in rows])}


def text_pipeline(labels, problem_type=None, kind="TextClassificationPipeline"):
    """The logit of label `k` is `k` times the sum of the words' worths."""
    model = Module(lambda ids: np.outer(ids.sum(axis=1), range(len(labels))).astype(float), layers=[Embedding(None)])
    model.config = SimpleNamespace(
        problem_type=problem_type, num_labels=len(labels), id2label=dict(enumerate(labels)), pad_token_id=0
    )
    return type(kind, (), {"__module__": "transformers.pipelines.stand_in", "model": model, "tokenizer": Tokenizer()})()
