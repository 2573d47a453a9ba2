"""Every Tagger must stay exportable, front end included, for any batch size."""

import numpy as np
import onnxruntime
import pytest
import torch

from tests.helpers import TINY_CGRNN, make_tagger, noise

pytestmark = pytest.mark.filterwarnings("ignore")  # the exporter's own deprecations


@pytest.mark.parametrize(
    "overrides",
    [
        [*TINY_CGRNN, "features=mfb", "spatial=imd"],
        [*TINY_CGRNN, "features=spec", "spatial=ipd"],
        [*TINY_CGRNN, "features=raw", "spatial=ild"],
        [*TINY_CGRNN, "features=trainable_mel"],
        ["+experiment=cdnn_crnn", "model.width=0.0625", "model.pooling=attention"],
    ],
    ids=lambda overrides: " ".join(o for o in overrides if "." not in o),
)
def test_onnx_scores_equal_pytorch(tmp_path, overrides):
    tagger = make_tagger(*overrides)
    clips = noise(8, tagger.front_end.channels, tagger.front_end.clip_samples)
    clips[1], clips[2, :, 999:] = 0, 0
    torch.onnx.export(
        tagger,
        (torch.from_numpy(clips[:2]),),
        tmp_path / "model.onnx",
        dynamic_shapes=({0: "batch"},),
        verbose=False,
    )
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for batch in (1, 3, 8):
        (scores,) = session.run(None, {"clips": clips[:batch]})
        np.testing.assert_allclose(scores, tagger.score(clips[:batch]), atol=1e-4)
