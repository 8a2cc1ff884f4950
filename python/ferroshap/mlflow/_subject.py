"""What an evaluation explains: which model, on which rows, for which class."""

from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from ferroshap import Explainer, Explanation
from ferroshap._loaders.mlflow import LoggedModel
from ferroshap.mlflow._classes import Classes
from ferroshap.mlflow._config import Config
from ferroshap.mlflow._inner_model import check_reproduces, inner_model
from ferroshap.mlflow._pacing import explain_enough
from ferroshap.mlflow._rows import cells_behind, take, with_cells


@dataclass(frozen=True)
class Subject:
    explainer: Explainer
    #: All of the dataset's rows, with the columns that the model takes.
    rows: Any
    names: list[str]
    classes: Classes

    @classmethod
    def of(cls, pyfunc: Any, dataset: Any, config: Config, model_type: str, predictions: str | None) -> Self:
        logged = LoggedModel.of(pyfunc, model_type=model_type, predictions=predictions)
        if config.model is not None:
            logged = replace(logged, model=inner_model(pyfunc, config.model))
        given = logged.conform(dataset.features_data)

        classes = Classes()
        if model_type == "classifier" or config.label_list is not None or config.pos_label is not None:
            targets = None if model_type == "regressor" else dataset.labels_data
            classes = Classes.of(logged.model, config.label_list, targets, config.pos_label)
        if model_type == "classifier":
            logged = logged.as_classifier(given, classes.labels)
            classes = classes.with_scores(logged.scores, predictions)

        explainer = Explainer(logged.model, logged.conform(config.background), **config.options)
        rows = given[explainer.columns_among(given.columns)] if isinstance(given, pd.DataFrame) else given
        if config.model is not None:
            check_reproduces(pyfunc.predict(given.copy()), logged.model, rows, predictions)
        return cls(explainer.with_background_from(rows), rows, [str(name) for name in dataset.feature_names], classes)

    def explain(self, config: Config) -> tuple[Explanation, Any]:
        """The explanation of as many rows as `config` allows, and the cells of those rows."""
        result = explain_enough(lambda positions: self.explainer(take(self.rows, positions)), len(self.rows), config)
        if isinstance(self.rows, pd.DataFrame):
            cells = cells_behind(result, self.rows)
            return self.classes.applied(with_cells(result, cells)), cells
        own_names = self.explainer.feature_names
        cells = cells_behind(result, self.rows, own_names or [f"x{at}" for at in range(len(self.names))])
        result = with_cells(result, cells)
        if not own_names and not result.groups:
            result = replace(result, feature_names=self.names)
        return self.classes.applied(result), cells
