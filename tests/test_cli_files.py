"""The command line's readers, without a model."""

import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from ferroshap.cli import _csv, _data_files
from ferroshap.cli._columns import Wanted
from ferroshap.cli._data_files import DataFile
from ferroshap.errors import FerroshapError


@pytest.fixture
def opened(tmp_path):
    def opened(text, features=("pay", "kind"), decimal=None, name="rows.csv", **wanted):
        if text is not None:
            (tmp_path / name).write_bytes(text.encode())
        return DataFile(tmp_path / name, Wanted(features, **wanted), decimal, lambda frame: frame)

    return opened


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(_data_files, "BATCH_CELLS", 50)
    monkeypatch.setattr(_csv, "LEAST_BLOCK_BYTES", 256)
    monkeypatch.setattr(_csv, "BLOCK_BYTES_PER_COLUMN", 1)


@pytest.mark.parametrize(
    "text",
    [
        "pay, kind\n1, red\n2, b c\n",
        '"pay", "kind"\n"1", "red"\n"2", "b c"\n',
        "pay;   kind\n1;     red\n2;     b c",
        'pay,"my\nnote",kind\n1,"x\ny",red\n2,,b c\n',
        'Export\r\n\r\n"my\r\nnote";kind;pay\r\nx;red;1\r\n;;\r\ny;b c;2\r\n',
        "pay,kind\r1,red\r2,b c\r",
        "sep=;\npay;kind\n1;red\n2;b c\n",
        "".join(f'"wrapped\n{at}",' for at in range(40)) + f"pay,kind\n{',' * 40}1,red\n{',' * 40}2,b c\n",
        "".join(f"column {at}," for at in range(12000)) + f"pay,kind\n{',' * 12000}1,red\n{',' * 12000}2,b c\n",
    ],
    ids=lambda text: repr(text[:20]),
)
def test_layouts(opened, text):
    assert opened(text).whole().to_dict("list") == {"pay": [1, 2], "kind": ["red", "b c"]}


def test_spaces_stay_where_they_are_part_of_the_data(opened):
    assert opened("pay,kind\n1, red\n").whole()["kind"].tolist() == [" red"]
    assert opened("pay, kind\n1, red\n", ["pay", " kind"]).whole()[" kind"].tolist() == [" red"]


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zip", "zst"])
def test_compressed_files(opened, tmp_path, ending):
    frame, path = pd.DataFrame({"pay": range(3000), "kind": "red"}), tmp_path / f"rows.csv.{ending}"
    if ending == "zst":
        with pa.output_stream(path) as stream:
            stream.write(frame.to_csv().encode())
    else:
        frame.to_csv(path)
    assert_frame_equal(opened(None, name=path.name).whole(), frame)

    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(FerroshapError, match=path.name):
        opened(None, name=path.name)


def test_an_archive_of_several_files_is_refused(opened, tmp_path):
    with zipfile.ZipFile(tmp_path / "rows.zip", "w") as archive:
        archive.writestr("train.csv", "pay,kind\n1,a\n")
        archive.writestr("test.csv", "pay,kind\n2,b\n")
    with pytest.raises(FerroshapError, match="must hold one file"):
        opened(None, name="rows.zip")


def pay_column(cells, separator=";"):
    return f"pay{separator}kind\n" + "".join(f'"{cell}"{separator}a\n' for cell in cells)


@pytest.mark.parametrize(
    ("cells", "separator", "decimal", "numbers"),
    [
        (["1.234", "12.000"], ",", None, [1.234, 12]),
        (["1.234", "0.125"], ";", None, [1.234, 0.125]),
        (["1.234", "1234.567"], "\t", None, [1.234, 1234.567]),
        (["\N{MINUS SIGN}1.5", "+2", "1E3"], ";", None, [-1.5, 2, 1000]),
        (["1.234", "999"], ";", "point", [1.234, 999]),
        (["1.234", "999"], ";", "comma", [1234, 999]),
        (["-1.234.567,5", "0,25", "1 234", "1,5E-03", "N/A"], ";", "comma", [-1234567.5, 0.25, 1234, 0.0015, np.nan]),
        (["1,234.5", "12,34,567", "1'234", ".5"], ",", "point", [1234.5, 1234567, 1234, 0.5]),
        (["TRUE", "false"], ";", "comma", [True, False]),
    ],
)
def test_numbers(opened, cells, separator, decimal, numbers):
    np.testing.assert_array_equal(opened(pay_column(cells, separator), decimal=decimal).whole()["pay"], numbers)


