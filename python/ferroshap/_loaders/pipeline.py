"""The Pipelines of scikit-learn and imbalanced-learn."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sklearn.pipeline import Pipeline

from ferroshap._data.table import Table, find_columns
from ferroshap._loaders import steps
from ferroshap._loaders.loader import LoadMember, Opaque
from ferroshap._loaders.witnesses import first_accepted, named
from ferroshap._model.inputs import Inputs
from ferroshap._model.labels import Coder, Labels, Notes
from ferroshap._model.model import Model
from ferroshap._model.parts import Step
from ferroshap.errors import FerroshapError, InputError


def load(source: Any, output: str, member: LoadMember) -> Model | None:
    """The last step's model, behind the other steps."""
    if not isinstance(source, Pipeline) or steps.is_idle(source.steps[-1][1]):
        return None
    final = member(source.steps[-1][1], output)
    transformers = _snapshot([step for _, step in source.steps[:-1] if not steps.is_idle(step)], final)
    if not transformers:
        return final
    takers = [*map(Inputs.of, transformers), final.inputs]
    tracer, chain = steps.Tracer(), []
    columns = steps.columns_of(takers[0].width or 0)
    for transformer, own, following in zip(transformers, takers, takers[1:], strict=False):
        traced, columns = tracer.step(transformer, columns, own.width, following.width)
        transform = _Transform(transformer, following.names if traced.is_unknown else None)
        chain.append(Step(traced.name, transform, traced.sources, traced.is_unknown))
    own_columns = tuple(frozenset([at]) for at in range(takers[0].width or 0))
    arrival = Step("Pipeline", _Arrival(takers[0].names, tracer.labels), own_columns or None)
    before = (arrival, *chain) if own_columns else tuple(chain)
    return replace(
        final,
        inputs=replace(takers[0], labels=_labels_reaching(final, columns) | tracer.labels),
        parts=tuple(replace(part, steps=before + part.steps) for part in final.parts),
        reference=final.reference and replace(final.reference, steps=before + final.reference.steps),
    )


def _snapshot(transformers: list[Any], final: Model) -> list[Any]:
    try:
        return copy.deepcopy(transformers)
    except Exception as error:  # A user's own class may refuse in any way.
        cause = f"one of its steps cannot be copied ({type(error).__name__})"
        raise Opaque(cause, "Let copy.deepcopy work on that step.", final.outputs.kind) from error


def _labels_reaching(final: Model, columns: list[steps.Column]) -> dict[int, Coder]:
    """The caller's columns that reach the last step unchanged, and are labels to it."""
    reaching = {at: columns[at].origin for at in final.inputs.labels if at < len(columns)}
    return {origin: final.inputs.labels[at] for at, origin in reaching.items() if origin is not None}


@dataclass(frozen=True, eq=False)
class _Arrival:
    """Gives rows the names that the first step expects, and looks for labels that its encoders never saw."""

    names: tuple[str, ...] | None
    labels: Mapping[int, Labels]

    def __call__(self, table: Table, notes: Notes) -> Table:
        if self.names and table.kind == "array":
            table = Table.of(named(table, self.names))
        for at, labels in self.labels.items():
            labels.watch(table.distinct(at)[1], table.name(at), notes)
        return table


@dataclass(frozen=True, eq=False)
class _Transform:
    transformer: Any
    #: The columns that the next step takes, where this one may give them in any order.
    then: tuple[str, ...] | None

    def __call__(self, table: Table, _: Notes) -> Table:
        name = type(self.transformer).__name__
        try:
            result = Table.of(first_accepted(self._transform, _forms(table)), name)
        except FerroshapError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the Pipeline's {name} refused the rows: {error}") from error
        if len(result) != len(table):
            raise InputError(f"the Pipeline's {name} turned {len(table)} rows into {len(result)}; drop them first")
        if self.then is None or result.kind != "frame":
            return result
        order = find_columns(self.then, result.names() or [])
        if None in order:
            raise InputError(f"the Pipeline's {name} gave other columns for these rows than it did in training")
        return result if order == list(range(result.width)) else result.columns([at or 0 for at in order])

    def _transform(self, rows: Any) -> Any:
        """On a copy, since a step may write into what it is given."""
        return self.transformer.transform(rows.copy() if hasattr(rows, "copy") else rows)


def _forms(table: Table) -> Iterator[Any]:
    """The caller's own form, and then pandas, for the many steps that take no Polars or Arrow table."""
    yield (native := table.native())
    if native is not table.cells:
        yield table.cells
