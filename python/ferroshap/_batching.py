"""Joins the small batches that files and Spark hand over, since larger calls cost less for each row."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa


def in_tables(batches: Iterable[Any], cells: int) -> Iterator[Any]:
    """Arrow's batches, joined into tables of at least this many cells. The last may have fewer."""
    waiting, held = [], 0
    for batch in batches:
        waiting.append(batch)
        held += batch.num_rows * batch.num_columns
        if held >= cells:
            yield pa.Table.from_batches(waiting)
            waiting, held = [], 0
    if held:
        yield pa.Table.from_batches(waiting)
