"""An explainer as an MLflow model that serves attributions."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import metadata
from os import PathLike
from typing import Any

import mlflow
import numpy as np
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Schema

from ferroshap import Explainer, __version__
from ferroshap.errors import InputError, listing
from ferroshap.mlflow._classes import Classes
from ferroshap.mlflow._entry import logger, tracking
from ferroshap.mlflow._form import Form
from ferroshap.mlflow._rows import as_table

#: The modules that a pickled explainer may need.
MODULES = ("cloudpickle", "numpy", "pandas", "sklearn", "xgboost", "lightgbm", "catboost")
#: MLflow credits a new model with the run's metrics of the same step, and those are another model's.
UNUSED_STEP = -1


@dataclass(frozen=True)
class Service:
    """Turns rows into a frame of their attributions."""

    explainer: Explainer
    keep: Sequence[str] = ()
    #: The columns that hold each row's `y` and `offset`, under those keywords.
    per_row: dict[str, str] = field(default_factory=dict)
    classes: Classes = field(default_factory=Classes)

    @property
    def extra_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.keep, *self.per_row.values()]))

    def features_among(self, columns: Any) -> list[Any]:
        if self.explainer.feature_names is None:
            return [column for column in columns if column not in self.extra_columns]
        return self.explainer.columns_among(columns)

    def __call__(self, rows: Any) -> pd.DataFrame:
        is_frame = isinstance(rows, pd.DataFrame)
        if missing := [name for name in self.extra_columns if not is_frame or name not in rows]:
            raise InputError(f"the rows lack the columns {listing(missing)}")
        features = rows
        if is_frame and len(taken := self.features_among(rows.columns.tolist())) < rows.shape[1]:
            features = rows[taken]
        result = self.explainer(features, **{keyword: rows[name] for keyword, name in self.per_row.items()})
        result = self.classes.applied(result).with_all_axes()

        suffixes = [f"/{name}" for name in result.output_names] if len(result.output_names) > 1 else [""]
        stems = [*(f"shap_{feature}" for feature in result.feature_names), "base_value", "prediction"]
        names = [stem + suffix for stem in stems for suffix in suffixes]
        if clashes := [name for name in self.keep if name in names]:
            raise InputError(f"keep names {listing(clashes)}, as the explainer's answer does; rename those columns")
        values = result.values.reshape(len(result), len(result.feature_names) * len(suffixes))
        answer = pd.DataFrame(np.hstack([values, result.base_values, result.predictions]), result.index, names)
        return pd.concat([rows[list(self.keep)], answer], axis=1) if self.keep else answer


class ExplainerModel(mlflow.pyfunc.PythonModel):
    def __init__(self, service: Service, form: Form | None) -> None:
        self.service, self.form = service, form

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        return self.service(self.form.restore(model_input) if self.form else model_input)


def log_explainer(
    explainer: Explainer,
    name: str = "explainer",
    *,
    keep: Sequence[str] = (),
    example: Any = None,
    y: str | None = None,
    offset: str | None = None,
    **arguments: Any,
) -> Any:
    """Log a pyfunc model whose predictions are attributions. It holds the model and the background's rows.

    It answers with the `keep` columns, `shap_<feature>`, `base_value` and `prediction`. With several
    outputs, each of the new names ends in `/<output>`.

    Parameters
    ----------
    explainer : Explainer
        It must have a background, unless its model needs none.
    name : str
        The logged model's name.
    keep : sequence of str
        Columns to pass through, such as ids.
    example : table, optional
        Rows like those to serve, so that the signature names the inputs too. Only their columns and
        dtypes are kept. A model with no names for its columns gets no signature without it.
    y, offset : str, optional
        The columns that hold each row's label, for the loss, and its offset.
    **arguments
        These go to `mlflow.pyfunc.log_model`.

    Returns
    -------
    mlflow.models.model.ModelInfo

    Examples
    --------
    >>> import ferroshap, mlflow, pandas as pd
    >>> X = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 5.0]})
    >>> explainer = ferroshap.Explainer(lambda rows: rows["a"] * rows["b"], X)
    >>> with mlflow.start_run():
    ...     logged = ferroshap.mlflow.log_explainer(explainer, keep=["id"], example=X)
    >>> logged.signature.outputs.input_names()
    ['id', 'shap_a', 'shap_b', 'base_value', 'prediction']
    """
    if not (isinstance(y, str | None) and isinstance(offset, str | None)):
        raise InputError("for a served explainer, y and offset must be the names of columns")
    per_row = {keyword: column for keyword, column in {"y": y, "offset": offset}.items() if column is not None}
    kept = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
    return log_service(Service(explainer, kept, per_row), name, example, arguments)


def log_service(service: Service, name: str, example: Any, arguments: dict[str, Any]) -> Any:
    if service.explainer.needs_background:
        raise InputError("a served explainer needs a background of its own; pass background= to Explainer")
    if example is None:
        example = arguments.get("input_example")
    form = None if example is None else _form(service, example)
    if "signature" not in arguments:
        arguments["signature"] = _signature(service, form.blank if form else None)
    if arguments.get("pip_requirements") is None and arguments.get("conda_env") is None:
        extra = arguments.pop("extra_pip_requirements", None) or []
        is_file = isinstance(extra, str | PathLike)
        arguments["pip_requirements"] = _requirements() + ([f"-r {extra}"] if is_file else list(extra))
    arguments = {"name": name, "step": UNUSED_STEP} | arguments
    with tracking("log the explainer"):
        return mlflow.pyfunc.log_model(python_model=ExplainerModel(service, form), **arguments)


def _form(service: Service, example: Any) -> Form:
    """Of the features, and those of the other columns that the example has."""
    table = as_table(example)
    if not isinstance(table, pd.DataFrame):
        names = service.explainer.feature_names or list(map(str, range(table.shape[1])))
        return Form.of(table, [names.index(name) for name in service.explainer.columns_that_know_none(names)])
    features = service.features_among(table.columns)
    columns = [*features, *(name for name in service.extra_columns if name in table)]
    return Form.of(table[list(dict.fromkeys(columns))], service.explainer.columns_that_know_none(features))


def _signature(service: Service, blank: Any) -> Any:
    """Only an example can name the inputs, since a library may have respelled the names that it recorded."""
    names = service.explainer.feature_names
    if blank is None and names is None:
        logger.warning("The explainer has no signature, since its columns have no names; pass example= to give it one")
        return False
    probe = pd.DataFrame(columns=names, dtype=float) if blank is None else blank
    if isinstance(probe, pd.DataFrame):
        probe = probe.assign(**{name: None for name in service.extra_columns if name not in probe})
    answer = service(probe)
    outputs = [ColSpec(AnyType() if name in service.keep else "double", name) for name in answer]
    return ModelSignature(None if blank is None else _inputs(probe), Schema(outputs))


def _inputs(table: Any) -> Any:
    """MLflow's other types would refuse categories, and whole numbers with gaps.

    All columns get the same type, since MLflow 3.6 mixes up the rows of a frame that has both kinds.
    """
    kind = "double" if all(dtype == np.float64 for dtype in pd.DataFrame(table).dtypes) else AnyType()
    names = table.columns if isinstance(table, pd.DataFrame) else [None] * table.shape[1]
    return Schema([ColSpec(kind, name) for name in names])


def _requirements() -> list[str]:
    """ferroshap is named by where it was installed from, since an index may know another package by its name."""
    origin = json.loads(metadata.distribution("ferroshap").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        origin["url"] = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    own = f"ferroshap @ {origin['url']}" if origin else f"ferroshap=={__version__}"
    packages = metadata.packages_distributions()
    used = [packages[module][0] for module in MODULES if module in sys.modules and module in packages]
    return [own, *(f"{package}=={metadata.version(package)}" for package in used)]
