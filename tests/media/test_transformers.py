import numpy as np
import pytest
import stand_ins
from numpy.testing import assert_allclose
from PIL import Image
from scipy.special import expit, softmax
from stand_ins import text_pipeline

import ferroshap
from ferroshap import explain_text
from ferroshap.errors import LimitError, UnsupportedError


@pytest.fixture
def stand_in(monkeypatch):
    stand_ins.install_torch(monkeypatch)


@pytest.fixture
def transformers(torch):
    return pytest.importorskip("transformers")


@pytest.mark.usefixtures("stand_in")
def test_a_pipelines_mask_token_and_positive_label_are_used():
    result = explain_text(text_pipeline(["sad", "glad"]), "good bad film", output="raw")
    assert (result.output_names, result.units) == (["glad"], "log-odds")
    assert_allclose(result.values, [1, -4, -1])
    removed = explain_text(text_pipeline(["sad", "glad"]), "good bad film", mask="", output="raw")
    assert_allclose(removed.values, [2, -3, 0], atol=1e-12)


@pytest.mark.usefixtures("stand_in")
@pytest.mark.parametrize(
    ("problem", "link"), [(None, softmax), ("multi_label_classification", expit), ("regression", np.asarray)]
)
def test_the_output_is_the_pipelines_own(problem, link):
    result = explain_text(text_pipeline(["a", "b", "c"], problem), "good bad")
    assert result.output_names == ["a", "b", "c"]
    assert_allclose(result.predictions, link([0, -1, -2]), atol=1e-12)


@pytest.mark.usefixtures("stand_in")
def test_what_a_pipeline_cannot_do_is_refused():
    with pytest.raises(LimitError, match="7 tokens, and the model reads at most 6"):
        explain_text(text_pipeline(["a", "b"]), "good " * 7)
    with pytest.raises(UnsupportedError, match="FillMaskPipeline does not classify text"):
        explain_text(text_pipeline(["a", "b"], kind="FillMaskPipeline"), "good")
    with pytest.raises(UnsupportedError, match="explain_text"):
        ferroshap.explain(text_pipeline(["a", "b"]), ["good", "bad"])


def scores(pipeline, given, result):
    found = {own["label"]: own["score"] for own in pipeline(given, top_k=3)}
    return [found[name] for name in result.output_names]


def test_a_real_text_pipeline_adds_up_to_its_scores(transformers, tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ngood\nbad\n")
    sizes = {"vocab_size": 7, "dim": 8, "hidden_dim": 8, "n_layers": 1, "n_heads": 1, "max_position_embeddings": 8}
    config = transformers.DistilBertConfig(num_labels=3, initializer_range=0.5, **sizes)
    tokenizer = transformers.BertTokenizer.from_pretrained(tmp_path)
    model = transformers.DistilBertForSequenceClassification(config).eval()
    pipeline = transformers.pipeline("text-classification", model, tokenizer=tokenizer, device=model.device)
    for mask, empty in [(None, "[MASK] [MASK] [MASK]"), ("", "")]:
        result = explain_text(pipeline, "good bad good", mask=mask)
        assert_allclose(result.predictions, scores(pipeline, "good bad good", result), atol=1e-6)
        assert_allclose(result.base_values, scores(pipeline, empty, result), atol=1e-6)
    with pytest.raises(LimitError, match="at most 8"):
        explain_text(pipeline, "good " * 7)


def test_a_real_image_pipeline_adds_up_to_its_scores(transformers):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], num_labels=3)
    model = transformers.ResNetForImageClassification(config).eval()
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 16})
    pipeline = transformers.pipeline("image-classification", model, image_processor=processor, device=model.device)
    pixels = np.random.default_rng(0).integers(256, size=(20, 24, 3), dtype=np.uint8)
    for image in (pixels, Image.fromarray(pixels), pixels.transpose(2, 0, 1)):
        result = ferroshap.explain_image(pipeline, image, segments=2)
        assert_allclose(result.predictions, scores(pipeline, Image.fromarray(pixels), result), atol=1e-6)
