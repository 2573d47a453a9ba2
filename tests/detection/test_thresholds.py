from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax
from sklearn.metrics import f1_score, precision_score, recall_score

from audiotag.data.clips import Clip
from audiotag.detection.thresholds import (
    NEVER,
    choose_thresholds,
    threshold_notes,
)
from audiotag.detection.uncertainty import lowest_likely_share, rate_interval
from audiotag.runs.scores import ScoredClips
from audiotag.task import Task

clips = st.lists(st.tuples(st.integers(1, 8), st.booleans()), min_size=2, max_size=40).filter(
    lambda rows: len({truth for _, truth in rows}) == 2
)


@given(clips)
def test_with_many_clips_no_threshold_has_a_better_f1(rows):
    scores, truth = np.array(rows * 100).T / [[8.1], [1]]
    (threshold,) = choose_thresholds(scores[:, None], truth[:, None])
    best = max(f1_score(truth, scores >= level) for level in set(scores))
    assert f1_score(truth, scores >= threshold) == pytest.approx(best)


def test_one_clip_hardly_moves_a_threshold_and_its_count_is_given():
    scores, truth = np.array([[0.005], [0.001], [0.0005]]), np.array([[1], [0], [0]])
    (threshold,) = choose_thresholds(scores, truth)
    assert 0.4 < threshold < 0.5
    assert "owl (1)" in threshold_notes({"owl": threshold}, scores, truth, None)[0]


@pytest.mark.parametrize("count", [2, 10, 500])
def test_a_precision_holds_on_new_clips_however_few_chose_it(count):
    rng = np.random.default_rng(count)

    def draw(positives):
        truth = np.arange(3 * positives) < positives
        logits = 3 * (rng.normal(size=len(truth)) + 3 * truth - 1.5) + np.log(0.5)  # calibrated
        return 1 / (1 + np.exp(-logits)), truth

    new_scores, new_truth = draw(20_000)
    precisions, recalls = [], []
    for scores, truth in (draw(count) for _ in range(60)):
        (threshold,) = choose_thresholds(scores[:, None], truth[:, None], 0.95)
        if threshold != NEVER:
            precisions.append(precision_score(new_truth, new_scores >= threshold))
            recalls.append(recall_score(new_truth, new_scores >= threshold))
    assert len(precisions) > 50 and np.mean(np.array(precisions) >= 0.95) >= 0.9
    assert np.mean(recalls) > 0.4


def test_a_precision_that_validation_misses_or_cannot_show_is_named():
    scores, truth = (
        np.array([[0.99, 0.9], [0.2, 0.8], [0.1, 0.1]]),
        np.array([[1, 0], [0, 1], [0, 0]]),
    )
    thresholds = dict(zip("ab", choose_thresholds(scores, truth, 0.9), strict=True))
    never, unproven = threshold_notes(thresholds, scores, truth, 0.9)
    assert thresholds["b"] == NEVER and "never detected: b" in never
    assert "a (1 of 1 right)" in unproven


def test_intervals_equal_scipys():
    wilson = stats.binomtest(7, 9, alternative="greater").proportion_ci(method="wilson")
    assert lowest_likely_share(np.array(7), np.array(9)) == pytest.approx(wilson.low, abs=1e-3)
    low, high = rate_interval(3, hours=0.5)
    assert [stats.poisson.sf(2, low / 2), stats.poisson.cdf(3, high / 2)] == pytest.approx(
        [0.025] * 2
    )


@pytest.mark.parametrize("kind", ["tags", "scenes"])
def test_guessing_is_seldom_taken_for_skill_and_skill_always_is(kind):
    task, rng = Task(tuple("abc"), kind, 1), np.random.default_rng(0)
    labelled = [Clip(str(n), Path(), ("abc"[n % 3],), "") for n in range(30)]
    targets = task.targets(clip.labels for clip in labelled)

    def notes_for(scores):
        return ScoredClips(task, np.full(3, 0.5), labelled, scores, [], []).chance_notes("test")

    def notes(skill):
        return notes_for(softmax(rng.normal(size=(30, 3)) + skill * targets, axis=1))

    assert sum(bool(notes(0)) for _ in range(40)) >= 34
    assert not any(notes(3) for _ in range(10))
    if kind == "scenes":
        stuck = np.eye(3)[[1] * 30]
        assert "always picks b" in notes_for(stuck)[0]


def test_a_false_alarm_is_one_unbroken_stretch_in_a_recording_without_the_tag():
    recordings = [[0.9, 0.9, 0.1, 0.7], [0.1, 0.1], [0.8, 0.1, 0.8], [0.2]]
    task = Task(("owl",), "tags", 1)
    labelled = [Clip("", Path(), labels, "") for labels in ((), (), ("owl",), ("owl",))]
    windows = [np.array(scores)[:, None] for scores in recordings]
    scores, seconds = task.pool_recordings(windows), [1200, 600, 900, 300]
    scored = ScoredClips(task, np.array([0.5]), labelled, scores, windows, seconds)
    found = scored.measured.detection.as_json()
    assert {key: value["owl"] for key, value in found.items()} == {
        "threshold": 0.5,
        "precision": 0.5,
        "recall": 0.5,
        "false_alarms_per_hour": 4,
        "detected": 2,
        "hours_without": 0.5,
    }
