"""The commands as users type them, each in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import audiotag
from audiotag import cli
from audiotag.config import CONF, compose
from audiotag.sweeps.request import read_request
from tests.helpers import (
    HOW_ASKED,
    QUICK,
    TINY,
    TINY_CGRNN,
    audiotag_command,
    in_process,
    noise,
    read_rows,
    run_command,
    write_wav,
)

PROJECT = Path(__file__).parents[1]


def test_a_wheel_trains_in_any_folder_and_leaves_only_its_run(tmp_path):
    built = run_command("build", "-t", "wheel", "-d", tmp_path, module="hatchling", cwd=PROJECT)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    shipped = tmp_path / "site/audiotag/conf"
    assert {path.relative_to(shipped) for path in shipped.rglob("*.yaml")} == {
        path.relative_to(CONF) for path in CONF.rglob("*.yaml")
    }
    # Only the wheel's copy has this seed, so the run shows which copy it used.
    config = shipped / "config.yaml"
    config.write_text(config.read_text().replace("seed: 0", "seed: 77"))
    (work := tmp_path / "work").mkdir()
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    result = run_command("+experiment=mfb_imd", *TINY, "output=take=1, (é)", cwd=work, env=env)

    assert result.returncode == 0, result.stderr
    assert result.stderr == ""
    (run,) = work.glob("*/*")
    assert run.parent.name == "take=1, (é)" and "seed_77" in run.name
    score = json.loads((run / "metrics.json").read_text())["score"]
    for expected in ("child speech", "generated", f"{score:.3f}", str(run)):
        assert expected in result.stdout


def test_table_three_ends_in_a_report_with_the_published_rows(tmp_path, tiny_home):
    table = ["--config-dir", PROJECT / "experiments/conf", "+table=xu3", "hydra/launcher=parallel"]
    corpus = [f"data.root={tiny_home}", "data.original=true"]  # untrue, to bring out the rows
    sweep = [*table, *corpus, *TINY_CGRNN, *QUICK, "features=mfb", "model.score_hop=30"]
    result = run_command(*sweep, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]
    assert "10 job(s), 10 already finished" in run_command(*sweep, cwd=tmp_path).stdout

    assert audiotag_command("report", "runs", "--output", "t.csv", cwd=tmp_path).returncode == 0
    rows = [row for row in read_rows(tmp_path / "t.csv") if row["kind"] == "published"]
    assert [row["value"] for row in rows if row["class"] == "mean"] == ["0.119", "0.102"]


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["trainer.max_epoch=1"], ["trainer.max_epochs"]),
        (["data.mirror={url}"], ["Cannot download", "data.root=", "data=demo_home"]),
        ([*TINY, "output=/dev/null/runs"], ["/dev/null/runs", "output="]),
    ],
)
def test_a_mistake_ends_in_a_few_lines(tmp_path, refusing_url, overrides, words):
    result = run_command(*(o.format(url=refusing_url) for o in overrides), cwd=tmp_path)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) <= 2
    assert all(word in result.stderr for word in words)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("data", [["data=manifest", "data.path=t.csv"], ["data=folder"]])
def test_any_names_survive_in_an_ascii_locale(tmp_path, data):
    classes = ("=1+1", "[bold]café", "鳥")
    rows = [f"{classes[n % 3]}/{n}.WAV;{classes[n % 3]}" for n in range(30)]
    for number, row in enumerate(rows):
        path = tmp_path / "données 录音" / row.partition(";")[0]
        write_wav(path, noise(1 + number % 2, 16_000, seed=number))
    (tmp_path / "t.csv").write_text("\n".join(["File;Label", *rows]), encoding="utf-8-sig")
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = run_command(
        *data, "data.root=données 录音", *TINY_CGRNN, *QUICK, cwd=tmp_path, env=env
    )
    assert result.returncode == 0, result.stderr
    assert "[bold]caf" in result.stdout
    (run,) = tmp_path.glob("runs/*")
    assert audiotag.load(run).classes == classes
    assert list(read_rows(run / "predictions.csv")[0]) == ["file", "'=1+1", *classes[1:]]
    assert "鳥" in audiotag_command("report", cwd=tmp_path).stdout


def test_prepare_decodes_every_fold_ahead(home_copy, empty_cache, tmp_path):
    overrides = ["+experiment=mfb_imd", f"data.root={home_copy.parent}", *TINY_CGRNN, *QUICK]
    prepared = audiotag_command("prepare", *overrides, cwd=tmp_path)
    assert "Decoding 48" in prepared.stdout and not (tmp_path / "runs").exists()
    trained = run_command(*overrides, "fold=eval", "spatial=none", cwd=tmp_path)
    assert trained.returncode == 0 and "Decoding" not in trained.stdout


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_stopped_run_fails_and_writes_no_result(tmp_path, stop):
    command = [sys.executable, "-m", "audiotag.run", *TINY, "trainer.max_epochs=2000"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        next(line for line in process.stdout if line.startswith("Epoch"))
        process.send_signal(stop)
        _, errors = process.communicate(timeout=60)
    assert process.returncode == 128 + stop and "Traceback" not in errors
    assert list(tmp_path.glob("runs/*/stage1.ckpt"))
    assert not list(tmp_path.glob("runs/*/metrics.json"))


@pytest.mark.parametrize(
    ("table", "jobs", "last"),
    [
        ("xu3", 30, ["+experiment=mfb_imd", "data.protocol=paper", "fold=4"]),
        ("xu4", 9, ["+experiment=mfb_imd", "data.protocol=paper", "fold=eval", "seed=2"]),
        ("pham3", 1, ["+experiment=cdnn_crnn"]),
    ],
)
def test_each_table_is_the_published_experiment(monkeypatch, table, jobs, last):
    monkeypatch.setattr(sys, "argv", ["audiotag"])
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    request = read_request(["--config-dir", str(PROJECT / "experiments/conf"), f"+table={table}"])
    assert len(request.configs) == jobs
    assert request.configs[-1] | HOW_ASKED == compose(last) | HOW_ASKED


def test_help_imports_no_slow_library():
    script = "import sys, audiotag.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "numpy", "pydantic", "rich"} & set(loaded)


@pytest.mark.parametrize("command", [[], *([name] for name in cli.commands.commands)])
def test_every_command_has_help(command, capsys):
    assert in_process(*command, "-h") == 0
    assert capsys.readouterr().out.startswith(" ".join(["Usage: audiotag", *command]))


@pytest.mark.parametrize(
    "command", ["", "train", "predict model.pt", "report --split all", "dashboard features"]
)
def test_wrong_usage_has_status_two(command, capsys):
    assert in_process(*command.split()) == 2
    assert "Usage: audiotag" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("check in", {"plot": None}),
        ("check in --plot", {"plot": Path("features.png")}),
        ("check in --plot --sr 8000", {"plot": Path("features.png"), "sr": 8000}),
        ("check ~/in --plot a.png", {"data": Path.home() / "in", "plot": Path("a.png")}),
        (
            "predict run a --output=~/a.csv b --output b.txt",
            {"paths": (Path("a"), Path("b")), "output": (Path.home() / "a.csv", Path("b.txt"))},
        ),
        (
            "prepare -m ~logger -cd here --cfg=job +a=1,2",
            {"overrides": ("-m", "~logger", "-cd", "here", "--cfg=job", "+a=1,2")},
        ),
    ],
)
def test_arguments_reach_the_command(monkeypatch, command, expected):
    received = {}
    monkeypatch.setattr(cli.commands.commands[command.split()[0]], "callback", received.update)
    assert in_process(*command.split()) == 0
    assert {name: received[name] for name in expected} == expected


def test_dashboard_takes_several_keys_after_one_option(monkeypatch, capsys):
    monkeypatch.setattr("audiotag.tracking.dashboard.save_dashboard", lambda *given: given)
    assert in_process("dashboard", "--by", "model", "seed", "--sweep", "s") == 0
    assert capsys.readouterr().out == "(None, 'audiotag', 's', ['model', 'seed'])\n"
