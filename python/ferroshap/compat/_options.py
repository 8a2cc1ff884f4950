"""shap's options, each turned into ours or refused."""

import warnings
from typing import Any

import numpy as np

from ferroshap import Output
from ferroshap.errors import InputError, UnsupportedError, listing

OUTPUTS: dict[str, Output] = {
    "raw": "auto",
    "probability": "probability",
    "predict_proba": "probability",
    "log_loss": "loss",
}
_PERTURBATIONS = ("auto", "interventional", "tree_path_dependent")
#: shap's `nsamples="auto"` is two coalitions for each feature, and this many more.
_AUTO_COALITIONS = 2048
#: With fewer model rows, a tiny background gets the estimator for slow models, which does far more work of its own.
_LEAST_AUTO_BUDGET = 8192


def check_game(has_data: bool, model_output: str, feature_perturbation: str) -> None:
    if model_output not in OUTPUTS:
        raise UnsupportedError(f"model_output={model_output!r} is not supported; use one of {listing(OUTPUTS)}")
    if feature_perturbation not in _PERTURBATIONS:
        raise InputError(f"feature_perturbation must be one of {listing(_PERTURBATIONS)}, not {feature_perturbation!r}")
    if model_output != "raw" and not has_data:
        raise InputError(f"model_output={model_output!r} needs a background; pass data=")
    if feature_perturbation == "tree_path_dependent" and has_data:
        raise UnsupportedError(
            "feature_perturbation='tree_path_dependent' cannot reweight the trees by data; leave out one of the two"
        )
    if feature_perturbation == "interventional" and not has_data:
        warnings.warn("Without data=, the values are 'tree_path_dependent' and not 'interventional'.", stacklevel=3)


def budget_for(nsamples: int | str, background_rows: int, features: int) -> int:
    if nsamples == "auto":
        return max((2 * features + _AUTO_COALITIONS) * background_rows, _LEAST_AUTO_BUDGET)
    if not isinstance(nsamples, int | np.integer) or nsamples < 1:
        raise InputError(f"nsamples must be 'auto' or a positive whole number, not {nsamples!r}")
    return int(nsamples) * background_rows


def refuse_regularisation(l1_reg: str | float | None, features: int) -> None:
    kept = str(l1_reg).removeprefix("num_features(").removesuffix(")")
    keeps_all = isinstance(l1_reg, str) and kept.isdecimal() and int(kept) >= features
    if l1_reg and not keeps_all:
        raise UnsupportedError(f"l1_reg={l1_reg!r} is not supported; leave it out, and every feature gets its value")


def refuse_link(link: Any, way_out: str) -> None:
    name = getattr(link, "__name__", str(link))
    if link is not None and name != "identity":
        raise UnsupportedError(f"link={name!r} is not supported; leave it out, and {way_out}")


def refuse_approximate(approximate: bool) -> None:
    if approximate:
        raise UnsupportedError("approximate=True is not supported; leave it out to get the Shapley values")


def refuse_unknown(options: dict[str, Any]) -> None:
    if changed := [name for name, value in options.items() if value is not None and value is not False]:
        raise UnsupportedError(f"ferroshap.compat does not support {listing(changed)}; leave that out")
