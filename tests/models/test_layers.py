"""The tuned layers against stock PyTorch, in float64."""

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from audiotag.models.frame_cnn import FrameCNN
from audiotag.models.gru import BiGRU
from audiotag.models.pooling import PairwiseMax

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
    sequences = torch.randn(steps, batch, inputs).double().requires_grad_()
    expected, _ = layer.gru(sequences)
    assert_same_values_and_gradients(layer(sequences), expected, [sequences, *layer.parameters()])


@given(height=sizes, width=sizes, size=st.sampled_from([(2, 2), (2, 1)]))
def test_pairwise_max(height, width, size):
    torch.manual_seed(0)
    maps = torch.randn(2, 3, height, width).double().requires_grad_()
    expected = F.max_pool2d(maps, size, ceil_mode=True)
    assert_same_values_and_gradients(PairwiseMax(size)(maps), expected, [maps])
