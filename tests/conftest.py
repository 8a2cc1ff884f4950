import os
import sys

os.environ |= {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MPLBACKEND": "agg",
    "PYSPARK_PYTHON": sys.executable,
    "SPARK_LOCAL_IP": "127.0.0.1",
}

import pytest
from support import mixed_frame, numeric


@pytest.fixture(scope="session")
def boosted():
    """An XGBoost regressor and its frame of five numeric columns."""
    import pandas as pd
    from xgboost import XGBRegressor

    X, y = numeric()
    X = pd.DataFrame(X, columns=list("abcde"))
    return XGBRegressor(n_estimators=10, max_depth=4, n_jobs=1).fit(X, y), X


@pytest.fixture(scope="session")
def labelled():
    """A three-class LightGBM model, and its frame with categories and gaps."""
    import numpy as np
    from lightgbm import LGBMClassifier
    from support import classes

    X, y = mixed_frame()
    X.loc[::9, "b"] = np.nan
    labels = np.array(["low", "mid", "top"])[classes(y)]
    return LGBMClassifier(n_estimators=8, num_leaves=8, verbose=-1, n_jobs=1).fit(X, labels), X


@pytest.fixture(scope="session")
def database(tmp_path_factory):
    return tmp_path_factory.mktemp("mlflow")


@pytest.fixture
def store(database, monkeypatch):
    """Tracking goes to a SQLite store."""
    import mlflow

    uri = f"sqlite:///{database}/mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    mlflow.set_tracking_uri(uri)
    if mlflow.get_experiment_by_name("tests") is None:
        mlflow.create_experiment("tests", (database / "artifacts").as_uri())
    mlflow.set_experiment("tests")
    yield uri
    mlflow.end_run()
