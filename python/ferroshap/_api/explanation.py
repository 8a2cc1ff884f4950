"""`Explanation`: the record of values, with its pictures, its report and its file."""

from __future__ import annotations

import html
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

from ferroshap._result.record import AXES, Record
from ferroshap._result.storage import read_record, save_batches
from ferroshap.errors import UnsupportedError

if TYPE_CHECKING:
    from ferroshap.plots import Plots


@dataclass(kw_only=True, eq=False, repr=False)
class Explanation(Record):
    """Shapley values, and how they were computed. Base plus the sum of values is the explained output."""

    @property
    def plot(self) -> Plots:
        """Pictures: `result.plot.bar()`, `beeswarm()`, `waterfall()` and more."""
        from ferroshap.plots import Plots

        return Plots(self)

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for shap's own plots."""
        try:
            import shap
        except ImportError:
            raise UnsupportedError("to_shap() needs shap: pip install shap") from None
        from ferroshap.plots._features import shap_data

        full = self.with_all_axes()
        kept = tuple(slice(None) if axis in self.axes else 0 for axis in AXES[:2])
        numbers, shown = (None if cells is None else cells[kept] for cells in shap_data(full))
        return shap.Explanation(
            self.values,
            base_values=self.base_values,
            data=numbers,
            display_data=shown,
            feature_names=self.feature_names if "feature" in self.axes else self.feature_names[0],
            output_names=self.output_names if "output" in self.axes else None,
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write one Parquet file, atomically. `ferroshap.load` reads it."""
        save_batches([self], path)

    def report(self, path: str | PathLike[str], *, feature_values: bool = True) -> None:
        """Write a self-contained, interactive HTML report. Without `feature_values` it shows only their ranks."""
        from ferroshap.plots._report import write_report

        write_report(self, path, feature_values)

    def _summary(self) -> str:
        sizes = " × ".join(
            f"{size:,} {axis}{'s' * (size != 1)}" for size, axis in zip(self.shape, self.axes, strict=True)
        )
        return f"Explanation of {sizes or 'one value'} ({self.method} method, {self.output} output)"

    def __repr__(self) -> str:
        top = self.importance().head(5)
        lines = [f"  {value:>10.4g}  {name}" for name, value in top.items()]
        return "\n".join([self._summary(), *self.notes, "Mean |value|:", *lines])

    def _repr_html_(self) -> str:
        facts = "; ".join(f"{name}: {fact}" for name, fact in self.provenance.items())
        table = self.importance().head(10).to_frame("mean |value|").to_html(float_format="{:.4g}".format)
        return f"<b>{html.escape(self._summary())}</b><br><small>{html.escape(facts)}</small>{table}"


def load(path: str | PathLike[str]) -> Explanation:
    """Read what `Explanation.save` or `save_batches` wrote. Nothing in the file is executed."""
    return Explanation(**vars(read_record(path)))
