"""The interactive report: one HTML file that needs no network."""

import json
from base64 import b64encode
from functools import cache
from importlib.resources import files
from os import PathLike
from typing import Any

import numpy as np

from ferroshap._result import printing
from ferroshap._result.atomic import drafting
from ferroshap._result.importance import Cohorts, mean_sizes
from ferroshap._result.record import Record
from ferroshap._types import Array, Floats
from ferroshap.errors import InputError
from ferroshap.plots import _style as style
from ferroshap.plots._beeswarm import swarm_offsets
from ferroshap.plots._features import LEAST_ROWS_PER_LABEL, Feature, anonymised
from ferroshap.plots._view import leading, row_names, sampled, with_rows

LEAST_ROWS, MOST_ROWS = 20, 2000
#: Rows and then features are left out to keep about this many values, so that MLflow can preview the page.
MOST_VALUES = 600_000
LEAST_FEATURES = 20
#: The leading features that are offered as cohorts, and the cohorts that are shown of each.
COHORT_FEATURES, MOST_COHORTS = 15, 5
COLOURS = {
    "lower": style.LOWER,
    "middle": style.MIDDLE,
    "raise": style.RAISE,
    "neutral": style.NEUTRAL,
    "unnamed": style.UNNAMED,
    "labels": style.BY_LABEL,
    "series": style.SERIES,
}


def write_report(result: Record, path: str | PathLike[str], *, by: Any, feature_values: bool, per_row: bool) -> None:
    for name, switch in (("feature_values", feature_values), ("per_row", per_row)):
        if not isinstance(switch, bool | np.bool_):  # The text "false" would count as true, and publish the data.
            raise InputError(f"{name} must be True or False, not {switch!r}")
    payload = _payload(with_rows(result), by, feature_values, per_row)
    # Escaping "<" keeps any name from closing the script element that holds it.
    text = json.dumps(payload).replace("<", "\\u003c")
    before, between, after = files(__package__).joinpath("report.html").read_bytes().split(b"/*insert*/")
    with drafting(path) as draft, draft.open("wb") as file:
        file.writelines([before, _plotly(), between, text.encode(), after])


@cache
def _plotly() -> bytes:
    return files("plotly").joinpath("package_data/plotly.min.js").read_bytes()


def _payload(full: Record, by: Any, feature_values: bool, per_row: bool) -> dict[str, Any]:
    values, outputs = full.per_feature(), len(full.output_names)
    row_count = min(len(full), int(np.clip(MOST_VALUES // (outputs * LEAST_FEATURES), LEAST_ROWS, MOST_ROWS)))
    importance = mean_sizes(values)
    order = leading(importance.sum(axis=1), max(LEAST_FEATURES, MOST_VALUES // (outputs * row_count)))
    is_private = not (feature_values and per_row)
    cohorts = []
    if by is not None:
        given = Cohorts.of(full, by)
        title = "cohort" if given.names.name is None else str(given.names.name)
        cohorts.append(_cohorts(title, given, given.mean_sizes(values)[:, order], len(style.SERIES), is_private))
    starts_with_cohorts = bool(cohorts and cohorts[0]["names"])
    rows = None
    if per_row:
        drawn = sampled(full, row_count)
        kept = drawn[:, order] if feature_values else anonymised(drawn[:, order])
        totals = drawn.base_values + drawn.per_feature().sum(axis=1)
        rows = _rows(kept, totals, is_ranked=not feature_values)
        offered = [choice["title"] for choice in cohorts]
        cohorts += [choice for choice in _cohorts_of_features(kept, is_private) if choice["title"] not in offered]
    return {
        "facts": full.provenance | {"rows": f"{len(full):,}", "features": f"{len(full.feature_names):,}"},
        "colours": COLOURS,
        "margin": style.MARGIN,
        "isPartial": bool(full.partial_axes),
        "allRows": len(full),
        "allFeatures": len(full.feature_names),
        "names": [full.feature_names[at] for at in order],
        "outputs": [
            {"name": name, "subject": printing.subject(full.units, name), "importance": importance[order, at].tolist()}
            for at, name in enumerate(full.output_names)
        ],
        "cohorts": [choice for choice in cohorts if choice["names"]],
        "startsWithCohorts": starts_with_cohorts,
        "rows": rows,
    }


def _rows(kept: Record, totals: Floats, is_ranked: bool) -> dict[str, Any]:
    """All that the page holds about single rows."""
    values = kept.per_feature()
    features = [Feature.of(kept, at) for at in range(len(kept.feature_names))]
    return {
        "ids": row_names(kept),
        "features": [
            {
                "hasValue": kept.has_value(at),
                "kind": "percentile" if is_ranked and feature.kind == "number" else feature.kind,
                "labels": feature.labels,
                "numbers": _packed(feature.numbers, "<f8"),
                "shades": _packed(feature.shades),
            }
            for at, feature in enumerate(features)
        ],
        "outputs": [
            {
                "base": kept.base_values[:, output].tolist(),
                "total": totals[:, output].tolist(),
                "values": _packed(values[..., output].T),
                "offsets": _packed(swarm_offsets(values[..., output]).T),
                "errors": None if kept.errors is None else _packed(kept.errors[:, :, 0, output].T),
                "named": [feature.telling_labels(values[:, at, output]) for at, feature in enumerate(features)],
            }
            for output in range(len(kept.output_names))
        ],
    }


def _cohorts_of_features(kept: Record, is_private: bool) -> list[dict[str, Any]]:
    values, choices = kept.per_feature(), []
    for at, name in enumerate(kept.feature_names[:COHORT_FEATURES]):
        if not kept.has_value(at):
            continue
        try:
            cohorts = Cohorts.of(kept, at, most_numbers=MOST_COHORTS)
        except InputError:  # Its cells are lists or the like, which form no cohorts.
            continue
        is_ranked = is_private and Feature.of(kept, at).kind == "number"
        title = f"{name} (percentile)" if is_ranked else name
        choices.append(_cohorts(title, cohorts, cohorts.mean_sizes(values), MOST_COHORTS, is_private))
    return choices


def _cohorts(title: str, cohorts: Cohorts, means: Floats, most: int, is_private: bool) -> dict[str, Any]:
    shown = cohorts.largest(most)
    if is_private:
        shown = shown[cohorts.sizes[shown] >= LEAST_ROWS_PER_LABEL]
    return {
        "title": title,
        "names": [str(cohorts.names[at]) for at in shown],
        "sizes": cohorts.sizes[shown].tolist(),
        "allCohorts": len(cohorts.names),
        "rows": len(cohorts.of_row),
        # By output, then cohort, then feature.
        "importance": _packed(means[shown].transpose(2, 0, 1)),
    }


def _packed(numbers: Array, dtype: str = "<f4") -> str:
    return b64encode(np.ascontiguousarray(numbers, dtype).tobytes()).decode()
