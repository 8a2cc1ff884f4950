"""`Explanation`: the record of values, with the ways to read, draw and save it."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ferroshap._result import importance, keys, printing, reasons
from ferroshap._result.record import AXES, Record
from ferroshap.errors import SelectionError, UnsupportedError

if TYPE_CHECKING:
    from ferroshap.plots import Plots


@dataclass(kw_only=True, eq=False, repr=False)
class Explanation(Record):
    """Shapley values, and how they were computed. The base plus the sum of values is the explained output.

    Brackets select along each axis by position, slice, mask, name or list, and `loc` selects rows by
    label. NumPy takes an explanation as the array of its values.

    Attributes
    ----------
    values : ndarray
        Shaped (rows, features), with a further axis for partners and one for several outputs.
    base_values, predictions : ndarray
        Where each row starts, and where its values lead. They have the row and output axes.
    standard_errors : ndarray
        Shaped like `values`, and zero for exact methods.
    axes : tuple of str
        The axes of `values`, among "row", "feature", "partner" (an interaction's second feature) and "output".
    index : pandas.Index
        The rows' labels, or their positions if the data had no labels.
    feature_names, output_names : list of str
        What the feature and output axes hold.
    data : table or None
        The caller's rows, not a copy.
    spans, segments : ndarray
        Where each feature lies in the text of `explain_text`, or in the image of `explain_image`.
    medium : str or None
        "text" or "image", if the result holds one.
    units : str
        What the values are measured in, such as "log-odds" or "probability".
    method, output, background_size, budget, seed, notes
        What was really used. `provenance` has it all as text.

    Examples
    --------
    >>> import ferroshap, pandas as pd
    >>> X = pd.DataFrame({"debt": [3, 1], "income": [1, 4]}, index=["ann", "bo"])
    >>> result = ferroshap.explain(lambda rows: rows["debt"] - rows["income"], X, 0 * X)
    >>> result.predictions
    array([ 2., -3.])
    >>> result[:, "debt"].values
    array([3., 1.])
    """

    @property
    def loc(self) -> _ByLabel:
        """Select rows by label, list, slice or mask, as pandas does. A label of one row drops the row axis.

        Examples
        --------
        >>> import ferroshap, pandas as pd
        >>> X = pd.DataFrame({"debt": [3, 1], "income": [1, 4]}, index=["ann", "bo"])
        >>> result = ferroshap.explain(lambda rows: rows["debt"] - rows["income"], X, 0 * X)
        >>> result.loc["bo"].values
        array([ 1., -4.])
        """
        return _ByLabel(self)

    @property
    def plot(self) -> Plots:
        """The pictures of `ferroshap.plots`, bound to this result: `result.plot.beeswarm()`."""
        from ferroshap.plots import Plots

        return Plots(self)

    def importance(self, by: Any = None) -> Any:
        """Each feature's mean absolute value over rows and outputs, largest first.

        Parameters
        ----------
        by : str, int or array-like, optional
            Splits the rows into cohorts, by a feature or by a label for each row. A Series is aligned on its
            index. A feature with more than 32 different numbers is cut at its quartiles.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            Indexed by feature. With `by` it has a column for each cohort, and "(missing)" for rows with no label.

        Examples
        --------
        >>> import ferroshap, pandas as pd
        >>> X = pd.DataFrame({"debt": [3, 1], "income": [1, 4]})
        >>> result = ferroshap.explain(lambda rows: rows["debt"] - rows["income"], X, 0 * X)
        >>> result.importance().to_dict()
        {'income': 2.5, 'debt': 2.0}
        >>> result.importance(by=["new", "old"])
                new  old
        income  1.0  4.0
        debt    3.0  1.0
        """
        if by is None:
            return importance.importance(self)
        return importance.importance_by(self, by)

    def reasons(
        self, top: int = 4, direction: Literal["both", "up", "down"] = "both", *, output: str | int | None = None
    ) -> Any:
        """The features that moved each row's output most.

        Parameters
        ----------
        top : int, default 4
            The most reasons for a row. It gets fewer if fewer features push it in that direction.
        direction : {"both", "up", "down"}, default "both"
            Which values count: all that are not zero, the positive ones or the negative ones.
        output : str or int, optional
            The output to give reasons for. It is needed if there are several.

        Returns
        -------
        pandas.DataFrame
            A line for each reason, indexed by its row's label: its `rank` from 1, the `feature`, the feature's
            `value` in the data, and its `contribution`, which is the Shapley value.

        Examples
        --------
        >>> import ferroshap, pandas as pd
        >>> X = pd.DataFrame({"debt": [3, 1], "income": [1, 4]}, index=["ann", "bo"])
        >>> result = ferroshap.explain(lambda rows: rows["debt"] - rows["income"], X, 0 * X)
        >>> result.reasons(1)
             rank feature  value  contribution
        ann     1    debt      3           3.0
        bo      1  income      4          -4.0
        """
        return reasons.reasons(self, top, direction, output)

    def to_frame(self) -> Any:
        """The values as a table.

        Returns
        -------
        pandas.DataFrame
            It has the result's `index`, and its columns have a level for each axis after the rows.

        Examples
        --------
        >>> import ferroshap
        >>> ferroshap.shapley({"a": 1, "b": 2, ("a", "b"): 5}).to_frame()
             a    b
        0  2.0  3.0
        """
        import pandas as pd

        levels = ["feature", *(axis for axis in ("partner", "output") if axis in self.axes)]
        columns = self.feature_names
        if len(levels) > 1:
            columns = pd.MultiIndex.from_product([getattr(self, f"{axis}_names") for axis in levels], names=levels)
        index = self.index
        return pd.DataFrame(np.reshape(self.values, (len(index), len(columns))), index, columns)

    def to_shap(self) -> Any:
        """The same values for shap's own plots.

        Returns
        -------
        shap.Explanation

        Examples
        --------
        >>> import ferroshap
        >>> ferroshap.shapley({"a": 1, "b": 2, ("a", "b"): 5}).to_shap().values
        array([2., 3.])
        """
        try:
            import shap
        except ImportError:
            raise UnsupportedError("to_shap() needs shap: pip install shap") from None
        from ferroshap.plots._features import shap_data

        kept = tuple(slice(None) if axis in self.axes else 0 for axis in AXES[:2])
        numbers, shown = shap_data(self.with_all_axes())
        return shap.Explanation(
            self.values,
            base_values=self.base_values,
            data=None if numbers is None else numbers[kept],
            display_data=None if shown is None else shown[kept],
            feature_names=self.feature_names if "feature" in self.axes else self.feature_names[0],
            output_names=self.output_names if "output" in self.axes else None,
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the values, the data and the rows' labels as one Parquet file, which `ferroshap.load` reads.

        Parameters
        ----------
        path : str or path
            An existing file is replaced only once the new one is whole.

        Examples
        --------
        >>> import ferroshap, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     ferroshap.shapley({"a": 1, "b": 2, ("a", "b"): 5}).save(f"{folder}/values.parquet")
        """
        save_batches([self], path)

    def report(
        self, path: str | PathLike[str], *, by: Any = None, feature_values: bool = True, per_row: bool = True
    ) -> None:
        """Write an interactive report as one HTML file that needs no network.

        Parameters
        ----------
        path : str or path
            An existing file is replaced only once the new one is whole.
        by : str, int or array-like, optional
            Cohorts to compare, as for `importance`. Their names are shown whatever the switches below say, if
            they have ten rows. The page also offers the cohorts of the leading features.
        feature_values : bool, default True
            If false, the page holds no ids, only percentiles of numbers, and only labels that ten rows share.
        per_row : bool, default True
            If false, the page holds nothing about any one row: only importances, and how they were computed.

        Examples
        --------
        >>> import ferroshap, numpy as np, tempfile
        >>> result = ferroshap.explain(lambda rows: rows @ [1, 2], np.eye(2), np.zeros((1, 2)))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     result.report(f"{folder}/report.html")
        """
        from ferroshap.plots._report import write_report

        write_report(self, path, by=by, feature_values=feature_values, per_row=per_row)

    def __repr__(self) -> str:
        return printing.as_text(self)

    def _repr_html_(self) -> str:
        if self.medium == "text" and len(self.row_positions) == 1 and 0 not in self.shape:
            return self.plot.text(html=True) + printing.as_html(self)
        return printing.as_html(self)


@dataclass(frozen=True)
class _ByLabel:
    result: Explanation

    def __getitem__(self, key: Any) -> Explanation:
        if "row" not in self.result.axes:
            raise SelectionError("this result is already one row; select its features with brackets")
        if keys.is_series(key) and keys.is_mask(key):
            return self.result[key]
        return self.result[keys.of_labels(key, self.result.index)]


def save_batches(batches: Iterable[Explanation], path: str | PathLike[str]) -> None:
    """Write many results as one Parquet file, holding one batch in memory at a time.

    No cell is changed. A column whose type differs between batches is widened, or else refused by its name.

    Parameters
    ----------
    batches : iterable of Explanation
        Results of one explainer, such as `Explainer.batches` gives.
    path : str or path
        An existing file is replaced only once the new one is whole.

    Examples
    --------
    >>> import ferroshap, numpy as np, tempfile
    >>> explainer = ferroshap.Explainer(lambda rows: rows.sum(axis=1), np.zeros((1, 2)))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ferroshap.save_batches(explainer.batches([np.ones((3, 2)), np.ones((2, 2))]), f"{folder}/all.parquet")
    ...     ferroshap.load(f"{folder}/all.parquet").shape
    (5, 2)
    """
    from ferroshap._result.writing import write_records

    write_records(batches, path)


def load(path: str | PathLike[str]) -> Explanation:
    """Read what `Explanation.save` or `save_batches` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path
        A local file, written by this release or an earlier one.

    Returns
    -------
    Explanation
        Data that was a table of any library comes back as a pandas frame.

    Examples
    --------
    >>> import ferroshap, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ferroshap.shapley({"a": 1, "b": 2, ("a", "b"): 5}).save(f"{folder}/values.parquet")
    ...     ferroshap.load(f"{folder}/values.parquet").values
    array([2., 3.])
    """
    from ferroshap._result.reading import read_record

    return Explanation(**vars(read_record(path)))
