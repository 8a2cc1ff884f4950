"""The numbers and colours that are laid over a text or an image."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from ferroshap._result import printing
from ferroshap._result.record import Record
from ferroshap._types import Floats
from ferroshap.plots import _style as style
from ferroshap.plots._view import View, with_rows

#: The largest value covers what lies under it this much.
MOST_OPAQUE = 0.7


@dataclass(frozen=True)
class Overlay:
    view: View

    @classmethod
    def of(cls, result: Record, output: str | int | None) -> Self:
        """By default, of the output that is highest: the predicted class."""
        if output is None:
            full = with_rows(result)
            output = int((full.base_values[0] + full.per_feature()[0].sum(axis=0)).argmax())
        return cls(View.of(result, output))

    @property
    def values(self) -> Floats:
        return self.view.values[0]

    @property
    def limit(self) -> float:
        return float(np.abs(self.values).max()) or 1.0

    @property
    def summary(self) -> str:
        base, total = style.number(self.view.base[0]), style.number(self.view.totals[0])
        return f"{self.view.subject}: base {base}, {printing.total_name(self.view.result)} {total}"

    def colours(self) -> Floats:
        """Red, green, blue and opacity for each feature."""
        colours = style.DIVERGING(np.where(self.values > 0, 1.0, 0.0))
        colours[:, 3] = MOST_OPAQUE * np.abs(self.values) / self.limit
        return colours

    def key(self, ax: style.Axes, **options: Any) -> Any:
        scale = ScalarMappable(Normalize(-self.limit, self.limit), style.DIVERGING)
        return style.colour_key(ax, scale, "SHAP value", alpha=MOST_OPAQUE, **options)
