"""One row through an explainer that is kept, as a service calls it, beside what that call cannot avoid."""

from collections.abc import Iterator
from typing import Any

import mlflow
import pandas as pd
import shap
from measuring import duration, print_table, seconds, table, with_labels
from services import in_run, tracked_folder
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBRegressor

import ferroshap


class Echo(mlflow.pyfunc.PythonModel):
    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        return model_input


def served(explainer: ferroshap.Explainer, row: Any) -> list[str]:
    """Beside a model with the same signature that does nothing."""
    with tracked_folder():
        logged = in_run(lambda: ferroshap.mlflow.log_explainer(explainer, example=row, pip_requirements=[]))
        echo = in_run(
            lambda: mlflow.pyfunc.log_model(
                "echo", python_model=Echo(), signature=logged.signature, pip_requirements=[]
            )
        )
        own, other = (mlflow.pyfunc.load_model(model.model_uri) for model in (logged, echo))
    return [
        duration(seconds(lambda: own.predict(row))),
        f"MLflow alone {duration(seconds(lambda: other.predict(row)))}",
    ]


def lines() -> Iterator[list[str]]:
    X, y = table(5000, 14)
    labelled = with_labels(X, 4)
    one_hot = make_column_transformer((OneHotEncoder(), list(range(4))), remainder="passthrough", sparse_threshold=0)
    pipeline, boosted, linear = make_pipeline(one_hot, XGBRegressor()), XGBRegressor().fit(X, y), Ridge().fit(X, y)
    steps, by_shap = pipeline.fit(labelled, y)[0], shap.LinearExplainer(linear, X[:100])
    for name, explainer, row, other_name, other in [
        ("One-hot Pipeline", ferroshap.Explainer(pipeline), labelled[:1], "`transform`", steps.transform),
        ("Linear model", ferroshap.Explainer(linear, X[:100]), X[:1], "shap", by_shap),
        ("XGBoost, a frame", ferroshap.Explainer(boosted), X[:1], "`predict`", boosted.predict),
    ]:
        yield [name, duration(seconds(lambda: explainer(row))), f"{other_name} {duration(seconds(lambda: other(row)))}"]
    explainer, record = ferroshap.Explainer(boosted), X.iloc[0].to_dict()
    yield ["XGBoost, a dict", duration(seconds(lambda: explainer(record))), ""]
    yield ["XGBoost, served", *served(explainer, X[:1])]
    with_categories = XGBRegressor(enable_categorical=True).fit(labelled, y)
    yield ["XGBoost with categories, served", *served(ferroshap.Explainer(with_categories), labelled[:1])]


def main() -> None:
    print_table(["One row", "ferroshap", "For comparison"], lines())
