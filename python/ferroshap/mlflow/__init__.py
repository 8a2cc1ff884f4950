"""Explanations in MLflow's experiment tracking."""

from ferroshap._loaders.mlflow import LoggedModel
from ferroshap.mlflow._comparison import Comparison, compare_runs
from ferroshap.mlflow._explainer_model import log_explainer
from ferroshap.mlflow._reading import load_explanation
from ferroshap.mlflow._writing import log_explanation, log_importance

__all__ = [
    "Comparison",
    "LoggedModel",
    "compare_runs",
    "load_explanation",
    "log_explainer",
    "log_explanation",
    "log_importance",
]
