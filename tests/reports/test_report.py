import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, precision_score

import audiotag
from audiotag import UserError
from audiotag.metrics import METRICS, Judged
from audiotag.reports.files import renderer_for
from audiotag.reports.report import make_report
from audiotag.reports.terminal import print_report
from audiotag.runs.predictions import Predictions
from audiotag.task import Task
from experiments.simulated_runs import SimulatedCorpus
from tests.helpers import read_rows

CORPUS = SimulatedCorpus.draw(Task(("a", "b"), "tags", 1))
SKILLS = {"mfb none": 1, "mfb imd": 2.5, "raw none": 1, "raw imd": 1}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    output = tmp_path_factory.mktemp("runs")
    for system, skill in SKILLS.items():
        features, spatial = system.split()
        for fold, seed in np.ndindex(5, 2):
            CORPUS.write_run(
                output, [f"features={features}", f"spatial={spatial}"], fold, seed, skill
            )
    return output


def only_section(*folders, **options):
    (section,) = make_report(folders, **options).sections
    return section


def names(section):
    return [row.name for row in section.rows]


@pytest.mark.parametrize("part", ["test", "valid"])
def test_a_row_is_the_mean_of_its_runs_own_scores(sweep, part):
    section = only_section(sweep, part=part)
    assert names(section)[:2] == ["features=mfb spatial=none", "features=mfb spatial=imd"]
    assert not section.warnings
    for row in section.rows:
        stored = [run.folder.read_metrics() for run in row.system.runs]
        saved = [metrics.get(part, metrics) for metrics in stored]
        expected = np.mean([[*one["per_class"].values(), one["score"]] for one in saved], axis=0)
        assert len(saved) == 10 and [c.value for c in row.cells] == pytest.approx(
            expected, abs=1e-6
        )


def test_each_system_meets_its_own_baseline(sweep):
    found = only_section(sweep, baseline=["spatial=none"]).comparisons
    assert [(c.system, c.baseline, c.verdict) for c in found] == [
        ("features=mfb spatial=imd", "features=mfb spatial=none", "better"),
        ("features=raw spatial=imd", "features=raw spatial=none", "no clear difference"),
    ]
    found = only_section(sweep, baseline=["spatial=imd", "features=mfb"]).comparisons
    assert [c.verdict for c in found] == ["worse"] * 3
    assert only_section(sweep).corrected_for == 6


def test_where_selects_and_names_what_it_cannot_find(sweep):
    section = only_section(sweep, where=["features=mfb", "fold=0,1", "recipe.optimizer.lr=1e-3"])
    assert names(section) == ["spatial=none", "spatial=imd"]
    assert "spatial=imd is missing fold(s) 2, 3, 4." in section.warnings
    for condition, message in [
        ("feature=mfb", r"Did you mean features\?"),
        ("features=spec", "features can be: mfb, raw"),
        ("mfb", "write KEY=VALUE"),
    ]:
        with pytest.raises(UserError, match=message):
            make_report([sweep], where=[condition])


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"overrides": ["trainer.precision=32-true"]}, "precision"),
        ({"overrides": ["data.protocol=paper"]}, "protocol"),
        ({"code_fingerprint": "decade"}, "code"),
    ],
)
def test_runs_that_differ_are_flagged_and_kept_apart(tmp_path, change, word):
    CORPUS.write_run(tmp_path, fold=0)
    CORPUS.write_run(tmp_path, fold=1, **change)
    section = only_section(tmp_path)
    assert len(set(names(section))) == 2 and word in section.warnings[0]
    assert section.comparisons[0].verdict.startswith("cannot tell")


@pytest.mark.parametrize("fold", [0, 1])
def test_a_changed_label_is_noticed_in_any_fold(tmp_path, fold):
    CORPUS.write_run(tmp_path)
    first = CORPUS.clips[0]
    edited = [replace(first, labels=() if first.labels else ("a",)), *CORPUS.clips[1:]]
    replace(CORPUS, clips=edited).write_run(tmp_path, fold=fold, seed=1)
    section = only_section(tmp_path)
    assert len(section.rows) == 2 and "differ in their data" in section.warnings[0]


