"""Layers for large feature maps, (batch, channels, frequency, time), laid out channels-last."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

FEW_CHANNELS = 16  # fewer do not fill a vector register
ABREAST = 16  # positions


class Image(NamedTuple):
    """A normalised spectrogram whose learnt scale and shift are left to the first convolution.

    That spares the convolution its costly gradient with respect to the image.
    """

    planes: Tensor  # (batch, 2, frequency, time): the standardised values, and ones
    weights: Tensor  # (2,): the scale and the shift

    @classmethod
    def normalised(cls, spectrograms: Tensor, norm: Any) -> "Image":
        """From (batch, time, frequency), and a `BatchNorm2d` of one channel."""
        values = spectrograms.mT[:, None].contiguous()
        values = F.batch_norm(values, norm.running_mean, norm.running_var, training=norm.training)
        planes = torch.stack([values[:, 0], torch.ones_like(values[:, 0])], dim=3)
        return cls(planes.permute(0, 3, 1, 2), torch.cat([norm.weight, norm.bias]))


class FirstConvolution(nn.Conv2d):
    def forward(self, image: Image) -> Tensor:  # type: ignore[override]
        kernels = self.weight * image.weights[:, None, None]
        return F.conv2d(image.planes, kernels, self.bias, padding=self.padding)


class BatchNorm(nn.BatchNorm2d):
    """PyTorch vectorises over channels only. Where they are few, this lays positions alongside."""

    def forward(self, maps: Tensor) -> Tensor:
        channels = maps.shape[1]
        if not (self.training and maps.is_cpu and channels < FEW_CHANNELS):
            return super().forward(maps)
        assert self.running_mean is not None and self.running_var is not None and self.momentum
        assert self.num_batches_tracked is not None
        last = maps.permute(0, 2, 3, 1)
        rows = last.reshape(-1, math.gcd(ABREAST, maps.shape[3]) * channels)
        result, mean, variance = _Normalise.apply(rows, self.weight, self.bias, self.eps)
        count = maps.numel() // channels
        self.running_mean.lerp_(mean, self.momentum)
        self.running_var.lerp_(variance * count / (count - 1), self.momentum)
        self.num_batches_tracked.add_(1)
        return result.view(last.shape).permute(0, 3, 1, 2)


class _Normalise(torch.autograd.Function):
    """Batch norm of (rows, positions * channels); also gives each channel's mean and variance."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Any:
        abreast = rows.shape[1] // len(weight)
        means, variances = weight.new_zeros(2, rows.shape[1])
        torch.batch_norm_update_stats(rows, means, variances, momentum=1)
        between, mean = torch.var_mean(means.view(abreast, -1), 0, correction=0)
        variance = between + variances.view(abreast, -1).mean(0) * (1 - 1 / len(rows))
        ctx.save_for_backward(rows, weight, mean, variance)
        ctx.eps = eps
        ctx.mark_non_differentiable(mean, variance)
        return _standardised(rows, mean, variance, weight, bias, eps), mean, variance

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor, None]:
        rows, weight, mean, variance = ctx.saved_tensors
        abreast, grad = rows.shape[1] // len(weight), grad.contiguous()
        fixed = [values.repeat(abreast) for values in (weight, mean, variance)]
        direct, *sums = torch.ops.aten.native_batch_norm_backward(
            grad, rows, *fixed, None, None, False, ctx.eps, [True] * 3
        )
        grad_weight, grad_bias = (values.view(abreast, -1).sum(0) for values in sums)
        # What reaches the rows through their mean and variance is a normalised copy of them.
        scale = weight * (variance + ctx.eps).rsqrt() / (len(rows) * abreast)
        copy = _standardised(rows, mean, variance, scale * grad_weight, scale * grad_bias, ctx.eps)
        return direct.sub_(copy), grad_weight, grad_bias, None


def _standardised(
    rows: Tensor, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor, eps: float
) -> Tensor:
    spread = torch.stack([mean, variance, weight, bias]).repeat(1, rows.shape[1] // len(mean))
    return F.batch_norm(rows, spread[0], spread[1], spread[2], spread[3], eps=eps)


class Dropout(nn.Dropout):
    """On a CPU, NumPy draws the mask many times faster, from a seed that torch draws."""

    def forward(self, maps: Tensor) -> Tensor:
        if not (self.training and self.p and maps.is_cpu):
            return super().forward(maps)
        last = maps.permute(0, 2, 3, 1)
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(last.numel() // 4 + 1)
        kept = torch.from_numpy(bits.view(np.uint16)[: last.numel()] >= round(self.p * 2**16))
        return _Mask.apply(last, kept.view(last.shape), 1 / (1 - self.p)).permute(0, 3, 1, 2)


class _Mask(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, kept: Tensor, scale: float) -> Tensor:
        ctx.kept, ctx.scale = kept, scale
        return kept.view(torch.uint8).to(values.dtype).mul_(values).mul_(scale)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Mask.forward(ctx, grad, ctx.kept, ctx.scale), None, None
