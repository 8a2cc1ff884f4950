import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_index_equal
from scipy import sparse

import ferroshap
from ferroshap.errors import FormatError, InputError, StorageError

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1.parquet"


def test_every_kind_of_result_round_trips(result, labelled, tree, tmp_path):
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
        ferroshap.explain(tree[0], sparse.csr_matrix(tree[1].clip(0))),
        ferroshap.shapley({(1,): 1, (2,): 2, (1, 2): 5}),
    ]:
        saved.save(tmp_path / "saved")
        loaded = ferroshap.load(tmp_path / "saved")
        for name in ("values", "base_values", "standard_errors", "row_positions"):
            assert_array_equal(getattr(loaded, name), getattr(saved, name), strict=True)
        for name in ("axes", "feature_names", "partner_names", "output_names", "provenance", "groups", "partial_axes"):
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
    assert (result.row_labels, result.index.tolist(), result.units) == (None, [0, 1], "output")


def test_periods_in_version_1_open_before_pandas_has_told_arrow_of_them(tmp_path):
    table = pq.read_table(FIXTURE)
    facts = json.loads(table.schema.metadata[b"ferroshap"])
    facts["dtypes"][0] = "period[M]"
    pq.write_table(table.replace_schema_metadata({"ferroshap": json.dumps(facts)}), tmp_path / "saved")
    assert ferroshap.load(tmp_path / "saved").data["size"].astype(str).tolist() == ["1970-02", "1970-03"]


def test_format_version_2_always_opens():
    result = ferroshap.load(FIXTURE.with_name("format-2.parquet"))
    assert (result.feature_names, result.method, result.units) == (["size", "colour"], "exact", "score")
    assert_allclose(result.values, [[2, 1], [4, 0]])
    assert_allclose(result.base_values, [1, 1])
    assert result.index.names == ["customer", "day"]
    assert result.index.tolist() == [("ann", pd.Timestamp("2024-02-29")), ("bo", pd.Timestamp("2024-03-01"))]
    assert result.data.to_dict("list") == {"size": [1, 2], "colour": ["red", "blue"]}
    assert result.data["colour"].cat.categories.tolist() == ["red", "green", "blue"]


def test_damaged_metadata_is_an_error(result, tmp_path):
    result.save(path := tmp_path / "saved")
    table = pq.read_table(path)
    damaged = {key: text.replace(b'"output"]', b'"outpud"]') for key, text in table.schema.metadata.items()}
    pq.write_table(table.replace_schema_metadata(damaged), path)
    with pytest.raises(FormatError, match="checksum"):
        ferroshap.load(path)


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
    for metadata, cause in [({}, "not a saved explanation"), ({"ferroshap": '{"version": 3}'}, "version 3; upgrade")]:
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


def holding(cells, **fields):
    """A result whose one feature, `a`, has these cells."""
    plain = {"axes": ("row", "feature"), "feature_names": ["a"], "output_names": ["output"], "output": "raw"}
    numbers = {"values": np.ones((len(cells), 1)), "base_values": np.zeros(len(cells))}
    return ferroshap.Explanation(**plain | numbers | {"method": "exact", "data": pd.DataFrame({"a": cells})} | fields)


def through_a_file(batches, folder):
    ferroshap.save_batches(batches, folder / "saved")
    assert [path.name for path in folder.iterdir()] == ["saved"]
    return ferroshap.load(folder / "saved")