def test_a_setting_that_differs_along_with_an_option_is_in_the_name(tmp_path):
    CORPUS.write_run(tmp_path, ["features=mfb"])
    CORPUS.write_run(tmp_path, ["features=raw", "recipe.optimizer.lr=0.5"], skill=6)
    section = only_section(tmp_path)
    assert names(section)[1] == "features=raw recipe.optimizer.lr=0.5"
    assert section.comparisons[0].remark.startswith("better in this run; with one seed")


def test_a_group_of_the_users_own_names_the_systems_and_many_meet_only_the_best(tmp_path):
    for number in range(7):
        run = CORPUS.write_run(
            tmp_path, [f"recipe.batch_size={number + 1}"], skill=1 + 4 * (number == 3)
        )
        config = run.read_config()
        run.write_config(config | {"choices": config["choices"] | {"ablation": f"v{number}"}})
        metrics = run.read_record()
        (run.path / "metrics.json").unlink()
        run.finish(metrics)
    section = only_section(tmp_path)
    assert names(section) == [f"ablation=v{number}" for number in range(7)]
    assert [c.system for c in section.comparisons] == ["ablation=v3"] * 6
    assert section.corrected_for == 21


def test_debug_unfinished_damaged_and_copied_runs_do_not_count(tmp_path):
    run = CORPUS.write_run(tmp_path)
    shutil.copytree(run.path, tmp_path / "backup" / run.path.name)
    CORPUS.write_run(tmp_path, ["debug=default"])
    (CORPUS.write_run(tmp_path, fold=1).path / "metrics.json").unlink()
    (CORPUS.write_run(tmp_path, fold=2).path / "predictions.csv").write_text("file,a,b\n")
    report = make_report([tmp_path])
    assert [row.extent for row in report.sections[0].rows] == ["1 x 1"]
    assert all(word in " ".join(report.left_out) for word in ("debug", "not finished", "fold_2"))


def test_published_rows_need_every_fold_and_the_test_clips(tmp_path):
    pooled = {"folds": ["0", "1"], "published": {"Paper": [0.1, 0.2, 0.15]}}
    CORPUS.write_run(tmp_path, pooled=pooled)
    assert len(only_section(tmp_path).rows) == 1
    CORPUS.write_run(tmp_path, fold=1, pooled=pooled)
    assert names(only_section(tmp_path))[1] == "Paper (published)"
    assert len(only_section(tmp_path, part="valid").rows) == 1


def test_every_output_has_the_same_figures(sweep, tmp_path, capsys):
    report = make_report([sweep])
    for name in ("r.csv", "r.tex", "r.html"):
        (tmp_path / name).write_bytes(renderer_for(Path(name))(report))
    print_report(report)
    texts = [capsys.readouterr().out, *((tmp_path / n).read_text() for n in ("r.tex", "r.html"))]
    rows = [row for row in read_rows(tmp_path / "r.csv") if row["value"]]
    assert len(rows) == 4 * 3 + 6
    for row in rows:
        assert float(row["low"]) < float(row["value"]) < float(row["high"])
        assert all(f"{float(row['value']):.3f}" in text for text in texts)
    with pytest.raises(UserError, match=r"\.html, \.csv or \.tex"):
        renderer_for(Path("r.pdf"))


def test_tags_and_scenes_on_one_corpus_are_never_compared(tmp_path):
    scenes = SimulatedCorpus.draw(Task(("a", "b"), "scenes", 1))
    scenes.write_run(tmp_path)
    replace(scenes, task=CORPUS.task).write_run(tmp_path, ["recipe.batch_size=8"])
    sections = make_report([tmp_path]).sections
    assert sorted(section.metric.name for section in sections) == ["accuracy", "eer"]
    assert not any(section.comparisons for section in sections)


def test_a_fold_with_a_leading_zero_that_was_kept_as_a_number_is_not_missing(tmp_path, monkeypatch):
    monkeypatch.setattr("audiotag.runs.run_folder.FORMAT_VERSION", 1)
    for fold in (1, 2):
        CORPUS.write_run(tmp_path, fold=fold, pooled={"folds": ["01", "02"], "published": {}})
    assert not only_section(tmp_path).warnings


