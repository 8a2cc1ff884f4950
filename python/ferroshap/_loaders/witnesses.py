"""The caller's cells, put to a model's own library for the check."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ferroshap._data.table import Table
from ferroshap._model.labels import Coder, Labels
from ferroshap._types import Array


@dataclass(frozen=True, eq=False)
class EstimatorWitness:
    """A prediction method in scikit-learn's style."""

    estimator: Any
    method: str
    names: tuple[str, ...] | None = None
    coders: Mapping[int, Coder] = field(default_factory=dict)

    def __call__(self, table: Table, _: Any) -> Any:
        return first_accepted(getattr(self.estimator, self.method), self._forms(table))

    def _forms(self, table: Table) -> Iterator[Any]:
        if table.kind == "frame" and (respelled := _respelled(table, self.coders)):
            yield _with_columns(table.cells, respelled)
        yield table.native()
        if table.kind == "sparse":
            yield table.cells.toarray()
        elif self.names:
            yield named(table, self.names)


def first_accepted(predict: Callable[[Any], Any], forms: Iterable[Any]) -> Any:
    """The prediction for the first form of the rows that the library takes. Its first refusal, if it takes none."""
    refusals = []
    for rows in forms:
        try:
            return predict(rows)
        except Exception as refusal:  # A library may refuse in any way.
            refusals.append(refusal)
    raise refusals[0]


def as_one_array(table: Table) -> Any:
    """The same cells as an array, which libraries read many times faster than a frame, if they share a plain dtype."""
    return table.plain() if len(set(table.dtypes)) == 1 else None


def named(table: Table, names: tuple[str, ...]) -> Any:
    """A pandas frame with the model's own names."""
    import pandas as pd

    if table.kind == "frame":
        return table.cells.set_axis(names, axis=1)
    if table.cells.dtype != object:
        return pd.DataFrame(table.cells, columns=names)
    return pd.DataFrame({name: table.column(at) for at, name in enumerate(names)})


def with_categories(table: Table, coders: Mapping[int, Coder]) -> Any:
    """A pandas frame in which the columns of labels have the category dtype, as XGBoost and LightGBM ask."""
    columns = _respelled(table, coders)
    for at, coder in coders.items():
        if isinstance(coder, Labels) and table.cells.dtypes.iloc[at].name != "category":
            columns.setdefault(at, table.column(at))
    return _with_columns(table.cells, {at: column.astype("category") for at, column in columns.items()})


def _respelled(table: Table, coders: Mapping[int, Coder]) -> dict[int, Any]:
    """The columns whose labels are numbers where training had their text, or the reverse, as training had them."""
    import pandas as pd

    columns = {}
    for at, coder in coders.items():
        if isinstance(coder, Labels):
            positions, cells = table.distinct(at)
            if (labels := coder.as_trained(cells, table.name(at))) is not cells:
                columns[at] = pd.Series([labels[position] for position in positions], table.cells.index)
    return columns


def _with_columns(frame: Any, columns: Mapping[int, Array]) -> Any:
    changed = frame.copy(deep=False)
    for at, column in columns.items():
        changed.isetitem(at, column)
    return changed
