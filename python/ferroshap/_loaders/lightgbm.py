"""LightGBM's Booster and scikit-learn wrappers."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ferroshap import core
from ferroshap._data.table import Table
from ferroshap._loaders.links import Link, Linked, read_header
from ferroshap._loaders.loader import LoadMember
from ferroshap._loaders.witnesses import first_accepted, with_categories
from ferroshap._model.coding import Coding
from ferroshap._model.head import Head
from ferroshap._model.labels import Coder, Labels, Notes, is_missing, label_text
from ferroshap._model.model import Model
from ferroshap._model.parts import Part, Trees
from ferroshap._model.reference import Reference
from ferroshap.errors import InputError, ModelError


def load(source: Any, output: str, _: LoadMember) -> Model:
    is_wrapper = hasattr(type(source), "booster_")
    if is_wrapper and not hasattr(source, "booster_"):
        raise ModelError(f"this {type(source).__name__} is not fitted; fit it first")
    booster = source.booster_ if is_wrapper else source
    text = booster.model_to_string()
    linked = from_bytes(text.encode(), rounds_objects=not is_wrapper)
    # A random forest's raw score is the sum of its trees, but its prediction uses their mean.
    is_forest = "\naverage_output\n" in text[: text.find("Tree=")]
    rounds = booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration()

    def reference(head: Head, is_linked: bool) -> Reference:
        saved = _Witness(text, linked.part.coding, is_linked)
        # Older wrappers garble the probabilities of two classes that each have trees of their own.
        is_wrapper_sound = is_wrapper and not (is_linked and linked.link.kind == "one_vs_rest")
        witness = replace(saved, model=copy.copy(source) if is_wrapper_sound else booster)
        head = head.scaled(rounds) if is_forest and not is_linked else head
        return Reference(witness, head, lambda: booster.model_to_string() != text, saved)

    return replace(linked, classes=getattr(source, "classes_", None), reference=reference).model(output)


def from_bytes(data: bytes, rounds_objects: bool = False) -> Linked:
    ensemble = core.Ensemble.from_lightgbm(data)
    header, inputs, link = read_header(ensemble)
    lists = tuple(Labels(tuple(labels)) for labels in header["labels"].values())
    coding = _Coding(
        lists=lists,
        categorical=tuple(header["categorical"]),
        largest_codes={int(column): code for column, code in header["largest_codes"].items()},
        rounds_objects=rounds_objects,
    )
    is_paired = len(lists) == len(coding.categorical)
    any_list = Labels(tuple(label for labels in lists for label in labels.known))
    labels = {column: lists[at] if is_paired else any_list for at, column in enumerate(coding.categorical)}
    return Linked(
        inputs=replace(inputs, labels=labels if lists else {}),
        part=Part(Trees(ensemble), coding),
        link=Link("score") if header["objective"] == "custom" else link,
        name=f"this model's {header['objective']} objective",
    )


@dataclass(frozen=True, kw_only=True)
class _Coding(Coding):
    #: The labels of each category column of training, in the columns' order. The model does not say which those were.
    lists: tuple[Labels, ...]
    #: The columns that it splits as categories.
    categorical: tuple[int, ...]
    #: The columns that it splits as numbers from zero up, as an ordered category's codes are, with their largest.
    largest_codes: Mapping[int, int]
    #: A Booster rounds an array of objects to float32, and a wrapper does not.
    rounds_objects: bool

    def __call__(self, table: Table, notes: Notes) -> Any:
        if table.kind == "frame" or table.cells.dtype.char in "fd":
            return super().__call__(table, notes)
        if table.cells.dtype != object and table.plain() is not None:
            return table.cells.astype(np.float32)
        matrix = super().__call__(table, notes)
        return matrix.astype(np.float32) if self.rounds_objects else matrix

    @property
    def label_columns(self) -> Iterable[int]:
        return self.categorical

    def coders_for(self, table: Table) -> Mapping[int, Coder]:
        """An array holds codes."""
        if table.kind != "frame" or not self.lists:
            return {}
        return dict(zip(self._label_columns(table), self.lists, strict=True))

    def _label_columns(self, table: Table) -> list[int]:
        labelled = table.label_columns()
        if len(labelled) == len(self.lists):
            return labelled
        # Labels that are numbers, or all missing, lose their dtype in a CSV or a Series.
        columns = sorted({*labelled, *self.categorical})
        if len(columns) == len(self.lists):
            guessed = [(at, labels) for at, labels in zip(columns, self.lists, strict=True) if at not in labelled]
            if all(self._is_only_match(table, at, labels.known) for at, labels in guessed):
                return columns
        if len(labelled) > len(self.lists) == len(self.categorical):
            for at in sorted(set(labelled) - set(self.categorical)):
                table.numbers(at)  # This names any text where a number belongs.
        found = ", ".join(map(table.name, labelled)) or "none"
        raise InputError(
            f"the model was trained on {len(self.lists)} category columns, but these hold labels: {found}; "
            "give each column the dtype that it had in training"
        )

    def _is_only_match(self, table: Table, at: int, labels: tuple[Any, ...]) -> bool:
        """Whether the labels fit this column, and fit no column that the model splits as ordered codes."""
        known = set(map(label_text, labels))

        def fits(column: int) -> bool:
            return all(is_missing(cell) or label_text(cell) in known for cell in table.distinct(column)[1])

        are_own_codes = labels == tuple(range(len(labels)))
        rivals = [column for column, largest in self.largest_codes.items() if largest == len(labels) - 1]
        return fits(at) and (are_own_codes or not any(map(fits, rivals)))


@dataclass(frozen=True, eq=False)
class _Witness:
    #: A wrapper, a Booster, or a saved Booster's text.
    model: Any
    coding: Any
    is_linked: bool

    def __call__(self, table: Table, matrix: Any) -> Any:
        return first_accepted(self._predict, self._forms(table, matrix))

    def _forms(self, table: Table, matrix: Any) -> Iterator[Any]:
        if table.kind == "frame":
            yield with_categories(table, self.coding.coders_for(table))
        elif table.cells.dtype != object or not isinstance(self.model, str):
            yield table.cells
        yield matrix  # LightGBM refuses some tables that have only one reading, such as numbers held as objects.

    def _predict(self, rows: Any) -> Any:
        import lightgbm

        model = lightgbm.Booster(model_str=self.model) if isinstance(self.model, str) else self.model
        predict = getattr(model, "predict_proba", model.predict)
        return predict(rows, raw_score=not self.is_linked, num_threads=1)
