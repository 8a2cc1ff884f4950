"""A result in words: what a terminal or a notebook prints, and what its numbers are called."""

import html
from typing import Any

import numpy as np

from ferroshap._data.table import Table
from ferroshap._result.importance import importance, mean_sizes
from ferroshap._result.record import Record

PRINTED_FEATURES = 10
PRINTED_OUTPUTS = 6
#: A sum this much smaller than its base is a rounded zero.
ROUNDING = 1e-12
#: What each of the units is called for an unnamed output, and for a named one.
SUBJECTS = {
    "log-odds": ("log-odds", "log-odds of {}"),
    "logit": ("logit", "logit of {}"),
    "probability": ("probability", "probability of {}"),
    "log": ("log of the prediction", "log of the prediction for {}"),
    "square root": ("square root of the prediction", "square root of the prediction for {}"),
    "output": ("model output", "model output for {}"),
}
UNITS_OF_CLASSES = ("log-odds", "logit", "probability")


def subject(units: str, output: str = "output") -> str:
    """What the values of the output with this name are values of, such as "log-odds of class 1"."""
    unnamed, named = SUBJECTS.get(units, (units, None))
    if output == "output":
        return unnamed
    if units in UNITS_OF_CLASSES and output.lstrip("-").replace(".", "", 1).isdigit():
        output = f"class {output}"
    return named.format(output) if named else f"{units} for {output}"


def number_text(number: float) -> str:
    """Four digits, or all those before the point."""
    return f"{number:,.0f}" if 1e3 <= abs(number) < 1e12 else f"{number:.4g}"


def cell_text(number: float) -> str:
    """Years and codes read badly with a comma."""
    return f"{number:.0f}" if float(number).is_integer() and abs(number) < 1e4 else number_text(number)


def signed_text(number: float) -> str:
    return f"+{number_text(number)}" if number > 0 else number_text(number + 0.0)


def total_name(record: Record) -> str:
    """What the base plus the values is called."""
    if record.partial_axes:
        return "base + these"
    return "loss" if record.units == "loss" else "prediction"


def as_text(record: Record) -> str:
    return "\n".join([_headline(record), *record.notes, _table(record).to_string()])


def as_html(record: Record) -> str:
    facts = "; ".join(f"{name}: {fact}" for name, fact in record.provenance.items())
    return f"<b>{html.escape(_headline(record))}</b><br><small>{html.escape(facts)}</small>{_table(record).to_html()}"


def _headline(record: Record) -> str:
    sizes = [counted(size, axis) for size, axis in zip(record.shape, record.axes, strict=True)]
    what = " × ".join(sizes) or "one value"
    if "row" not in record.axes and (record.row_labels is not None or record.positions is not None):
        what = f"row {record.index.tolist()[0]}: {what}"
    output = record.output_names[0] if len(record.output_names) == 1 else "output"
    return f"Explanation of {what} ({record.method} method, {subject(record.units, output)})"


def counted(size: int, noun: str) -> str:
    return f"1 {noun}" if size == 1 else f"{size:,} {noun}s"


def _table(record: Record) -> Any:
    full = record.with_all_axes()
    if "partner" in full.partial_axes and "partner" in record.axes:
        sizes = _pairs(full)
    elif len(full) == 1:
        return _steps(full)
    else:
        sizes = importance(full)
    return sizes.head(PRINTED_FEATURES).map(number_text).to_frame("mean |value|")


def _pairs(full: Record) -> Any:
    import pandas as pd

    pairs = pd.MultiIndex.from_product([full.feature_names, full.partner_names])
    return pd.Series(mean_sizes(full.values).mean(axis=2).ravel(), pairs).sort_values(ascending=False, kind="stable")


def _steps(one: Record) -> Any:
    """One row's way from its base to its prediction, for the outputs with the highest predictions."""
    import pandas as pd

    values, base = one.per_feature()[0], one.base_values[0]
    totals = base + values.sum(axis=0)
    totals[np.abs(totals) < ROUNDING * np.abs(base)] = 0
    outputs = np.sort(np.argsort(-totals, kind="stable")[:PRINTED_OUTPUTS])
    order = np.argsort(-np.abs(values[:, outputs]).sum(axis=1), kind="stable")
    shown, rest = order[:PRINTED_FEATURES], order[PRINTED_FEATURES:]
    names, steps = [_with_cell(one, at) for at in shown], list(values[shown])
    if len(rest):
        names.append(counted(len(rest), "other feature"))
        steps.append(values[rest].sum(axis=0))
    lines = [
        [number_text(number) for number in base[outputs]],
        *([signed_text(number) for number in step[outputs]] for step in steps),
        [number_text(number) for number in totals[outputs]],
    ]
    columns = [one.output_names[at] for at in outputs] if len(base) > 1 else [one.units]
    return pd.DataFrame(lines, ["base", *names, total_name(one)], columns)


def _with_cell(one: Record, feature: int) -> str:
    name = one.feature_names[feature]
    if not one.has_value(feature):
        return name
    column = Table.of(one.data).column(feature)
    if column.isna().all():
        return f"{name} = missing"
    cell = column.iloc[0]
    return f"{name} = {cell_text(cell) if column.dtype.kind == 'f' else cell}"
