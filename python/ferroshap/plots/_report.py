"""The interactive report: one HTML file that needs no network."""

import json
from base64 import b64encode
from functools import cache
from importlib.resources import files
from os import PathLike
from typing import Any

import numpy as np

from ferroshap._result.atomic import drafting
from ferroshap._result.record import Record
from ferroshap._types import Array
from ferroshap.errors import InputError
from ferroshap.plots import _style as style
from ferroshap.plots._features import Feature, anonymised, has_value
from ferroshap.plots._view import leading, sampled, subject, swarm_offsets

MOST_ROWS = 2000
#: Rows and then features are left out to keep about this many values, so that MLflow can preview the page.
MOST_VALUES = 600_000
LEAST_FEATURES = 20


def write_report(result: Record, path: str | PathLike[str], feature_values: bool) -> None:
    full = result.with_all_axes()
    if not len(full):
        raise InputError("there is no row to report on")
    # Escaping "<" keeps any name from closing the script element that holds it.
    payload = json.dumps(_payload(full, feature_values)).replace("<", "\\u003c")
    before, between, after = files(__package__).joinpath("report.html").read_bytes().split(b"/*insert*/")
    with drafting(path) as draft, draft.open("wb") as file:
        file.writelines([before, _plotly(), between, payload.encode(), after])


@cache
def _plotly() -> bytes:
    return files("plotly").joinpath("package_data/plotly.min.js").read_bytes()


def _payload(full: Record, feature_values: bool) -> dict[str, Any]:
    outputs = len(full.output_names)
    rows = sampled(full, int(np.clip(MOST_VALUES // (outputs * LEAST_FEATURES), 20, MOST_ROWS)))
    order = leading(full, max(LEAST_FEATURES, MOST_VALUES // (outputs * len(rows))))
    kept = rows[:, order] if feature_values else anonymised(rows[:, order])
    values, everything = kept.per_feature(), full.per_feature()
    importance = np.array([np.abs(everything[:, at]).mean(axis=0) for at in order])
    return {
        "facts": full.provenance | {"rows": f"{len(full):,}", "features": f"{len(full.feature_names):,}"},
        "colours": {"lower": style.LOWER, "raise": style.RAISE, "neutral": style.NEUTRAL},
        "rows": rows.row_positions.tolist(),
        "allRows": len(full),
        "allFeatures": len(full.feature_names),
        "features": [_feature(kept, at) for at in range(len(order))],
        "outputs": [
            {
                "name": name,
                "subject": subject(full.output, name),
                "importance": importance[:, at].tolist(),
                "base": rows.base_values[:, at].tolist(),
                "total": (rows.base_values[:, at] + rows.per_feature()[..., at].sum(axis=1)).tolist(),
                "values": _packed(values[..., at].T),
                "offsets": _packed(swarm_offsets(values[..., at]).T),
                "errors": None if kept.errors is None else _packed(kept.errors[:, :, 0, at].T),
            }
            for at, name in enumerate(full.output_names)
        ],
    }


def _feature(result: Record, at: int) -> dict[str, Any]:
    feature = Feature.of(result, at)
    return {
        "name": result.feature_names[at],
        "hasValue": has_value(result, at),
        "numbers": _packed(feature.numbers, "<f8"),
        "shades": _packed(feature.shades),
        "labels": feature.labels,
        "isRanked": feature.is_ranked,
    }


def _packed(numbers: Array, dtype: str = "<f4") -> str:
    return b64encode(np.ascontiguousarray(numbers, dtype).tobytes()).decode()
