"""CGRNN's convolution, ReLU and maximum within each frame, as one fused layer."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from audiotag.models.layers.autocast import compute_dtype
from audiotag.utils.cpu_cache import cache_sized


class FrameCNN(nn.Conv1d):
    """Slides filters along one frame's values and keeps each filter's strongest response."""

    def __init__(self, filters: int, filter_length: int) -> None:
        super().__init__(1, filters, filter_length)

    def forward(self, frames: Tensor) -> Tensor:
        """(..., bins) -> (..., filters)"""
        assert self.bias is not None
        dtype = compute_dtype(frames)
        flat = frames.flatten(0, -2).to(dtype)
        peaks = _PeakResponse.apply(flat, self.weight[:, 0].to(dtype))
        # Bias and ReLU keep the order of responses, so they can follow the maximum.
        return (peaks + self.bias.to(dtype)).relu().unflatten(0, frames.shape[:-1])


class _PeakResponse(torch.autograd.Function):
    """Maximum over positions; the backward pass visits only the position that won."""

    @staticmethod
    def forward(ctx: Any, frames: Tensor, weight: Tensor) -> Tensor:
        """(frames, bins), (filters, length) -> (frames, filters)"""
        positions = frames.shape[1] - weight.shape[1] + 1
        peaks, winners = [], []
        for block in cache_sized(frames, positions * max(weight.shape)):
            # Channels-last, where both the convolution and the pooling are vectorised.
            image = block[:, None, :, None].permute(0, 3, 1, 2)
            responses = F.conv2d(image, weight[:, None, None])
            peak, winner = F.max_pool2d(responses, (1, positions), return_indices=True)
            peaks.append(peak.flatten(1))
            winners.append(winner.flatten(1))
        ctx.save_for_backward(frames, weight, torch.cat(winners))
        return torch.cat(peaks)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor]:
        frames, weight, winners = ctx.saved_tensors
        filters, length = weight.shape
        positions = frames.shape[1] - length + 1

        grad_weight = torch.zeros_like(weight, dtype=torch.promote_types(grad.dtype, torch.float32))
        blocks = (
            cache_sized(rows, positions * max(weight.shape)) for rows in (frames, winners, grad)
        )
        for block, winner, scale in zip(*blocks, strict=True):
            # A filter's gradient is a weighted sum of the stretches that it won on.
            stretches = block.unfold(1, length, 1).reshape(-1, length)
            first_rows = torch.arange(len(block), device=block.device) * positions
            grad_weight += F.embedding_bag(
                winner.T + first_rows, stretches, per_sample_weights=scale.T, mode="sum"
            )

        grad_frames = None
        if ctx.needs_input_grad[0]:  # only behind a trainable front end
            spread = grad.new_zeros(len(frames), filters, positions)
            spread.scatter_(2, winners[..., None], grad[..., None])
            grad_frames = F.conv_transpose1d(spread, weight[:, None])[:, 0]
        return grad_frames, grad_weight.to(weight.dtype)
