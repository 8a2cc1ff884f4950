"""shap's `TreeExplainer` and `KernelExplainer`: its calls and its shapes, over `ferroshap.Explainer`."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ferroshap import Explainer, Explanation, Output
from ferroshap.errors import FerroshapError, InputError, UnsupportedError, listing

__all__ = ["KernelExplainer", "TreeExplainer"]

_OUTPUTS: dict[str, Output] = {
    "raw": "auto",
    "probability": "probability",
    "predict_proba": "probability",
    "log_loss": "loss",
}
_PERTURBATIONS = ("auto", "interventional", "tree_path_dependent")
#: shap leaves these libraries to compute their own values, and takes its `expected_value` from their answer.
_BOOSTER_LIBRARIES = {"xgboost", "lightgbm", "catboost"}
#: shap's `nsamples="auto"` is two coalitions for each feature, and this many more.
_AUTO_COALITIONS = 2048
#: With fewer model rows, a tiny background gets the estimator for slow models, which does far more work of its own.
_LEAST_AUTO_BUDGET = 8192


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
        _refuse_unknown(others)
        _refuse_approximate(approximate)
        _refuse_link(link, "pass model_output='raw' for a boosted model's log-odds")
        _refuse_several_targets(model)
        _check_game(data is not None, model_output, feature_perturbation)
        self.model_output = model_output
        self.feature_perturbation = "tree_path_dependent" if data is None else "interventional"
        self._background = None if data is None else _background_of(data)
        self.feature_names = _names_of(self._background, feature_names)
        self._is_booster = bool(_libraries_of(model) & _BOOSTER_LIBRARIES)
        self._stopped_early = _best_iteration(model) is not None
        self._width = _width_of(model)
        self._latest_base: NDArray[Any] | None = None

        model = _up_to_best_iteration(model)
        self._plain = Explainer(model)
        if self._plain.needs_background and data is None:
            raise UnsupportedError(
                f"this {type(model).__name__} is not a sum of trees, so it needs a background; pass data="
            )
        self._explainer = self._plain
        if self._background is not None:
            rows, weights = self._background
            self._explainer = Explainer(model, rows, background_weights=weights, output=_OUTPUTS[model_output])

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
        _refuse_approximate(approximate)
        self._refuse_tree_limit(tree_limit)
        return self._explain(self._explainer, _rows_of(X), y).values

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
        return self._explain(self._explainer.interactions, _rows_of(X), y).values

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
        _refuse_approximate(approximate)
        shap, rows = _import_shap(), _rows_of(X)
        found = self._explain(self._explainer.interactions if interactions else self._explainer, rows, y)
        return _for_plots(shap, found, rows, self.feature_names)

    def _explain(self, explain: Callable[..., Explanation], rows: "_Rows", y: ArrayLike | None) -> "_Found":
        if self.model_output != "log_loss":
            y = None
        elif y is None:
            raise InputError("model_output='log_loss' needs each row's label; pass y=")
        result = explain(rows.cells, y=y, offset=rows.offset)
        _warn_of_sampling(result)
        found = self._shaped(result)
        if "row" not in result.axes:
            self._latest_base = found.base_values
        elif len(found.base_values):
            self._latest_base = found.base_values[0].copy()
        return found

    def _shaped(self, result: Explanation) -> "_Found":
        """Where shap gives both classes of a binary classifier, the first is the mirror image of the second."""
        values, base = result.values, result.base_values
        if "output" not in result.axes and result.units == "probability" and self._gives_both_classes():
            return _Found(np.stack([-values, values], axis=-1), np.stack([1 - base, base], axis=-1))
        return _Found(values, base)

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
        _refuse_unknown(others)
        _refuse_link(link, "pass a function that gives log-odds, such as a classifier's decision_function")
        if keep_index:
            raise UnsupportedError("keep_index=True is not supported; ferroshap.Explainer gives a function frames")
        self._background = rows, weights = _background_of(data)
        self.feature_names = _names_of(self._background, feature_names)
        self._function = _function_of(model, _columns_of(rows))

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
        _refuse_unknown(others)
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
        shap = _import_shap()
        return _for_plots(shap, self._explain(X, "auto", l1_reg, silent), _rows_of(X), self.feature_names)

    def _explain(self, X: Any, nsamples: int | str, l1_reg: str | float | None, silent: bool) -> "_Found":
        rows, weights = self._background
        _refuse_regularisation(l1_reg, rows.shape[1])
        budget = _budget(nsamples, *rows.shape)
        progress = False if silent else None
        result = Explainer(self._function, rows, background_weights=weights, budget=budget, progress=progress)(X)
        _warn_of_sampling(result)
        return self._shaped(result)

    def _shaped(self, result: Explanation) -> "_Found":
        """shap keeps the axis of an output that is a single column."""
        if self._has_output_axis and "output" not in result.axes:
            return _Found(np.expand_dims(result.values, -1), np.expand_dims(result.base_values, -1))
        return _Found(result.values, result.base_values)


# Results


class _Found(NamedTuple):
    """In shap's shapes."""

    values: NDArray[Any]
    base_values: NDArray[Any]


