import mlflow
import pytest


@pytest.fixture(autouse=True)
def _tracked(store):
    """Every test here tracks to a SQLite store."""


@pytest.fixture
def logged(boosted):
    with mlflow.start_run():
        return mlflow.xgboost.log_model(boosted[0].get_booster(), "model", pip_requirements=[])
