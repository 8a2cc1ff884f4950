"""XGBoost's Booster and scikit-learn wrappers."""

import copy
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ferroshap import core
from ferroshap._data.table import Table
from ferroshap._loaders.links import Link, Linked, read_header
from ferroshap._loaders.loader import LoadMember
from ferroshap._loaders.witnesses import as_one_array, first_accepted, with_categories
from ferroshap._model.coding import Coding
from ferroshap._model.head import Head
from ferroshap._model.labels import Coder, DtypeCodes, Labels, Notes
from ferroshap._model.model import Model
from ferroshap._model.parts import Linear, Part, Trees
from ferroshap._model.reference import Reference
from ferroshap.errors import ModelError

FIRST_TO_STORE_LABELS = [3, 1]
FIRST_TO_SORT_QUANTILES = [3, 4]
#: For these, a Booster's predict gives no probabilities although the margin has a link.
UNLINKED_OBJECTIVES = ("binary:logitraw", "multi:softmax")


def load(source: Any, output: str, _: LoadMember) -> Model:
    wrapper = source if hasattr(source, "get_booster") else None
    try:
        booster = source if wrapper is None else wrapper.get_booster()
        data = bytes(booster.save_raw("ubj"))
    except ValueError as error:
        raise ModelError(f"this {type(source).__name__} is not fitted; fit it first") from error
    linked, header = from_bytes(data, wrapper is not None, wrapper)
    best = None if wrapper is None else booster.attr("best_iteration")
    rounds = 0 if best is None else int(best) + 1

    def reference(head: Head, is_linked: bool) -> Reference:
        if header["objective"] in UNLINKED_OBJECTIVES:
            head, is_linked = Head.identity(head.margins), False
        saved = _Witness(data, linked.part.coding, rounds, is_linked)
        witness = replace(saved, model=booster if wrapper is None else copy.copy(wrapper))
        return Reference(witness, head, lambda: booster.save_raw("ubj") != data, saved)

    if output == "prediction" and header["objective"] == "binary:logitraw" and not hasattr(source, "predict_proba"):
        output = "raw"  # That is all that its predict gives.
    inputs = replace(linked.inputs, ignored=("qid",)) if type(source).__name__ == "XGBRanker" else linked.inputs
    classes = getattr(source, "classes_", None)
    return replace(linked, inputs=inputs, classes=classes, reference=reference).model(output)


def from_bytes(data: bytes, as_wrapper: bool | None = None, wrapper: Any = None) -> tuple[Linked, dict[str, Any]]:
    ensemble = core.Ensemble.from_xgboost(data, as_wrapper=as_wrapper)
    header, inputs, link = read_header(ensemble)
    if link.kind == "quantiles" and header["version"] < FIRST_TO_SORT_QUANTILES:
        link = Link()
    coders: dict[int, Coder] = {}
    if header["categorical"]:
        takes_codes = header["version"] >= FIRST_TO_STORE_LABELS or getattr(wrapper, "feature_types", None) is not None
        coders = dict.fromkeys(header["categorical"], DtypeCodes(takes_codes))
    coders |= {int(at): Labels(tuple(labels), refuses_unseen=True) for at, labels in header["labels"].items()}
    engine: Trees | Linear = Trees(ensemble, absent=np.nan)
    if header["coefficients"] is not None:
        engine = Linear(np.reshape(header["coefficients"], (ensemble.columns, -1)), np.array(ensemble.base))
    marker = wrapper.missing if wrapper is not None else _recorded_marker(header)
    coding = _Coding(
        coders=coders,
        is_single=True,
        marker=math.nan if marker is None else float(marker),
        is_linear=isinstance(engine, Linear),
    )
    linked = Linked(
        inputs=replace(inputs, labels=coders),
        part=Part(engine, coding),
        link=link,
        name=f"this model's objective, {header['objective']},",
        replaced_by_offset=np.array(header["base_score"]),
    )
    return linked, header


def _recorded_marker(header: dict[str, Any]) -> Any:
    """Wrappers before 2.0 saved their marker for missing cells with the model."""
    try:
        return float(json.loads(header["wrapper"])["missing"])
    except KeyError, TypeError, ValueError:
        return None


@dataclass(frozen=True, kw_only=True)
class _Coding(Coding):
    #: The number that stands for a missing cell.
    marker: float
    #: A missing cell adds nothing to a linear booster.
    is_linear: bool

    def coders_for(self, table: Table) -> Mapping[int, Coder]:
        """An array holds codes."""
        return self.coders if table.kind == "frame" else {}

    def __call__(self, table: Table, notes: Notes) -> Any:
        matrix = super().__call__(table, notes)
        if math.isnan(self.marker) and not self.is_linear:
            return matrix
        matrix = matrix.astype(np.float32)
        cells = matrix if isinstance(matrix, np.ndarray) else matrix.data
        cells[np.isnan(cells) | (cells == np.float32(self.marker))] = 0 if self.is_linear else np.nan
        return matrix


@dataclass(frozen=True, eq=False)
class _Witness:
    #: A wrapper, a Booster, or a saved Booster's bytes.
    model: Any
    coding: Any
    rounds: int
    is_linked: bool

    def __call__(self, table: Table, matrix: Any) -> Any:
        return first_accepted(self._predict, self._forms(table, matrix))

    def _forms(self, table: Table, matrix: Any) -> Iterator[Any]:
        if table.kind != "frame":
            yield table.cells
        elif not self.coding.coders and (cells := as_one_array(table)) is not None:
            yield cells
        else:
            yield with_categories(table, self.coding.coders)
        yield matrix  # XGBoost refuses some tables that have only one reading, such as one with spare categories.

    def _predict(self, rows: Any) -> Any:
        import xgboost

        if hasattr(self.model, "get_booster"):
            if self.is_linked and hasattr(self.model, "predict_proba"):
                return self.model.predict_proba(rows, validate_features=False)
            return self.model.predict(rows, output_margin=not self.is_linked, validate_features=False)
        booster = xgboost.Booster(model_file=bytearray(self.model)) if isinstance(self.model, bytes) else self.model
        cells = xgboost.DMatrix(rows, missing=self.coding.marker, enable_categorical=True, nthread=1)
        rounds = (0, 0 if self.coding.is_linear else self.rounds)
        return booster.predict(cells, output_margin=not self.is_linked, iteration_range=rounds, validate_features=False)