def _import_shap() -> Any:
    try:
        import shap
    except ImportError:
        raise UnsupportedError("calling this explainer needs shap: pip install shap, or use shap_values") from None
    return shap


def _for_plots(shap: Any, found: _Found, rows: "_Rows", names: list[str] | None) -> Any:
    cells = rows.cells if hasattr(rows.cells, "tocsr") else np.asarray(rows.cells)
    return shap.Explanation(found.values, base_values=found.base_values, data=cells, feature_names=rows.names or names)


def _warn_of_sampling(result: Explanation) -> None:
    """An array has no place for the notes that say what was sampled, and why."""
    if result.notes and result.method != "tree":
        warnings.warn(" ".join(result.notes), stacklevel=4)


# Rows


class _Rows(NamedTuple):
    cells: Any
    names: list[Any] | None
    offset: NDArray[Any] | None = None


class _Background(NamedTuple):
    rows: Any
    weights: NDArray[Any] | None = None


def _rows_of(X: Any) -> _Rows:
    libraries = _libraries_of(X)
    if "xgboost" in libraries:
        margins = X.get_base_margin()
        return _Rows(_cells_of_dmatrix(X), X.feature_names, margins.reshape(X.num_row(), -1) if margins.size else None)
    if "catboost" in libraries:
        X = _cells_of_pool(X)
    return _Rows(X, _columns_of(X))


def _columns_of(rows: Any) -> list[Any] | None:
    if isinstance(rows, pd.Series):
        return list(rows.index)
    names = getattr(rows, "column_names", getattr(rows, "columns", None))  # Arrow's `columns` are its cells.
    return None if names is None else list(names)


def _cells_of_dmatrix(matrix: Any) -> Any:
    """A DMatrix leaves out its missing cells, and holds categories as codes. Newer ones keep the labels too."""
    stored = matrix.get_data().tocoo()
    cells = np.full((matrix.num_row(), matrix.num_col()), np.nan, np.float32)
    cells[stored.row, stored.col] = stored.data

    has_categories = "c" in (matrix.feature_types or ())
    labels = {}
    if has_categories and hasattr(matrix, "get_categories"):
        columns = matrix.get_categories(export_to_arrow=True).to_arrow()
        labels = {name: own.to_pylist() for name, own in columns if own is not None}
    if matrix.feature_names is None or (has_categories and not labels):
        return cells

    frame = pd.DataFrame(cells, columns=matrix.feature_names)
    for name, own in labels.items():
        frame[name] = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), own)
    return frame


def _cells_of_pool(pool: Any) -> Any:
    has_labels = pool.get_cat_feature_indices() or pool.get_text_feature_indices()
    if has_labels or pool.get_embedding_feature_indices() or pool.is_quantized():
        raise UnsupportedError("a Pool gives back its rows only if they are plain numbers; pass the table itself")
    if pool.get_baseline().size:
        raise UnsupportedError("a Pool's baseline is not supported; pass it to ferroshap.explain as offset=")
    names = pool.get_feature_names()
    return pd.DataFrame(pool.get_features(), columns=names) if all(names) else pool.get_features()


def _background_of(data: Any) -> _Background:
    if "shap" in _libraries_of(data):
        return _unwrapped(data)
    if isinstance(data, pd.Series):
        return _Background(data.to_frame().T.infer_objects())
    rows = _rows_of(data).cells
    if hasattr(rows, "tocsr"):
        return _Background(rows.tocsr())
    if isinstance(rows, np.ndarray | list | tuple):
        return _Background(np.atleast_2d(rows))
    if not hasattr(rows, "shape"):
        raise InputError(f"data must be a table of background rows, not a {type(data).__name__}")
    return _Background(rows)


def _unwrapped(data: Any) -> _Background:
    """The rows that one of shap's own objects holds, with the column names that they had."""
    kind, weights = type(data).__name__, None
    if kind == "Independent":
        names = getattr(data, "feature_names", None)
    elif kind == "DenseData" and len(data.groups) == data.data.shape[1]:
        # Rows that came as an array have a list of made-up names.
        names = data.group_names if isinstance(data.group_names, pd.Index) else None
        weights = data.weights
    else:
        raise UnsupportedError(
            f"this {kind} is not supported as data; pass the rows themselves, "
            "or use ferroshap.Explainer with groups= for features that belong together"
        )
    return _Background(data.data if names is None else pd.DataFrame(data.data, columns=names).infer_objects(), weights)


