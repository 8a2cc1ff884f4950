import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import ferroshap
from ferroshap.errors import FormatError, SelectionError, StorageError

FIXTURE = Path(__file__).parent / "fixtures" / "format-1.parquet"


@pytest.fixture(scope="module")
def result(labelled):
    return ferroshap.explain(*labelled)


def test_slicing_by_position_name_and_mask(result):
    values, X = result.values, result.data
    assert_array_equal(result[0].values, values[0])
    assert_array_equal(result[:, "b"].values, values[:, 2])
    assert_array_equal(result[..., 1].values, values[..., 1])
    assert_array_equal(result[..., "top"].base_values, result.base_values[:, 2])
    assert_array_equal(result[X["a"] > 0, ["tier", "a"]].values, values[X["a"] > 0][:, [3, 0]])
    assert result[-1]["shop"][0].values == values[-1, 1, 0]
    assert result[3].data["shop"] == result[:, "shop"].data[3] == X["shop"][3]
    assert result[10:][2].row_positions.tolist() == [12]
    for key in (500, (0, "absent"), (0, 0, 0, 0)):
        with pytest.raises(SelectionError):
            result[key]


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


def test_every_kind_of_result_round_trips(result, labelled, boosted, tmp_path):
    model, X = labelled
    odd = X.assign(a=pd.array([2**60 + 1, None] * 250, "Int64"), b=pd.Categorical([3, 5] * 250, [5, 9, 3], True))
    for saved in [
        result,
        result[0],
        result[:, "b", 0],
        result[2, 1, 0],
        replace(result, data=odd),
        ferroshap.Explainer(model, groups={"ab": ["a", "b"]}).interactions(X[:4]),
        ferroshap.explain(model, X[:3], X[3:9], output="probability", method="sampling"),
        ferroshap.explain(boosted[0], sparse.csr_matrix(boosted[1].clip(0))),
        ferroshap.shapley({(1,): 1, (2,): 2, (1, 2): 5}),
    ]:
        saved.save(tmp_path / "saved")
        loaded = ferroshap.load(tmp_path / "saved")
        for name in ("values", "base_values", "standard_errors", "row_positions"):
            assert_array_equal(getattr(loaded, name), getattr(saved, name), strict=True)
        for name in ("axes", "feature_names", "partner_names", "output_names", "provenance", "groups"):
            assert getattr(loaded, name) == getattr(saved, name)
        if isinstance(saved.data, pd.DataFrame):
            pd.testing.assert_frame_equal(loaded.data, saved.data)
        elif sparse.issparse(saved.data):
            assert (loaded.data != saved.data).nnz == 0


def test_format_version_1_always_opens():
    result = ferroshap.load(FIXTURE)
    assert (result.feature_names, result.method, result.background_size) == (["size", "colour"], "permutation", 1)
    assert_allclose(result.values, [[[2, 0], [0, 1]], [[4, 0], [0, 0]]])
    assert_allclose(result.base_values, [[1, 0], [1, 0]])
    assert result.data.to_dict("list") == {"size": [1, 2], "colour": ["red", "blue"]}


def test_damage_is_an_error_and_never_other_values(result, tmp_path):
    result[:40].save(path := tmp_path / "saved")
    data, refused = path.read_bytes(), 0
    for at in range(0, len(data), 37):
        path.write_bytes(data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :])
        try:
            assert_array_equal(ferroshap.load(path).values, result[:40].values)
        except FormatError:
            refused += 1
    assert refused > 100


def test_other_files_and_later_versions_are_named(tmp_path):
    table = pq.read_table(FIXTURE)
    for metadata, cause in [({}, "not a saved explanation"), ({"ferroshap": '{"version": 2}'}, "version 2; upgrade")]:
        pq.write_table(table.replace_schema_metadata(metadata), tmp_path / "other")
        with pytest.raises(FormatError, match=cause):
            ferroshap.load(tmp_path / "other")
    with pytest.raises(StorageError, match="cannot read"):
        ferroshap.load(tmp_path / "absent")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and signals")
@pytest.mark.parametrize("accident", ["kill", "full disk"])
def test_an_accident_while_saving_leaves_the_old_file(tmp_path, accident):
    script = """
import os, resource, signal, sys, ferroshap
result = ferroshap.load(sys.argv[1])[[0, 1] * 5000]
def batches():
    yield result
    os.kill(os.getpid(), signal.SIGKILL)
if sys.argv[2] == "full disk":
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
ferroshap.save_batches(batches(), sys.argv[1])
"""
    (path := tmp_path / "saved").write_bytes(FIXTURE.read_bytes())
    ended = subprocess.run([sys.executable, "-B", "-c", script, path, accident], capture_output=True, text=True)
    assert path.read_bytes() == FIXTURE.read_bytes()
    if accident == "kill":
        assert ended.returncode == -signal.SIGKILL
    else:
        assert "StorageError: cannot write" in ended.stderr
        assert list(tmp_path.iterdir()) == [path]


def test_plots_load_on_first_use():
    script = "import sys, ferroshap; assert 'matplotlib' not in sys.modules; ferroshap.plots.bar"
    subprocess.run([sys.executable, "-c", script], check=True)
