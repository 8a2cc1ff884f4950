"""The Rust core, on NumPy arrays. Long calls release the GIL and stop on Ctrl-C."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "Ensemble",
    "Head",
    "Sampler",
    "TreeExplainer",
    "Walker",
    "__version__",
    "available_threads",
    "enumerate_game",
    "fill_masked",
    "hash_labels",
    "vector_levels",
]
__version__: str

type _Floats = NDArray[np.float64]
# CSR row starts, columns and values, then the width and the value of cells that are not stored.
type _Sparse = tuple[NDArray[np.int64], NDArray[np.int32], _Floats, int, float]
# NaN is a missing cell, and a category is its code.
type _Rows = NDArray[np.float32] | _Floats | _Sparse

@final
class Ensemble:
    """A sum of trees, whichever library trained it."""

    @staticmethod
    def from_xgboost(data: bytes, *, as_wrapper: bool | None = None) -> Ensemble:
        """Read JSON or UBJSON. A wrapper stops at the best iteration; `None` acts as whatever saved it."""

    @staticmethod
    def from_lightgbm(data: bytes) -> Ensemble:
        """Read a text model."""

    @staticmethod
    def from_catboost(data: bytes) -> Ensemble:
        """Read a `.cbm` model. Its categorical columns take the output of `hash_labels`."""

    @staticmethod
    def from_arrays(
        batches: Iterable[Mapping[str, Any]], *, columns: int, base: Sequence[float], float32: bool
    ) -> Ensemble:
        """Build from batches of trees whose nodes lie end to end.

        A batch has `trees`, a list of (nodes, first output), and an entry per node in `left`
        (negative at a leaf), `right`, `column` (all int64), `threshold`, `cover` (float64),
        `missing_left` (uint8) and the 2-D float64 `values`. A cell goes left if it is at most the
        threshold. The optional `categories` is a uint8 kind and a row of uint32 words per node:
        kind 1 sends the codes in that bitset left, and kind 2 hashes them with the first word.
        """

    @staticmethod
    def from_state(state: bytes, header: str) -> Ensemble:
        """What unpickling calls. The state is no file format, and holds for one release."""

    def __reduce__(self) -> tuple[Any, ...]: ...
    def has_seen(self, column: int, labels: Sequence[int]) -> list[bool | None]:
        """Whether CatBoost's training saw each hashed label. `None` where the model has no record."""

    @property
    def columns(self) -> int: ...
    @property
    def used_columns(self) -> list[int]:
        """Those that some tree reads. One may be listed several times."""

    @property
    def base(self) -> list[float]:
        """The intercept of each output."""

    @property
    def header(self) -> str:
        """JSON with what the model's file says of names, labels, classes and the link."""

    @property
    def magnitude(self) -> float:
        """A bound on any partial sum of the intercept and constant leaves."""

    @property
    def has_linear_leaves(self) -> bool: ...
    @property
    def has_combinations(self) -> bool:
        """Whether one split can read several columns."""

    def predict(self, rows: _Rows, *, threads: int | None = None) -> _Floats:
        """The additive output, shaped (rows, outputs)."""

@final
class Head:
    """Turns margins into outputs. A layer is (kind, start, stop, numbers), and replaces that range of a row.

    Kinds that keep the count are "logistic", "exp", "softplus", "signed square", "softmax", "normalise",
    "sort", "logit" and "log" (whose one number is the least argument), and "interpolate" (a row of knots
    and a row of heights). "affine" has a row of weights per input and then the intercepts. "log loss" and
    "squared error" give one result, against the target that their one number names.
    """

    def __new__(cls, margins: int, layers: Sequence[tuple[str, int, int, _Floats]]) -> Self: ...
    @property
    def targets(self) -> int: ...
    def apply(self, margins: _Floats, targets: _Floats) -> _Floats:
        """Both arguments and the result have a row for each row."""

