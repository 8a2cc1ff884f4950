"""Results of text and images in files and in MLflow."""

from dataclasses import replace

import mlflow
import numpy as np
import pyarrow.parquet as pq
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_array_equal
from runs import uploaded

import ferroshap
from ferroshap.errors import InputError

SECRET = "Zorblax owes quux4711"
PIXELS = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)


def words(text=SECRET):
    return ferroshap.explain_text(lambda texts: [[len(own), own.count("o")] for own in texts], text)


def regions():
    return ferroshap.explain_image(lambda batch: batch.std(axis=(1, 2, 3)), PIXELS, segments=2)


def test_a_text_is_saved_with_its_places(tmp_path):
    words()[[2, 0]].save(tmp_path / "words")
    result = ferroshap.load(tmp_path / "words")
    assert result.data.tolist() == ["quux4711", "Zorblax"] and result.spans.tolist() == [[13, 21], [0, 7]]
    assert result.plot.text(html=True) == words()[[2, 0]].plot.text(html=True)


def test_an_image_is_saved_with_its_regions(tmp_path):
    regions().save(tmp_path / "regions")
    loaded, drawn = ferroshap.load(tmp_path / "regions").plot.image(), regions().plot.image()
    for layer in (0, 1):
        assert_array_equal(loaded.images[layer].get_array(), drawn.images[layer].get_array())


def test_each_row_of_a_file_keeps_its_own_text(tmp_path):
    ferroshap.save_batches([words("a b"), words("long one")], tmp_path / "both")
    both = ferroshap.load(tmp_path / "both")
    assert both[1].spans.tolist() == [[0, 4], [5, 8]]
    with pytest.raises(InputError, match="select one"):
        both.plot.text()


@pytest.mark.parametrize("explain", [words, regions])
def test_dropping_the_data_drops_the_text_or_the_image(explain, tmp_path):
    replace(explain(), data=None).save(tmp_path / "bare")
    assert {name.partition("_")[0] for name in pq.read_schema(tmp_path / "bare").names} == {"row", "base", "shap"}


@pytest.mark.usefixtures("store")
@pytest.mark.parametrize("is_allowed", [False, True])
def test_words_reach_a_run_only_as_feature_values(is_allowed, tmp_path, monkeypatch):
    drawn, save = [], Figure.savefig

    def watched(figure, *arguments, **options):
        save(figure, *arguments, **options)
        drawn.extend(text.get_text() for text in figure.findobj(Text))

    monkeypatch.setattr(Figure, "savefig", watched)
    ferroshap.mlflow.log_explanation(words(), log_feature_values=is_allowed)
    run = mlflow.get_run(mlflow.last_active_run().info.run_id)
    files, loaded = uploaded(run, tmp_path), ferroshap.mlflow.load_explanation(run.info.run_id)
    for word in ("Zorblax", "quux4711"):
        assert word not in str([run.data.tags, run.data.metrics])
        assert any(word.encode() in content for content in files.values()) == is_allowed
        assert (word in " ".join(drawn)) == is_allowed
    assert ("ferroshap.digest" in run.data.tags) == ("shap_text.png" in files) == is_allowed
    assert loaded.medium == ("text" if is_allowed else None)
    assert_array_equal(loaded.values, words().values)


@pytest.mark.usefixtures("store")
@pytest.mark.parametrize("is_allowed", [False, True])
def test_pixels_reach_a_run_only_as_feature_values(is_allowed, tmp_path):
    ferroshap.mlflow.log_explanation(regions(), log_feature_values=is_allowed)
    run = mlflow.last_active_run()
    files = uploaded(run, tmp_path)
    assert ("shap_image.png" in files) == (b"source_pixels" in files["shap_values.parquet"]) == is_allowed
    assert (ferroshap.mlflow.load_explanation(run.info.run_id).data is not None) == is_allowed
