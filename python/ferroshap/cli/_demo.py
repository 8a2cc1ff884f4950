"""The whole job on data that ships with scikit-learn: Wolberg, Street and Mangasarian's breast cancer table."""

import logging
import os
import warnings
from pathlib import Path

import ferroshap

EXPERIMENT = "ferroshap demo"


def run_demo(folder: Path) -> tuple[ferroshap.Explanation, str]:
    """Return the explanation, read back from the run, and the URI of the store."""
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    import mlflow
    from sklearn.datasets import load_breast_cancer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import train_test_split

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    logging.getLogger("mlflow.ferroshap").setLevel(logging.WARNING)
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    store = f"sqlite:///{folder.as_posix()}/mlflow.db"
    mlflow.set_tracking_uri(store)
    if mlflow.get_experiment_by_name(EXPERIMENT) is None:
        mlflow.create_experiment(EXPERIMENT, (folder / "artifacts").as_uri())
    mlflow.set_experiment(EXPERIMENT)

    table = load_breast_cancer(as_frame=True).frame
    train, test = train_test_split(table, test_size=0.4, random_state=0)
    model = RandomForestClassifier(200, random_state=0).fit(train.drop(columns="target"), train["target"])
    with mlflow.start_run() as run, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="mlflow|sklearn")
        logged = mlflow.sklearn.log_model(
            model, "model", serialization_format="cloudpickle", pip_requirements=["scikit-learn"]
        )
        mlflow.models.evaluate(
            logged.model_uri,
            test,
            targets="target",
            model_type="classifier",
            evaluators=["classifier", "ferroshap"],
            evaluator_config={"ferroshap": {"ignore_exceptions": False}},
        )
    return ferroshap.mlflow.load_explanation(run.info.run_id), store
