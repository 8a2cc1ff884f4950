import io
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import ferroshap
from ferroshap.errors import InputError

NAMES = ["cost in $ or $\\frac", "名前 と ціна", "a very long name " * 9, "_hidden"]
PICTURES = {
    "bar": {},
    "beeswarm": {},
    "heatmap": {},
    "scatter": {"color": 1},
    "waterfall": {"row": 0},
    "force": {"row": 0},
}


@pytest.fixture(scope="module")
def result(labelled):
    return ferroshap.explain(*labelled)


def new_axes():
    return Figure().subplots()


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("picture", PICTURES)
@pytest.mark.parametrize("case", ["odd names", "no data", "all zero", "one row"])
def test_pictures_draw_on_the_given_axes_and_change_no_setting(result, picture, case):
    changed = {
        "odd names": replace(result, feature_names=NAMES, output_names=["$x^$", "y", "z"]),
        "no data": result if picture == "scatter" else replace(result, data=None),
        "all zero": replace(result, values=np.zeros(result.shape)),
        "one row": result[9],
    }[case]
    settings, ax = dict(matplotlib.rcParams), new_axes()
    assert getattr(changed.plot, picture)(ax=ax, **PICTURES[picture]) is ax
    ax.figure.savefig(io.BytesIO())
    assert ax.has_data()
    assert dict(matplotlib.rcParams) == settings


def test_bars_are_the_importances_in_order(result):
    ax, importance = result.plot.bar(output="mid", ax=new_axes()), result[..., "mid"].importance()
    assert [label.get_text() for label in ax.get_yticklabels()] == list(importance.index)
    assert_allclose([bar.get_width() for bar in ax.patches], importance)


def test_a_waterfall_leads_from_the_base_to_the_prediction(result, labelled):
    bars = result[5, :, 0].plot.waterfall(top=2, ax=new_axes()).patches
    assert bars[-1].get_x() == pytest.approx(result.base_values[5, 0])
    assert bars[0].get_x() + bars[0].get_width() == pytest.approx(
        labelled[0].predict(labelled[1], raw_score=True)[5, 0]
    )


@pytest.mark.parametrize("feature", ["b", "shop"])
def test_a_scatter_keeps_rows_with_missing_values_and_labels(result, feature):
    assert np.isfinite(result.plot.scatter(feature, ax=new_axes()).collections[0].get_offsets()).all(
        axis=1
    ).sum() == len(result)


def test_sampled_values_have_error_bars(labelled):
    model, X = labelled
    sampled = ferroshap.explain(model, X[:3], X[3:9], method="sampling")
    for ax in (
        sampled.plot.bar(ax=new_axes()),
        sampled.plot.waterfall(0, ax=new_axes()),
        sampled.plot.scatter(ax=new_axes()),
    ):
        assert any(isinstance(container, ErrorbarContainer) for container in ax.containers)


def test_many_rows_are_thinned_and_the_picture_says_so(result):
    assert "3,000 of 50,000 rows" in result[np.arange(50_000) % 500].plot.beeswarm(ax=new_axes()).get_title("right")


def test_interactions_need_interactions(result, labelled):
    pairs = ferroshap.Explainer(labelled[0]).interactions(labelled[1])
    assert pairs.plot.interactions(ax=new_axes()).images[1].get_array().count() == 6
    with pytest.raises(InputError, match=r"Explainer\.interactions"):
        result.plot.interactions()
    with pytest.raises(InputError, match="pass row="):
        result.plot.waterfall()
