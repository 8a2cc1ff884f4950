"""PyTorch's tensors as NumPy arrays, and back. Only a caller who holds one has imported PyTorch."""

import sys
from dataclasses import dataclass
from typing import Any, Self

from ferroshap._types import Array


def is_tensor(data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get("torch"), "Tensor", ()))


def to_array(tensor: Any) -> Array:
    """Floats that NumPy lacks, such as bfloat16, become float32, which holds them all."""
    import torch

    tensor = tensor.detach().cpu()
    if tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float32, torch.float64):
        tensor = tensor.to(dtype=torch.float32)
    return tensor.numpy()


@dataclass(frozen=True)
class TensorForm:
    """Gives arrays the device of a tensor, and floats its dtype."""

    device: Any
    float_dtype: Any

    @classmethod
    def of(cls, tensor: Any) -> Self:
        return cls(tensor.device, tensor.dtype if tensor.is_floating_point() else None)

    def __call__(self, cells: Array) -> Any:
        import torch

        dtype = self.float_dtype if cells.dtype.kind == "f" else None
        # The copy is contiguous and in the machine's byte order, and the model may write into it.
        native = cells.astype(cells.dtype.newbyteorder("="), order="C")
        return torch.from_numpy(native).to(device=self.device, dtype=dtype)
