"""A progress bar that appears only once work has taken a while."""

import sys
import time
from typing import Any, Self

QUIET_SECONDS = 1.0


class Progress:
    """Counts rows. `shown=None` shows the bar on a terminal or in a notebook."""

    def __init__(self, total: int | None, shown: bool | None) -> None:
        self._total, self._shown = total, shown
        self._start = time.monotonic()
        self._bar: Any = None

    def reach(self, rows: float) -> None:
        if self._bar is None and self._is_due():
            from tqdm.auto import tqdm

            self._bar = tqdm(total=self._total, initial=int(rows), desc="Explaining", unit="row", leave=False)
        if self._bar is not None:
            self._bar.update(int(rows) - self._bar.n)

    def reach_share(self, first: float, rows: float, share: float) -> None:
        """A share of some rows is done, and all before them."""
        self.reach(first + share * rows)

    def _is_due(self) -> bool:
        if self._shown is not None:
            return self._shown
        is_late = time.monotonic() - self._start > QUIET_SECONDS
        return is_late and ("ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
