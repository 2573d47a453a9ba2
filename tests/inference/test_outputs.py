"""No command loses a user's file, and `predict` loses none of its own work."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import audiotag
from audiotag.inference import journal, outputs
from audiotag.inference.tagger import Tagger
from tests.helpers import (
    PITCHES,
    call,
    folder_job,
    in_process,
    noise,
    read_rows,
    wait_until,
    write_classes,
    write_csv,
    write_wav,
)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained") / "in"
    rows = write_classes(root, lambda name, n: f"{name}/{n}.wav")
    folder_job(root).run().path.rename(root.parent / "run")
    write_csv(
        root.parent / "labels.csv", [["file", "label"], *([f"in/{f}", c] for f, c, _ in rows)]
    )
    return root.parent


@pytest.fixture
def here(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "here"))
    monkeypatch.setattr(journal, "MEAN_CHUNK_FILES", 4)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


WRITERS = {
    "scores.csv": "predict run in --output",
    "night.txt": "predict run in/hum/1.wav --output",
    "e.npz": "predict run in/hum/1.wav --embeddings",
    "metrics.json": "evaluate run labels.csv --output",
    "report.csv": "report run --output",
    "features.png": "check in --plot",
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_command_replaces_only_its_own_unedited_output(here, name, capsys):
    command, path = [*WRITERS[name].split(), name], Path(name)
    path.write_text("mine")
    assert in_process(*command) == 1 and "--overwrite" in capsys.readouterr().err
    assert path.read_text() == "mine"
    assert in_process(*command, "--overwrite") == 0 and in_process(*command) == 0
    path.write_bytes(edited := path.read_bytes() + b"my remark")
    assert in_process(*command) == 1 and "has changed since" in capsys.readouterr().err
    assert path.read_bytes() == edited


@pytest.mark.parametrize(
    "command",
    [
        "check in --plot in/hum/1.wav",
        "check in --plot link.png",
        "evaluate run labels.csv --output ./in/../labels.csv",
        "evaluate run labels.csv --output run/metrics.json",
        "predict run in --output run/predictions.csv",
        "report run --output run/history.csv",
        "export run link.onnx",
        "predict run in --output s.csv --output s.csv",
        "predict run run in",
    ],
)
def test_not_even_overwrite_replaces_an_input_or_a_runs_file(here, command):
    Path("link.png").symlink_to("in/hum/1.wav")
    Path("link.onnx").hardlink_to("run/model.pt")
    before = contents()
    assert in_process(*command.split(), "--overwrite") == 1 and contents() == before


def test_one_commands_output_is_not_anothers(here):
    assert in_process("predict", "run", "in", "--output", "out.csv") == 0
    assert in_process("report", "run", "--output", "out.csv") == 1


def test_names_follow_the_paths_whichever_inputs_fail(here):
    for name in ("a/1.wav", "b/1.wav", "b/1.WAV", "b-1.wav", "b/2.wav"):
        write_wav(Path("sites", name), call(150, 1), 8000)
    assert in_process("predict", "run", "sites", "--output", "all/e.txt") == 0
    names = set(os.listdir("all"))  # noqa: PTH208
    assert len({name.lower() for name in names}) == 5 and {"e-a-1.txt", "e-b-2.txt"} < names
    Path("sites/a/1.wav").write_text("broken")
    assert in_process("predict", "run", "sites", "--output", "rest/e.txt") == 1
    assert {path.name for path in Path("rest").iterdir()} == names - {"e-a-1.txt"}


@pytest.fixture
def scored(monkeypatch):
    """The files that reach the network. Scoring is interrupted before the 21st."""
    files, timelines = [], Tagger.timelines

    def counting(tagger, sources, **options):
        if len(files) <= 20 < len(files) + len(sources) and "stopped" not in files:
            files.append("stopped")
            raise KeyboardInterrupt
        files.extend(sources)
        return timelines(tagger, sources, **options)

    monkeypatch.setattr(Tagger, "timelines", counting)
    return files


@pytest.mark.parametrize("change", [None, "file", "model", "journal"])
def test_the_same_command_finishes_an_interrupted_one(here, scored, change):
    def predict(folder):
        files = [
            f"--output={folder}/s.csv",
            f"--output={folder}/e.txt",
            f"--embeddings={folder}/e.npz",
        ]
        assert in_process("predict", "run/model.pt", "in", *files) == 0
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}

    with pytest.raises(KeyboardInterrupt):
        predict("out")
    done = len(scored) - 1
    assert len(Path("out/s.csv.partial").read_text().splitlines()) == 1 + done > 5
    if change == "file":
        write_wav(Path("in/beep/0.wav"), call(150, 1), 8000)
    if change == "model":
        shutil.copy(folder_job(Path("in").absolute(), "seed=1").run().model, "run/model.pt")
    if change == "journal":
        chunk = min(Path("out").glob(".*/*.npz"))
        chunk.write_bytes(chunk.read_bytes()[:200] + bytes(60) + chunk.read_bytes()[260:])
    resumed, again = predict("out"), len(scored) - 1 - 30
    assert {None: again == 0, "model": again == done}.get(change, 0 < again < done)
    assert resumed == predict("undisturbed")


def test_a_killed_command_is_finished_too(here):
    Path("many").mkdir()
    for number in range(1500):
        Path(f"many/{number}.wav").hardlink_to(f"in/hum/{number % 10}.wav")
    command = [
        Path(sys.executable).with_name("audiotag"),
        "predict",
        "run",
        "many",
        "--output=s.csv",
    ]
    with subprocess.Popen(command) as process:
        wait_until(lambda: Path("s.csv.partial").exists() and Path("s.csv.partial").stat().st_size)
        process.send_signal(signal.SIGKILL)
    assert not Path("s.csv").exists()
    assert (
        "before an interruption" in subprocess.run(command, capture_output=True, text=True).stderr
    )
    assert len(Path("s.csv").read_text().splitlines()) == 1501
    assert not [*Path().glob(".*"), *Path().glob("*.partial")]


def test_an_output_that_fails_costs_neither_the_others_nor_the_scores(here, monkeypatch, capsys):
    def full_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    command = ["predict", "run", "in", "--output=e.txt", "--output=s.csv"]
    with monkeypatch.context() as patch:
        patch.setattr(outputs, "_write_audacity", full_disk)
        assert in_process(*command) == 1
    assert len(Path("s.csv").read_text().splitlines()) == 31
    assert in_process(*command) == 0 and "30 before an interruption" in capsys.readouterr().err


def test_save_as_always_holds_the_model_of_the_latest_command(here):
    runs = [
        folder_job(Path("in").absolute(), f"seed={n}", "save_as=ship.pt").run() for n in (1, 2, 1)
    ]
    assert Path("ship.pt").read_bytes() == runs[0].model.read_bytes() != runs[1].model.read_bytes()


def test_a_file_with_the_name_of_the_draft_is_kept(here, capsys):
    Path("z.csv.partial").write_text("mine")
    assert in_process("predict", "run", "in", "--output", "z.csv") == 1
    assert Path("z.csv.partial").read_text() == "mine"
    assert "z.csv.partial exists already" in capsys.readouterr().err


def test_evaluate_scores_one_part_of_a_split_if_asked(here, capsys):
    rows = [
        [f"in/{c}/{n}.wav", c, "test" if n > 7 else "train"] for c in PITCHES for n in range(10)
    ]
    write_csv(Path("split.csv"), [["file", "label", "split"], *rows])
    assert in_process("evaluate", "run", "split.csv") == 0
    assert "--part NAME" in capsys.readouterr().out
    assert in_process("evaluate", "run", "split.csv", "--part=test", "--output=s.csv") == 0
    assert [row["file"] for row in read_rows(Path("s.csv"))] == [
        r[0] for r in rows if r[2] == "test"
    ]
    assert in_process("evaluate", "run", "labels.csv", "--part=test") == 1


def test_evaluate_refuses_an_old_run_that_cannot_say_what_it_was_trained_on(here, capsys):
    old = shutil.copytree(Path(__file__).parents[1] / "formats/v2_small_cnn", Path("old"))
    for number, name in enumerate(audiotag.load(old).classes):
        write_wav(Path(f"new/{name}/1.wav"), noise(1, 8000, seed=number))
    (old / "splits.csv").write_bytes((old / "splits.csv").read_bytes()[:300])
    assert in_process("evaluate", old, "new") == 1
    assert "damaged or has been edited" in capsys.readouterr().err
    assert in_process("evaluate", shutil.copy(old / "model.pt", "copy.pt"), "new") == 0
    assert "has no list of its training clips" in capsys.readouterr().out
