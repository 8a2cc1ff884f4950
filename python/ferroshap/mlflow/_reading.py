"""Reading an explanation back from a run."""

from typing import Any

import narwhals as nw

from ferroshap import Explanation, load
from ferroshap.errors import InputError, StorageError
from ferroshap.mlflow._entry import VALUES_FILE, Logged
from ferroshap.mlflow._rows import as_table, cells_behind, digest, is_other_frame, with_cells


def load_explanation(run_id: str, *, name: str | None = None, data: Any = None) -> Explanation:
    """Read an explanation back from a run.

    Parameters
    ----------
    run_id : str
        The run that holds it.
    name : str, optional
        Which explanation to read. By default it is the run's latest.
    data : table, optional
        The table that was evaluated or explained, in the same row order. Its cells and its row labels
        are joined on. Other rows are refused.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> import ferroshap, mlflow, pandas as pd
    >>> X = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 5.0]}, index=["Ann", "Bo"])
    >>> _ = ferroshap.mlflow.log_explanation(ferroshap.explain(lambda rows: rows["a"] * rows["b"], X, X))
    >>> run_id = mlflow.last_active_run().info.run_id
    >>> ferroshap.mlflow.load_explanation(run_id, data=X).index.tolist()
    ['Ann', 'Bo']
    """
    logged = Logged.find(run_id, name)
    if reason := logged.facts.get("values"):
        raise StorageError(f"run {run_id} holds no values for the rows of {logged.name!r}: {reason}")
    with logged.download(VALUES_FILE) as path:
        result = load(path)
    return result if data is None else _joined(result, data, logged.facts)


def _joined(result: Explanation, data: Any, facts: dict[str, str]) -> Explanation:
    table = as_table(data)
    rows, is_counted = table.shape[0], "rows_given" in facts
    needed = int(facts["rows_given"]) if is_counted else int(result.row_positions.max(initial=-1)) + 1
    if rows < needed or (is_counted and rows > needed):
        raise InputError(f"data has {rows:,} rows, but the explanation was made from {needed:,}")
    cells = cells_behind(result, table)
    joined = with_cells(result, cells)
    # The evaluator saw every column, and `log_explanation` only a column for each feature.
    expected = facts.get("digest")
    if expected and expected != digest(cells) and expected != digest(joined.with_all_axes().data):
        raise InputError(
            "data does not hold the rows that were explained; pass the same rows in the same order, or leave data out"
        )
    if is_other_frame(data) and not result.groups:
        return with_cells(result, nw.from_native(data)[result.row_positions, list(cells.columns)].to_native())
    return joined
