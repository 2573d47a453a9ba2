"""A run's numbers mean what they say: nothing is stale, damaged, idle or a matter of gain."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import audiotag
from audiotag import UserError
from audiotag.config import compose
from audiotag.inference.model_file import save_model
from audiotag.inference.tagger import Tagger
from audiotag.runs import identity
from audiotag.runs.run_folder import RunFolder
from audiotag.runs.summary import print_summary
from audiotag.sweeps.plan import check_jobs
from audiotag.task import Task
from audiotag.training.job import Job
from tests.helpers import (
    PITCHES,
    TINY,
    TINY_CNN,
    call,
    folder_job,
    in_process,
    make_tagger,
    noise,
    read_rows,
    tiny_job,
    write_classes,
    write_wav,
)

MY_NETWORK = """
from torch import nn
from audiotag.models.network import Network, Patching

SCALE = {scale}  # {remark}

class Mine(Network):
    def __init__(self, classes, streams, clip_frames):
        super().__init__(Patching.side_by_side(clip_frames, clip_frames))
        self.head = nn.Linear(streams[0].bins, classes)

    def forward(self, patches):
        return self.head(SCALE * patches.mean(1))
"""


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    root = tmp_path_factory.mktemp("tones") / "in"
    write_classes(root, lambda name, n: f"{name}/{n}.wav", seconds=1)
    return root


@pytest.fixture(scope="module")
def learnt(tones):
    return audiotag.load(
        folder_job(tones, "recipe.min_steps=20", "trainer.max_epochs=6").run().path
    )


@pytest.mark.parametrize("seconds", [1, 0.4])
@pytest.mark.parametrize("tail", [0, 0.3])
def test_gain_and_offset_do_not_change_a_score(learnt, seconds, tail):
    for name, hertz in PITCHES.items():
        waveform = np.pad(
            call(hertz, seconds * (1 - tail), seed=77)[0], (0, round(8000 * seconds * tail))
        )
        expected = learnt.predict(waveform)
        assert expected[name] > 0.7
        for changed in (waveform / 100, 4 * waveform, waveform + 0.05, waveform / 100 - 0.05):
            assert learnt.predict(changed) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("rate", [8000, 44_100])
def test_silence_gets_no_label_and_noise_no_confident_one(learnt, rate):
    dither = np.random.default_rng(0).integers(-1, 2, rate).astype(np.int16)
    for silence in (np.zeros(rate), np.full(rate // 2, 0.05), dither):
        timeline = learnt.timeline(silence, rate)
        assert not (timeline.labels or timeline.events) or (
            silence is dither and timeline.is_unsure
        )
        assert max(timeline.overall.values()) < 0.5
    assert learnt.timeline(noise(rate, seed=5), rate).is_unsure


def test_an_old_model_keeps_its_scores_for_silence_but_gives_it_no_label():
    timeline = audiotag.load(Path(__file__).parents[1] / "formats/v1_cdnn_crnn").timeline(
        np.zeros(9999)
    )
    assert timeline.scores.std() > 0 and not timeline.labels


def test_silence_can_still_be_a_class(tones, tmp_path):
    root = shutil.copytree(tones, tmp_path / "in")
    for number in range(10):
        write_wav(root / f"off/{number}.wav", np.zeros((1, 8000)), 8000)
    assert audiotag.load(folder_job(root).run().path).timeline(np.zeros(8000)).labels == ["off"]


def test_thresholds_are_applied_by_name():
    tagger = make_tagger(*TINY_CNN, task=Task(("a", "b"), "tags", 1))
    tagger.thresholds = {"b": 0, "a": 1}
    assert {event.label for event in tagger.timeline(noise(16_000)).events} == {"b"}
    with pytest.raises(UserError, match="no class 'c'"):
        tagger.thresholds = {"c": 0.5}


def test_few_clips_are_shown_as_few_and_chance_as_chance(tmp_path, capsys):
    same = {"a": 300, "b": 301}
    write_classes(tmp_path / "in", lambda name, n: f"{name}/{n}.wav", classes=same)
    print_summary(folder_job(tmp_path / "in", "data.task=tags", "recipe.optimizer.lr=1e-9").run())
    printed = capsys.readouterr().out
    for words in ("not clearly better than chance", "Few validation clips", " s  ", "95% interval"):
        assert words in printed


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("data.task=tags recipe.balance=true", "recipe.balance would do nothing"),
        ("data.task=tags recipe.label_smoothing=0.2", "recipe.label_smoothing would do nothing"),
        ("recipe.stage2_epochs=5", "recipe.stage2_epochs would do nothing"),
        ("recipe.keep=last recipe.patience=3", "recipe.patience would do nothing"),
        ("thresholds.precision=0.9", "thresholds.precision would do nothing"),
        ("+hydra.job.env_set.A=1", "hydra.job.env_set would do nothing"),
        ("hydra.run.dir=x", "hydra.run.dir would do nothing"),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(tones, overrides, message):
    with pytest.raises(UserError, match=message):
        folder_job(tones, *overrides.split())


def test_a_key_that_serves_some_jobs_of_a_sweep_is_accepted(tones):
    shared = [*TINY_CNN, "data=folder", f"data.root={tones}", "recipe.balance=true"]
    configs = [compose([*shared, f"data.task={task}"]) for task in ("tags", "scenes")]
    assert len(check_jobs(configs, ["tags", "scenes"], here=True)) == 2
    with pytest.raises(UserError, match="would do nothing"):
        check_jobs(configs[:1], ["tags"], here=True)


def test_parts_that_do_not_fit_are_refused():
    with pytest.raises(UserError, match="not a spectrogram"):
        Job(compose(["+experiment=recommended", "features=raw", *TINY[:3]]))
    with pytest.raises(UserError, match="needs its encoder"):
        Job(compose(["+experiment=mfb_imd", "model=pretrained", *TINY[:3]]))


@pytest.mark.parametrize("features", ["mfb", "auto_mel", "logmel"])
def test_augmentation_changes_the_gain_on_any_scale(tones, features):
    only_gain = [
        f"augment.{key}=0" for key in ("stretch", "shift_bins", "tilt_db", "mask_fraction")
    ]
    rate = ["features.sr=48000"] if features == "logmel" else []
    data = ["data=folder", f"data.root={tones}", "data.task=tags", "features.normalise=false"]
    job = Job(
        compose(["+experiment=recommended", f"features={features}", *data, *only_gain, *rate])
    )
    front_end = job.tagger.front_end
    clip = torch.from_numpy(noise(1, 1, front_end.window_samples))
    varied = job.module.augment.varied(front_end(clip)).mean(1)
    gains = torch.logspace(-0.5, 0.5, 101)[:, None, None]
    errors = (front_end(gains * clip).mean(1) - varied).abs().amax(1)
    assert errors.min() < 0.02 * varied.abs().max()


def test_a_network_that_changes_in_a_notebook_or_on_disk_is_noticed(tones, tmp_path, monkeypatch):
    def job_with(module, scale, remark=""):
        exec(MY_NETWORK.format(scale=scale, remark=remark), vars(module))
        config = compose([*TINY_CNN, "data=folder", f"data.root={tones}", f"output={tmp_path}"])
        return Job(config | {"model": {"_target_": "__main__.Mine"}})

    notebook = type(sys)("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    run = job_with(notebook, 1).run()
    assert job_with(notebook, 1, "only a remark").folder == run
    audiotag.load(run.path, trust=True)
    assert job_with(notebook, 2).folder != run
    with pytest.raises(UserError, match=r"code of __main__\.Mine has changed"):
        audiotag.load(run.path, trust=True)


def test_a_changed_module_is_a_new_run_or_is_refused(tones):
    job = folder_job(tones)
    first = job.run()
    assert job.run() == first
    frozen = folder_job(tones)
    frozen.module.tagger.network.layers.requires_grad_(False)
    assert frozen.run() != first
    swapped = folder_job(tones)
    swapped.module.tagger.network.layers[0][2] = torch.nn.Tanh()
    with pytest.raises(UserError, match=r"cannot be saved in model\.pt"):
        swapped.run()


def test_another_torch_or_an_unverified_copy_is_another_run(tmp_path, tiny_home, monkeypatch):
    def name(*overrides):
        return Job(compose([f"data.root={tiny_home}", *overrides])).folder

    copy, before = Job(compose([f"data.root={tiny_home}"])), name()
    downloaded = Job(compose([]))
    monkeypatch.setattr(downloaded.corpus, "fetch", lambda: tiny_home)
    assert copy.folder != downloaded.folder
    monkeypatch.setattr(identity, "installed_version", lambda package: f"9.{package == 'torch'}")
    assert name() != before


def test_all_code_behind_an_embedding_decides_its_place_in_the_cache():
    reached = identity.software_digests(["audiotag.models.pretrained.encoder.Encoder"])
    assert {"Encoder", "input_layer", "frames"} <= reached.keys() and "Job" not in reached


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "damage"),
    [("model.pt", flip_a_bit), ("model.pt", Path.unlink), ("metrics.json", flip_a_bit)],
)
def test_a_damaged_run_is_named_and_made_anew(tones, tmp_path, capsys, name, damage):
    run = folder_job(tones, f"output={tmp_path}").run()
    expected = read_rows(run.path / "predictions.csv")
    damage(run.path / name)
    assert in_process("predict", run.path, tones / "hum/1.wav") == 1
    assert in_process("status", tmp_path) == 0
    printed = capsys.readouterr()
    assert name in printed.err and "1 failed" in printed.out
    assert folder_job(tones, f"output={tmp_path}").run() == run and not run.damage()
    assert read_rows(run.path / "predictions.csv") == expected


def test_a_model_file_with_one_changed_weight_is_refused(finished, tmp_path):
    flip_a_bit(path := Path(shutil.copy(finished[1].model, tmp_path)))
    with pytest.raises(UserError, match="damaged"):
        audiotag.load(path)


def test_a_damaged_checkpoint_or_store_changes_no_result(tmp_path, empty_cache, monkeypatch):
    def stop(run, epochs):
        raise KeyboardInterrupt

    expected = tiny_job(tmp_path / "a", "trainer.max_epochs=2").run()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunFolder, "write_history", stop)
        tiny_job(tmp_path / "b", "trainer.max_epochs=2").run()
    flip_a_bit(next(tmp_path.glob("b/*/stage1.ckpt")))
    (pack,) = empty_cache.glob("stores/*/16000.*")
    pack.write_bytes(bytes(pack.stat().st_size))
    found = tiny_job(tmp_path / "b", "trainer.max_epochs=2").run()
    assert read_rows(found.path / "predictions.csv") == read_rows(expected.path / "predictions.csv")


def test_official_folds_stand_with_a_count_of_shared_audio(home_copy):
    chunks = home_copy / "chunks"
    shutil.copy(chunks / "generated.s0_chunk0.48kHz.wav", chunks / "generated.s1_chunk0.48kHz.wav")
    data = Job(compose([f"data.root={home_copy}"])).data
    assert not data.split.left_out
    assert any(note.startswith("1 test clip(s) share audio") for note in data.notes())


def test_folds_that_follow_their_data_to_other_rates_are_one_system(tmp_path, capsys):
    for fold, rate in (("01", 8000), ("02", 16_000)):
        for name, number in np.ndindex(2, 4):
            waveform = call(300 + 600 * name, 1, rate, [rate, name, number])
            write_wav(tmp_path / f"in/fold{fold}/c{name}/{number}.wav", waveform, rate)
    runs = [folder_job(tmp_path / "in", f"fold={fold}").run() for fold in (1, 2)]
    assert [run.read_config()["features"]["sr"] for run in runs] == [16_000, 8000]
    assert in_process("report", tmp_path / "runs") == 0
    assert "missing" not in (printed := capsys.readouterr().out) and "2 x 1" in printed


def test_a_model_at_the_highest_rate_opens(tmp_path):
    config = compose([*TINY_CNN, "spatial=none", "features.sr=2000000"])
    features = config["features"] | {"n_fft": 131_072, "hop_length": 40_000}
    save_model(
        Tagger(Task(("a", "b"), "tags", 1), config | {"features": features}), tmp_path / "model.pt"
    )
    assert audiotag.load(tmp_path).sample_rate == 2_000_000
