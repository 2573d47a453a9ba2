import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import audiotag
from audiotag.config import compose
from audiotag.runs.identity import flatten, run_name
from audiotag.training.job import Job
from audiotag.training.live_code import live_digests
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


SCRIPT = """
import sys
sys.path.append("site")
from audiotag.runs.identity import digest, software_digests
names = ["audiotag.training.job.Job", "audiotag.models.cgrnn.CGRNN", "mine.Layer"]
print(digest(software_digests(names)))
"""


@pytest.fixture
def digest_after(tmp_path):
    """Replaces `old` by `new` in a copy of the code, and gives the digest of that copy."""
    shutil.copytree(Path(audiotag.__file__).parent, tmp_path / "audiotag")
    (tmp_path / "mine.py").write_text("import library\nfrom my_layers import Layer\n")
    (tmp_path / "my_layers.py").write_text("Layer = 'cat dog bird'\n")
    (tmp_path / "site/library-1.dist-info").mkdir(parents=True)

    def digest_after(*edits):
        for file, old, new in edits:
            path = tmp_path / file
            text = path.read_text() if path.exists() else ""
            assert old in text, (file, old)
            path.write_text(text.replace(old, new) if old else text + new)
        return subprocess.check_output([sys.executable, "-B", "-c", SCRIPT], cwd=tmp_path)

    return digest_after


def test_moving_or_rewording_code_keeps_the_name(digest_after):
    assert digest_after() == digest_after(
        ("site/library.py", "", "edited = True"),
        ("audiotag/models/cdnn_crnn.py", "DENSE_DROPOUT = 0.2", "DENSE_DROPOUT = 0.3"),  # unused
        ("audiotag/models/cgrnn.py", "", "\n\ndef unused():\n    return 1\n"),
        ("audiotag/models/cgrnn.py", "are longer than a frame", "do not fit in a frame"),
        ("audiotag/models/cgrnn.py", "# The paper's filters", "# Filters"),
        ("audiotag/models/cgrnn.py", "ahead", "forwards"),
        ("audiotag/models/cgrnn.py", "stream: Stream) -> int:", "stream):\n    'Why.'"),
        ("audiotag/corpora/fold_audio.py", "official folds stand", "published folds stay"),
        ("audiotag/audio/waveforms.py", "IGNORED_TAIL = 0.05", "from .tail import IGNORED_TAIL"),
        ("audiotag/audio/tail.py", "", "IGNORED_TAIL = 0.05"),
        ("my_layers.py", "Layer", '"""Mine."""\n# A remark.\nLayer'),
    )


def test_any_change_to_what_the_code_computes_changes_the_name(digest_after):
    edits = [
        ("audiotag/models/cgrnn.py", "3 * stream.bins // 4", "2 * stream.bins // 4"),
        ("audiotag/models/cgrnn.py", "ahead, back =", "back, ahead ="),
        ("audiotag/models/cgrnn.py", "from torch import Tensor, nn", "from my_layers import nn"),
        ("audiotag/models/layers/gru.py", "", "\ntorch.set_flush_denormal(True)\n"),
        ("audiotag/audio/waveforms.py", "IGNORED_TAIL = 0.05", "IGNORED_TAIL = 0.06"),
        ("audiotag/features/levels.py", "TARGET_RMS = 0.1", "TARGET_RMS = 0.2"),
        ("mine.py", "", "edited = True"),
        ("my_layers.py", "dog", "cow"),
    ]
    assert len({digest_after(), *map(digest_after, edits)}) == 1 + len(edits)


def test_the_place_of_a_built_in_class_does_not_count():
    config = compose(["+experiment=mfb"])
    moved = config | {"model": config["model"] | {"_target_": "audiotag.elsewhere.CGRNN"}}
    assert run_name(moved, "data", "code") == run_name(config, "data", "code")


def test_a_notebooks_class_is_named_by_its_slices_and_not_by_its_line():
    def digest(source):
        names = {"__name__": "__main__"}
        exec(source, names)
        return live_digests([names["Crop"]])

    source = "class Crop:\n    size: int = 1\n    def forward(self, x):\n        return x[:, :10]"
    assert digest(source) == digest(f"\n\n{source}") != digest(source.replace("10", "20"))


def test_the_weights_key_of_a_users_part_counts_in_the_name():
    def keys(target):
        return dict(flatten({"model": {"_target_": target, "weights": "a.pt"}}))

    assert "model.weights" in keys("my.Network")
    assert "model.weights" not in keys("audiotag.models.pretrained.probe.Probe")
