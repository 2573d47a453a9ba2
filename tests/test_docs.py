import re
import shlex
from pathlib import Path

import pytest

import audiotag
from tests.helpers import noise, read_rows, run_command, write_wav

PROJECT = Path(__file__).parents[1]


def test_the_examples_of_adding_parts_train_and_reload(tmp_path, monkeypatch):
    page = (PROJECT / "docs/architecture.md").read_text()
    for name, content in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    for number in range(12):
        name = f"pets/{('cat', 'dog')[number % 2]}_home{number // 2}_take1.wav"
        write_wav(tmp_path / name, noise(1, 32_000, seed=number))
    arguments = shlex.split(re.search(r"audiotag\.run (--config-dir .*)", page)[1])
    result = run_command(*arguments, "trainer.max_epochs=2", cwd=tmp_path)
    assert result.returncode == 0, result.stderr

    tuned = [*arguments[:3], "model=my_tuned_model", "trainer.max_epochs=1", "output=tuned"]
    result = run_command(*tuned, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "Muon" in next(tmp_path.glob("tuned/*auto_mel*/config.yaml")).read_text()

    (run,) = tmp_path.glob("runs/*")
    with pytest.raises(audiotag.UserError, match=r"my_model\.MeanAndDense.*trust=True"):
        audiotag.load(run)
    monkeypatch.syspath_prepend(tmp_path)
    row = read_rows(run / "predictions.csv")[0]
    scores = audiotag.load(run, trust=True).predict(tmp_path / "pets" / row.pop("file"))
    assert scores == pytest.approx({name: float(score) for name, score in row.items()}, abs=1e-5)


def test_links_between_pages_lead_somewhere():
    for page in [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
