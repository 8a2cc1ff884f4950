"""Linear models in closed form: a coefficient times the distance from the background's mean."""

from typing import Any

import numpy as np

from ferroshap._data.table import Table
from ferroshap._methods.memory import result_array
from ferroshap._methods.method import Attribution, Method
from ferroshap._methods.progress import Progress
from ferroshap._model.model import Linear

CACHED_CELLS = 1 << 20


class LinearMethod(Method):
    name = "linear"

    def __init__(self, *arguments: Any) -> None:
        from scipy.sparse import csr_array

        super().__init__(*arguments)
        assert isinstance(self.model.engine, Linear)
        coefficients = self.model.engine.coefficients[:, self.model.kept_outputs]
        columns, outputs = coefficients.shape
        mean = np.zeros(columns)
        if background := self.background:
            for rows, chunk in self.chunks(background.table):
                mean += background.weights[rows] @ self.model.prepare(chunk)
        self._mean, self._base = mean, mean @ coefficients + self.model.engine.intercepts[self.model.kept_outputs]
        # Takes a row of the engine's columns to its values, flattened from (players, outputs).
        targets = (self.player_of[:, None].astype(np.int64) * outputs + np.arange(outputs)).ravel()
        starts = np.arange(columns + 1) * outputs
        self._credit = csr_array((coefficients.ravel(), targets, starts), shape=(columns, self.count * outputs))

    def explain(self, table: Table, pairs_of: list[int] | None, progress: Progress) -> Attribution:
        outputs = len(self._base)
        values = result_array(self.shape(len(table), pairs_of, outputs))
        for rows, chunk in self.chunks(table, CACHED_CELLS):
            matrix = self.model.prepare(chunk)
            distances = (matrix if isinstance(matrix, np.ndarray) else matrix.toarray()) - self._mean
            found = (distances @ self._credit).reshape(len(chunk), self.count, outputs)
            if pairs_of is None:
                values[rows] = found
            else:
                diagonal = np.arange(len(pairs_of))
                values[rows, diagonal, diagonal] = found[:, pairs_of]
            progress.reach(rows.stop)
        return Attribution(values, self._base)
