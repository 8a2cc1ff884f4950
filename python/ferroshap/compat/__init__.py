"""shap's `TreeExplainer` and `KernelExplainer`: its calls and its shapes, over `ferroshap.Explainer`."""

from ferroshap.compat._kernel import KernelExplainer
from ferroshap.compat._tree import TreeExplainer

__all__ = ["KernelExplainer", "TreeExplainer"]
