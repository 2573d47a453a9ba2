"""The tuned layers against stock PyTorch, in float64."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from audiotag.models.layers.frame_cnn import FrameCNN
from audiotag.models.layers.gru import BiGRU
from audiotag.models.layers.maps import BatchNorm, Dropout
from audiotag.models.layers.pooling import PairwiseMax

sizes = st.integers(1, 9)


def assert_same_values_and_gradients(found, expected, leaves):
    torch.testing.assert_close(found, expected)
    direction = torch.randn_like(expected)
    gradients = (torch.autograd.grad(output, leaves, direction) for output in (found, expected))
    torch.testing.assert_close(*gradients)


@given(frames=sizes, filters=sizes, length=sizes, positions=sizes, silent=st.booleans())
def test_frame_cnn(frames, filters, length, positions, silent):
    torch.manual_seed(0)
    layer = FrameCNN(filters, length).double()
    inputs = torch.randn(frames, length + positions - 1).double() * (not silent)  # silence ties
    inputs.requires_grad_()
    expected = F.conv1d(inputs[:, None], layer.weight, layer.bias).relu().max(2).values
    assert_same_values_and_gradients(layer(inputs), expected, [inputs, *layer.parameters()])


@given(steps=sizes, batch=sizes, inputs=sizes, units=sizes, layers=st.integers(1, 3))
def test_gru(steps, batch, inputs, units, layers):
    torch.manual_seed(0)
    layer = BiGRU(inputs, units, layers).double()
    sequences = torch.randn(batch, steps, inputs).double().requires_grad_()
    expected, _ = layer.gru(sequences.transpose(0, 1))
    assert_same_values_and_gradients(layer(sequences), expected, [sequences, *layer.parameters()])


@given(height=sizes, width=sizes, size=st.sampled_from([(2, 2), (2, 1)]))
def test_pairwise_max(height, width, size):
    torch.manual_seed(0)
    maps = torch.randn(2, 3, height, width).double().requires_grad_()
    expected = F.max_pool2d(maps, size, ceil_mode=True)
    assert_same_values_and_gradients(PairwiseMax(size)(maps), expected, [maps])


@given(channels=sizes, height=st.integers(2, 5), width=st.sampled_from([1, 6, 16, 48]))
def test_batch_norm(channels, height, width):
    torch.manual_seed(0)
    layer = BatchNorm(channels).double()
    nn.init.normal_(layer.weight), nn.init.normal_(layer.bias)
    stock = copy.deepcopy(layer)
    stock.weight, stock.bias = layer.weight, layer.bias
    maps = (3 + torch.randn(2, height, width, channels)).double().permute(0, 3, 1, 2)
    expected = nn.BatchNorm2d.forward(stock, maps.requires_grad_())
    assert_same_values_and_gradients(layer(maps), expected, [maps, *layer.parameters()])
    torch.testing.assert_close(layer.state_dict(), stock.state_dict())


def test_dropout_drops_its_share_anew_each_time_and_follows_the_seed():
    maps = torch.ones(10, 5, 99, 101, requires_grad=True)
    torch.manual_seed(0)
    first, second = Dropout(0.2)(maps), Dropout(0.2)(maps)
    assert first.unique().tolist() == [0, 1.25]
    assert (first == 0).float().mean() == pytest.approx(0.2, abs=0.002)
    assert (first + second == 0).float().mean() == pytest.approx(0.04, abs=0.002)
    assert torch.equal(torch.autograd.grad(first.sum(), maps)[0], first)
    torch.manual_seed(0)
    assert torch.equal(Dropout(0.2)(maps), first)
    assert Dropout(0.2).eval()(maps) is maps
