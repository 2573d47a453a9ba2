import shutil

import numpy as np
import pytest
import torch

import audiotag
from audiotag import UserError
from tests.helpers import PITCHES, call, folder_job, read_rows, write_classes, write_wav


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """A corpus, and a teacher that works at another rate than its student."""
    root = tmp_path_factory.mktemp("distill") / "calls"
    write_classes(root, lambda name, number: f"{name}/{number}.wav")
    return root, folder_job(root, "features.sr=16000", "recipe.min_steps=40").run()


def test_targets_are_the_teachers_scores_of_each_window(taught, tmp_path):
    root, teacher = taught
    sounds = np.hstack([call(hertz, 1, seed=[7, hertz]) for hertz in PITCHES.values()])
    long = write_wav(tmp_path / "more/long.wav", sounds, 8000)
    job = folder_job(root, f"distill.teacher={teacher.path}", f"distill.unlabelled={long.parent}")
    recordings, targets = job.datamodule._training
    model, train = audiotag.load(teacher.path), job.data.split.train
    assert len(recordings) == len(train) + 3
    np.testing.assert_allclose(targets[-3:], model.timeline(long).scores, atol=1e-4)
    np.testing.assert_array_equal(recordings[len(train) + 1], sounds[:, 8000:16_000])
    scores = torch.tensor([*model.predict(train[0].path).values()])
    torch.testing.assert_close(
        targets[0], (scores + job.data.training_labels[0]) / 2, atol=1e-4, rtol=0
    )


def test_held_out_clips_among_the_unlabelled_are_left_out_and_named(taught, tmp_path):
    root, teacher = taught
    more = shutil.copytree(root, tmp_path / "more")
    (more / "notes.txt").write_text("no audio")
    job = folder_job(root, f"distill.teacher={teacher.model}", f"distill.unlabelled={more}")
    run, split = job.run(), job.data.split
    rows = [
        row for row in read_rows(run.path / "account.csv") if row["name"].startswith("unlabelled")
    ]
    left_out = {
        row["name"].removeprefix("unlabelled: ") for row in rows if row["outcome"] != "used"
    }
    assert left_out == {"notes.txt", *(clip.file for clip in (*split.valid, *split.test))}
    system = audiotag.load(teacher.path).system
    assert run.read_record().outside_data == [system]
    assert any(
        f"distill.teacher={system}" in row["system"] for row in audiotag.report(run.path.parent)
    )


def test_a_student_learns_from_the_teacher_alone(taught):
    root, teacher = taught
    overrides = [f"distill.teacher={teacher.path}", "distill.share=1", "recipe.min_steps=40"]
    assert folder_job(root, *overrides).run().read_record().score == 1


def test_the_name_follows_the_unlabelled_audio(taught, tmp_path):
    def folder():
        keys = [f"distill.teacher={taught[1].path}", f"distill.unlabelled={tmp_path}/more"]
        return folder_job(taught[0], *keys).folder

    write_wav(tmp_path / "more/1.wav", call(900, 1), 8000)
    first = folder()
    write_wav(tmp_path / "more/2.wav", call(150, 1), 8000)
    assert folder() != first


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("fold=1", r"distill\.teacher=.* has learnt from"),
        ("data.task=tags", "is for scenes, but this run is for tags"),
        ("distill.unlabelled=nowhere", "is not a folder"),
    ],
)
def test_a_teacher_that_does_not_suit_is_refused(taught, override, message):
    with pytest.raises(UserError, match=message):
        folder_job(taught[0], f"distill.teacher={taught[1].path}", override).run()


def test_unlabelled_audio_needs_a_teacher(taught):
    with pytest.raises(UserError, match=r"there is no distill\.teacher"):
        folder_job(taught[0], f"distill.unlabelled={taught[0]}")
