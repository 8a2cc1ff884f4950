"""The check of a loaded model against its library's own prediction, on the caller's own cells."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ferroshap._data.table import Table
from ferroshap._model.head import Head
from ferroshap._model.outputs import explained_classes, explained_columns
from ferroshap._model.parts import Linear, Part, Stages, Step, Trees
from ferroshap._types import Array, Floats
from ferroshap.errors import FerroshapError, InputError, ModelError

SPREAD_ROWS = 8
MOST_ROWS = 128
#: Distinct labels are looked for in this many rows.
SEARCHED_ROWS = 4096
#: Libraries that add up leaves in float32 are this far from the exact sum, relative to its terms.
MARGIN_ROUNDING = 2e-5

#: Gives the library's prediction for some rows. It also gets our encoding of them, for forms that it cannot read.
Witness = Callable[[Table, Any], Any]


@dataclass(frozen=True, eq=False)
class Reference:
    witness: Witness
    #: What must turn the margins into the witness's prediction.
    head: Head
    #: For a model that is too costly to copy: whether it has changed since, and the model as it was saved.
    has_changed: Callable[[], bool] | None = None
    saved: Witness | None = None
    #: The steps that come before the witness.
    steps: tuple[Step, ...] = ()
    #: In place of the parts' own engines, where the witness is only a part of the model.
    engines: tuple[Trees, ...] | None = None
    #: How far apart the two may be, relative to the prediction, beyond the rounding of the margins.
    slack: float = MARGIN_ROUNDING

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, witness=self.saved, has_changed=None) if self.saved else self)

    def verify(self, parts: tuple[Part, ...], stages: Stages, matrices: list[Any]) -> None:
        rows = _telling_rows(parts, matrices)
        matrices = [matrix[rows] for matrix in matrices]
        ours, allowed = self._predict(self.engines or tuple(part.engine for part in parts), matrices)
        table = stages.after(self.steps).sample(rows)
        try:
            _compare(ours, _ask(self.witness, table, matrices[0]), allowed)
        except FerroshapError:
            if not (self.saved and self.has_changed and self.has_changed()):
                raise
            _compare(ours, _ask(self.saved, table, matrices[0]), allowed)

    def _predict(self, engines: tuple[Trees | Linear, ...], matrices: list[Any]) -> tuple[Floats, Floats]:
        """Our prediction, and how far rounding the margins can move it."""
        pairs = list(zip(engines, matrices, strict=True))
        margins = np.hstack([engine.margins(matrix) for engine, matrix in pairs])
        sizes = np.repeat([engine.magnitude(matrix) for engine, matrix in pairs], [e.shape[1] for e in engines])
        ours, roundings = self.head(margins), MARGIN_ROUNDING * sizes
        if self.head.layers:
            nudges = np.vstack([np.diag(roundings), -np.diag(roundings)])
            moved = self.head((margins + nudges[:, None]).reshape(-1, margins.shape[1]))
            roundings = np.abs(moved.reshape(len(nudges), *ours.shape) - ours).sum(axis=0)
        return ours, roundings + self.slack * np.abs(ours).max()


def _ask(witness: Witness, table: Table, matrix: Any) -> Floats:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Columns are already matched, so names need no warning.
            found = witness(table, matrix)
    except FerroshapError:
        raise
    except Exception as error:  # A library may refuse in any way.
        raise InputError(f"the model's own library refuses these rows: {error}") from error
    return np.asarray(explained_columns(found) if isinstance(found, list) else found, float).reshape(len(table), -1)


def _compare(ours: Floats, theirs: Floats, allowed: Floats) -> None:
    if theirs.shape != ours.shape:
        theirs = theirs[:, explained_classes(theirs.shape[1])]
    agrees = (np.abs(ours - theirs) <= allowed).all(axis=1) if theirs.shape == ours.shape else np.zeros(1, bool)
    if not agrees.all():
        row = agrees.argmin()
        raise ModelError(
            f"ferroshap reads this model as predicting {ours[row, :3]} for one of the rows, but its library predicts "
            f"{theirs[row, :3]}. Give the columns the dtypes that they had in training, or pass the model's "
            "predict function in its place"
        )


def _telling_rows(parts: tuple[Part, ...], matrices: list[Any]) -> Array:
    """Rows from all over, those with each column's first and last missing cell, and one for each label."""
    count = matrices[0].shape[0]
    chosen = list(range(0, count, -(-count // SPREAD_ROWS)))
    by_label = []
    for part, matrix in zip(parts, matrices, strict=True):
        if count <= SPREAD_ROWS or not isinstance(matrix, np.ndarray):
            continue
        if (is_missing := np.isnan(matrix)).any():
            gaps = is_missing[:, is_missing.any(axis=0)]
            chosen += [*gaps.argmax(axis=0), *(count - 1 - gaps[::-1].argmax(axis=0))]
        by_label += [np.unique(matrix[:SEARCHED_ROWS, at], return_index=True)[1] for at in part.coding.label_columns]
    for rows in sorted(by_label, key=len):
        chosen += rows[:MOST_ROWS].tolist()
    return np.sort(list(dict.fromkeys(chosen))[:MOST_ROWS])
