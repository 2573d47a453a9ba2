import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import audiotag
from audiotag.config import compose
from audiotag.runs.identity import run_name
from audiotag.training.job import Job
from tests.helpers import noise, write_wav


def name_of(*overrides, data="data", code="code"):
    return run_name(Job(compose(overrides)).config, data, code)


@pytest.mark.parametrize(
    "override",
    [
        "output=x",
        "logger=wandb",
        "loader.workers=3",
        "loader.keep_on_gpu=false",
        "data.root=x",
        "fold=0",
        "+experiment=mfb",
    ],
)
def test_incidental_settings_keep_the_name(override):
    assert name_of(override) == name_of()


def test_whatever_decides_the_result_changes_the_hash():
    overrides = ["seed=1", "fold=1", "data.protocol=paper", "data.split_seed=1", "spatial=imd"]
    overrides += ["recipe.optimizer.lr=0.01", "trainer.max_epochs=2", "augment=specaugment"]
    names = [*map(name_of, overrides), name_of(), name_of(data="other"), name_of(code="other")]
    assert len({name.rpartition("-")[2] for name in names}) == len(names)
    assert name_of("trainer.precision=32") != name_of("trainer.precision=bf16-mixed")


def test_the_data_fingerprint_follows_content_not_place(home_copy, tiny_home):
    def fingerprint(root):
        return Job(compose([f"data.root={root}"])).data.fingerprint

    original = fingerprint(tiny_home)
    assert fingerprint(home_copy) == original
    write_wav(home_copy / "chunks/generated.s1_chunk0.48kHz.wav", noise(2, 192_000), 48_000)
    new_audio = fingerprint(home_copy)
    (home_copy / "chunks/generated.s0_chunk0.csv").write_text("majorityvote,cmfvpbo")
    assert len({original, new_audio, fingerprint(home_copy)}) == 3


def test_only_the_code_that_a_run_uses_counts(tmp_path):
    shutil.copytree(Path(audiotag.__file__).parent, tmp_path / "audiotag")
    (tmp_path / "mine.py").write_text("import library\nfrom my_layers import Layer\n")
    (tmp_path / "my_layers.py").write_text("Layer = None\n")
    (tmp_path / "site/library-1.dist-info").mkdir(parents=True)
    config = {
        "model": {"_target_": "audiotag.models.cgrnn.CGRNN"},
        "features": {"_target_": "mine.Layer"},
    }
    script = (
        "import sys; sys.path.append('site'); from audiotag.runs.identity import *; "
        f"print(digest(source_digests(sources({config}, 'audiotag.training.job'))))"
    )

    def after_editing(*files):
        for file in files:
            with (tmp_path / file).open("a") as source:
                source.write("edited = True\n")
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)

    unused = ["results/summary.py", "features/spatial.py", "training/loggers.py", "cli.py"]
    unused += ["models/cdnn_crnn.py", "corpora/tau2019.py"]
    assert after_editing() == after_editing("site/library.py", *(f"audiotag/{f}" for f in unused))
    used = ["audiotag/models/gru.py", "audiotag/audio/waveforms.py", "mine.py", "my_layers.py"]
    assert len({after_editing(), *map(after_editing, used)}) == 1 + len(used)
