from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import ferroshap
from ferroshap.errors import SelectionError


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


@pytest.fixture(scope="module")
def customers(result):
    labels = pd.Index([f"C{at:03d}" for at in range(len(result))], name="customer")
    return replace(result, row_labels=labels, data=result.data.set_axis(labels))


def test_a_mask_is_aligned_on_the_labels(customers):
    mask = customers.data["a"] > 0
    for key in (mask.sort_values(), mask[::-1].astype("boolean").where(mask)):
        assert_array_equal(customers[key].values, customers.values[mask])
        assert_array_equal(customers.loc[key].values, customers.values[mask])
    assert_array_equal(customers[9:30][mask].values, customers.values[9:30][mask[9:30]])
    for key in (mask[1:], mask.reset_index(drop=True), pd.concat([mask, mask])):
        with pytest.raises(SelectionError, match="to_numpy"):
            customers[key]


def test_a_mask_for_rows_without_labels(result):
    plain, mask = replace(result, row_labels=None), result.data["a"] > 0
    assert_array_equal(plain[::-3][mask].values, plain.values[::-3][mask[::-3]])
    assert_array_equal(plain[mask.set_axis(mask.index + 7000)].values, plain.values[mask])
    with pytest.raises(SelectionError, match="may or may not"):
        plain[mask.sort_values()]


def test_a_mask_of_features_is_aligned_on_their_names(result):
    least = result.importance().rank() == 1
    assert result[:, least[::-1]].feature_names == result[:, least].feature_names == [least.idxmax()]
    assert result[:, pd.Series([False, True, False, False])].feature_names == ["shop"]


def test_loc_finds_rows_as_pandas_does(customers):
    frame = customers.to_frame()
    for key in (["C009", "C002"], slice("C003", "C005"), customers.index[4:6], []):
        assert_frame_equal(customers.loc[key].to_frame(), frame.loc[key])
    one = customers[::-1].loc["C007"]
    assert (one.axes, one.index.tolist(), one.row_positions.tolist()) == (("feature", "output"), ["C007"], [7])
    assert_array_equal(one.values, customers.values[7])
    for key in ("nobody", 7, ["C001", "nobody"], ("C001", "a")):
        with pytest.raises(SelectionError, match="such as 'C000'"):
            customers.loc[key]
    with pytest.raises(SelectionError, match=r"\.loc"):
        customers["C007"]


def test_loc_takes_a_first_level_a_month_and_a_repeated_label(result):
    for labels, key, rows in [
        (pd.MultiIndex.from_product([["x", "y"], range(250)]), "y", slice(250, 500)),
        (pd.MultiIndex.from_product([["x", "y"], range(250)]), ("y", 2), 252),
        (pd.date_range("2020-01-01", periods=500), "2020-02", slice(31, 60)),
        (pd.Index([5, 3] * 250), 3, slice(1, None, 2)),
    ]:
        assert_array_equal(replace(result, row_labels=labels).loc[key].values, result.values[rows], strict=True)


def test_without_labels_the_index_holds_positions(tree):
    model, X = tree
    result = ferroshap.explain(model, X.to_numpy())
    assert result.row_labels is None
    assert result[[-1, 4]].index.tolist() == [299, 4]
    assert_array_equal(result[10:].loc[12].values, result.values[12])


def test_one_row_keeps_its_large_integers(result):
    data = pd.DataFrame({"a": 2**60 + 1, "shop": 0.5, "b": 0.5, "tier": 0.5}, result.index)
    assert int(replace(result, data=data)[3].data["a"]) == 2**60 + 1


def test_numpy_takes_a_result_as_its_values(result):
    assert np.asarray(result) is result.values
    assert not np.shares_memory(np.array(result), result.values)
    assert np.asarray(result[0, 0, 0], dtype=np.float32) == np.float32(result.values[0, 0, 0])
    assert_array_equal(np.abs(result), np.abs(result.values))
