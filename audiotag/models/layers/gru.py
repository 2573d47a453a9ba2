"""A bidirectional GRU with `nn.GRU`'s weights and values, faster on a CPU."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from audiotag.models.layers.autocast import compute_dtype


def _steps_first(frames: Tensor) -> Tensor:
    return frames.transpose(0, 1)


class BiGRU(nn.Module):
    """PyTorch has a fused GRU for GPUs and ONNX, but on a CPU records every gate of every step.

    There we advance both directions together and differentiate the recurrence by hand.
    """

    def __init__(self, inputs: int, units: int, layers: int) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, units, layers, bidirectional=True)

    def forward(self, frames: Tensor, arrange: Callable[[Tensor], Tensor] = _steps_first) -> Tensor:
        """(clips, frames, inputs) -> (steps, batch, 2 * units), forward direction first

        `arrange` makes (steps, batch, values) of such frames. Where its sequences overlap, the
        first layer still weighs each frame only once.
        """
        if not frames.is_cpu or torch.compiler.is_exporting():
            # Under autocast cuDNN would pick float16, whose gradients underflow.
            with torch.autocast(frames.device.type, enabled=False):
                return self.gru(arrange(frames.to(next(self.parameters()).dtype)))[0]

        dtype = compute_dtype(frames)
        values = frames.to(dtype)
        weights: Any = self.gru.all_weights
        for layer, both in enumerate(zip(weights[::2], weights[1::2], strict=True)):
            w_input, w_state, b_input, b_state = (
                torch.stack(pair).to(dtype) for pair in zip(*both, strict=True)
            )
            gates = _dense(values, w_input.flatten(0, 1), b_input.flatten())
            values = _Recurrence.apply(gates if layer else arrange(gates), w_state, b_state)
        return values


def _dense(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear` for three axes. As a convolution it runs in oneDNN, twice as fast on AMD CPUs."""
    image = values.contiguous()[:, None].permute(0, 3, 1, 2)
    return F.conv2d(image, weight[..., None, None], bias).permute(0, 2, 3, 1)[:, 0]


class _Recurrence(torch.autograd.Function):
    """The steps of one layer. Gates are ordered reset, update, new, as in `nn.GRU`.

    Inside, the backward direction lies reversed in time, so that one step serves both.
    """

    @staticmethod
    def forward(ctx: Any, from_inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """(steps, batch, 2 * 3 * units) -> (steps, batch, 2 * units)"""
        steps, batch, units = *from_inputs.shape[:2], weight.shape[2]
        ahead, back = from_inputs.unflatten(2, (2, 3, units)).permute(2, 0, 3, 1, 4)
        states = from_inputs.new_empty(steps + 1, 2, batch, units)
        states[0] = 0
        kept = steps if any(ctx.needs_input_grad) else 1
        gates = states.new_empty(kept, 4, 2, batch, units)  # the fourth is what `new` recalls
        weight_t, bias = weight.mT.contiguous(), bias[:, None]
        product = states.new_empty(2, batch, 3 * units)
        from_state = product.unflatten(2, (3, units)).permute(2, 0, 1, 3)
        for step in range(steps):
            now = gates[step % kept]
            reset, update, new, recalled = now
            now[:3, 0], now[:3, 1] = ahead[step], back[-1 - step]
            torch.baddbmm(bias, states[step], weight_t, out=product)
            now[:2].add_(from_state[:2]).sigmoid_()
            new.add_(torch.mul(reset, from_state[2], out=recalled)).tanh_()
            torch.lerp(new, states[step], update, out=states[step + 1])
        ctx.save_for_backward(states, gates, weight)
        return torch.cat([states[1:, 0], states[1:, 1].flip(0)], dim=2)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        states, gates, weight = ctx.saved_tensors
        steps, batch, units = *grad.shape[:2], weight.shape[2]
        reset, update, new, recalled = gates.unbind(1)
        # What a state's gradient is multiplied by on its way to each gate.
        slopes = grad.new_empty(2, steps, batch, 3, units)
        to_reset, to_update, to_recalled = slopes.transpose(0, 1).unbind(3)
        renewed = 1 - update
        to_new = torch.ops.aten.tanh_backward(renewed, new)
        torch.mul(states[1:] - new, renewed, out=to_update)
        torch.mul(to_new, reset, out=to_recalled)
        torch.mul(to_new - to_recalled, recalled, out=to_reset)

        ahead, back = grad.chunk(2, dim=2)
        totals = torch.stack([ahead, back.flip(0)], dim=1)  # grows by what later steps pass back
        for step in reversed(range(steps)):
            through_state = slopes[:, step].mul_(totals[step, :, :, None]).flatten(2)
            if step:
                totals[step - 1].addcmul_(totals[step], update[step]).baddbmm_(
                    through_state, weight
                )

        grad_from_state = slopes.view(2, steps * batch, 3 * units)
        previous = states[:-1].transpose(0, 1).flatten(1, 2)
        grad_weight, grad_bias = grad_from_state.mT @ previous, grad_from_state.sum(1)
        torch.mul(totals, to_new, out=to_recalled)  # the inputs reach `new` directly
        grad_inputs = grad.new_empty(steps, batch, 2, 3, units)
        grad_inputs[:, :, 0] = slopes[0]
        grad_inputs[:, :, 1].index_copy_(0, torch.arange(steps).flip(0), slopes[1])
        return grad_inputs.flatten(2), grad_weight, grad_bias
