"""Exact Tree SHAP, by the Rust core."""

from typing import Any

from ferroshap import core
from ferroshap._data.table import Table
from ferroshap._methods.memory import result_array
from ferroshap._methods.method import Attribution, Method
from ferroshap._methods.progress import Progress
from ferroshap.errors import UnsupportedError


class TreeMethod(Method):
    name = "tree"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        model, background = self.model, self.background
        assert isinstance(model.engine, core.Ensemble)
        self._outputs = len(model.engine.base)
        self._explainer = core.TreeExplainer(
            model.engine,
            model.rows(model.prepare(background.table)) if background else None,
            weights=background.weights if background else None,
            players=(self.player_of.tolist(), self.count),
            threads=self.options.threads,
        )
        if self._explainer.shares_combinations:
            self.note = (
                "Some splits read several features. By CatBoost's convention, each such combination was one player, "
                "and its categorical features share its value equally. Pass a background for true Shapley values."
            )

    def explain(self, table: Table, pairs_of: list[int] | None, progress: Progress) -> Attribution:
        if pairs_of is not None and self.note:
            raise UnsupportedError("interactions need a background here, because some splits read several features")
        model = self.model
        values = result_array(self.shape(len(table), pairs_of, self._outputs))
        for rows, chunk in self.chunks(table):

            def report(share: float, rows: slice = rows) -> None:
                progress.reach(rows.start + share * (rows.stop - rows.start))

            encoded = model.rows(model.prepare(chunk))
            _, base = self._explainer.explain(encoded, pairs_of=pairs_of, out=values[rows], progress=report)
            progress.reach(rows.stop)
        return Attribution(values[..., model.kept_outputs], base[model.kept_outputs])
