"""What an evaluation explains: which model, on which rows, for which class."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ferroshap import Explainer, Explanation
from ferroshap.errors import InputError
from ferroshap.mlflow import LoggedModel
from ferroshap.mlflow._classes import Classes
from ferroshap.mlflow._config import Config
from ferroshap.mlflow._explainer_model import Service
from ferroshap.mlflow._inner_model import check_reproduces, inner_model
from ferroshap.mlflow._pacing import explain_enough
from ferroshap.mlflow._rows import cells_behind, take, with_cells

#: What MLflow calls the columns of an array that came without `feature_names`.
MADE_UP_NAME = re.compile(r"feature_\d+")


@dataclass(frozen=True)
class Subject:
    explainer: Explainer
    #: All of the dataset's rows, with the columns that the model takes.
    rows: Any
    #: The names of an array's columns.
    names: list[str] | None
    #: The `y` and `offset` of every row, as far as they are needed.
    per_row: dict[str, Any]
    classes: Classes

    @classmethod
    def of(cls, pyfunc: Any, dataset: Any, config: Config, model_type: str, predictions: str | None) -> Self:
        logged = LoggedModel.of(pyfunc, model_type=model_type, predictions=predictions)
        if config.model is not None:
            logged = replace(logged, model=inner_model(pyfunc, config.model))
        data, names = dataset.features_data, [str(name) for name in dataset.feature_names]
        given = logged.conform(data)
        logged, classes = _with_classes(logged, given, dataset, config, model_type, predictions)

        per_row = {}
        if config.offset is not None:
            per_row["offset"] = _offsets(config.offset, data, names)
        if config.options.get("output") == "loss":
            per_row["y"] = classes.as_known_to(logged.model, _targets(dataset), given)

        rows, background = given, logged.conform(config.background)
        if isinstance(config.offset, str):
            rows, background = (_without(config.offset, table, names) for table in (rows, background))
            names = [name for name in names if name != config.offset]
        is_frame = isinstance(rows, pd.DataFrame)
        options = config.options if is_frame else {"feature_names": _array_names(logged, names)} | config.options
        explainer = Explainer(logged.model, background, **options)
        if is_frame:
            rows = rows[explainer.columns_among(rows.columns)]
        if config.model is not None:
            check_reproduces(pyfunc.predict(given.copy()), logged.model, rows, predictions, per_row.get("offset"))
        array_names = None if is_frame else [str(name) for name in options["feature_names"]]
        return cls(explainer.with_background_from(rows), rows, array_names, per_row, classes)

    def explain(self, config: Config) -> tuple[Explanation, Any]:
        """The explanation of as many rows as `config` allows, and the cells of those rows."""
        result = explain_enough(self._explain_at, len(self.rows), config)
        cells = cells_behind(result, self.rows, self.names)
        return self.classes.applied(with_cells(result, cells)), cells

    def service(self, config: Config) -> Service:
        """What `log_explainer` serves: the same values, for the same class."""
        if not self.per_row:
            return Service(self.explainer, classes=self.classes)
        if "y" in self.per_row or not isinstance(config.offset, str) or not isinstance(self.rows, pd.DataFrame):
            raise InputError(
                "log_explainer cannot serve the loss, or an offset that is not a frame's column; "
                "call ferroshap.mlflow.log_explainer with the columns' names as y= and offset="
            )
        return Service(self.explainer, per_row={"offset": config.offset}, classes=self.classes)

    def _explain_at(self, positions: Any) -> Explanation:
        per_row = {name: entries[positions] for name, entries in self.per_row.items()}
        return self.explainer(take(self.rows, positions), **per_row)


def _with_classes(
    logged: LoggedModel, rows: Any, dataset: Any, config: Config, model_type: str, predictions: str | None
) -> tuple[LoggedModel, Classes]:
    if model_type != "classifier" and config.label_list is None and config.pos_label is None:
        return logged, Classes()
    targets = None if model_type == "regressor" else dataset.labels_data
    classes = Classes.of(logged.model, config.label_list, targets, config.pos_label)
    if model_type != "classifier":
        return logged, classes
    logged = logged.as_classifier(rows, classes.labels)
    return logged, classes.with_scores(logged.scores, predictions)


def _targets(dataset: Any) -> Any:
    if dataset.labels_data is None:
        raise InputError("output='loss' needs each row's label; pass targets= to evaluate")
    return dataset.labels_data


def _offsets(offset: Any, data: Any, names: list[str]) -> Any:
    """An offset for each row of `data`, from an array or from the column of that name."""
    if isinstance(offset, str):
        if offset not in names:
            raise InputError(f"offset names the column {offset!r}, which the data lacks")
        return pd.DataFrame(data).iloc[:, names.index(offset)].to_numpy()
    if isinstance(offset, pd.Series) and isinstance(data, pd.DataFrame):
        is_shuffled = len(offset) == len(data) and offset.index.is_unique and data.index.isin(offset.index).all()
        offset = offset.loc[data.index] if is_shuffled else offset
    offsets = np.asarray(offset)
    if offsets.shape[:1] != (len(data),):
        raise InputError(f"offset must have an entry for each of the {len(data):,} rows, not the shape {offsets.shape}")
    return offsets


def _without(column: str, table: Any, names: list[str]) -> Any:
    """`table` without a column of the dataset, whose columns have these `names`. A background may lack it already."""
    if isinstance(table, pd.DataFrame):
        return table.drop(columns=[column], errors="ignore")
    has_column = isinstance(table, np.ndarray) and table.shape[-1] == len(names)
    return np.delete(table, names.index(column), axis=-1) if has_column else table


def _array_names(logged: LoggedModel, names: list[str]) -> list[str]:
    """The names that the user gave, or else the model's own, or else those that MLflow made up."""
    if not all(MADE_UP_NAME.fullmatch(name) for name in names):
        return names
    return Explainer(logged.model).feature_names or names
