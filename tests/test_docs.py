import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

import audiotag
from audiotag.runs.summary import print_summary
from audiotag.sweeps.request import read_request
from tests.helpers import audiotag_command, in_process, noise, read_rows, write_wav

PROJECT = Path(__file__).parents[1]
EXTENDING = (PROJECT / "docs/extending.md").read_text()
FILES = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", EXTENDING, re.DOTALL))
# The examples' network and data, made smaller.
SMALLER = {
    "data.segments=12": "data.segments=12 data.chunks_per_segment=4 recipe.min_steps=3",
    "trainer.max_epochs=3": "trainer.max_epochs=2 features.n_mels=16",
}


def commands_of_extending():
    text = "".join(re.findall(r"```sh\n(.*?)```", EXTENDING, re.DOTALL)).replace("\\\n", "")
    for usual, smaller in SMALLER.items():
        text = text.replace(usual, smaller)
    setting, *lines = text.splitlines()
    return [shlex.split(line.replace("$QUICK", setting.split("'")[1])) for line in lines]


def run_in_this_process(command, monkeypatch):
    match command:
        case ["audiotag", *arguments]:
            expanded = [p for a in arguments for p in (Path().glob(a) if "*" in a else [a])]
            assert in_process(*expanded) == 0
        case ["python", "-m", "audiotag.run", *arguments]:
            monkeypatch.setattr(sys, "argv", ["run", *arguments])
            print_summary(audiotag.Job(read_request(arguments).configs[0]).run())
        case ["python", script]:
            runpy.run_path(script)
        case _:
            pytest.fail(f"unknown command {command}")


def test_each_example_has_at_most_20_lines():
    assert all(
        len(block.splitlines()) <= 20
        for block in re.findall(r"```\w+\n(.*?)```", EXTENDING, re.DOTALL)
    )


@pytest.mark.filterwarnings("ignore::lightning_fabric.utilities.warnings.PossibleUserWarning")
def test_the_examples_of_extending_run(tmp_path, monkeypatch, capsys):
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    for number in range(12):
        name = f"pets/{('cat', 'dog')[number % 2]}_home{number // 2}_take1.wav"
        write_wav(tmp_path / name, noise(1, 32_000, seed=number))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for command in commands_of_extending():
        run_in_this_process(command, monkeypatch)

    histories = [read_rows(path) for path in tmp_path.glob("runs/*/history.csv")]
    assert sum("weight_norm" in rows[0] for rows in histories) == 1
    assert ["1", "2", "2"] in [[row["stage"] for row in rows] for rows in histories]
    assert list(tmp_path.glob("runs/*/tensorboard")) and (tmp_path / "ensemble.onnx").exists()
    assert "init=demo_home-small_cnn" in capsys.readouterr().out

    for name, needed in [
        ("model.pt", "my_model.MeanAndDense"),
        ("lasting.pt", "my_task.LastingTags"),
    ]:
        with pytest.raises(audiotag.UserError, match=f"{needed}.*trust=True"):
            audiotag.load(name)
    file = "pets/cat_home0_take1.wav"
    timeline = audiotag.load("lasting.pt", trust=True).timeline(file)
    assert [*timeline.overall.values()] == pytest.approx(timeline.scores.mean(0))
    assert audiotag_command("predict", "lasting.pt", file, "--trust", cwd=tmp_path).returncode == 0


def test_links_between_pages_lead_somewhere():
    for page in [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
