"""shap's `TreeExplainer`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ferroshap import Explainer, Explanation
from ferroshap.compat._models import best_iteration, refuse_several_targets, up_to_best_iteration, width_of
from ferroshap.compat._options import OUTPUTS, check_game, refuse_approximate, refuse_link, refuse_unknown
from ferroshap.compat._results import Found, for_plots, import_shap, warn_of_sampling
from ferroshap.compat._rows import Rows, background_of, libraries_of, names_of, rows_of
from ferroshap.errors import FerroshapError, InputError, UnsupportedError

#: shap leaves these libraries to compute their own values, and takes its `expected_value` from their answer.
_BOOSTER_LIBRARIES = {"xgboost", "lightgbm", "catboost"}


class TreeExplainer:
    """Explains a model of trees, with the calls and the shapes of `shap.TreeExplainer`.

    Parameters
    ----------
    model
        A fitted model of XGBoost, LightGBM, CatBoost or scikit-learn.
    data
        The background: a table, a `shap.maskers.Independent`, or what `shap.kmeans` gives. It is not cut to 100 rows.
    model_output
        "raw", "probability", "predict_proba" or "log_loss". All but the first need `data`.
    feature_perturbation
        "interventional" with `data`, "tree_path_dependent" without it, or "auto" for whichever fits.
    feature_names
        Names for the columns of an array.
    approximate, link, **others
        Refused, unless they change nothing.

    Examples
    --------
    >>> from ferroshap import compat
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> explainer = compat.TreeExplainer(DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"]))
    >>> explainer.shap_values([[1]])
    array([[[-0.5,  0.5]]])
    """

    def __init__(
        self,
        model: Any,
        data: Any = None,
        model_output: str = "raw",
        feature_perturbation: str = "auto",
        feature_names: Sequence[str] | None = None,
        approximate: bool = False,
        link: Any = None,
        **others: Any,
    ) -> None:
        refuse_unknown(others)
        refuse_approximate(approximate)
        refuse_link(link, "pass model_output='raw' for a boosted model's log-odds")
        refuse_several_targets(model)
        check_game(data is not None, model_output, feature_perturbation)
        self.model_output = model_output
        self.feature_perturbation = "tree_path_dependent" if data is None else "interventional"
        self._background = None if data is None else background_of(data)
        self.feature_names = names_of(self._background, feature_names)
        self._is_booster = bool(libraries_of(model) & _BOOSTER_LIBRARIES)
        self._stopped_early = best_iteration(model) is not None
        self._width = width_of(model)
        self._latest_base: NDArray[Any] | None = None

        model = up_to_best_iteration(model)
        self._plain = Explainer(model)
        if self._plain.needs_background and data is None:
            raise UnsupportedError(
                f"this {type(model).__name__} is not a sum of trees, so it needs a background; pass data="
            )
        self._explainer = self._plain
        if self._background is not None:
            rows, weights = self._background
            self._explainer = Explainer(model, rows, background_weights=weights, output=OUTPUTS[model_output])

    @property
    def expected_value(self) -> Any:
        """The base value, or one for each class. For "log_loss" it is a function of the label.

        Examples
        --------
        >>> from ferroshap import compat
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> compat.TreeExplainer(DecisionTreeRegressor().fit([[0], [1]], [0, 4])).expected_value
        array([2.])
        """
        if self.model_output == "log_loss":
            return self._expected_loss
        base = self._latest_base
        if base is None:
            base = self._shaped(self._explain_any_row()).base_values[0]
        # Without a background, shap keeps one output in an array, until a booster's own answer replaces it.
        is_replaced = self._is_booster and self._latest_base is not None
        return np.atleast_1d(base) if self._background is None and not is_replaced else base

    def shap_values(
        self,
        X: Any,
        y: ArrayLike | None = None,
        tree_limit: int | None = None,
        approximate: bool = False,
        check_additivity: bool = True,
    ) -> NDArray[Any]:
        """The Shapley values of each row.

        Parameters
        ----------
        X
            A table, one row, an `xgboost.DMatrix` or a `catboost.Pool` of numbers.
        y
            Each row's label. Only "log_loss" reads it.
        tree_limit, approximate
            Refused, unless they change nothing.
        check_additivity
            Has no effect, since a model is always compared with its library's own predictions on first use.

        Returns
        -------
        numpy.ndarray
            Shaped (rows, features), with a last axis for several outputs.

        Examples
        --------
        >>> from ferroshap import compat
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> compat.TreeExplainer(DecisionTreeRegressor().fit([[0], [1]], [0, 4])).shap_values([[1]])
        array([[2.]])
        """
        refuse_approximate(approximate)
        self._refuse_tree_limit(tree_limit)
        return self._explain(self._explainer, rows_of(X), y).values

    def shap_interaction_values(
        self, X: Any, y: ArrayLike | None = None, tree_limit: int | None = None
    ) -> NDArray[Any]:
        """The interaction values of each row.

        Parameters
        ----------
        X, y, tree_limit
            As for `shap_values`.

        Returns
        -------
        numpy.ndarray
            Shaped (rows, features, features), with a last axis for several outputs.

        Examples
        --------
        >>> from ferroshap import compat
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> compat.TreeExplainer(DecisionTreeRegressor().fit([[0], [1]], [0, 4])).shap_interaction_values([[1]])
        array([[[2.]]])
        """
        self._refuse_tree_limit(tree_limit)
        return self._explain(self._explainer.interactions, rows_of(X), y).values

    def __call__(
        self,
        X: Any,
        y: ArrayLike | None = None,
        interactions: bool = False,
        check_additivity: bool = True,
        approximate: bool = False,
    ) -> Any:
        """The values with their base values and rows, for shap's plots. This needs shap.

        Parameters
        ----------
        X, y, check_additivity, approximate
            As for `shap_values`.
        interactions
            Whether to give interaction values.

        Returns
        -------
        shap.Explanation

        Examples
        --------
        >>> from ferroshap import compat
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> compat.TreeExplainer(DecisionTreeRegressor().fit([[0], [1]], [0, 4]))([[1]]).base_values
        array([2.])
        """
        refuse_approximate(approximate)
        shap, rows = import_shap(), rows_of(X)
        found = self._explain(self._explainer.interactions if interactions else self._explainer, rows, y)
        return for_plots(shap, found, rows, self.feature_names)

    def _explain(self, explain: Callable[..., Explanation], rows: Rows, y: ArrayLike | None) -> Found:
        if self.model_output != "log_loss":
            y = None
        elif y is None:
            raise InputError("model_output='log_loss' needs each row's label; pass y=")
        result = explain(rows.cells, y=y, offset=rows.offset)
        warn_of_sampling(result)
        found = self._shaped(result)
        if "row" not in result.axes:
            self._latest_base = found.base_values
        elif len(found.base_values):
            self._latest_base = found.base_values[0].copy()
        return found

    def _shaped(self, result: Explanation) -> Found:
        """Where shap gives both classes of a binary classifier, the first is the mirror image of the second."""
        values, base = result.values, result.base_values
        if "output" not in result.axes and result.units == "probability" and self._gives_both_classes():
            return Found(np.stack([-values, values], axis=-1), np.stack([1 - base, base], axis=-1))
        return Found(values, base)

    def _gives_both_classes(self) -> bool:
        """A forest does, whose leaves hold probabilities. A boosted model does only when it is asked to."""
        if self.model_output != "probability" or self._background is None:
            return True
        return self._plain(self._background.rows[:0]).units == "probability"

    def _expected_loss(self, y: Any) -> Any:
        return self._explain_any_row(y=[y]).base_values[0]

    def _explain_any_row(self, y: ArrayLike | None = None) -> Explanation:
        """The base value is the same for every row, so any row that the model accepts will do."""
        if self._background is not None:
            return self._explainer(self._background.rows[:1], y=y)
        zeros = np.zeros((1, self._width))
        gaps = pd.DataFrame(np.full_like(zeros, np.nan), columns=self._explainer.feature_names, dtype=object)
        for row in (zeros, gaps):
            with suppress(FerroshapError):
                return self._explainer(row)
        raise UnsupportedError("this model's expected_value is known only from real rows; call shap_values first")

    def _refuse_tree_limit(self, tree_limit: int | None) -> None:
        if tree_limit is None or (tree_limit == -1 and not self._stopped_early):
            return
        raise UnsupportedError(
            f"tree_limit={tree_limit} is not supported; leave it out, and pass a model with only the trees that you "
            "want, such as XGBoost's booster[:rounds]"
        )
