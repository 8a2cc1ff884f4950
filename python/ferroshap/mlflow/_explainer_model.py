"""An explainer as an MLflow model that serves attributions."""

import inspect
import json
import sys
from importlib import metadata
from os import PathLike
from typing import Any

import mlflow
import pandas as pd

from ferroshap import Explainer, __version__
from ferroshap.errors import InputError

#: The modules that a pickled explainer may need.
MODULES = ("cloudpickle", "numpy", "pandas", "sklearn", "xgboost", "lightgbm", "catboost")
#: MLflow credits a new model with the run's metrics of the same step, and those are another model's.
UNUSED_STEP = -1


class ExplainerModel(mlflow.pyfunc.PythonModel):
    def __init__(self, explainer: Explainer) -> None:
        self.explainer = explainer

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """A row for each input row: `shap_<feature>` and `base_value`, with `/<output>` if there are several."""
        if isinstance(model_input, pd.DataFrame):
            model_input = model_input[self.explainer.columns_among(model_input.columns)]
        result = self.explainer(model_input).with_all_axes()
        suffixes = [f"/{name}" for name in result.output_names] if len(result.output_names) > 1 else [""]
        names = [f"shap_{feature}{suffix}" for feature in result.feature_names for suffix in suffixes]
        values = pd.DataFrame(result.values.reshape(len(result), len(names)), columns=names)
        return values.join(pd.DataFrame(result.base_values, columns=[f"base_value{suffix}" for suffix in suffixes]))


def log_explainer(explainer: Explainer, name: str = "explainer", **arguments: Any) -> Any:
    """Log a pyfunc model whose predictions are attributions. It holds the model and the background's rows.

    `arguments` go to `mlflow.pyfunc.log_model`, whose result is returned.
    """
    if explainer.needs_background:
        raise InputError("a served explainer needs a background of its own; pass background= to Explainer")
    return _log_model(ExplainerModel(explainer), name, arguments)


def _log_model(model: ExplainerModel, name: str, arguments: dict[str, Any]) -> Any:
    if arguments.get("pip_requirements") is None and arguments.get("conda_env") is None:
        extra = arguments.pop("extra_pip_requirements", None) or []
        is_file = isinstance(extra, str | PathLike)
        arguments["pip_requirements"] = _requirements() + ([f"-r {extra}"] if is_file else list(extra))
    if "name" in inspect.signature(mlflow.pyfunc.log_model).parameters:
        return mlflow.pyfunc.log_model(name=name, python_model=model, **{"step": UNUSED_STEP} | arguments)
    return mlflow.pyfunc.log_model(name, python_model=model, **arguments)


def _requirements() -> list[str]:
    """ferroshap is named by where it was installed from, since an index may know another package by its name."""
    origin = json.loads(metadata.distribution("ferroshap").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        origin["url"] = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    own = f"ferroshap @ {origin['url']}" if origin else f"ferroshap=={__version__}"
    packages = metadata.packages_distributions()
    used = [packages[module][0] for module in MODULES if module in sys.modules and module in packages]
    return [own, *(f"{package}=={metadata.version(package)}" for package in used)]
