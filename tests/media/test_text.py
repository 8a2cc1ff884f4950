import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import ferroshap
from ferroshap import explain_text
from ferroshap.errors import FerroshapError, InputError

REVIEWS = ["good food and good wine", "bad food", "bad wine and a bad view", "a good view"] * 5
LIKED = ["yes", "no", "no", "yes"] * 5


class Counter:
    """Good is worth 1 and bad -2."""

    def __init__(self):
        self.batches = []

    def __call__(self, texts):
        self.batches.append(texts)
        return [text.count("good") - 2 * text.count("bad") for text in texts]

    @property
    def texts(self):
        return [text for batch in self.batches for text in batch]


def test_repeated_words_have_their_own_places_and_values():
    text = " not good,\n\ngood "
    result = explain_text(lambda texts: [own.count("good") - 2 * own.count("not good,") for own in texts], text)
    assert result.data.tolist() == [text[start:stop] for start, stop in result.spans] == ["not", "good,", "good"]
    assert_allclose(result.values, [-1, 0, 1], atol=1e-12)


@pytest.mark.parametrize(
    ("text", "options", "wanted"),
    [
        ("a b\nc", {}, {"", "a", "b", "c", "a b", "a\nc", "b\nc", "a b\nc"}),
        (" a  b ", {"mask": "_"}, {" _  _ ", " a  _ ", " _  b ", " a  b "}),
        ("Q: a, b!", {"pieces": ["a", "b"]}, {"Q: , !", "Q: a, !", "Q: , b!", "Q: a, b!"}),
        ("this is it", {"pieces": ["is"]}, {"this it", "this is it"}),
        ("unkind", {"pieces": [(0, 2), (2, 6)]}, {"", "un", "kind", "unkind"}),
        ("One. Two", {"pieces": ["One. ", "Two"], "mask": "_"}, {"_ _", "One. _", "_ Two", "One. Two"}),
        ("好吃", {}, {"", "好", "吃", "好吃"}),
    ],
)
def test_absent_pieces_are_removed_or_masked(text, options, wanted):
    explain_text(model := Counter(), text, **options)
    assert sorted(model.texts) == sorted(wanted)


@pytest.mark.parametrize(
    ("text", "pieces", "wanted"),
    [
        ("iPhoneは良い。", "words", ["iPhone", "は", "良", "い", "。"]),
        ("ดีมาก", "words", ["ดี", "ม", "า", "ก"]),
        ("정말 좋은 नमस्ते", "words", ["정말", "좋은", "नमस्ते"]),
        ('It is 2.5 "big." No?! So \nend', "sentences", ['It is 2.5 "big."', "No?!", "So", "end"]),
        ("好吃。太贵。", "sentences", ["好吃。", "太贵。"]),
    ],
)
def test_texts_are_cut_by_their_script(text, pieces, wanted):
    assert explain_text(Counter(), text, pieces=pieces).data.tolist() == wanted


@pytest.mark.parametrize("batch_size", [1, 7])
def test_the_model_gets_few_texts_in_bounded_batches_and_none_twice(batch_size):
    result = explain_text(model := Counter(), "good good bad film " * 10, batch_size=batch_size)
    assert len(set(model.texts)) == len(model.texts) <= 500
    assert max(map(len, model.batches)) <= batch_size
    assert_allclose(result.values, [1, 1, -2, 0] * 10, atol=1e-3)


def test_progress_counts_texts(capsys):
    explain_text(Counter(), "good bad film", progress=True)
    assert "/8" in capsys.readouterr().err


def test_one_word_has_the_whole_difference():
    assert explain_text(Counter(), "bad").values.tolist() == [-2]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (" \n", {}, "empty"),
        (["a", "b"], {}, "one text at a time"),
        ("a\ud800", {}, "position 1"),
        ("a b", {"pieces": ["b", "a"]}, "in order"),
        ("a b", {"pieces": [(0, 2), (1, 3)]}, "overlaps"),
        ("a b", {"pieces": "lines"}, "'sentences'"),
        ("a b", {"mask": 0}, "mask must be"),
        ("a b", {"batch_size": 0}, "batch_size"),
        ("a b", {"method": "tree"}, "method='auto'"),
        ("a b", {"output": "loss"}, "no loss"),
        ("a " * 600, {}, "budget=, or take fewer pieces"),
    ],
)
def test_bad_input_is_refused_before_any_call(text, options, message):
    with pytest.raises(FerroshapError, match=message):
        explain_text(model := Counter(), text, **options)
    assert not model.batches


def test_a_pipeline_explains_what_its_last_step_would():
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression()).fit(REVIEWS, LIKED)
    result = explain_text(pipeline, "good wine bad")
    columns = [pipeline[0].vocabulary_[word] for word in result.data]
    assert (result.units, result.output_names) == ("log-odds", ["yes"])
    assert_allclose(result.values, pipeline[-1].coef_[0, columns], atol=1e-12)


@pytest.mark.parametrize("last", [LogisticRegression(), MultinomialNB(), XGBClassifier(n_estimators=3, n_jobs=1)])
def test_a_pipelines_probability_adds_up(last):
    pipeline = make_pipeline(TfidfVectorizer(), last).fit(REVIEWS, np.equal(LIKED, "yes"))
    result = explain_text(pipeline, REVIEWS[2], output="probability")
    wanted = last.predict_proba(pipeline[0].transform(["", REVIEWS[2]]))[:, 1]
    assert_allclose([result.base_values, result.predictions], wanted, 1e-5)


@pytest.mark.parametrize("documents", [REVIEWS, pd.Series(REVIEWS), np.array(REVIEWS), REVIEWS[0]])
def test_documents_given_to_explain_are_pointed_to_explain_text(documents):
    with pytest.raises(FerroshapError, match="explain_text"):
        ferroshap.explain(Counter(), documents)
    with pytest.raises(FerroshapError, match="explain_text"):
        ferroshap.explain(make_pipeline(CountVectorizer(), MultinomialNB()).fit(REVIEWS, LIKED), documents, REVIEWS)


def test_the_picture_wraps_and_keeps_text_as_text():
    result = explain_text(Counter(), "good $a^$ bad " + "filler " * 30)
    ax = result.plot.text()
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.texts] == result.data.tolist()
    assert all(ax.bbox.contains(*text.get_window_extent().max) for text in ax.texts)
    good, idle, bad = (patch.get_facecolor() for patch in ax.patches[:3])
    assert good[0] > good[2] and bad[0] < bad[2]
    assert_allclose([good[3], idle[3]], [bad[3] / 2, 0], atol=1e-3)


def test_a_notebook_shows_highlights_and_no_markup_from_the_text():
    result = explain_text(Counter(), "<script>good</script> <i> bad", pieces=["<script>good</script>", "bad"])
    for page in (result.plot.text(html=True)._repr_html_(), result._repr_html_()):
        assert "<script>" not in page and "<i>" not in page
        assert "&lt;script&gt;good&lt;/script&gt;</span> &lt;i&gt; <span" in page


def test_a_selection_of_no_words_still_prints():
    assert "0 features" in explain_text(Counter(), "good bad")[:0]._repr_html_()


def test_other_results_have_no_text_to_draw():
    result = ferroshap.shapley({"a": 1})
    assert not hasattr(result, "spans")
    with pytest.raises(InputError, match="explain_text"):
        result.plot.text()
