"""Every Tagger must stay exportable, front end included, for any batch size."""

import json
import sys

import numpy as np
import onnxruntime
import pytest
import torch

from audiotag import UserError
from audiotag.inference.export import export_onnx
from audiotag.runs.output_guard import OutputGuard
from tests.helpers import TINY_CGRNN, TINY_CNN, make_tagger, noise, scores_of


@pytest.mark.parametrize(
    "overrides",
    [
        [*TINY_CGRNN, "features=mfb", "spatial=imd"],
        [*TINY_CGRNN, "features=spec", "spatial=ipd"],
        [*TINY_CGRNN, "features=raw", "spatial=ild"],
        [*TINY_CGRNN, "features=trainable_mel"],
        TINY_CNN,
        ["+experiment=cdnn_crnn", "model.width=0.0625", "model.pooling=attention"],
    ],
    ids=lambda overrides: " ".join(o for o in overrides if "." not in o),
)
def test_onnx_scores_equal_pytorch(tmp_path, overrides):
    tagger = make_tagger(*overrides)
    clips = noise(8, tagger.front_end.channels, tagger.front_end.window_samples)
    clips[1], clips[2, :, 999:] = 0, 0
    clips[3] = clips[3] / 100 + 0.05
    tagger.silence = torch.zeros(len(tagger.classes))
    with (tmp_path / "model.onnx").open("wb") as file:
        export_onnx(tagger, file)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for batch in (1, 3, 8):
        (scores,) = session.run(None, {"clips": clips[:batch]})
        np.testing.assert_allclose(scores, scores_of(tagger, clips[:batch]), atol=1e-4)
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == list(tagger.classes)
    assert json.loads(metadata["thresholds"]) == list(tagger.thresholds.values())
    assert int(metadata["sample_rate"]) == tagger.sample_rate
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    assert sys.prefix.encode() not in (tmp_path / "model.onnx").read_bytes()


def test_a_file_that_disagrees_with_pytorch_is_not_written(tmp_path, monkeypatch):
    tagger = make_tagger(*TINY_CNN)
    honest = tagger.forward
    monkeypatch.setattr(
        tagger, "forward", lambda clips: honest(clips) + 1e-3 * torch.compiler.is_exporting()
    )
    with (
        pytest.raises(UserError, match="differs from PyTorch"),
        OutputGuard("export", False).open(tmp_path / "model.onnx") as file,
    ):
        export_onnx(tagger, file)
    assert not list(tmp_path.iterdir())
