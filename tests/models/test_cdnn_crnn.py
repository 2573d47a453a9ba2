import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from audiotag.corpora.tau2019 import Tau2019
from audiotag.models.layers.pooling import AttentionPooling
from audiotag.models.network import Patching
from audiotag.training.data.embeddings import encode
from experiments.plain_cdnn_crnn import as_images, plain_copy
from tests.helpers import make_tagger, noise, read_audio


def scene_tagger(*overrides):
    return make_tagger("+experiment=cdnn_crnn", *overrides, task=Tau2019.task)


def dense_sizes(module):
    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear)]
    return [layers[0].in_features, *(layer.out_features for layer in layers)]


def test_every_published_shape():
    network = scene_tagger().network
    cdnn, crnn = network.branches["cdnn"], network.branches["crnn"]
    shapes = {}

    def note(module, inputs, output):
        shapes.setdefault(module, []).append((getattr(inputs[0], "shape", None), output.shape))

    for module in network.modules():
        if module not in (cdnn, crnn):  # whose input is a list
            module.register_forward_hook(note)
    with torch.no_grad():
        assert network(torch.randn(2, 128, 3 * 128)).shape == (2, 10)

    def outputs(blocks):  # as frequency, time, channels
        return [(f, t, c) for _, c, f, t in (shapes[block][0][1] for block in blocks)]

    assert len(cdnn.cnns) == len(crnn.cnns) == len(network.input_norms) == 3
    for cnn in cdnn.cnns:
        assert outputs(cnn) == [(64, 64, 32), (32, 32, 64), (16, 16, 128), (16, 16, 256)]
    for cnn in crnn.cnns:
        assert outputs(cnn) == [(64, 128, 32), (32, 128, 64), (16, 128, 128), (16, 128, 256)]
    for cnn in (*cdnn.cnns, *crnn.cnns):
        kernels = [[c.kernel_size[0] for c in block if isinstance(c, nn.Conv2d)] for block in cnn]
        assert kernels == [[9], [7], [5, 5], [3, 3]]
    assert shapes[cdnn.dense] == [((2, 256), (2, 256))]
    assert shapes[crnn.recurrent] == [((2, 128, 256), (128, 2, 256))]
    assert shapes[crnn.pooling] == [((2, 128, 256), (2, 256))]
    assert dense_sizes(cdnn.dense) == [256, 512, 1024, 256]
    assert dense_sizes(network.first_head) == [512, 1024, 10]
    assert dense_sizes(network.second_head) == [512, 1024, 2048, 2048, 10]
    assert network.second_head[-1] in shapes and network.first_head[-1] not in shapes


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_outputs_and_gradients_equal_plain(device):
    network = scene_tagger("model.width=0.125").network.train().double()
    network.stage = 1
    plain = plain_copy(network, 0.125).double()
    for module in (*network.modules(), *plain.modules()):
        if isinstance(module, nn.Dropout):
            module.eval()
    patches, targets = torch.randn(2, 128, 384).double() * 2 - 5, torch.arange(2)
    found, expected = network.to(device)(patches.to(device)).cpu(), plain(as_images(patches))
    torch.testing.assert_close(found, expected)
    for logits in (found, expected):
        F.cross_entropy(logits, targets).backward()
    gradients = [p.grad.cpu() for p in network.parameters() if p.grad is not None]
    torch.testing.assert_close(gradients, [parameter.grad for parameter in plain.parameters()])


def test_original_clips_give_14_patches_side_by_side(real_data):
    tagger = scene_tagger("model.width=0.01")
    paths = list(real_data.glob("tau2019/*/audio/*.wav"))
    embeddings = list(
        encode(tagger, (read_audio(p) for p in paths), tagger.network.patching.score_hop)
    )
    assert [values.shape[:2] for values in embeddings] == [(1, 14)] * 10
    assert tagger.network.patching == Patching(128, 128, 128, 128)


@given(st.integers(1, 200), st.integers(0, 3000))
def test_patches_reach_nearly_to_the_end_of_any_clip(frames, extra):
    patching = Patching.side_by_side(frames, frames + extra)
    starts = patching.starts(frames + extra, patching.score_hop)
    assert starts.step <= frames
    assert starts[-1] + frames >= 0.95 * (frames + extra) - len(starts)


@pytest.mark.parametrize(
    "overrides",
    [
        "model=cdnn features=logmel",
        "model=crnn features=cqt spatial=ild",
        "features=mfb spatial=imd model.pooling=attention",
        "features.spectrograms=[gammatone,cqt]",
    ],
)
def test_branches_and_subsets_score_even_a_tiny_recording(overrides):
    tagger = scene_tagger("model.width=0.0625", *overrides.split())
    assert sum(tagger.predict(noise(2, 9)).values()) == pytest.approx(1)


def test_attention_starts_as_the_mean_and_can_single_out_a_position():
    pooling, values = AttentionPooling(3), torch.rand(2, 5, 3)
    torch.testing.assert_close(pooling(values), values.mean(1))
    values[:, 2, 0] = 2
    pooling.relevance.weight.data[0, 0] = 50
    torch.testing.assert_close(pooling(values), values[:, 2])
    network = scene_tagger("model.width=0.01", "model.pooling=attention").network
    for branch in network.branches.values():
        assert any(isinstance(module, AttentionPooling) for module in branch.modules())


@pytest.mark.slow
def test_the_full_width_model_overfits_a_handful_of_patches():
    tagger = scene_tagger()
    network = tagger.network.train()
    network.stage = 1
    patches = tagger.front_end(torch.from_numpy(noise(4, 1, 127 * 256)))
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-4, weight_decay=1e-4)
    for _ in range(40):
        loss = F.cross_entropy(network(patches), torch.arange(4))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert loss < 0.05
    assert network.eval()(patches).argmax(1).tolist() == [0, 1, 2, 3]