@pytest.mark.parametrize(
    ("cells", "separator", "decimal", "cause"),
    [
        (["999", "1.234"], ";", None, "'1.234', which may mean 1234; pass --decimal"),
        (["1.234"], "\t", None, "'1.234', which may mean 1234; pass --decimal"),
        (["3", "1,5"], ";", None, "'1,5'; pass --decimal"),
        (["1,234"], ",", None, "'1,234'; pass --decimal"),
        (["1.234", "1.234.567"], ",", None, "'1.234.567'; pass --decimal"),
        (["1,5", "0.125"], ";", "comma", "'0.125', which is not a number with a decimal comma"),
        (["1,5", "2,5", "tall"], ";", "comma", "'tall', which is not a number"),
        (["1,5"], ";", "point", "'1,5', which is not a number with a decimal point"),
    ],
)
def test_doubtful_numbers_are_refused(opened, cells, separator, decimal, cause):
    with pytest.raises(FerroshapError, match=f"column 'pay' holds {cause}"):
        opened(pay_column(cells, separator), decimal=decimal)


def test_another_column_can_show_that_points_are_decimal(opened):
    assert opened("pay;kind\n1.234;0.5\n").whole()["pay"].tolist() == [1.234]
    with pytest.raises(FerroshapError, match="may mean 1234"):
        opened("pay;kind\n1.234;0.5\n", labels=["kind"])


@pytest.mark.parametrize("labels", [["kind"], [1]])
def test_labels_and_ids_keep_their_text(opened, labels):
    text = "id;pay;kind\n00007;1,5;+44\n1.000;2;1.000\n3;3;\n"
    frame = next(opened(text, decimal="comma", labels=labels, index="id").batches())
    assert frame.index.tolist() == ["00007", "1.000", "3"]
    assert frame["kind"].tolist()[:2] == ["+44", "1.000"]
    assert np.isnan(frame["kind"].iloc[2])


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    ("early", "last"), [("1", "2.5"), ("1", ""), ("", "2"), ("1", "x"), ("0", "true"), ("1", "007")]
)
def test_a_columns_type_holds_across_the_file(opened, early, last):
    batches = list(opened(pay_column([early] * 300 + [last])).batches())
    assert len(batches) > 3
    assert len({str(batch["pay"].dtype) for batch in batches}) == 1
    assert pd.concat(batches).index.tolist() == list(range(301))


@pytest.mark.usefixtures("small_batches")
def test_a_sample_is_drawn_from_the_whole_file(opened):
    file = opened(pay_column(range(1000)))
    drawn = file.sample(seed=0)["pay"]
    assert drawn.is_unique
    assert np.histogram(drawn, 4, (0, 1000))[0].min() > 12
    assert drawn.equals(file.sample(seed=0)["pay"])
    assert not drawn.equals(file.sample(seed=1)["pay"])


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("ids", [pd.RangeIndex(10, 310, 3), pd.Index([f"{at:05d}" for at in range(100)])])
def test_the_index_of_a_parquet_file(opened, tmp_path, ids):
    frame = pd.DataFrame({"pay": range(100), "kind": "red"}, ids.rename("id"))
    frame.to_parquet(tmp_path / "rows.parquet")
    assert_frame_equal(pd.concat(opened(None, None, name="rows.parquet", index="id").batches()), frame)
    assert opened(None, None, name="rows.parquet").features == ["pay", "kind"]


def test_a_feature_can_also_be_the_index(opened):
    frame = next(opened("pay,kind\n1.0,a\n", index="pay").batches())
    assert frame.to_dict("index") == {"1.0": {"pay": 1.0, "kind": "a"}}