def _names_of(background: _Background | None, given: Sequence[str] | None) -> list[str] | None:
    if given is not None:
        return list(given)
    return None if background is None else _columns_of(background.rows)


# Models


def _libraries_of(thing: Any) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(thing).__mro__}


def _width_of(model: Any) -> int:
    for name in ("num_features", "num_feature"):  # The Boosters of XGBoost and LightGBM.
        if hasattr(model, name):
            return getattr(model, name)()
    return getattr(model, "n_features_in_", 0) or len(getattr(model, "feature_names_", None) or ())


def _refuse_several_targets(model: Any) -> None:
    """shap lays out every class of every target, where ferroshap keeps one class of a binary target."""
    if any(np.ndim(labels) for labels in getattr(model, "classes_", ())):
        raise UnsupportedError("a classifier of several targets is not supported here; use ferroshap.Explainer")


def _best_iteration(model: Any) -> int | None:
    return getattr(model, "best_iteration", None) if "xgboost" in _libraries_of(model) else None


def _up_to_best_iteration(model: Any) -> Any:
    """shap stops XGBoost's Booster where its wrappers stop, although the Booster's own predict goes on."""
    best = _best_iteration(model)
    return model if best is None or hasattr(model, "get_booster") else model[: best + 1]


def _function_of(model: Any, columns: list[Any] | None) -> Callable[[Any], Any]:
    if not callable(model):
        raise UnsupportedError(f"a {type(model).__name__} is not a function; pass its predict or predict_proba")
    owner = getattr(model, "__self__", None)
    if getattr(model, "__name__", "") == "predict" and len(getattr(owner, "classes_", ())):
        raise UnsupportedError(
            "a classifier's predict gives labels, which cannot be explained; "
            "pass its predict_proba or decision_function"
        )
    return model if hasattr(owner, "feature_names_in_") else _OnArrays(model, columns)


@dataclass(frozen=True)
class _OnArrays:
    """A function that was written for shap expects an array, with its columns in the background's order."""

    function: Callable[[Any], Any]
    columns: list[Any] | None

    def __call__(self, rows: Any) -> Any:
        if isinstance(rows, pd.DataFrame):
            rows = (rows if self.columns is None else rows[self.columns]).to_numpy()
        return self.function(rows)


# Options


def _check_game(has_data: bool, model_output: str, feature_perturbation: str) -> None:
    if model_output not in _OUTPUTS:
        raise UnsupportedError(f"model_output={model_output!r} is not supported; use one of {listing(_OUTPUTS)}")
    if feature_perturbation not in _PERTURBATIONS:
        raise InputError(f"feature_perturbation must be one of {listing(_PERTURBATIONS)}, not {feature_perturbation!r}")
    if model_output != "raw" and not has_data:
        raise InputError(f"model_output={model_output!r} needs a background; pass data=")
    if feature_perturbation == "tree_path_dependent" and has_data:
        raise UnsupportedError(
            "feature_perturbation='tree_path_dependent' cannot reweight the trees by data; leave out one of the two"
        )
    if feature_perturbation == "interventional" and not has_data:
        warnings.warn("Without data=, the values are 'tree_path_dependent' and not 'interventional'.", stacklevel=3)


def _budget(nsamples: int | str, background_rows: int, features: int) -> int:
    if nsamples == "auto":
        return max((2 * features + _AUTO_COALITIONS) * background_rows, _LEAST_AUTO_BUDGET)
    if not isinstance(nsamples, int | np.integer) or nsamples < 1:
        raise InputError(f"nsamples must be 'auto' or a positive whole number, not {nsamples!r}")
    return int(nsamples) * background_rows


def _refuse_regularisation(l1_reg: str | float | None, features: int) -> None:
    kept = str(l1_reg).removeprefix("num_features(").removesuffix(")")
    keeps_all = isinstance(l1_reg, str) and kept.isdecimal() and int(kept) >= features
    if l1_reg and not keeps_all:
        raise UnsupportedError(f"l1_reg={l1_reg!r} is not supported; leave it out, and every feature gets its value")


def _refuse_link(link: Any, way_out: str) -> None:
    name = getattr(link, "__name__", str(link))
    if link is not None and name != "identity":
        raise UnsupportedError(f"link={name!r} is not supported; leave it out, and {way_out}")


def _refuse_approximate(approximate: bool) -> None:
    if approximate:
        raise UnsupportedError("approximate=True is not supported; leave it out to get the Shapley values")


def _refuse_unknown(options: dict[str, Any]) -> None:
    if changed := [name for name, value in options.items() if value is not None and value is not False]:
        raise UnsupportedError(f"ferroshap.compat does not support {listing(changed)}; leave that out")
