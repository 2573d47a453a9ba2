"""The whole network at its published size, against the plain implementation."""

import pytest
import torch
from torch.nn import functional as F

from experiments.plain_cgrnn import plain_copy, plain_features, score
from tests.helpers import make_tagger, noise, scores_of

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def step(model, inputs):
    """Logits, and the gradient of each parameter."""
    logits = model(inputs).float()
    targets = torch.eye(7, device=logits.device)[: len(logits)]
    loss = F.binary_cross_entropy_with_logits(logits, targets)
    return logits.cpu(), [grad.cpu() for grad in torch.autograd.grad(loss, [*model.parameters()])]


def both_steps(experiment, device, bf16):
    network = make_tagger(f"+experiment={experiment}").network
    plain = plain_copy(network, experiment.split("_")).eval()
    features = plain_features(noise(2, 64_000), experiment.split("_"))
    windows = [stream[: 7 * 33].view(7, 33, -1) for stream in features]
    network.recurrent.train()  # cuDNN differentiates only in this mode
    with (
        torch.autocast(device, torch.bfloat16, enabled=bf16),
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
    ):
        ours = step(network.to(device), torch.cat(windows, dim=2).to(device))
    return ours, step(plain, windows)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("experiment", ["spec", "raw", "mfb", "spec_imd", "raw_imd", "mfb_imd"])
def test_outputs_and_gradients_equal_plain(experiment, device):
    (logits, gradients), (plain_logits, plain_gradients) = both_steps(experiment, device, False)
    torch.testing.assert_close(logits, plain_logits, atol=1e-5, rtol=0)
    for found, expected in zip(gradients, plain_gradients, strict=True):
        assert (found - expected).norm() <= 1e-4 * expected.norm()


@pytest.mark.parametrize("device", DEVICES)
def test_bf16_follows_the_plain_gradient(device):
    (logits, gradients), (plain_logits, plain_gradients) = both_steps("mfb_imd", device, True)
    assert 0 < (logits - plain_logits).abs().max() < 0.01
    for found, expected in zip(gradients, plain_gradients, strict=True):
        assert F.cosine_similarity(found.flatten(), expected.flatten(), 0, eps=0) > 0.98


@pytest.mark.parametrize("device", DEVICES)
def test_scoring_with_shared_frames_equals_plain(device):
    tagger, stereo = make_tagger("+experiment=mfb_imd"), noise(2, 64_000)
    features = [stream[None] for stream in plain_features(stereo, ["mfb", "imd"])]
    expected = score(plain_copy(tagger.network, ["mfb", "imd"]), features)
    found = torch.from_numpy(scores_of(tagger.to(device), [stereo]))
    torch.testing.assert_close(found, expected, atol=1e-6, rtol=0)


def test_published_sizes():
    tagger = make_tagger("+experiment=mfb_imd")
    assert sum(p.numel() for p in tagger.parameters()) == pytest.approx(1.05e6, rel=0.005)
    patching = tagger.network.patching
    hops = (patching.train_hop, patching.score_hop)
    assert [len(patching.starts(tagger.front_end.clip_frames, hop)) for hop in hops] == [22, 217]
