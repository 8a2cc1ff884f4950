"""Short ways to log and evaluate models in MLflow."""

from pathlib import Path

import mlflow

import ferroshap

PICKLED = {"pip_requirements": [], "serialization_format": "cloudpickle"}


def evaluate(model, X, config=None, **arguments):
    """The result, the run and the logged explanation, if there is one."""
    arguments = {"model_type": "explain", "evaluators": "ferroshap", "evaluator_config": config} | arguments
    with mlflow.start_run() as run:
        result = mlflow.models.evaluate(model, X, **arguments)
    explanation = ferroshap.mlflow.load_explanation(run.info.run_id) if "shap_values" in result.artifacts else None
    return result, mlflow.get_run(run.info.run_id), explanation


def log_sklearn(model, **arguments):
    with mlflow.start_run():
        return mlflow.sklearn.log_model(model, "model", **PICKLED, **arguments).model_uri


def log_function(function, inside=None, **arguments):
    """The URI of a custom pyfunc, which holds the model `inside`."""

    class Custom(mlflow.pyfunc.PythonModel):
        def __init__(self):
            self.inside = inside

        def predict(self, context, model_input):
            return function(model_input)

    with mlflow.start_run():
        return mlflow.pyfunc.log_model("model", python_model=Custom(), pip_requirements=[], **arguments).model_uri


def uploaded(run, folder):
    """The contents of a run's artifacts, by file name."""
    folder = Path(mlflow.artifacts.download_artifacts(run_id=run.info.run_id, dst_path=str(folder)))
    return {path.name: path.read_bytes() for path in folder.rglob("*.*")}


def curved(rows):
    """A black box whose values are no copy of its rows."""
    return rows["a"] * rows["b"]
