"""CatBoost's models."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ferroshap import core
from ferroshap._data.table import Table
from ferroshap._loaders.links import PROBABILITY_LINKS, Link, Linked, read_header
from ferroshap._loaders.loader import LoadMember, Opaque
from ferroshap._loaders.witnesses import as_one_array, first_accepted
from ferroshap._model.coding import Coding
from ferroshap._model.head import Head
from ferroshap._model.labels import Coder, Notes, as_shown, is_inexact, label_text, tell_unseen, tidied, typed
from ferroshap._model.model import Model
from ferroshap._model.parts import Part, Trees
from ferroshap._model.reference import Reference
from ferroshap._types import Array
from ferroshap.errors import InputError, ModelError

#: CatBoost's name for the prediction of each link.
PREDICTION_TYPES = {"exp": "Exponent", "mean_and_spread": "RMSEWithUncertainty"} | dict.fromkeys(
    PROBABILITY_LINKS, "Probability"
)
#: This many of a column's unseen labels are tried in other spellings.
RESPELLED_LABELS = 100


def load(source: Any, output: str, _: LoadMember | None = None) -> Model:
    if not source.is_fitted():
        raise ModelError(f"this {type(source).__name__} is not fitted; fit it first")
    if source.get_text_feature_indices() or source.get_embedding_feature_indices():
        raise Opaque("it has text or embedding features", "Without them, the values would be exact.")
    data = source._serialize_model()
    linked = from_bytes(data)
    if type(source).__name__ == "CatBoostClassifier" and linked.link.kind not in PROBABILITY_LINKS:
        # With a custom objective, predict_proba still applies the usual link.
        linked = replace(linked, link=Link("logistic" if linked.part.engine.shape[1] == 1 else "softmax"))

    def reference(head: Head, is_linked: bool) -> Reference:
        kind = PREDICTION_TYPES.get(linked.link.kind if is_linked else "", "RawFormulaVal")
        saved = _Witness(data, tuple(linked.part.coding.coders), kind, head.margins)
        return Reference(replace(saved, model=source), head, lambda: source._serialize_model() != data, saved)

    return replace(linked, reference=reference).model(output)


def from_bytes(data: bytes) -> Linked:
    ensemble = core.Ensemble.from_catboost(data)
    header, inputs, link = read_header(ensemble)
    coders = {column: _Hashes(ensemble, column) for column in header["categorical"]}
    return Linked(
        inputs=replace(inputs, labels=coders),
        part=Part(Trees(ensemble), Coding(coders=coders, is_single=True)),
        link=link,
        classes=header["classes"] or None,
        name=f"this model's {header['objective']} objective",
    )


@dataclass(frozen=True, eq=False)
class _Hashes(Coder):
    """CatBoost hashes a label's text, and keeps no list of the labels themselves."""

    ensemble: core.Ensemble
    column: int

    def code(self, cell: Any) -> float:
        if not isinstance(cell, str | int) or self._has_seen([_text(cell)]) != [True]:
            return super().code(cell)
        return core.hash_labels([_text(cell)])[0]

    def codes(self, table: Table, at: int, notes: Notes) -> Array:
        positions, labels = table.distinct(at)
        if any(label is None or (isinstance(label, float) and not _is_whole(label)) for label in labels):
            raise InputError(
                f"column {table.name(at)} has a missing or inexact label, which CatBoost refuses; "
                "turn it into text as in training"
            )
        texts = list(map(_text, labels))
        seen = self._has_seen(texts)
        doubtful = [text for text, is_seen in zip(texts, seen, strict=True) if not is_seen]
        near_misses = list(self._near_misses(doubtful[:RESPELLED_LABELS]))
        if near_misses or False in seen:
            tell_unseen(table.name(at), notes, near_misses)
        return np.array(core.hash_labels(texts))[positions]

    def parse(self, text: str) -> Any:
        """The text itself, unless training had the whole number or the flag that it spells."""
        if self._has_seen([text, as_shown(text)]) == [False, True]:
            return as_shown(text)
        label = typed(text)
        if not (isinstance(label, bool) or (text.endswith(".0") and isinstance(label, float) and _is_whole(label))):
            return text
        # A flag's record may be of the other flag alone.
        others = ["0", "1"] if isinstance(label, bool) else [_text(label)]
        as_typed, *respelled = self._has_seen([text, *others])
        return _text(label) if any(respelled) and not as_typed else text

    def _has_seen(self, texts: list[str]) -> list[bool | None]:
        return self.ensemble.has_seen(self.column, core.hash_labels(texts))

    def _near_misses(self, texts: list[str]) -> Iterator[tuple[str, str]]:
        for text in texts:
            tidy = tidied(text)
            spellings = [tidy, tidy.lower(), tidy.upper(), tidy.title(), tidy.capitalize()]
            for spelling, is_seen in zip(spellings, self._has_seen(spellings), strict=True):
                if is_seen and self._has_seen([text]) == [False]:
                    yield text, spelling


def _text(label: Any) -> str:
    if isinstance(label, bytes):
        return label.decode()
    return label_text(int(label) if isinstance(label, bool) else label)


def _is_whole(label: float) -> bool:
    """Whether a float surely is the whole number that it was made from."""
    return math.isfinite(label) and label.is_integer() and not is_inexact(label)


@dataclass(frozen=True, eq=False)
class _Witness:
    #: A model, or its saved bytes.
    model: Any
    categorical: tuple[int, ...]
    prediction_type: str
    margins: int

    def __call__(self, table: Table, matrix: Any) -> Any:
        return first_accepted(self._predict, self._forms(table, matrix))

    def _forms(self, table: Table, matrix: Any) -> Iterator[Any]:
        numbers = None if self.categorical else as_one_array(table)
        yield (table.cells if numbers is None else numbers).copy()  # CatBoost would make the caller's array read-only.
        # CatBoost refuses some tables that have only one reading, such as whole labels held as floats.
        cells = matrix.astype(object)
        for at in self.categorical:
            cells[:, at] = [int(cell) if isinstance(cell, float) else cell for cell in table.column(at).tolist()]
        yield cells

    def _predict(self, rows: Any) -> Any:
        from catboost import CatBoost

        model = CatBoost().load_model(blob=self.model) if isinstance(self.model, bytes) else self.model
        found = CatBoost.predict(model, rows, prediction_type=self.prediction_type, thread_count=1)
        if found.ndim == 1 or self.margins in (1, found.shape[1]):
            return found
        # A declared class that training never saw has a margin of minus infinity.
        return found[:, np.isfinite(CatBoost.predict(model, rows, prediction_type="RawFormulaVal", thread_count=1)[0])]
