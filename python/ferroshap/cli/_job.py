"""One run of `ferroshap explain`, from a model and files to a stream of results."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

import ferroshap
from ferroshap.cli._columns import Wanted
from ferroshap.cli._data_files import DataFile

QUIET_SECONDS = 1.0
#: How an explainer's note on a drawn background starts. It counts only the rows that the explainer saw.
DRAWN_NOTE_START = "The background is "


class Job:
    def __init__(
        self,
        model: str,
        data: Path,
        background: Path | None,
        *,
        index: str | None,
        target: str | None,
        offset: str | None,
        decimal: str | None,
        options: Mapping[str, Any],
    ) -> None:
        source, names, dtypes = _load_model(model)
        explainer = ferroshap.Explainer(source, **options)
        self._target, self._offset = target, offset
        extras = [name for name in (target, offset) if name is not None]
        wanted = Wanted(names or explainer.feature_names, explainer.label_columns, dtypes, extras, index)
        self._file = DataFile(data, wanted, decimal, explainer.parse_labels)

        self._is_drawn = background is None and explainer.needs_background
        if background is not None:
            features = replace(wanted, features=self._file.features, extras=(), index=None)
            rows = DataFile(background, features, decimal, explainer.parse_labels).whole()
            explainer = ferroshap.Explainer(source, rows, **options)
        elif self._is_drawn:
            explainer = explainer.with_background_from(self._file.sample(options["seed"]))
        self._explainer = explainer

        self.rows = self._file.rows
        #: These two are complete once `results` has ended.
        self.importance: Any = 0
        self.provenance: dict[str, str] = {}

    def results(self) -> Iterator[ferroshap.Explanation]:
        notes: dict[str, None] = {}
        with tqdm(
            total=self.rows, desc="Explaining", unit="row", leave=False, disable=None, delay=QUIET_SECONDS
        ) as bar:
            for result in self._explainer.batches(self._file.batches(), y=self._target, offset=self._offset):
                if self._is_drawn:
                    result = self._with_drawn_note(result)
                self.importance = result.importance() * (len(result) / self.rows) + self.importance
                notes |= dict.fromkeys(result.notes)
                self.provenance = replace(result, notes=tuple(notes)).provenance
                yield result
                bar.update(len(result))

    def _with_drawn_note(self, result: ferroshap.Explanation) -> ferroshap.Explanation:
        note = f"The background is {result.background_size} rows drawn from the whole file of {self.rows} rows."
        others = [other for other in result.notes if not other.startswith(DRAWN_NOTE_START)]
        return replace(result, notes=(*others, note))


def _load_model(model: str) -> tuple[Any, list[str], dict[str, Any]]:
    """What to explain, with the names and dtypes of its signature if it has one."""
    if not (re.match(r"[a-z][\w+-]+:/", model) or Path(model, "MLmodel").is_file()):
        return model, [], {}
    logged = ferroshap.mlflow.LoggedModel.of(model)
    return logged.model, logged.columns, logged.dtypes()
