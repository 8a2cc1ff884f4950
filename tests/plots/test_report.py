import html
import json
import re
import shutil
import subprocess
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ferroshap
from ferroshap.errors import InputError

HOSTILE = "</script><img src=x onerror=\"document.title='broken'\"><b>bold</b>"
DRIVER = """<script>
addEventListener("load", () => {
  const all = query => [...document.querySelectorAll(query)];
  const texts = query => all(query).map(found => found.textContent);
  const seen = { title: document.title, images: document.images.length };
  /*steps*/
  seen.requests = performance.getEntriesByType("resource").length;
  document.body.appendChild(document.createElement("output")).textContent = JSON.stringify(seen);
});
</script>"""
STEPS = """
  const type = text => { element("search").value = text; element("search").dispatchEvent(new Event("input")); };
  choose("output", 2);
  choose("feature", names.indexOf("shop"));
  type("nobody");
  seen.absent = element("found").textContent;
  type("c007");
  seen.names = texts("#importance .ytick text");
  seen.labels = texts("#dependence .xtick text");
  seen.dots = all("#beeswarm .point").length;
  seen.steps = element("waterfall").data[0].x;
  seen.cohorts = element("importance").data.map(bars => bars.x);
  const edges = (query, side) => all(query).map(found => found.getBoundingClientRect()[side]);
  const labelsEnd = Math.max(...edges("#waterfall .ytick text", "right"));
  seen.gaps = edges("#waterfall .annotation-text", "left").map(left => left - labelsEnd);
"""
needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")


@pytest.fixture(scope="module")
def result(labelled):
    model, X = labelled
    return ferroshap.explain(model, X.set_axis([f"C{at:03d}" for at in range(len(X))]))


def payload(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text("utf-8"))[1])


def in_a_browser(path, steps):
    path.write_bytes(path.read_bytes() + DRIVER.replace("/*steps*/", steps).encode())
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = ["chromium", "--headless", "--no-sandbox", *offline, f"--user-data-dir={path.parent}/profile"]
    page = subprocess.run([*command, "--dump-dom", path.as_uri()], capture_output=True, text=True, timeout=120).stdout
    return json.loads(html.unescape(re.findall(r"<output>(.*?)</output>", page)[-1]))


@needs_chromium
def test_the_report_works_offline_in_a_browser_and_names_stay_text(result, tmp_path):
    names, ids = ["<b>a</b> & %{x}", "shop", HOSTILE, "tier"], pd.Index([HOSTILE, *result.index[1:]])
    result, cohorts = replace(result, feature_names=names, notes=(HOSTILE,), row_labels=ids), [HOSTILE, "z"] * 250
    result.report(path := tmp_path / "report.html", by=cohorts)
    seen = in_a_browser(path, STEPS)
    assert (seen["title"], seen["images"], seen["requests"], seen["dots"]) == ("SHAP report", 0, 0, 2000)
    assert "<b>a</b> & %{x}" in seen["names"]
    assert sorted(seen["labels"]) == [f"shop {at}" for at in range(8)]
    assert "No match" in seen["absent"]
    assert sorted(seen["steps"]) == pytest.approx(sorted(result.values[7, :, 2]), abs=1e-6)
    assert seen["cohorts"] == pytest.approx(result[..., 2].importance(by=cohorts).T.to_numpy(), abs=1e-6)
    assert len(seen["gaps"]) == 4
    assert min(seen["gaps"]) > 0


@needs_chromium
def test_a_page_without_rows_draws_the_importances(result, tmp_path):
    result.report(path := tmp_path / "report.html", per_row=False)
    seen = in_a_browser(path, 'seen.parts = texts("h2"); seen.bars = element("importance").data[0].x;')
    assert seen["parts"] == ["Importance"]
    assert seen["bars"] == pytest.approx(result[..., 0].importance().tolist())


def test_a_page_without_rows_depends_only_on_the_importances(result, tmp_path):
    signs = np.random.default_rng(0).choice([-1, 1], result.shape)
    other = replace(result, values=result.values * signs, base_values=signs[:, 0], data=None, row_labels=None)
    result.report(tmp_path / "one", per_row=False)
    other.report(tmp_path / "other", per_row=False)
    assert payload(tmp_path / "one") == payload(tmp_path / "other")


@pytest.mark.parametrize(
    ("labels", "first"),
    [
        (None, ["0", "1"]),
        (pd.Index([2**60 + 1] * 500), ["1152921504606846977"] * 2),
        (pd.date_range("2020-01-01", periods=500), ["2020-01-01", "2020-01-02"]),
        (pd.CategoricalIndex(["x", "y"] * 250), ["x", "y"]),
        (pd.MultiIndex.from_product([["x", "y"], range(250)]), ["x, 0", "x, 1"]),
    ],
)
def test_the_picker_holds_the_rows_labels(result, tmp_path, labels, first):
    replace(result, row_labels=labels).report(path := tmp_path / "report.html")
    assert payload(path)["rows"]["ids"][:2] == first


def test_without_feature_values_only_ranks_and_common_labels_are_kept(result, tmp_path):
    X, is_few = result.data, np.arange(500) < 9
    X = X.assign(a=X["a"] + 777_000, shop=X["shop"].astype(object).mask(is_few, "a private label"))
    cohorts = np.where(is_few, "a private cohort", "most")
    replace(result, data=X).report(path := tmp_path / "report.html", by=cohorts, feature_values=False)
    held = payload(path)
    features = dict(zip(held["names"], held["rows"]["features"], strict=True))
    assert set(np.frombuffer(b64decode(features["a"]["numbers"]))) == set(np.arange(2.5, 100, 5))
    assert {"(rare)", "shop 3"} <= set(features["shop"]["labels"])
    assert held["rows"]["ids"] == [str(at) for at in range(500)]
    assert not re.search(r"a private|C007|77700\d", json.dumps(held))
    with pytest.raises(InputError, match="True or False"):
        result.report(path, feature_values="false")
