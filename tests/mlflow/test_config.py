import mlflow
import pytest
from runs import curved, evaluate

import ferroshap
from ferroshap.errors import InputError
from ferroshap.mlflow._entry import Entry

OFF = {"log_model_explainability": False}
REGRESSOR = {"targets": "y", "model_type": "regressor"}


@pytest.fixture
def data(boosted):
    return boosted[1][["a", "b"]][:12].assign(y=1.0)


@pytest.mark.parametrize(
    ("evaluators", "config", "runs"),
    [
        (None, OFF, False),
        (None, {"default": OFF}, False),
        (None, {"shap": OFF}, False),
        (None, {"shap": {"log_model_explainability": 0}}, False),
        (None, {"shap": OFF, "ferroshap": {}}, True),
        (["default", "ferroshap"], {"default": OFF}, True),
        ("ferroshap", {"ferroshap": OFF}, False),
    ],
)
def test_an_opt_out_holds_unless_ferroshap_is_asked_for(data, evaluators, config, runs):
    run = evaluate(curved, data, config, evaluators=evaluators, **REGRESSOR)[1]
    assert run.data.tags.get("ferroshap.status") == ("complete" if runs else None)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_an_opt_out_holds_in_the_older_name_of_evaluate(data):
    result = mlflow.evaluate(curved, data, evaluator_config={"default": OFF}, **REGRESSOR)
    assert "mean_absolute_error" in result.metrics
    assert not result.artifacts


@pytest.mark.parametrize(
    ("evaluators", "config"),
    [
        ("ferroshap", {"backgroud": 1}),
        ("ferroshap", {"ferroshap": {"backgroud": 1}}),
        (["ferroshap"], {"ferroshap": {"backgroud": 1}}),
        (None, {"shap": OFF, "ferroshap": {"backgroud": 1}}),
    ],
)
def test_a_misspelt_key_is_an_error(data, evaluators, config):
    with pytest.raises(InputError, match="'backgroud'; did you mean 'background'"):
        evaluate(curved, data, config, evaluators=evaluators, **REGRESSOR)


def test_a_shared_config_never_breaks_an_evaluation_that_did_not_ask_for_ferroshap(data):
    shared = {"evaluators": None, "model_type": "explain"}
    assert evaluate(curved, data, {"average": "macro"}, **shared)[1].data.tags["ferroshap.status"] == "complete"
    assert not evaluate(curved, data, {"log_feature_values": "false"}, **shared)[0].artifacts


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("log_feature_values", "false"),
        ("log_explainer", "no"),
        ("ignore_exceptions", 0),
        ("log_model_explainability", None),
        ("explainability_nsamples", True),
        ("explainability_nsamples", 0),
        ("explainability_algorithm", ["exact"]),
        ("max_seconds", float("nan")),
        ("max_seconds", "5"),
        ("metric_prefix", "../"),
        ("name", 5),
        (7, "seven"),
    ],
)
def test_a_bad_value_is_refused_by_its_key(data, key, value):
    with pytest.raises(InputError, match=str(key)):
        evaluate(curved, data, {key: value})


def test_text_is_no_consent_outside_evaluate(boosted):
    with pytest.raises(InputError, match="log_feature_values"):
        ferroshap.mlflow.log_explanation(ferroshap.explain(*boosted), log_feature_values="false")


def test_keys_fit_in_a_file_name(boosted):
    importance = ferroshap.explain(*boosted).importance()
    importance.index = ["名" * 99 + ending for ending in "abcde"]
    with mlflow.start_run() as run:
        keys = Entry(run.info.run_id, "n" * 60).metrics(importance, {}, "p" * 120)
    assert sum(".importance.名" in key for key in keys) == 5
    assert max(len(key.encode()) for key in keys) <= 250
