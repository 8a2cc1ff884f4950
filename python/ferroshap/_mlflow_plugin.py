"""The evaluator's entry point. MLflow imports it on every evaluation, so it imports nothing else."""

import inspect
from typing import Any

from mlflow.models.evaluation import ModelEvaluator

CALL_PARAMETERS = ("evaluators", "evaluator_config")


class FerroshapEvaluator(ModelEvaluator):
    """What MLflow runs for `evaluators="ferroshap"`. It makes a new one for each evaluation."""

    name = "ferroshap"

    def __init__(self) -> None:
        self._call = _users_call()

    @classmethod
    def can_evaluate(cls, *, model_type: str | None, **_: Any) -> bool:
        return model_type in ("classifier", "regressor", "explain")

    def evaluate(self, **arguments: Any) -> Any:
        from ferroshap.mlflow._evaluator import evaluate

        return evaluate(call=self._call, **arguments)


def _users_call() -> dict[str, Any]:
    """`evaluators` and `evaluator_config` as the user passed them, or nothing if that call is not found.

    MLflow tells a plugin neither whether it was named nor what the built-in evaluators were told. Reading
    the running call relies only on the public names of a function and of two parameters, and patches nothing.
    """
    frame = inspect.currentframe()
    while frame is not None:
        is_evaluate = frame.f_code.co_name == "evaluate" and frame.f_globals.get("__name__", "").startswith("mlflow.")
        if is_evaluate and all(name in frame.f_locals for name in CALL_PARAMETERS):
            return {name: frame.f_locals[name] for name in CALL_PARAMETERS}
        frame = frame.f_back
    return {}
