import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import audiotag
from audiotag import UserError
from audiotag.inference.model_file import save_model
from tests.helpers import TINY_CGRNN, make_tagger, noise, read_scores


def test_the_model_file_alone_repeats_the_test_scores(finished, tmp_path):
    job, run = finished
    tagger = audiotag.load(shutil.copy(run.model, tmp_path))
    scores = [list(tagger.predict(clip.path).values()) for clip in job.data.split.test]
    np.testing.assert_allclose(scores, read_scores(run.path / "predictions.csv"), atol=1e-6)
    assert audiotag.load(run.path).thresholds == job.tagger.thresholds


@pytest.mark.parametrize(
    ("features", "spatial"),
    [("mfb", "none"), ("spec", "imd"), ("raw", "ild"), ("trainable_mel", "ipd"), ("cqt", "imd")],
)
def test_every_part_reloads_without_trust(tmp_path, features, spatial):
    tagger = make_tagger(*TINY_CGRNN, f"features={features}", f"spatial={spatial}")
    save_model(tagger, tmp_path / "model.pt")
    assert audiotag.load(tmp_path).predict(noise(2, 9999)) == tagger.predict(noise(2, 9999))


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_file_cannot_run_code_or_name_a_class(finished, tmp_path):
    content = torch.load(finished[1].model, weights_only=True)
    path, evidence = tmp_path / "model.pt", tmp_path / "ran"
    torch.save(content | {"extra": Toucher(evidence)}, path)
    with pytest.raises(UserError, match="not an audiotag model"):
        audiotag.load(path)

    arguments = {"name": str(evidence)}
    for part in (
        {"name": "os.makedirs", "arguments": arguments},
        {"name": "cgrnn", "arguments": arguments | {"_target_": "os.makedirs"}},
    ):
        content["parts"]["model"] = part
        torch.save(content, path)
        with pytest.raises(UserError, match=r"trust=True|Unknown key model\.name"):
            audiotag.load(path)
    assert not evidence.exists()


def test_missing_damaged_and_newer_files_are_explained(finished, tmp_path):
    path = tmp_path / "model.pt"
    with pytest.raises(UserError, match="does not exist"):
        audiotag.load(tmp_path)
    for content in (b"", b"hello", finished[1].model.read_bytes()[:9000]):
        path.write_bytes(content)
        with pytest.raises(UserError, match="damaged"):
            audiotag.load(path)
    for version, message in ((1, "damaged"), (99, "newer audiotag")):
        torch.save({"format_version": version}, path)
        with pytest.raises(UserError, match=message):
            audiotag.load(path)


@pytest.mark.parametrize(
    ("part", "key", "value"),
    [
        ("model", "dense_units", 10**8),
        ("model", "gru_layers", 10**9),
        ("features", "n_fft", 10**9),
        ("features", "n_mels", 10**7),
        ("features", "sr", 10**10),
        (None, "seconds", 1e9),
    ],
)
def test_absurd_sizes_are_refused_before_they_are_built(finished, tmp_path, part, key, value):
    content = torch.load(finished[1].model, weights_only=True)
    (content["parts"][part]["arguments"] if part else content["task"])[key] = value
    torch.save(content, tmp_path / "model.pt")
    with pytest.raises(UserError, match="it claims"):
        audiotag.load(tmp_path)