@pytest.mark.parametrize("name", ["predictions.csv", "metrics.json", "splits.csv", "config.yaml"])
def test_a_run_with_one_changed_digit_is_left_out_and_named(tmp_path, name):
    CORPUS.write_run(tmp_path)
    path = CORPUS.write_run(tmp_path, fold=1).path / name
    path.write_bytes(b"2".join(path.read_bytes().rsplit(b"1", 1)))
    report = make_report([tmp_path])
    assert [row.extent for row in report.sections[0].rows] == ["1 x 1"]
    assert f"{name} is damaged or has been edited" in report.left_out[0]


def test_the_worst_mistakes_are_those_at_each_tags_own_threshold():
    scores, truth = np.array([[0.3], [0.4], [0.1], [0.05]]), np.array([[1], [0], [1], [0]], bool)
    files = ["found", "false alarm", "missed", "quiet"]
    predictions = Predictions(
        Task(("owl",), "tags", 1), files, files, truth, scores, np.array([0.2])
    )
    found = Predictions.joined([predictions]).worst_mistakes(9)
    assert [(m.file, m.verdict) for m in found] == [
        ("missed", "missed owl"),
        ("false alarm", "heard owl"),
    ]


def test_another_metric_ranks_tests_and_comes_as_plain_records(sweep):
    rows = audiotag.report(sweep, metric="ap")
    assert rows[0]["system"] == "features=mfb spatial=imd" and json.dumps(rows, allow_nan=False)
    assert [row["score"] for row in rows] == sorted((row["score"] for row in rows), reverse=True)
    section = only_section(sweep, metric="AP", baseline=["spatial=none"])
    assert (
        section.comparisons[0].verdict == "better" and section.comparisons[0].difference.value > 0
    )
    saved = [run.predictions for run in section.ranked[0].system.runs]
    expected = np.mean([average_precision_score(one.truth, one.scores) for one in saved])
    assert rows[0]["low"] < rows[0]["score"] == pytest.approx(expected, abs=1e-6)
    for metric, message in [("accuracy", "accuracy is for scenes"), ("bleu", "Choose from: eer")]:
        with pytest.raises(UserError, match=message):
            audiotag.report(sweep, metric=metric)


def test_published_rows_belong_to_one_metric(tmp_path):
    CORPUS.write_run(tmp_path, pooled={"folds": ["0"], "published": {"Paper": [0.1, 0.2, 0.15]}})
    assert (
        len(only_section(tmp_path).rows) == 2
        and len(only_section(tmp_path, metric="auc").rows) == 1
    )


def test_code_is_pooled_when_asked_unless_a_run_is_there_twice(tmp_path):
    CORPUS.write_run(tmp_path, fold=0)
    CORPUS.write_run(tmp_path, fold=1, code_fingerprint="decade")
    assert [row.extent for row in only_section(tmp_path, pool_code=True).rows] == ["2 x 1"]
    CORPUS.write_run(tmp_path, fold=1)
    with pytest.raises(UserError, match="Only one can count"):
        only_section(tmp_path, pool_code=True)


def test_size_and_work_stand_beside_the_score(finished, tmp_path, capsys):
    job, run = finished
    (row,) = audiotag.report(run.path)
    assert row["parameters"] == sum(weight.numel() for weight in job.tagger.parameters())
    CORPUS.write_run(
        tmp_path, cost={"parameters": 999_700, "multiply_adds": 46_240, "clip_seconds": 1}
    )
    print_report(make_report([tmp_path]))
    assert re.search(r"1\.00 M +46\.2 k", capsys.readouterr().out)


def test_a_class_that_is_never_detected_has_no_precision_to_its_credit():
    truth = np.eye(3, dtype=bool)[[0, 1, 2, 2]]
    detected = np.eye(3, dtype=bool)[[0, 0, 2, 0]]
    found = METRICS["precision"].per_class(Judged(truth, detected, detected))
    assert found == pytest.approx(precision_score(truth, detected, average=None, zero_division=0))


def test_many_unrelated_variants_get_short_names(tmp_path):
    variants = [
        "loss=focal",
        "spatial=imd",
        "recipe.batch_size=8",
        "model.filters=3",
        "recipe.monitor=ap",
        "recipe.mixup=true",
    ]
    for overrides in [[], *([variant] for variant in variants)]:
        CORPUS.write_run(tmp_path, overrides)
    (baseline,) = set(names(only_section(tmp_path))) - {*variants}
    assert "loss=standard spatial=none" in baseline
