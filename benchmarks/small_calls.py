"""One row through an explainer that is kept, as a service calls it, beside what that call cannot avoid."""

from collections.abc import Iterator

import shap
from measuring import duration, print_table, seconds, table, with_labels
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBRegressor

import ferroshap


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


def main() -> None:
    print_table(["One row", "ferroshap", "For comparison"], lines())
