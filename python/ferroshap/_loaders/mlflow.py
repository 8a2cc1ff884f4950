"""An MLflow model, in the form that can be explained best."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ferroshap.errors import InputError, ModelError, StorageError, listing

KNOWN_FLAVORS = {"sklearn", "xgboost", "lightgbm", "catboost"}
LABEL_CHECK_ROWS = 200


@dataclass(frozen=True)
class LoggedModel:
    #: What to pass to `Explainer`: the library's own model, or else a function around the pyfunc.
    model: Any
    #: The signature's named input columns.
    inputs: list[Any]

    @classmethod
    def of(cls, pyfunc: Any, *, is_classifier: bool = False, predictions: str | None = None) -> Self:
        """`pyfunc` is a loaded model or its URI. `predictions` picks one column of a model's output."""
        if isinstance(pyfunc, str):
            pyfunc = _load(pyfunc)
        metadata = getattr(pyfunc, "metadata", None)
        schema = metadata and metadata.get_input_schema()
        inputs = schema.inputs if schema and schema.has_input_names() and not schema.is_tensor_spec() else []
        # A model that runs in a server of its own has flavors too, but no implementation in this process.
        is_local = hasattr(getattr(pyfunc, "_model_impl", None), "get_raw_model")
        if metadata and is_local and KNOWN_FLAVORS & set(metadata.flavors):
            return cls(pyfunc.get_raw_model(), inputs)
        return cls(_Predictor(pyfunc, is_classifier, predictions), inputs)

    @property
    def columns(self) -> list[str]:
        return [str(column.name) for column in self.inputs]

    def conform(self, rows: Any) -> Any:
        """The signature's columns in its order, which the pyfunc would see to but the raw model does not."""
        import pandas as pd

        if not self.inputs or not isinstance(rows, pd.DataFrame):
            return rows
        own = {str(column): column for column in rows.columns}
        if missing := [column.name for column in self.inputs if column.required and str(column.name) not in own]:
            raise InputError(f"the rows lack {listing(missing)}, which the model's signature requires")
        return rows[[own[name] for name in self.columns if name in own]]

    def output_for(self, rows: Any) -> str:
        """The `output` option that says what the model gives. A classifier's labels are refused."""
        if not (isinstance(self.model, _Predictor) and self.model.is_classifier):
            return "auto"
        found = self.model(rows[:LABEL_CHECK_ROWS].copy())
        if found.dtype.kind != "f" or (found.size == len(found) and (found == found.round()).all()):
            raise ModelError("this classifier returns labels, which cannot be explained; make it return probabilities")
        return "probability" if found.min() >= 0 and found.max() <= 1 else "raw"

    def dtypes(self) -> dict[str, Any]:
        """The NumPy dtype of each plain column of the signature."""
        return {str(column.name): column.type.to_numpy() for column in self.inputs if hasattr(column.type, "to_numpy")}


@dataclass(frozen=True)
class _Predictor:
    pyfunc: Any
    is_classifier: bool
    column: str | None

    def __call__(self, rows: Any) -> Any:
        import pandas as pd

        found = self.pyfunc.predict(rows)
        found = pd.DataFrame(found) if isinstance(found, dict) else found
        if isinstance(found, pd.DataFrame):
            scores = found.select_dtypes("floating")
            if self.is_classifier and scores.shape[1]:
                found = scores
            elif self.column in found:
                found = found[self.column]
        found = np.asarray(found)
        is_binary = self.is_classifier and found.dtype.kind == "f" and found.shape[1:] == (2,)
        return found[:, 1] if is_binary and np.allclose(found.sum(axis=1), 1, atol=1e-4) else found


def _load(uri: str) -> Any:
    import mlflow

    try:
        return mlflow.pyfunc.load_model(uri)
    except (mlflow.MlflowException, OSError) as error:
        raise StorageError(f"MLflow could not load the model {uri}: {error}") from error
