import html
import json
import re
import shutil
import subprocess
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest

import ferroshap

HOSTILE = "</script><img src=x onerror=\"document.title='broken'\"><b>bold</b>"
DRIVER = """<script>
const choose = (id, at) => { element(id).selectedIndex = at; element(id).dispatchEvent(new Event("change")); };
choose("output", 2); choose("row", 7); choose("feature", features.findIndex(feature => feature.name === "shop"));
const answer = document.body.appendChild(document.createElement("output"));
addEventListener("load", () => answer.textContent = JSON.stringify({
  title: document.title, images: document.images.length, requests: performance.getEntriesByType("resource").length,
  names: [...document.querySelectorAll("#importance .ytick text")].map(tick => tick.textContent),
  labels: [...document.querySelectorAll("#dependence .xtick text")].map(tick => tick.textContent),
  dots: document.querySelectorAll("#beeswarm .point").length, steps: element("waterfall").data[0].x,
}));
</script>"""


def payload(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text("utf-8"))[1])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_works_offline_in_a_browser_and_names_stay_text(labelled, tmp_path):
    result = replace(
        ferroshap.explain(*labelled), feature_names=["<b>a</b> & %{x}", "shop", HOSTILE, "tier"], notes=(HOSTILE,)
    )
    result.report(path := tmp_path / "report.html")
    path.write_bytes(path.read_bytes() + DRIVER.encode())
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--dump-dom",
    ]
    page = subprocess.run(
        ["chromium", *flags, f"--user-data-dir={tmp_path}/profile", path.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    ).stdout
    seen = json.loads(html.unescape(re.findall(r"<output>(.*?)</output>", page)[-1]))
    assert (seen["title"], seen["images"], seen["requests"], seen["dots"]) == ("SHAP report", 0, 0, 2000)
    assert "<b>a</b> & %{x}" in seen["names"]
    assert "shop 3" in seen["labels"]
    assert sorted(seen["steps"]) == pytest.approx(sorted(result.values[7, :, 2]), abs=1e-6)


def test_without_feature_values_only_ranks_and_common_labels_are_kept(labelled, tmp_path):
    model, X = labelled
    X = X.assign(a=X["a"] + 1000, shop=X["shop"].astype(object).mask(X.index < 9, "a private label"))
    ferroshap.explain(model, X).report(path := tmp_path / "report.html", feature_values=False)
    features = {feature["name"]: feature for feature in payload(path)["features"]}
    assert set(np.frombuffer(b64decode(features["a"]["numbers"]))) == set(np.arange(2.5, 100, 5))
    assert {"(rare)", "shop 3"} <= set(features["shop"]["labels"])
    assert b"a private label" not in path.read_bytes()
