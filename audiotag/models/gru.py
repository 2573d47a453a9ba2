"""A bidirectional GRU with `nn.GRU`'s weights and values, faster on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from audiotag.models.autocast import compute_dtype


class BiGRU(nn.Module):
    """PyTorch has a fused GRU for GPUs and ONNX, but on a CPU records every gate of every step.

    There we advance both directions together and differentiate the recurrence by hand.
    """

    def __init__(self, inputs: int, units: int, layers: int) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, units, layers, bidirectional=True)

    def forward(self, sequences: Tensor) -> Tensor:
        """(steps, batch, inputs) -> (steps, batch, 2 * units), forward direction first"""
        if not sequences.is_cpu or torch.compiler.is_exporting():
            # Under autocast cuDNN would pick float16, whose gradients underflow.
            with torch.autocast(sequences.device.type, enabled=False):
                return self.gru(sequences.to(next(self.parameters()).dtype))[0]

        dtype = compute_dtype(sequences)
        sequences = sequences.to(dtype)
        weights: Any = self.gru.all_weights
        for ahead, back in zip(weights[::2], weights[1::2], strict=True):
            w_input, w_state, b_input, b_state = (
                torch.stack(pair).to(dtype) for pair in zip(ahead, back, strict=True)
            )
            both_ways = torch.stack([sequences, sequences.flip(0)], dim=2)
            gates = _project(both_ways, w_input, b_input)
            states_ahead, states_back = _Recurrence.apply(gates, w_state, b_state).unbind(2)
            sequences = torch.cat([states_ahead, states_back.flip(0)], dim=2)
        return sequences


def _project(values: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A dense layer per direction: (steps, batch, 2, inputs) -> (steps, batch, 2, outputs)

    As a convolution it runs in oneDNN, which on AMD CPUs is twice as fast as MKL's product.
    """
    image = values.flatten(2)[:, None].permute(0, 3, 1, 2)
    result = F.conv2d(image, weight.flatten(0, 1)[..., None, None], bias.flatten(), groups=2)
    return result.permute(0, 2, 3, 1).reshape(*values.shape[:-1], -1)


class _Recurrence(torch.autograd.Function):
    """The steps of one layer. Gates are ordered reset, update, new, as in `nn.GRU`."""

    @staticmethod
    def forward(ctx: Any, from_inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """(steps, batch, 2, 3 * units) -> (steps, batch, 2, units)"""
        steps, batch = from_inputs.shape[:2]
        units = weight.shape[2]
        from_inputs = from_inputs.transpose(1, 2)
        states = from_inputs.new_empty(steps + 1, 2, batch, units)
        states[0] = 0
        saved = []
        weight_t, bias = weight.mT.contiguous(), bias[:, None]
        for step in range(steps):
            from_input = from_inputs[step]
            from_state = torch.baddbmm(bias, states[step], weight_t)
            gates = (from_input[..., : 2 * units] + from_state[..., : 2 * units]).sigmoid_()
            reset, update = gates.chunk(2, dim=2)
            recalled = reset * from_state[..., 2 * units :]
            new = (recalled + from_input[..., 2 * units :]).tanh_()
            torch.lerp(new, states[step], update, out=states[step + 1])
            if any(ctx.needs_input_grad):
                saved.append((reset, update, recalled, new))
        ctx.save_for_backward(states, weight)
        ctx.saved_steps = saved
        return states[1:].transpose(1, 2)

    @staticmethod
    def backward(ctx: Any, grad_states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        states, weight = ctx.saved_tensors
        steps, batch, _, units = grad_states.shape
        grad_inputs = grad_states.new_empty(steps, batch, 2, 3 * units)
        grad_from_state = grad_states.new_empty(2, steps, batch, 3 * units)
        carried = torch.zeros_like(states[0])
        for step in reversed(range(steps)):
            reset, update, recalled, new = ctx.saved_steps[step]
            grad = carried.add_(grad_states[step].transpose(0, 1))
            kept = grad * update
            renewed = grad - kept
            grad_new = torch.ops.aten.tanh_backward(renewed, new)
            # Equal to grad * (previous - new) * update * (1 - update), in two operations.
            grad_update = (states[step + 1] - new).mul_(renewed)
            grad_recalled = grad_new * reset
            grad_reset = (grad_new - grad_recalled).mul_(recalled)
            grad_inputs[step] = torch.cat([grad_reset, grad_update, grad_new], 2).transpose(0, 1)
            through_state = torch.cat([grad_reset, grad_update, grad_recalled], 2)
            grad_from_state[:, step] = through_state
            carried = kept.baddbmm_(through_state, weight)
        grad_from_state = grad_from_state.flatten(1, 2)
        previous = states[:-1].transpose(0, 1).flatten(1, 2)
        return grad_inputs, grad_from_state.mT @ previous, grad_from_state.sum(1)
