import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import recall_score, roc_curve

from audiotag.corpora.chime_home import DEVELOPMENT_FOLDS, ChimeHome
from audiotag.metrics import METRICS, Judged, confusion
from audiotag.reports.bootstrap import Resampling
from audiotag.reports.statistics import Sample, difference, intervals
from audiotag.runs.predictions import FALSE_POSITIVE_RATES, Predictions
from audiotag.task import Task
from experiments.calibration import Scenario, simulate
from experiments.simulated_runs import SimulatedCorpus
from tests.helpers import TAGS


@pytest.mark.parametrize("name", METRICS)
@given(st.integers(0, 1000), st.integers(2, 40), st.sampled_from([2, 5, 1000]), st.booleans())
def test_a_replicate_is_the_metric_of_clips_repeated_by_their_groups_count(
    name, seed, clips, levels, tags
):
    rng, task = np.random.default_rng(seed), Task(("a", "b", "c"), "tags" if tags else "scenes", 1)
    truth = (
        rng.random((clips, 3)) < 0.4 if tags else np.eye(3, dtype=bool)[rng.integers(3, size=clips)]
    )
    scores = rng.integers(levels, size=(clips, 3)) / levels
    groups = [str(group) for group in rng.integers(8, size=clips)]
    resampling = Resampling(groups, replicates=5)
    predictions, metric = Predictions(task, [], groups, truth, scores), METRICS[name]
    found = resampling.scores(predictions, metric)
    for counts, values in zip(resampling.counts.T, found, strict=True):
        rows = np.arange(clips).repeat(counts[[resampling.rows[group] for group in groups]])
        expected = metric.per_class(Judged(*(array[rows] for array in predictions.judged)))
        np.testing.assert_allclose(values, expected, atol=1e-5)


def scenes(right, groups=None):
    truth = np.eye(2, dtype=bool)[np.arange(len(right)) % 2]
    groups = groups or [str(number) for number in range(len(right))]
    scores = np.where(right[:, None], truth, ~truth).astype(float)
    runs = {"0": {0: Predictions(Task(("a", "b"), "scenes", 1), [], groups, truth, scores)}}
    return Sample.of(runs, Resampling(groups, 4000), METRICS["accuracy"])


def test_on_independent_clips_it_agrees_with_the_textbook():
    rng = np.random.default_rng(0)
    first = rng.random(400) < 0.8
    second = np.where(rng.random(400) < 0.2, rng.random(400) < 0.65, first)
    found = intervals(scenes(first))[0]
    wilson = stats.binomtest(first[::2].sum(), 200).proportion_ci(method="wilson")
    assert found[:3] == pytest.approx((first[::2].mean(), *wilson), abs=0.004)

    paired = stats.ttest_rel(first.astype(float), second.astype(float))
    found = difference(scenes(first), scenes(second), comparisons=1)
    assert found[1:3] == pytest.approx(paired.confidence_interval(), abs=0.002)
    assert found.p == pytest.approx(paired.pvalue, rel=0.3)
    assert difference(scenes(first), scenes(second), 3).p == pytest.approx(min(1, 3 * found.p))


def test_copies_of_a_clip_in_one_group_add_no_certainty():
    right = np.random.default_rng(0).random(60) < 0.7
    groups = [str(number) for number in range(60)]
    np.testing.assert_allclose(
        intervals(scenes(np.tile(right, 9), groups * 9)), intervals(scenes(right)), atol=1e-6
    )


def test_few_groups_give_no_interval_and_a_perfect_score_an_honest_one():
    few = scenes(np.ones(60, bool), [str(number % 6) for number in range(60)])
    assert all(np.isnan(found.low) for found in intervals(few))
    assert np.isnan(difference(few, few, 1).p)
    found = intervals(scenes(np.ones(60, bool)))[0]
    assert found.high == pytest.approx(1) and 0.85 < found.low < 0.9


def test_curves_and_mistakes_match_their_definitions():
    rng = np.random.default_rng(0)
    truth = np.eye(3, dtype=bool)[rng.integers(3, size=90)]
    scores = rng.random((90, 3)).round(2) + 0.3 * truth
    files = list(map(str, range(90)))
    predictions = Predictions(Task(tuple("abc"), "scenes", 1), files, files, truth, scores)
    false, true, _ = roc_curve(truth[:, 1], scores[:, 1], drop_intermediate=False)
    expected = [true[false <= rate].max() for rate in FALSE_POSITIVE_RATES]
    np.testing.assert_allclose(predictions.roc(1), expected)
    recalls = confusion(predictions.judged).diagonal() / truth.sum(0)
    np.testing.assert_allclose(
        recalls, recall_score(truth.argmax(1), scores.argmax(1), average=None)
    )
    wrong = np.flatnonzero(truth.argmax(1) != scores.argmax(1))
    assert {int(mistake.file) for mistake in predictions.worst_mistakes(99)} == set(wrong)


def test_intervals_cover_and_equal_systems_are_rarely_called_different():
    clips = SimulatedCorpus.draw(TAGS).clips
    outcome = simulate(clips, TAGS.classes, Scenario(DEVELOPMENT_FOLDS, 1), trials=100)
    assert outcome.class_coverage > 0.93 and outcome.mean_coverage > 0.9
    assert outcome.called_different <= 0.08
    apart = simulate(clips, TAGS.classes, Scenario(DEVELOPMENT_FOLDS, 1, gain=0.6), trials=20)
    assert apart.called_different > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [1, 3])
def test_they_hold_on_chime_homes_real_groups(real_chime_lists, seeds):
    clips = ChimeHome(root=str(real_chime_lists)).clips
    outcome = simulate(clips, TAGS.classes, Scenario(DEVELOPMENT_FOLDS, seeds), trials=600)
    assert 0.93 < outcome.class_coverage < 0.985 and 0.92 < outcome.mean_coverage < 0.985
    assert outcome.called_different <= 0.06
