"""What an explainer is built from, and what it works out once for a table's columns."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from ferroshap._data.background import Background
from ferroshap._data.players import Players
from ferroshap._data.table import RecordTable, Reordered, Table
from ferroshap._methods import Solver
from ferroshap._methods.options import Options
from ferroshap._model.labels import DtypeCodes, Labels
from ferroshap._model.model import Model
from ferroshap.errors import InputError


@dataclass(frozen=True)
class Subject:
    """All that an explainer's pickle holds."""

    model: Model
    options: Options
    background: Background | None
    #: For the columns of an array.
    given_names: tuple[str, ...] | None

    @classmethod
    def of(cls, model: Model, options: Options, background: Background | None, names: Sequence[str] | None) -> Self:
        if options.groups:  # A copy, so that later edits by the caller change nothing.
            options = replace(options, groups={name: _listed(own) for name, own in options.groups.items()})
        given = None if names is None else tuple(map(str, names))
        if given is not None and (isinstance(names, str) or len(set(given)) < len(given)):
            raise InputError("feature_names must be a list with a name of its own for each column")
        subject = cls(model, options, None, given)
        if background is None:
            return subject
        table = subject.features_of(background.table, [])
        model.inputs.order_of(table, "the background")
        return replace(subject, background=replace(background, table=table))

    def names(self) -> list[str] | None:
        names = self.model.inputs.names or (self.background and self.background.table.names()) or self.given_names
        return list(names) if names else None

    def features_of(self, table: Table, extras: list[Any]) -> Table:
        """Without the columns that `extras` names, unless the model takes them, and those that it ignores."""
        named = [name for name in (*extras, *self.model.inputs.ignored) if isinstance(name, str)]
        if not named or table.kind != "frame":
            return table
        spare = set(named) - set(self.names() or ())
        kept = [at for at, name in enumerate(table.names() or ()) if name not in spare]
        return table if len(kept) == table.width else table.columns(kept)

    def solver(self) -> Solver:
        """For the model's own columns, before any table is seen."""
        names = list(self.given_names or self.names() or _numbered(self.model.inputs.width or 1))
        players = Players.of(names, None)
        with suppress(InputError):  # The groups may name columns that only a table will have.
            players = Players.of(names, self.options.groups)
        return Solver(self.model, self.options, len(players.names), players.of_column)


class Setup:
    """What stays the same between calls on the same columns."""

    def __init__(self, subject: Subject, table: Table) -> None:
        self._subject, self._header, self._form = subject, table.header, (table.kind, table.width)
        #: The caller's columns in the model's order, unless they already are.
        self._order = subject.model.inputs.order_of(table, "X")
        self.players = Players.of(self._names(table), subject.options.groups)
        of_column = self.players.of_column if self._order is None else self.players.of_column[self._order]
        self.solver = Solver(subject.model, subject.options, len(self.players.names), of_column)
        self._background = subject.background and self._aligned(subject.background, table)
        self._draws = self._background is None and self.solver.needs_background
        coders = subject.model.inputs.labels
        self._coded = [at for at, coder in coders.items() if isinstance(coder, DtypeCodes)]
        texts = [at for at, coder in coders.items() if isinstance(coder, Labels) and coder.are_text]
        self._text_columns = texts if self._order is None else [self._order[at] for at in texts]

    def fits(self, table: Table) -> bool:
        ours, theirs = self._header, table.header
        if (table.kind, table.width) != self._form:
            return False
        if ours is theirs:
            return True
        return (
            ours.equals(theirs) if hasattr(ours, "equals") and hasattr(theirs, "equals") else list(ours) == list(theirs)
        )

    def arranged(self, table: Table) -> Table:
        if self._text_columns and isinstance(table, RecordTable):
            table = table.with_text_in(self._text_columns)
        return table if self._order is None else Reordered(table, self._order)

    def background_for(self, arranged: Table) -> Background | None:
        if self._draws:  # With no rows there is nothing to draw, and nothing that needs it.
            return self.solver.draw_background(arranged) if len(arranged) else None
        if self._background and self._coded:
            _require_same_categories(arranged, self._background.table, self._coded)
        return self._background

    def data(self, table: Table, given: Any) -> Any:
        """A column for each player. That is the caller's own object wherever possible."""
        if self.players.groups:
            return self.players.data(table)
        if isinstance(given, Mapping):
            import pandas as pd

            return pd.Series(list(given.values()), self._index, dtype=object)
        return table.native() if given is None or isinstance(given, list | tuple | Table) else given

    @cached_property
    def _index(self) -> Any:
        """The header as a pandas Index, which takes longer to make than a row takes to explain."""
        import pandas as pd

        return pd.Index(self._header)

    def _names(self, table: Table) -> list[str]:
        own, given = table.names(), self._subject.given_names
        if given is not None and len(given) != table.width:
            raise InputError(f"feature_names has {len(given)} names, but X has {table.width} columns")
        if own and given and set(own) != set(given):
            raise InputError(
                "X has column names of its own, which differ from feature_names; rename its columns instead"
            )
        return own or list(given or self._subject.names() or _numbered(table.width))

    def _aligned(self, background: Background, table: Table) -> Background:
        """With its columns in the order in which the model gets those of `table`."""
        rows, inputs = background.table, self._subject.model.inputs
        if self._order is not None and rows.kind != "frame":
            raise InputError("X's columns are not in the model's order, so the background needs column names too")
        order = inputs.order_of(rows, "the background")
        if not inputs.names and rows.kind == table.kind == "frame":
            order = rows.match(table.names() or [], "the background", "X")
        if rows.width != table.width:
            raise InputError(f"the background has {rows.width} columns, but X has {table.width}")
        return background if order is None else replace(background, table=rows.columns(order))


def _listed(columns: Any) -> list[Any]:
    return list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]


def _numbered(width: int) -> list[str]:
    return [f"x{at}" for at in range(width)]


def _require_same_categories(table: Table, background: Table, columns: list[int]) -> None:
    for at in columns:
        ours, theirs = (getattr(rows.column(at).dtype, "categories", None) for rows in (table, background))
        if ours is not None and theirs is not None and not ours.equals(theirs):
            raise InputError(
                f"the model stores no labels, and column {table.name(at)} has other categories in the background than "
                "in X; give both the dtype that it had in training"
            )
