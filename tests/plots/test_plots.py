import io
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import same_color, to_rgb
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import ferroshap
from ferroshap.errors import InputError

NAMES = ["cost in $ or $\\frac", "名前 と ціна", "a very long name " * 9, "_hidden"]
DATES = pd.date_range("2020-01-01", periods=500, tz="Asia/Tokyo")
PICTURES = {
    "bar": {},
    "beeswarm": {},
    "heatmap": {},
    "scatter": {"color": 1},
    "waterfall": {"row": 0},
    "force": {},
    "decision": {},
}


@pytest.fixture(scope="module")
def result(labelled):
    return ferroshap.explain(*labelled)


def new_axes():
    return Figure().subplots()


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("picture", PICTURES)
@pytest.mark.parametrize("case", ["odd names", "no data", "all zero", "one row", "few rows", "dates"])
def test_pictures_draw_on_the_given_axes_and_change_no_setting(result, picture, case):
    changed = {
        "odd names": replace(result, feature_names=NAMES, output_names=["$x^$", "y", "z"]),
        "no data": result if picture == "scatter" else replace(result, data=None),
        "all zero": replace(result, values=np.zeros(result.shape)),
        "one row": result[9],
        "few rows": replace(result[:3], row_labels=pd.Index(NAMES[:2] + NAMES[3:])),
        "dates": replace(result, data=result.data.assign(a=DATES, shop=DATES.where(DATES.day > 1))),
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


def test_chosen_pairs_are_drawn_as_pairs_only(labelled):
    chosen = ferroshap.Explainer(labelled[0]).interactions(labelled[1])[:, ["a", "b"], ["a", "b"], 0]
    pair = chosen.plot.interactions(ax=new_axes()).images[1].get_array().compressed()
    assert_allclose(pair, 2 * np.abs(chosen.values[:, 0, 1]).mean())
    with pytest.raises(InputError, match="only some partners"):
        chosen.plot.bar()


def test_axes_name_the_units(result):
    odds = replace(result[..., 0], units="log-odds", output_names=["1"])
    for picture in (odds.plot.bar, odds.plot.beeswarm, odds.plot.decision, odds.plot.heatmap, odds[0].plot.force):
        assert "log-odds of class 1" in picture(ax=new_axes()).get_xlabel()


def test_a_part_of_the_features_is_not_called_the_prediction(result):
    texts = [text.get_text() for text in result[0, :2].plot.waterfall(ax=new_axes()).texts]
    assert not any("prediction" in text for text in texts)


def test_cohort_bars_are_the_cohorts_importances(result):
    ax, wanted = result.plot.bar(by="tier", ax=new_axes()), result.importance(by="tier")
    assert_allclose([[bar.get_width() for bar in bars] for bars in ax.containers], wanted.T)
    counts = result.data["tier"].value_counts()
    assert [text.get_text() for text in ax.get_legend().texts] == [f"{tier}: {counts[tier]} rows" for tier in wanted]
    assert "8 of 500 cohorts" in result.plot.bar(by=range(500), ax=new_axes()).get_title("right")


def of_values(values, data):
    names = {"feature_names": list(data), "output_names": ["output"], "axes": ("row", "feature")}
    numbers = {"values": np.column_stack(values), "base_values": np.zeros(len(data))}
    return ferroshap.Explanation(**names, **numbers, data=data, method="exact", output="raw")


def dots_by_value(ax):
    return {x: line.get_color() for line in ax.lines if line.get_marker() == "o" for x in line.get_xdata()}


def test_a_swarm_tells_small_gains_from_large_ones_among_many_zeros():
    gains = np.append(np.zeros(2900), np.arange(1.0, 101))
    colours = dots_by_value(of_values([gains], pd.DataFrame({"gain": gains})).plot.beeswarm(ax=new_axes()))
    none, small, large = (to_rgb(colours[gain])[0] for gain in (0, 10, 100))
    assert none < small < (none + large) / 2


def test_a_swarm_names_common_labels_in_their_colours_and_no_rare_one():
    labels = pd.Series(["up"] * 40 + ["down"] * 30 + ["someone"] * 9)
    values = labels.map({"up": 1.0, "down": -2.0, "someone": 99.0})
    ax = of_values([values], labels.to_frame("kind")).plot.beeswarm(ax=new_axes())
    named, colours = {text.get_text(): text.get_color() for text in ax.texts}, dots_by_value(ax)
    assert list(named) == ["● up", "● down"]
    assert same_color([named["● up"], named["● down"]], [colours[1], colours[-2]])
    assert len({to_rgb(colour) for colour in colours.values()}) == 3


@pytest.mark.parametrize("partner", ["number", "label"])
def test_the_automatic_colour_is_the_feature_that_interacts(partner):
    rng = np.random.default_rng(0)
    x, number, noise = rng.normal(size=(3, 1000))
    data = pd.DataFrame({"x": x, "twin": x + noise / 20, "number": number, "label": rng.choice(list("abc"), 1000)})
    data["id"] = data.index.astype(str)
    effect = number if partner == "number" else (data["label"] == "b") - 1 / 3
    result = of_values([30 * x + x * effect, 9 * noise, noise, noise, noise], data)
    ax = result.plot.scatter("x", color="auto", ax=new_axes())
    assert (ax.get_legend().get_title().get_text() if partner == "label" else ax.figure.axes[1].get_ylabel()) == partner


@pytest.fixture
def offset(result):
    """Rows whose base values differ."""
    return replace(result[..., 0], base_values=np.linspace(-3, 3, 500))


def test_decision_lines_lead_from_each_base_to_each_prediction(offset):
    paths = np.array(offset[:50].plot.decision(top=2, ax=new_axes()).collections[0].get_segments())[..., 0]
    assert_allclose(paths[:, 0], offset.base_values[:50])
    assert_allclose(paths[:, -1], offset.predictions[:50])
    assert_allclose(paths[:, -1] - paths[:, -2], offset[:50, offset[:50].importance().index[0]].values)
    assert "200 of 500 rows" in offset.plot.decision(ax=new_axes()).get_title("right")


@pytest.mark.parametrize("rows", [20, 500])
def test_the_forces_of_many_rows_meet_at_the_predictions(offset, rows):
    shown = offset[:rows]
    *bands, _, meeting, base = (patch.get_data() for patch in shown.plot.force(top=2, ax=new_axes()).patches)
    by_bin = np.argsort(shown.predictions).reshape(len(meeting.values), -1)
    assert_allclose(meeting.values, shown.predictions[by_bin].mean(axis=1))
    assert_allclose(base.values, shown.base_values[by_bin].mean(axis=1))
    assert_allclose(base.values + sum(band.baseline - band.values for band in bands), meeting.values)


def test_a_caller_may_lay_the_figure_out_again():
    rows = np.random.default_rng(0).normal(size=(20, 2))
    figure = ferroshap.explain(lambda cells: cells @ [1, 2], rows).plot.beeswarm().figure
    figure.tight_layout()
    assert all(ax.get_position().x1 <= 1 for ax in figure.axes)
