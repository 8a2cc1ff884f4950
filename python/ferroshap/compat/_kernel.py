"""shap's `KernelExplainer`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ferroshap import Explainer, Explanation
from ferroshap.compat._models import function_of
from ferroshap.compat._options import budget_for, refuse_link, refuse_regularisation, refuse_unknown
from ferroshap.compat._results import Found, for_plots, import_shap, warn_of_sampling
from ferroshap.compat._rows import background_of, columns_of, names_of, rows_of
from ferroshap.errors import UnsupportedError


class KernelExplainer:
    """Explains any function of rows, with the calls and the shapes of `shap.KernelExplainer`.

    Parameters
    ----------
    model
        A function of an array of rows, such as a model's `predict_proba`.
    data
        The background: a table, one row, a `shap.maskers.Independent`, or what `shap.kmeans` gives.
    feature_names
        Names for the columns of an array.
    link, keep_index, **others
        Refused, unless they change nothing.

    Attributes
    ----------
    expected_value : float or numpy.ndarray
        The function's mean over the background.

    Examples
    --------
    >>> import numpy as np
    >>> from ferroshap import compat
    >>> float(compat.KernelExplainer(lambda rows: rows @ [2, 1], np.ones((1, 2))).expected_value)
    3.0
    """

    def __init__(
        self,
        model: Callable[[Any], Any],
        data: Any,
        feature_names: Sequence[str] | None = None,
        link: Any = "identity",
        keep_index: bool = False,
        **others: Any,
    ) -> None:
        refuse_unknown(others)
        refuse_link(link, "pass a function that gives log-odds, such as a classifier's decision_function")
        if keep_index:
            raise UnsupportedError("keep_index=True is not supported; ferroshap.Explainer gives a function frames")
        self._background = rows, weights = background_of(data)
        self.feature_names = names_of(self._background, feature_names)
        self._function = function_of(model, columns_of(rows))

        # With all columns as one player, the base value costs one pass over the background.
        as_one = {"all": list(range(rows.shape[1]))}
        result = Explainer(self._function, rows, background_weights=weights, groups=as_one)(rows[:1])
        self._has_output_axis = np.ndim(self._function(rows[:1])) == 2
        self.expected_value = self._shaped(result).base_values[0]

    def shap_values(
        self,
        X: Any,
        *,
        nsamples: int | str = "auto",
        l1_reg: str | float | None = None,
        silent: bool = False,
        gc_collect: bool = False,
        **others: Any,
    ) -> NDArray[Any]:
        """The Shapley values of each row.

        Parameters
        ----------
        X
            A table, or one row.
        nsamples
            The coalitions to spend on each row, each of which costs a model row for every background row.
        l1_reg, **others
            Refused, unless they change nothing. No feature is ever set to zero by regularisation.
        silent
            Whether to hide the progress bar.
        gc_collect
            Has no effect.

        Returns
        -------
        numpy.ndarray
            Shaped (rows, features), with a last axis if the function's output has columns.

        Examples
        --------
        >>> import numpy as np
        >>> from ferroshap import compat
        >>> compat.KernelExplainer(lambda rows: rows @ [2, 1], np.zeros((1, 2))).shap_values(np.array([3, 5]))
        array([6., 5.])
        """
        refuse_unknown(others)
        return self._explain(X, nsamples, l1_reg, silent).values

    def __call__(self, X: Any, l1_reg: str | float | None = None, silent: bool = False) -> Any:
        """The values with their base values and rows, for shap's plots. This needs shap.

        Parameters
        ----------
        X, l1_reg, silent
            As for `shap_values`.

        Returns
        -------
        shap.Explanation

        Examples
        --------
        >>> import numpy as np
        >>> from ferroshap import compat
        >>> compat.KernelExplainer(lambda rows: rows @ [2, 1], np.zeros((1, 2)))(np.ones((1, 2))).values
        array([[2., 1.]])
        """
        shap = import_shap()
        return for_plots(shap, self._explain(X, "auto", l1_reg, silent), rows_of(X), self.feature_names)

    def _explain(self, X: Any, nsamples: int | str, l1_reg: str | float | None, silent: bool) -> Found:
        rows, weights = self._background
        refuse_regularisation(l1_reg, rows.shape[1])
        budget = budget_for(nsamples, *rows.shape)
        progress = False if silent else None
        result = Explainer(self._function, rows, background_weights=weights, budget=budget, progress=progress)(X)
        warn_of_sampling(result)
        return self._shaped(result)

    def _shaped(self, result: Explanation) -> Found:
        """shap keeps the axis of an output that is a single column."""
        if self._has_output_axis and "output" not in result.axes:
            return Found(np.expand_dims(result.values, -1), np.expand_dims(result.base_values, -1))
        return Found(result.values, result.base_values)
