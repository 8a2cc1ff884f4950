import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ferroshap
from ferroshap.errors import InputError

SLOPES = np.array([3.0, -1.0, 0.2, 0.1])
SEQUENCE = np.random.default_rng(0).uniform(1, 2, size=(9, 4))


def worth_of_cells(sequences):
    return sequences * SLOPES * 0.5 ** np.arange(sequences.shape[-2])[::-1, None]


def fading(sequences):
    return worth_of_cells(sequences).sum(axis=(1, 2))


def test_each_level_sums_its_cells():
    cells = worth_of_cells(SEQUENCE)
    events, features, crossed = (
        ferroshap.explain_sequence(fading, SEQUENCE, np.zeros(4), level, top_events=1, top_features=1)
        for level in ("event", "feature", "cell")
    )
    assert_allclose(events.values, cells.sum(axis=1))
    assert_allclose(features.values, cells.sum(axis=0))
    assert crossed.feature_names == [
        "other events, x0",
        "other events, other features",
        "event -1, x0",
        "event -1, other features",
    ]
    assert_allclose(crossed.values, [cells[:-1, 0].sum(), cells[:-1, 1:].sum(), cells[-1, 0], cells[-1, 1:].sum()])
    for result in (events, features, crossed):
        assert result.plot.sequence().has_data()


def test_pruning_merges_as_many_old_events_as_the_tolerance_allows():
    sums = worth_of_cells(SEQUENCE).sum(axis=1).cumsum()
    result = ferroshap.explain_sequence(fading, SEQUENCE, np.zeros(4), prune=(sums[4] + sums[5]) / 2)
    assert result.feature_names == ["pruned events", "event -4", "event -3", "event -2", "event -1"]
    assert result.values[0] == pytest.approx(sums[4])


def test_sequences_of_varying_length_and_several_outputs_align_at_the_end():
    result = ferroshap.explain_sequences(
        lambda batch: np.outer(fading(batch), [1, -2]), [SEQUENCE[-2:], SEQUENCE[-4:]], np.zeros(4)
    )
    last = worth_of_cells(SEQUENCE).sum(axis=1)[-4:]
    assert_allclose(result[..., 1].values, -2 * np.array([last * [0, 0, 1, 1], last]))
    assert result.plot.sequence().has_data()


def test_the_average_event_handles_labels_and_codes():
    events = pd.DataFrame({"size": [1.0, 2.0, 90.0], "kind": ["a", "b", "b"], "code": [7, 1, 7]})
    baseline = ferroshap.average_event(events, categorical=["code"])
    assert baseline.tolist() == [2.0, "b", 7]
    result = ferroshap.explain_sequence(lambda batch: (batch[..., 1] == "a").sum(axis=1), events, baseline, "feature")
    assert result.importance().to_dict() == pytest.approx({"kind": 1, "size": 0, "code": 0})


def test_a_baseline_of_another_shape_is_refused():
    with pytest.raises(InputError, match=r"\(9, 4\).*\(1, 3\)"):
        ferroshap.explain_sequence(fading, SEQUENCE, np.zeros(3))
