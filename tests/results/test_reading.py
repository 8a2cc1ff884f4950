import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import ferroshap
from ferroshap.errors import InputError, SelectionError


def test_importance_frames_and_reprs(result):
    assert_allclose(result.importance()[result.feature_names], np.abs(result.values).mean(axis=(0, 2)))
    assert_array_equal(result.to_frame()["shop", "mid"], result.values[:, 1, 1])
    assert list(result[..., 0].to_frame()) == result.feature_names
    assert "500 rows × 4 features × 3 outputs" in repr(result)
    assert "&lt;i&gt;" in replace(result, feature_names=["<i>", "b", "c", "d"])._repr_html_()


def test_shaps_own_plots_accept_the_conversion(result):
    import shap
    from matplotlib import pyplot

    theirs = result[..., 0].to_shap()
    assert_array_equal(theirs[:, "b"].values, result.values[:, 2, 0])
    shap.plots.beeswarm(theirs, show=False)
    shap.plots.scatter(theirs[:, "shop"], show=False)
    shap.plots.waterfall(result[0, :, 0].to_shap(), show=False)
    pyplot.close("all")


def test_predictions_are_the_models(result, labelled):
    model, X = labelled
    margins = model.predict(X, raw_score=True)
    assert_allclose(result.predictions, margins)
    assert_allclose(result[4, ::-1, "mid"].predictions, margins[4, 1])
    assert_allclose(ferroshap.Explainer(model).interactions(X[:9]).predictions, margins[:9])


def test_what_needs_every_feature_is_refused_for_some(result, labelled):
    pairs = ferroshap.Explainer(labelled[0]).interactions(labelled[1])
    for partial in (result[:, :2], result[:, "a"], result[:, [0, 0, 1, 2]], pairs[:, :, :2]):
        with pytest.raises(InputError, match="only some of the features"):
            _ = partial.predictions
    assert_allclose(pairs[:, ["a"]].importance()["a"], result.importance()["a"])
    assert_allclose(pairs[:, :, "b"].importance()["a"], np.abs(pairs.values[:, 0, 2]).mean())
    chosen = pairs[:, :2, :2]
    for read in (chosen.importance, chosen[..., 0].reasons, lambda: chosen.importance(by="shop")):
        with pytest.raises(InputError, match="only some partners"):
            read()
    assert "shop" in repr(chosen)


def test_one_row_prints_its_way_to_the_prediction():
    X = pd.DataFrame({"debt": [3000, 1], "rate": [0.5, 4]}, ["ann", "bo"])
    result = ferroshap.explain(lambda rows: 7 + rows["debt"] - rows["rate"], X, 0 * X)
    printed = repr(replace(result, units="log-odds", output_names=["1"]).loc["ann"])
    assert [" ".join(line.split()) for line in printed.splitlines()[-5:]] == [
        "log-odds",
        "base 7",
        "debt = 3000 +3,000",
        "rate = 0.5 -0.5",
        "prediction 3,006",
    ]
    assert "row ann" in printed
    assert "log-odds of class 1" in printed


def test_a_prediction_of_zero_prints_as_zero():
    result = replace(ferroshap.shapley({"a": 1}), values=np.array([-0.3]), base_values=np.float64(0.1 + 0.2))
    assert repr(result).split()[-2:] == ["prediction", "0"]


@pytest.mark.parametrize(("direction", "sign"), [("both", None), ("up", 1), ("down", -1)])
def test_reasons_match_a_sort_of_each_row(result, direction, sign):
    chosen = result[np.arange(20_000) % 500, :, "top"]
    chosen = replace(chosen, row_labels=pd.Index(np.arange(20_000)[::-1], name="id"))
    reasons = chosen.reasons(3, direction)
    assert reasons.index.name == "id"
    for row in [*range(30), *range(19_970, 20_000)]:
        values = chosen.values[row]
        strengths = np.abs(values) if sign is None else sign * values
        wanted = [at for at in np.argsort(-strengths)[:3] if strengths[at] > 0]
        found = reasons[reasons.index == 19_999 - row]
        assert found["rank"].tolist() == [1, 2, 3][: len(wanted)]
        assert found["feature"].tolist() == [chosen.feature_names[at] for at in wanted]
        assert found["contribution"].tolist() == values[wanted].tolist()
        assert [str(cell) for cell in found["value"]] == [str(chosen.data.iloc[row, at]) for at in wanted]


def test_reasons_for_every_form_of_data(tree):
    result = ferroshap.explain(*tree)
    cells = tree[1].to_numpy()
    wanted = cells[np.arange(300), np.abs(result.values).argmax(axis=1)]
    for data in (tree[1], cells, sparse.csr_matrix(cells), sparse.csr_array(cells)):
        assert_array_equal(replace(result, data=data).reasons(1)["value"], wanted, strict=True)
    assert replace(result, data=None).reasons(1)["value"].isna().all()
    assert result[7].reasons(99).index.tolist() == [7] * np.count_nonzero(result.values[7])
    assert list(result[:0].reasons()) == ["rank", "feature", "value", "contribution"]


@pytest.mark.parametrize(
    ("options", "cause"), [({}, "pass output="), ({"top": 0}, "top must"), ({"direction": "left"}, "'down'")]
)
def test_bad_requests_for_reasons(result, options, cause):
    with pytest.raises(InputError, match=cause):
        result.reasons(**options)


def test_cohorts_match_a_groupby(result):
    many = result[np.arange(20_000) % 500]
    many = replace(many, row_labels=pd.RangeIndex(20_000), data=many.data.reset_index(drop=True))
    tier = many.data["tier"]
    wanted = pd.DataFrame(np.abs(many.values).mean(axis=2), columns=many.feature_names).groupby(tier, observed=True)
    for by in ("tier", 3, tier.sort_values(), tier.tolist(), tier.to_numpy()):
        found = many.importance(by=by)
        assert found.index.tolist() == many.importance().index.tolist()
        assert_allclose(found.loc[many.feature_names, list(tier.cat.categories)], wanted.mean().T)
    assert list(many.importance(by="tier")) == ["silver", "gold", "basic"]


def test_a_feature_of_many_numbers_is_cut_at_its_quartiles(result):
    column = pd.Series(np.arange(500.0)).where(lambda cells: cells < 401)
    found = replace(result, data=result.data.assign(b=column)).importance(by="b")
    assert list(found) == ["≤ 100", "(100, 200]", "(200, 300]", "> 300", "(missing)"]
    for cohort, rows in (("(100, 200]", slice(101, 201)), ("(missing)", slice(401, 500))):
        assert_allclose(found[cohort], result[rows].importance()[found.index])
    capped = replace(result, data=result.data.assign(b=np.arange(500).clip(max=50)))
    assert list(capped.importance(by="b")) == ["≤ 49", "> 49"]


def test_bad_cohorts_are_named(result):
    with pytest.raises(InputError, match="each of the 500 rows"):
        result.importance(by=["shop", "tier"])
    with pytest.raises(InputError, match="no values of 'shop'"):
        replace(result, data=None).importance(by="shop")
    with pytest.raises(SelectionError, match="no feature named 'shops'"):
        result.importance(by="shops")


def test_plots_load_on_first_use():
    script = "import sys, ferroshap; assert 'matplotlib' not in sys.modules; ferroshap.plots.bar"
    subprocess.run([sys.executable, "-c", script], check=True)
