"""The evaluator's entry point. MLflow imports it on every evaluation, so it imports nothing else."""

from typing import Any

from mlflow.models.evaluation import ModelEvaluator


class FerroshapEvaluator(ModelEvaluator):
    name = "ferroshap"

    @classmethod
    def can_evaluate(cls, *, model_type: str | None, **_: Any) -> bool:
        return model_type in ("classifier", "regressor", "explain")

    def evaluate(self, **arguments: Any) -> Any:
        from ferroshap.mlflow._evaluator import evaluate

        return evaluate(**arguments)
