import gzip
import json
import re
import subprocess
import sys

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from support import mixed_frame, numeric, total

import ferroshap
from ferroshap import core
from ferroshap.errors import FerroshapError, InputError, ModelError, StorageError

LOADERS = {
    "json": core.Ensemble.from_xgboost,
    "ubj": core.Ensemble.from_xgboost,
    "txt": core.Ensemble.from_lightgbm,
    "cbm": core.Ensemble.from_catboost,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, (X, y) = tmp_path_factory.mktemp("models"), mixed_frame()
    for suffix in ("json", "ubj"):
        xgboost.XGBRegressor(n_estimators=2, max_depth=3, enable_categorical=True).fit(X, y).save_model(
            folder / f"model.{suffix}"
        )
    lightgbm.LGBMRegressor(n_estimators=2, num_leaves=6, verbose=-1).fit(X, y).booster_.save_model(folder / "model.txt")
    catboost.CatBoostRegressor(3, depth=3, cat_features=[1, 3], verbose=False, allow_writing_files=False).fit(
        X, y
    ).save_model(str(folder / "model.cbm"))
    return folder


def test_files_load_without_their_libraries(folder):
    script = """
import sys, pandas, ferroshap
sys.modules.update(xgboost=None, lightgbm=None, catboost=None)
for path in sys.argv[1:]:
    row = pandas.DataFrame({"a": [1], "shop": "shop 1", "b": 0, "tier": "gold"})
    assert ferroshap.explain(path, row.astype({"shop": "category", "tier": "category"})).values.any()
"""
    subprocess.run([sys.executable, "-c", script, *(folder / f"model.{suffix}" for suffix in LOADERS)], check=True)


def test_a_lightgbm_file_that_ends_with_its_parameters_has_no_labels(folder, tmp_path):
    (tmp_path / "bare.txt").write_text((folder / "model.txt").read_text().partition("pandas_categorical")[0])
    with pytest.raises(InputError, match="where the model takes a number"):
        ferroshap.explain(tmp_path / "bare.txt", mixed_frame()[0])


@pytest.mark.parametrize("suffix", LOADERS)
def test_a_truncated_file_is_an_error(folder, tmp_path, suffix):
    data = (folder / f"model.{suffix}").read_bytes()
    for length in [*range(0, len(data), len(data) // 40), len(data) - 3]:
        if data[:length].rstrip().endswith(b"end of parameters"):
            continue  # That is a whole file, as LightGBM writes it outside Python.
        (tmp_path / "cut").write_bytes(data[:length])
        with pytest.raises(ModelError, match="cut"):
            ferroshap.Explainer(tmp_path / "cut")


@pytest.mark.parametrize("suffix", LOADERS)
def test_mutated_files_load_or_give_a_typed_error(folder, suffix):
    original, rng, refused = (
        np.frombuffer((folder / f"model.{suffix}").read_bytes(), np.uint8),
        np.random.default_rng(0),
        0,
    )
    for _ in range(3000):
        data = original.copy()
        data[rng.integers(len(data), size=2)] = rng.choice(list(b"\x00\x01\x02\x7f\xff0129-[{"), 2)
        try:
            ensemble = LOADERS[suffix](data.tobytes())
            if ensemble.columns < 100:
                assert np.isfinite(core.TreeExplainer(ensemble).explain(np.ones((1, ensemble.columns)))[1]).all()
        except FerroshapError as error:
            assert type(error) is not FerroshapError, "the core panicked"
            refused += 1
    assert 0 < refused < 3000


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"{i\x01a" + b"[" * 100_000, "nests"),
        (b'{"a":' + b"[" * 100_000, "recursion"),
        (b"{i\x01a[$d#L" + b"\x7f" * 8, "ends early"),
        (b"{i\x01a[#L" + b"\x7f" * 8, "ends early"),
    ],
    ids=["deep ubj", "deep json", "long typed list", "long list"],
)
def test_deep_nesting_and_huge_lengths(data, cause):
    with pytest.raises(ModelError, match=cause):
        core.Ensemble.from_xgboost(data)


@pytest.mark.parametrize(("left", "column", "cause"), [(0, 0, "twice"), (7, 0, "outside"), (-1, 9, "column 9")])
def test_cycles_and_indexes_out_of_range(left, column, cause):
    head = "tree\nnum_tree_per_iteration=1\nmax_feature_idx=0\n"
    tree = f"Tree=0\nnum_leaves=2\nsplit_feature={column}\nthreshold=0\ndecision_type=0\n"
    tree += f"left_child={left}\nright_child=-2\nleaf_value=1 2\n"
    with pytest.raises(ModelError, match=cause):
        core.Ensemble.from_lightgbm(f"{head}{tree}end of trees\nend of parameters".encode())


def test_a_missing_file_and_a_pickle_are_named(tmp_path):
    with pytest.raises(StorageError, match="absent"):
        ferroshap.Explainer(tmp_path / "absent")
    (tmp_path / "model.pkl").write_bytes(b"\x80\x04N.")
    with pytest.raises(ModelError, match="Pickles are never opened"):
        ferroshap.Explainer(tmp_path / "model.pkl")


@pytest.mark.parametrize(
    "age",
    [
        lambda text: text.replace("end of trees\n", ""),
        lambda text: re.sub(r"(?s)end of trees.*pandas_cat", "feature importances:\na=1\n\npandas_cat", text),
    ],
)
def test_old_lightgbm_files(folder, tmp_path, age):
    (tmp_path / "old.txt").write_text(age((folder / "model.txt").read_text()))
    results = [ferroshap.explain(path, mixed_frame()[0]) for path in (tmp_path / "old.txt", folder / "model.txt")]
    assert np.array_equal(results[0].values, results[1].values)


def test_dumps_and_old_binary_models_are_refused_by_name(folder, tmp_path):
    booster, path = xgboost.Booster(model_file=folder / "model.json"), tmp_path / "model"
    for write, cause in [
        (lambda: booster.dump_model(path), "dump of an XGBoost model"),
        (lambda: booster.dump_model(path, dump_format="json"), "dump of an XGBoost model"),
        (
            lambda: path.write_text(json.dumps(lightgbm.Booster(model_file=folder / "model.txt").dump_model())),
            "dump of a LightGBM",
        ),
        (lambda: path.write_bytes(b"binf" + bytes(200)), "old binary format"),
        (lambda: path.write_bytes(b"\0\0\0?" + bytes(150) + b"\6" + bytes(7) + b"gbtree"), "old binary format"),
        (lambda: path.write_bytes(gzip.compress((folder / "model.json").read_bytes())), "compressed"),
    ]:
        write()
        with pytest.raises(ModelError, match=cause):
            ferroshap.Explainer(path)


def test_an_old_wrappers_file_keeps_its_marker_for_missing(tmp_path):
    X, y = numeric(holes=-999.0)
    model = xgboost.XGBRegressor(n_estimators=3, missing=-999.0).fit(X, y)
    model.get_booster().set_attr(scikit_learn='{"missing": -999.0, "gamma": NaN}')
    (tmp_path / "model.json").write_bytes(model.get_booster().save_raw("json"))
    assert np.allclose(total(ferroshap.explain(tmp_path / "model.json", X)), model.predict(X), atol=1e-5)


def test_the_core_refuses_an_output_in_another_order(folder):
    explainer = core.TreeExplainer(core.Ensemble.from_lightgbm((folder / "model.txt").read_bytes()))
    for out in (np.zeros((3, 4, 1), order="F"), np.zeros((4, 3, 1))):
        with pytest.raises(InputError, match="out must"):
            explainer.explain(np.ones((3, 4)), out=out)
