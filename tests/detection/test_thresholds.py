import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, precision_score, recall_score

from audiotag.detection.thresholds import NEVER, choose_thresholds, measure_detection

clips = st.lists(st.tuples(st.integers(1, 8), st.booleans()), min_size=2, max_size=40).filter(
    lambda rows: len({truth for _, truth in rows}) == 2
)


@given(clips)
def test_no_threshold_has_a_better_f1(rows):
    scores, truth = np.array(rows).T / [[8], [1]]
    (threshold,) = choose_thresholds(scores[:, None], truth[:, None])
    best = max(f1_score(truth, scores >= level) for level in set(scores))
    assert f1_score(truth, scores >= threshold) == pytest.approx(best)


@given(clips, st.sampled_from([0.5, 0.8, 1]))
def test_a_precision_is_met_with_the_most_recall_or_nothing_is_detected(rows, wanted):
    scores, truth = np.array(rows).T / [[8], [1]]
    (threshold,) = choose_thresholds(scores[:, None], truth[:, None], wanted)
    enough = [level for level in set(scores) if precision_score(truth, scores >= level) >= wanted]
    if not enough:
        assert threshold == NEVER
        return
    assert precision_score(truth, scores >= threshold) >= wanted
    assert recall_score(truth, scores >= threshold) == recall_score(truth, scores >= min(enough))


def test_a_false_alarm_is_one_unbroken_stretch_in_a_recording_without_the_tag():
    recordings = [[0.9, 0.9, 0.1, 0.7], [0.1, 0.1], [0.8, 0.1, 0.8], [0.2]]
    found = measure_detection(
        {"owl": 0.5},
        [np.array(scores)[:, None] for scores in recordings],
        np.array([[0], [0], [1], [1]]),
        seconds=[1200, 600, 900, 300],
    )
    assert {key: value["owl"] for key, value in found.items()} == {
        "precision": 0.5,
        "recall": 0.5,
        "false_alarms_per_hour": 4,
        "hours_without": 0.5,
    }
