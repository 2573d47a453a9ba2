"""Small jobs and files for tests."""

import csv
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import torch

from audiotag import UserError, cli
from audiotag.audio.sound import Sound
from audiotag.config import compose
from audiotag.errors import print_error
from audiotag.features.automatic import follow_data
from audiotag.inference.tagger import Tagger
from audiotag.task import Task
from audiotag.training.job import Job
from audiotag.training.module import TaggerModule

TINY_DATA = ["data=demo_home", "data.segments=12", "data.chunks_per_segment=4"]
TINY_CGRNN = [
    *("model.filters=8", "model.gru_units=8", "model.gru_layers=2", "model.dense_units=16"),
    *("model.score_hop=4", "model.train_hop=30"),
]
QUICK = ["trainer.max_epochs=1", "trainer.accelerator=cpu"]
TINY = [*TINY_DATA, *TINY_CGRNN, *QUICK]
TINY_SCENES = ["data=demo_scenes", "data.training_locations=2", "data.clips_per_location=1"]
# Cheap features and short patches, for tests of training that need no full-size spectrograms.
TINY_TWO_STAGE = [
    *("model=cdnn_crnn", "model.width=0.0625", "model.patch_frames=32", "recipe.stage2_epochs=2"),
    *("features=logmel", "features.sr=8000", "features.hop_length=512", "features.n_bins=16"),
]
TINY_CNN = ["+experiment=recommended", "model.channels=8", "features.n_mels=24", *QUICK]
HOW_ASKED = {"choices": None, "typed": None}  # to blank, where only a config's values matter
TAGS = Task(tuple("cmfvpbo"), "tags", 4.0)


def job_of(output, *overrides):
    return Job(compose([f"output={output}", *overrides]))


def tiny_job(output, *overrides):
    return Job(compose([*TINY, f"output={output}", *overrides]))


def two_stage_job(output, *overrides):
    return Job(compose([*TINY_SCENES, *TINY_TWO_STAGE, *QUICK, f"output={output}", *overrides]))


def make_epoch_two_the_best(monkeypatch, stage=1):
    """Validation then gives the right scores only in that stage's second epoch."""
    validate = TaggerModule.validation_step

    def validation_step(module, clips):
        if module.stage_number != stage:
            return validate(module, clips)
        scores = clips.targets if module.current_epoch == 1 else ~clips.targets
        return module._scored.append(([*np.float32(scores)[:, None]], clips.targets))

    monkeypatch.setattr(TaggerModule, "validation_step", validation_step)


def scores_of(tagger, waveforms, hop=None):
    return tagger.task.pool_recordings(tagger.score_windows(waveforms, hop))


def targets_of(job, part):
    labels = (clip.labels for clip in job.data.split.parts[part])
    return torch.tensor(job.tagger.task.targets(labels)).float()


def weights_of(run):
    return torch.load(run.model, weights_only=True)["weights"]


def make_tagger(*overrides, task=TAGS):
    torch.manual_seed(0)
    config = compose(overrides)
    layers = follow_data(config["features"], config["spatial"], lambda: 16_000)
    return Tagger(task, config | layers).eval()


def run_command(*arguments, cwd, module="audiotag.run", env=None):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)


@contextmanager
def start_command(*arguments, cwd, env=None):
    """Training, leading a process group of its own. Its output goes to `output.txt`."""
    with (cwd / "output.txt").open("wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "audiotag.run", *map(str, arguments)],
            cwd=cwd,
            env=env,
            stdout=log,
            stderr=log,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
    try:
        yield process
        process.wait(300)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


def audiotag_command(*arguments, cwd, env=None):
    command = [Path(sys.executable).with_name("audiotag"), *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)


def wait_until(condition, seconds=120, explain=lambda: ""):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain\n{explain()}"
        time.sleep(0.05)
    return result


def noise(*shape, seed=0):
    return (0.1 * np.random.default_rng(seed).standard_normal(shape)).astype(np.float32)


def write_wav(path, waveform, rate=16_000, subtype="FLOAT"):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, waveform.T, rate, subtype=subtype)
    return path


def write_compressed(path, waveform, rate, **container_options):
    """A variable-rate MP3, or AAC."""
    import av

    layout, is_mp3 = ("mono", "stereo")[len(waveform) - 1], path.suffix.lower() == ".mp3"
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container_options=container_options) as container:
        codec, options = ("libmp3lame", {"flags": "+qscale"}) if is_mp3 else ("aac", {})
        stream = container.add_stream(codec, rate, options, layout=layout)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(waveform), "fltp", layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def call(hertz, seconds, rate=8_000, seed=0, at=None):
    """Mono noise with a tone in it: throughout, or for 0.3 s from `at`. No tone at 0 Hz."""
    time = np.arange(round(seconds * rate)) / rate
    sounding = True if at is None else (at <= time) & (time < at + 0.3)
    tone = 0.2 * np.sin(2 * np.pi * hertz * time) * sounding
    return (0.3 * noise(1, len(time), seed=seed) + tone).astype(np.float32)


PITCHES = {"hum": 150, "beep": 900, "whistle": 2500}


def write_classes(root, pattern, count=10, classes=PITCHES, seconds=0.5):
    """`pattern` gives a path for a class and a number. Returns those three for each file."""
    rows = []
    for name, hertz in classes.items():
        for number in range(count):
            file = pattern(name, number)
            write_wav(root / file, call(hertz, seconds, seed=[hertz, number]), 8000)
            rows.append((file, name, number))
    return rows


def write_csv(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)
    return str(path)


def parts_of(corpus, fold=None):
    """Each used clip's part, by its file."""
    return {clip.file: part for part, clip in corpus.split(corpus.fold_named(fold))}


def folder_job(root, *overrides):
    data = ["data=folder", f"data.root={root}", f"output={root.parent}/runs"]
    return Job(compose([*TINY_CNN, "recipe.min_steps=2", *data, *overrides]))


def in_process(*arguments):
    """An audiotag command without the seconds that a new process takes. Returns its status."""
    try:
        cli.run_command(list(map(str, arguments)))
    except UserError as error:
        print_error(error)
        return 1
    except SystemExit as stop:
        return stop.code
    return 0


def write_encoded(path, waveform, rate, container, codec, bit_rate=None, video=False):
    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", format=container) as file:
        pictures = file.add_stream("mpeg4", rate=2, width=16, height=16) if video else None
        options = {"b": str(bit_rate)} if bit_rate else {}
        stream = file.add_stream(codec, rate, options, layout="mono")
        if pictures:
            frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            file.mux([*pictures.encode(frame), *pictures.encode(None)])
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(waveform), "fltp", "mono")
        frame.sample_rate, frame.pts = rate, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def read_audio(path):
    return np.hstack(list(Sound.open(path)))


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_scores(path):
    return np.array([[float(cell) for cell in list(row.values())[1:]] for row in read_rows(path)])