LABELS = {
    "text": pd.Index(["007", "7", "", "é"], name="id"),
    "objects": pd.Index(["a", "b", "c", "d"], dtype=object),
    "integers": pd.Index([2**62 + 1, -1, 0, 5], name=0),
    "unsigned": pd.Index([2**64 - 1, 1, 0, 5], dtype="uint64"),
    "gaps": pd.Index([2**60 + 1, None, 0, 5], dtype="Int64"),
    "repeated": pd.Index([3, 3, 1, 3], name="row"),
    "mixed": pd.Index([1, "1", 2.5, True]),
    "moments": pd.to_datetime([0, 10**9 + 1, None, 5], utc=True).tz_convert("Asia/Tokyo"),
    "seconds": pd.DatetimeIndex(np.array([0, 9, 3, 4], "datetime64[s]")),
    "durations": pd.to_timedelta([1, 5, 2, 3], unit="h"),
    "months": pd.period_range("2020-01", periods=4, freq="M"),
    "intervals": pd.interval_range(0, 4),
    "categories": pd.CategoricalIndex(list("bbac"), list("czba"), ordered=True),
    "numbered categories": pd.CategoricalIndex([3, 5, 5, None], [5, 9, 3]),
    "bins": pd.CategoricalIndex(pd.cut([1, 2, 8, 9], [0, 2.5, 5, 10])),
    "levels": pd.MultiIndex.from_product([["y", "x"], pd.to_datetime([9, 2])], names=["shop", None]),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_survive_selection_batches_and_the_file(kind, tmp_path):
    labels = LABELS[kind]
    result = holding([1, 2, 3, 4], row_labels=labels)
    for batches in ([result], [result[:0], result[:2], result[2:]], list(result)):
        loaded = through_a_file(batches, tmp_path)
        assert_index_equal(loaded.index, labels)
        assert_index_equal(loaded.data.index, labels)
        assert_index_equal(loaded[[3, 0]].to_frame().index, labels[[3, 0]])
        assert loaded.data["a"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("kind", [kind for kind in LABELS if kind != "levels"])
def test_cells_come_back_as_they_were(kind, tmp_path):
    result = holding(pd.Series(LABELS[kind]))
    assert_frame_equal(through_a_file([result], tmp_path).data, result.data)


def test_an_array_of_objects_keeps_its_cells(tmp_path):
    cells = np.array([[2**60 + 1, 0.5]], dtype=object)
    result = holding([0], data=cells, values=np.ones((1, 2)), feature_names=["a", "b"])
    assert through_a_file([result], tmp_path).data.tolist() == cells.tolist()


def test_objects_that_become_text_are_named_in_the_notes(tmp_path):
    loaded = through_a_file([holding([1, {2}])], tmp_path)
    assert loaded.data["a"].tolist() == [1, "{2}"]
    assert "column 'a'" in loaded.notes[0]


@pytest.mark.parametrize(
    "batches",
    [
        [np.float32([1, 2]), [1700000001.5, 0.1]],
        [[1, 2], [0.5, np.nan], np.int8([3])],
        [np.float32([0.5]), [2**24 + 1]],
        [np.int8([1]), np.uint8([200]), [2**60 + 1], pd.array([None, 1], "Int64")],
        [[np.nan], ["x"], [np.nan]],
        [[None], [2**60 + 1]],
        [pd.Categorical(["x"]), pd.Categorical([str(at) for at in range(300)]), ["z"]],
        [pd.Categorical([None]), pd.Categorical([3]), pd.Categorical([1, 4.5])],
        [["1"], ["x", 1], [2]],
        [np.array([1], "datetime64[s]"), np.array([1], "datetime64[ns]")],
    ],
)
def test_a_column_is_widened_to_hold_every_batch(batches, tmp_path):
    wanted = [None if pd.isna(cell) else cell for cells in batches for cell in pd.Series(cells).astype(object)]
    found = through_a_file(map(holding, batches), tmp_path).data["a"].astype(object)
    assert [None if pd.isna(cell) else cell for cell in found] == wanted


@pytest.mark.parametrize(
    "batches",
    [
        [[True, False], [5, 0]],
        [[1, 2], ["3"]],
        [[2**60 + 1], [0.5]],
        [[0.5], [2**60 + 1]],
        [np.uint64([2**63]), [-1]],
        [pd.to_datetime([0]), pd.to_datetime([0], utc=True)],
    ],
)
def test_a_column_that_no_type_holds_is_refused_by_name(batches, tmp_path):
    (path := tmp_path / "saved").write_text("old")
    with pytest.raises(InputError, match="column 'a'"):
        ferroshap.save_batches(map(holding, batches), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_sparse_batches_are_widened_too(tmp_path):
    batches = [holding([0], data=sparse.csr_matrix(cells)) for cells in (np.float32([[1]]), [[0.1]])]
    assert through_a_file(batches, tmp_path).data.toarray().tolist() == [[1], [0.1]]


@pytest.mark.parametrize("step", [1, -1])
def test_batches_may_differ_in_notes_and_method(step, tmp_path):
    exact = holding([1], notes=("Both.", "First."))
    sampled = holding([2], notes=("Both.", "Second."), method="kernel", budget=2000, errors=np.array([[0.25]]))
    loaded = through_a_file([exact, sampled][::step], tmp_path)
    assert loaded.standard_errors[::step, 0].tolist() == [0, 0.25]
    assert (loaded.method.split(" and ")[::step], loaded.budget) == (["exact", "kernel"], 2000)
    assert sorted(loaded.notes[:-1]) == ["Both.", "First.", "Second."]
    assert "kernel with a budget of 2,000" in loaded.notes[-1]


@pytest.mark.parametrize("change", [{"units": "log"}, {"data": None}, {"row_labels": pd.Index(["x"])}, {"seed": 1}])
def test_batches_of_different_things_are_refused(change, tmp_path):
    with pytest.raises(InputError, match="must agree"):
        ferroshap.save_batches([holding([1]), holding([1], **change)], tmp_path / "saved")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (path := tmp_path / "s3:é").touch(0o400)
    ferroshap.save_batches([holding([1]), holding([0.5])], path)
    assert (path.stat().st_mode & 0o777, len(ferroshap.load(path))) == (0o400, 2)


def test_arrows_threads_never_hold_a_python_file(tmp_path, monkeypatch):
    """One that lets go of it while the interpreter shuts down aborts the process."""
    sources, original = [], pq.ParquetFile
    monkeypatch.setattr(pq, "ParquetFile", lambda file, **options: sources.append(file) or original(file, **options))
    through_a_file([holding([1]), holding([0.5])], tmp_path)
    assert {type(source) for source in sources} == {pa.OSFile}