@final
class TreeExplainer:
    """Exact Tree SHAP: interventional with a background, and path-dependent without.

    `players` is each column's player and their count. `level` is one of `vector_levels()`.
    """

    def __new__(
        cls,
        ensemble: Ensemble,
        background: _Rows | None = None,
        *,
        weights: _Floats | None = None,
        players: tuple[Sequence[int], int] | None = None,
        threads: int | None = None,
        level: str | None = None,
    ) -> Self: ...
    @property
    def shares_combinations(self) -> bool:
        """Whether some split reads several players, who then share its value equally."""

    def explain(
        self,
        rows: _Rows,
        *,
        pairs_of: Sequence[int] | None = None,
        out: _Floats | None = None,
        progress: Callable[[float], object] | None = None,
    ) -> tuple[_Floats, _Floats]:
        """Values shaped (rows, players, outputs), and each output's base value.

        With `pairs_of`, those players' interactions, shaped (rows, chosen, chosen, outputs). Results
        are added to `out`, in C order, if it is given. `progress` is told the finished share of long work.
        """

# Rows as each part reads them, linear terms (rows, players, margins), offsets (rows, margins) and targets.
type _Call = tuple[Sequence[_Rows], _Floats | None, _Floats, _Floats]
# A Python head takes rows of margins and of targets. It runs on the calling thread.
type _Top = Head | Callable[[_Floats, _Floats], _Floats]

@final
class Walker:
    """Shapley values of a head over trees and linear terms, against a background.

    A part is an ensemble, each column's player, its first margin and the background's rows. `background`
    is weights that add up to one, margins shaped (rows, margins), and linear terms or `None`.
    """

    def __new__(
        cls,
        parts: Sequence[tuple[Ensemble, Sequence[int], int, _Rows]],
        players: int,
        background: tuple[_Floats, _Floats, _Floats | None],
        *,
        threads: int | None = None,
        level: str | None = None,
    ) -> Self: ...
    def sample(
        self,
        rows: _Call,
        head: _Top,
        sample: tuple[int, int, int, _Floats],
        out: tuple[_Floats, _Floats, _Floats],
        *,
        progress: Callable[[float], object] | None = None,
    ) -> None:
        """Write values, their variances and the base. A round is four walks from each background row.

        `sample` is a seed, the first round, the round past the last, and the margins' exact values.
        """

    def enumerate(
        self,
        rows: _Call,
        head: _Top,
        out: tuple[_Floats, _Floats],
        *,
        pairs: bool = False,
        progress: Callable[[float], object] | None = None,
    ) -> None:
        """Write exact values, or each row's flat interaction matrix, and the base."""

@final
class Sampler:
    """A Xoshiro256++ stream that depends on every 64-bit word of `key`."""

    def __new__(cls, key: Sequence[int]) -> Self: ...
    def uniform(self, count: int) -> _Floats: ...
    def permutations(self, count: int, length: int) -> NDArray[np.uint32]: ...
    def coalitions(self, players: int, counts: Sequence[int]) -> NDArray[np.bool_]:
        """`counts[s - 1]` coalitions of each size `s`, no two equal or complementary."""

def enumerate_game(worth: _Floats, *, pairs: bool = False, threads: int | None = None) -> _Floats:
    """Shapley values, or the flat interaction matrix. Player `j` is bit `j` of an index into `worth`."""

def fill_masked(
    draws: tuple[NDArray[np.bool_], NDArray[np.uint32], NDArray[np.uint32]],
    source: tuple[NDArray[Any], NDArray[Any], NDArray[np.uint32]],
    out: NDArray[Any],
) -> None:
    """Mix a row with background rows, all viewed as unsigned integers of one size.

    `draws` is (design, places, backgrounds) and `source` is (row, background, each column's player).
    Row `k` of draw `p` takes a cell from `row` where `design[k, places[p, player]]` is set, and
    from `background[backgrounds[p]]` elsewhere.
    """

def hash_labels(labels: Sequence[str]) -> list[int]:
    """CatBoost's hash of each label."""

def vector_levels() -> list[str]:
    """The instruction sets that this processor runs, best first."""

def available_threads() -> int:
    """The cores that the affinity mask and the container allow."""
