import shutil
from pathlib import Path

import pytest
import torch

import audiotag
from audiotag import UserError
from audiotag.reports.report import make_report
from tests.helpers import (
    QUICK,
    TINY_DATA,
    call,
    folder_job,
    in_process,
    job_of,
    read_rows,
    write_classes,
    write_wav,
)

FORMATS = Path(__file__).parents[1] / "formats"


def name_of(name, number):
    return f"{name}/{number}.wav"


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    root = tmp_path_factory.mktemp("parent") / "calls"
    write_classes(root, name_of)
    return root, folder_job(root).run()


def child(root, run, *overrides):
    data = ["data=folder", f"data.root={root}", "recipe.min_steps=2"]
    return job_of(root.parent / "children", *data, *QUICK, f"init={run}", *overrides)


def test_shared_classes_keep_their_logits_when_others_come_and_go(parent, tmp_path):
    root = tmp_path / "calls"
    classes = {"alarm": 400, "Whistle": 2400, "zip": 3000, "beep": 950}
    write_classes(root, name_of, classes=classes)
    job, old = child(root, parent[1].model), audiotag.load(parent[1].path)
    windows = torch.randn(3, 1, old.form.samples)
    found, expected = job.tagger.eval().logits(windows), old.logits(windows)
    for name in ("Whistle", "beep"):
        columns = job.tagger.classes.index(name), old.classes.index(name.lower())
        torch.testing.assert_close(found[..., columns[0]], expected[..., columns[1]])
    assert "new: alarm, zip; dropped: hum" in job.start_note
    assert "Muon" in job.config["recipe"]["optimizer"]["_target_"] and job.config["augment"]
    assert job.config["trainer"]["max_epochs"] == 1
    assert audiotag.load(job.run().path).seen.trained > old.seen.trained


def test_training_on_is_marked_in_the_report_and_folds_are_pooled(parent, tmp_path):
    root = shutil.copytree(parent[0], tmp_path / "calls")
    for fold in (0, 1):
        child(root, folder_job(root, f"fold={fold}").run().path, f"fold={fold}").run()
    (section,) = make_report([tmp_path]).sections
    scratch, trained_on = section.rows
    assert (scratch.name, scratch.extent, trained_on.extent) == ("init=null", "2 x 1", "2 x 1")
    assert "†" in trained_on.label and "†" not in scratch.label
    assert section.notes[0].startswith("† Has outside data, from: folder-small_cnn")


def test_two_starts_for_one_fold_are_two_rows(parent, tmp_path):
    root = shutil.copytree(parent[0], tmp_path / "calls")
    for seed in (0, 1):
        child(root, folder_job(root, f"seed={seed}").run().path).run()
    assert len({row["system"] for row in audiotag.report(tmp_path / "children")}) == 2


def test_a_model_that_has_seen_the_test_clips_is_refused_even_as_a_copy(parent, tmp_path):
    root, run = parent
    copy = shutil.copy(run.model, tmp_path / "copy.pt")
    with pytest.raises(UserError, match=r"has learnt from (\d+) of this run's \1 test clips"):
        child(root, copy, "fold=1").run()
    grandchild = child(root, copy, "fold=all").run()
    with pytest.raises(UserError, match="has learnt from"):
        child(root, grandchild.path).run()


def test_altered_copies_are_found_and_can_be_skipped(tmp_path, capsys):
    for number in range(20):
        name, old = f"{'ab'[number % 2]}/{number}.wav", call(700, 3, seed=number)
        write_wav(tmp_path / "old" / name, old, 8000)
        new = 0.5 * old[:, 2000:] if number == 0 else call(700, 3, seed=100 + number)
        write_wav(
            tmp_path / "new" / ("test" if number < 4 else "train") / name, new, 8000, "PCM_16"
        )
    run = folder_job(tmp_path / "old", "fold=all").run()
    with pytest.raises(UserError, match=r"1 of this run's 4 test clips.*a/0\.wav"):
        child(tmp_path / "new", run.model).run()
    assert in_process("evaluate", run.model, tmp_path / "new") == 0
    assert "the audio of 1 of these 20 clips" in capsys.readouterr().out
    skipped = child(tmp_path / "new", run.model, "skip_seen=true").run()
    assert skipped.read_record().clips == 3
    (row,) = (row for row in read_rows(skipped.path / "account.csv") if "init" in row["detail"])
    assert row["name"].endswith("a/0.wav")


def test_the_name_follows_the_weights_and_not_their_place(parent, tmp_path):
    root, run = parent
    copy = shutil.copy(run.model, tmp_path / "copy.pt")
    assert child(root, copy).folder == child(root, run.path).folder
    other = folder_job(root, "seed=1").run()
    assert child(root, other.path).folder != child(root, run.path).folder


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model=cgrnn", "has model=SmallCNN, but this run asks for CGRNN"),
        ("features=spec", "has features=LogMel"),
        ("features.sr=4000", "was trained with features.sr=8000"),
        ("features=auto_mel", "was trained with features.n_mels=24, not 80"),
        ("model=small_cnn", "do not fit"),
        ("+experiment=recommended model.channels=4", "do not fit"),
        ("init=nowhere", "init: nowhere does not exist"),
    ],
)
def test_what_contradicts_the_model_is_refused(parent, override, message):
    with pytest.raises(UserError, match=message):
        child(parent[0], parent[1].path, *override.split())


def test_an_old_model_needs_its_run_folder_unless_its_classes_are_others(parent, tmp_path):
    old = FORMATS / "v1_cgrnn"
    with pytest.raises(UserError, match="does not say which clips"):
        job_of(tmp_path, *TINY_DATA, f"init={old}")
    assert job_of(tmp_path, *TINY_DATA, f"init={FORMATS / 'v2_small_cnn'}").data.init.seen.trained
    job = job_of(tmp_path, "data=demo_scenes", f"init={old}")
    assert job.config["model"]["filters"] == audiotag.load(old).specs["model"]["filters"]


def test_values_of_an_experiment_that_the_model_replaces_are_named(parent):
    job = child(parent[0], parent[1].path, "+experiment=recommended")
    assert "model.channels=8, features.n_mels=24, in place of" in job.start_note


def test_models_from_other_data_are_other_systems(parent, tmp_path):
    write_classes(tmp_path / "calls", name_of, count=11)
    other = folder_job(tmp_path / "calls").run()
    assert audiotag.load(other.path).system != audiotag.load(parent[1].path).system


@pytest.mark.parametrize(
    ("name", "message"),
    [("encoder", "its model cannot be encoder"), ("torch.optim.Adam", "not part of audiotag")],
)
def test_a_file_cannot_put_other_code_in_place_of_its_network(parent, tmp_path, name, message):
    content = torch.load(parent[1].model)
    content["parts"]["model"] = {"name": name, "arguments": {}}
    torch.save(content, tmp_path / "model.pt")
    with pytest.raises(UserError, match=message):
        child(parent[0], tmp_path / "model.pt")
