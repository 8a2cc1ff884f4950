"""The evaluator's config, checked before any work is done."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from inspect import signature
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from ferroshap import Explainer
from ferroshap.errors import InputError
from ferroshap.mlflow._entry import DEFAULT_NAME, check_name, check_prefix

OPTION_NAMES = tuple(name for name in signature(Explainer).parameters if name not in ("model", "background"))
SECTION = "ferroshap"
OFF_SWITCH = "log_model_explainability"
SWITCHES = (OFF_SWITCH, "log_feature_values", "log_explainer", "ignore_exceptions")
#: The sections that reach MLflow's own SHAP step.
SHAP_SECTIONS = ("default", "shap")
#: Keys that MLflow itself reads from the top of a config.
MLFLOW_KEYS = (*SHAP_SECTIONS, "classifier", "regressor", "col_mapping")
#: The built-in step's algorithms. Its "partition" gives Owen values, for which `auto` stands in.
ALGORITHMS = {"exact": "exact", "permutation": "permutation", "kernel": "kernel", "partition": "auto"}


@dataclass(frozen=True, kw_only=True)
class Config:
    """`docs/mlflow.md` describes the keys."""

    background: Any = None
    baseline_run: str | None = None
    explainability_algorithm: str | None = None
    explainability_nsamples: int | None = None
    ignore_exceptions: bool = True
    label_list: Any = None
    log_explainer: bool = False
    log_feature_values: bool = False
    log_model_explainability: bool = True
    max_seconds: float | None = None
    metric_prefix: str | None = None
    model: Any = None
    name: str = DEFAULT_NAME
    offset: Any = None
    pos_label: Any = None
    #: The keys that are options of `Explainer`.
    given_options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Mapping[Any, Any], *, is_shared: bool) -> Self:
        """`given` is flat or holds a section. If it `is_shared` with other evaluators, unknown keys are theirs."""
        section = given.get(SECTION) or {}
        if not isinstance(section, Mapping):
            raise InputError(f"the config under {SECTION!r} must be a dict, not a {type(section).__name__}")
        keys = {key: value for key, value in given.items() if key not in (SECTION, *MLFLOW_KEYS)} | dict(section)
        own = [key.name for key in fields(cls) if key.name != "given_options"]
        if not is_shared:
            _refuse_unknown(keys, [*own, *OPTION_NAMES])
        return cls(
            given_options={key: keys[key] for key in OPTION_NAMES if key in keys},
            **{key: keys[key] for key in own if key in keys},
        )

    def __post_init__(self) -> None:
        for switch in SWITCHES:
            check_switch(switch, getattr(self, switch))
        check_name(self.name)
        check_prefix(self.metric_prefix)
        if self.baseline_run is not None and not isinstance(self.baseline_run, str):
            raise InputError(f"baseline_run must be a run's id, not a {type(self.baseline_run).__name__}")
        if self.explainability_algorithm not in (None, *ALGORITHMS):
            raise InputError(
                f"explainability_algorithm must be one of {', '.join(ALGORITHMS)}, "
                f"not {self.explainability_algorithm!r}"
            )
        rows, seconds = self.explainability_nsamples, self.max_seconds
        if rows is not None and not (_is_a(rows, Integral) and rows > 0):
            raise InputError(f"explainability_nsamples must be a positive whole number, not {rows!r}")
        if seconds is not None and not (_is_a(seconds, Real) and seconds >= 0):
            raise InputError(f"max_seconds must be a number that is not negative, not {seconds!r}")

    @property
    def options(self) -> dict[str, Any]:
        """The keywords for `Explainer`."""
        if self.explainability_algorithm is None:
            return self.given_options
        return {"method": ALGORITHMS[self.explainability_algorithm]} | self.given_options


@dataclass(frozen=True)
class Call:
    """How the user called `mlflow.models.evaluate`."""

    evaluators: Any = None
    evaluator_config: Mapping[Any, Any] | None = None

    @property
    def names_ferroshap(self) -> bool:
        return self.evaluators is not None or SECTION in (self.evaluator_config or {})

    @property
    def opts_out(self) -> bool:
        """Whether the user turned MLflow's explanations off, and did not ask for ours."""
        config = self.evaluator_config or {}
        sections = [config, *(config.get(name) for name in SHAP_SECTIONS)]
        switches = [section.get(OFF_SWITCH, True) for section in sections if isinstance(section, Mapping)]
        return not self.names_ferroshap and any(switch is not True for switch in switches)


def check_switch(name: str, value: Any) -> None:
    """The text "false" is true to Python, and must never count as consent."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}")


def _is_a(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _refuse_unknown(keys: Mapping[Any, Any], known: list[str]) -> None:
    for key in keys:
        if key not in known:
            close = get_close_matches(str(key), known, n=1)
            advice = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(sorted(known))}"
            raise InputError(f"ferroshap's config has no key {key!r}; {advice}")
