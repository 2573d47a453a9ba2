import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import audiotag
from audiotag.config import compose
from audiotag.runs.run_folder import RunFolder
from audiotag.task import Task
from audiotag.training.data.batches import Batches, Piece
from audiotag.training.data.weak_labels import Bags
from audiotag.training.job import Job
from tests.helpers import (
    TINY_CGRNN,
    TINY_CNN,
    TINY_TWO_STAGE,
    call,
    read_rows,
    scores_of,
    targets_of,
    weights_of,
    write_wav,
)

PITCHES = {"low": 600, "high": 2200, "background": 0}


@pytest.fixture(scope="module")
def weakly_labelled(tmp_path_factory):
    """Minute-long recordings, each with 0.3 s of its sound somewhere."""
    root, rng = tmp_path_factory.mktemp("long"), np.random.default_rng(0)
    for name, hertz in PITCHES.items():
        for number in range(10):
            waveform = call(hertz, 60, seed=[hertz, number], at=rng.uniform(0, 59))
            write_wav(root / f"{name}/{number}.wav", waveform, 8000)
    return ["data=folder", f"data.root={root}"]


def test_a_timeline_finds_events_that_training_was_never_shown_the_times_of(
    weakly_labelled, tmp_path
):
    overrides = [*TINY_CNN, *weakly_labelled, "trainer.max_epochs=10", f"output={tmp_path}"]
    tagger = audiotag.load(Job(compose(overrides)).run().path)
    for seed, (name, at) in enumerate([("low", 1.5), ("high", 30), ("low", 58), ("background", 9)]):
        events = tagger.timeline(call(PITCHES[name], 60, seed=99 + seed, at=at), 8000).events
        assert [event.label for event in events] == [name] * (name != "background")
        assert all(event.start <= at < event.end <= event.start + 4 for event in events)


def test_brief_sounds_are_not_taken_for_scenes_unless_the_user_insists(tmp_path):
    rng = np.random.default_rng(0)
    for name, hertz in {"low": 600, "middle": 1300, "high": 2200}.items():
        for number in range(12):
            for kind, at in {"brief": rng.uniform(0, 19), "lasting": None}.items():
                waveform = call(hertz, 20, seed=[hertz, number], at=at)
                waveform += call(3000, 20, seed=number, at=rng.uniform(0, 19)) * (at is None)
                write_wav(tmp_path / f"{kind}/{name}/{number}.wav", waveform, 8000)

    def train(kind, *more):
        data = ["data=folder", f"data.root={tmp_path}/{kind}", f"output={tmp_path}/runs"]
        return Job(compose([*TINY_CNN, *data, *more])).run()

    with pytest.raises(audiotag.UserError, match=r"mark brief sounds.*data\.task=tags"):
        train("brief")
    assert not (tmp_path / "runs").exists()
    assert train("brief", "data.task=scenes").finished
    assert train("lasting", "trainer.max_epochs=3").read_metrics()["score"] == 1


def test_chosen_clips_and_a_falling_rate_resume_exactly(weakly_labelled, tmp_path, monkeypatch):
    overrides = [*TINY_CNN, *weakly_labelled, "trainer.max_epochs=4", "recipe.min_steps=3"]
    undisturbed = Job(compose([*overrides, f"output={tmp_path}/a"])).run()

    def fail(run, epochs):
        if len(epochs) == 2:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(RunFolder, "write_history", fail)
        Job(compose([*overrides, f"output={tmp_path}/b"])).run()
    resumed = Job(compose([*overrides, f"output={tmp_path}/b"])).run()
    torch.testing.assert_close(weights_of(resumed), weights_of(undisturbed), atol=0, rtol=0)


def test_the_training_loss_of_a_bag_is_that_of_its_test_score(weakly_labelled):
    overrides = [*TINY_CGRNN, *weakly_labelled, "recipe.batch_size=999"]
    job = Job(compose([*overrides, "model.dropout=0", "model.valid_hop=30"]))
    tagger, data = job.tagger, job.datamodule
    recordings, targets = job.data.recordings["train"], targets_of(job, "train")
    rows = [len(recordings) // 2, len(recordings) - 1]
    drawn = data.bags.draw(1, data._peaks, data._window_scores)
    bags = [drawn[row] for row in rows]
    batch = Batches(data.patches)[Piece(torch.cat(bags).numpy(), tuple(map(len, bags)), 1)]
    scores = scores_of(tagger, [recordings[row] for row in rows], tagger.network.patching.train_hop)
    expected = torch.nn.functional.binary_cross_entropy(torch.tensor(scores), targets[rows])
    torch.testing.assert_close(job.module.objective(job.module(batch.inputs), batch), expected)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=6), st.integers(0, 99))
def test_a_long_recordings_bag_keeps_its_maxima_and_a_scene_has_none(counts, seed):
    generator = torch.Generator().manual_seed(seed)
    scores = torch.rand(sum(counts), 3, generator=generator)
    targets = (torch.rand(len(counts), 3, generator=generator) < 0.4).float()
    owner = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))

    scenes = Bags(Task(tuple("abc"), "scenes", 1), counts, targets, 1)
    assert scenes.singles.tolist() == list(range(sum(counts))) and not scenes.draw(1, None, None)
    torch.testing.assert_close(scenes.class_shares, targets[owner].mean(0))

    def by_clip(values):
        return lambda rows: [values[owner == row] for row in rows]

    tags = Bags(Task(tuple("abc"), "tags", 1), counts, targets, 1)
    drawn = tags.draw(1, by_clip(1 - scores), by_clip(scores))
    assert len(drawn) + len(tags.singles) == len(counts)
    for bag in drawn:
        whole, present = scores[owner == owner[bag[0]]], targets[owner[bag[0]]].bool()
        assert torch.equal(scores[bag].amax(0)[present], whole.amax(0)[present])
        assert present.all() or scores[bag][:, ~present].max() == whole[:, ~present].max()


def test_timed_parts_of_mixed_lengths_train_in_two_stages_and_two_processes(tmp_path):
    rows = ["file,start,end,label"]
    for number in range(10):
        write_wav(tmp_path / f"{number}.wav", call(900, 30, seed=number, at=1), 8000)
        rows += [f"{number}.wav,0,{2 + 3 * (number % 2)},tone", f"{number}.wav,5,30,background"]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    overrides = [
        *TINY_TWO_STAGE,
        "data=manifest",
        f"data.path={tmp_path}/t.csv",
        "data.clip_seconds=2.5",
    ]
    overrides += ["trainer.max_epochs=1", "trainer.accelerator=cpu", "recipe.batch_size=16"]
    run = Job(compose([*overrides, "trainer.devices=2", f"output={tmp_path}/runs"])).run()
    tagger = audiotag.load(run.path)
    for row in read_rows(run.path / "predictions.csv"):
        whole = call(900, 30, seed=int(row["file"][0]), at=1)
        part = whole[:, round(8000 * float(row["start"])) : round(8000 * float(row["end"]))]
        assert tagger.predict(part)["tone"] == pytest.approx(float(row["tone"]), abs=1e-5)
    assert audiotag.load(run.path, precision=0.5).classes == ("tone",)
