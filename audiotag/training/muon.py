"""Muon (Jordan et al. 2024) for convolution kernels. `torch.optim.Muon` takes only matrices."""

from collections.abc import Iterable
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.optim.adamw import adamw

from audiotag.training.settings import has_fast_bf16

MOMENTUM = 0.95
# Each round of this polynomial brings all singular values nearer to 1.
LINEAR, CUBIC, QUINTIC, ROUNDS = 3.4445, -4.775, 2.0315, 4
ADAM_RMS = 0.2  # updates are scaled to AdamW's, so one rate serves both (Liu et al. 2025)
FEWEST_INPUTS = 8  # a kernel with fewer channels reads the features themselves


class Muon(torch.optim.Optimizer):
    """Steps equally far in every direction of a kernel's gradient. Other weights get AdamW."""

    def __init__(
        self, params: Iterable[Tensor], lr: PositiveFloat, weight_decay: NonNegativeFloat
    ) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                others = []
                for weight in (weight for weight in group["params"] if weight.grad is not None):
                    if weight.ndim == 4 and weight.shape[1] >= FEWEST_INPUTS:
                        self._step_kernel(weight, group["lr"], group["weight_decay"])
                    else:
                        others.append(weight)
                self._step_others(others, group["lr"], group["weight_decay"])
        return loss

    def _step_kernel(self, kernel: Any, rate: float, decay: float) -> None:
        # Channels-last, in which a kernel already lies as a matrix.
        weight, gradient = kernel.permute(0, 2, 3, 1), kernel.grad.permute(0, 2, 3, 1).flatten(1)
        if not (state := self.state[kernel]):
            state["momentum"] = torch.zeros_like(gradient)
        ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
        is_fast = has_fast_bf16(kernel.device.type)
        update = orthogonalised(ahead.to(torch.bfloat16 if is_fast else torch.float32))
        size = rate * ADAM_RMS * max(update.shape) ** 0.5
        weight.mul_(1 - rate * decay).sub_(update.reshape(weight.shape), alpha=size)

    def _step_others(self, weights: list[Any], rate: float, decay: float) -> None:
        for weight in weights:
            if not (state := self.state[weight]):
                state["mean"], state["square"] = torch.zeros_like(weight), torch.zeros_like(weight)
                state["step"] = torch.zeros(())
        means, squares, steps = (
            [self.state[weight][name] for weight in weights] for name in ("mean", "square", "step")
        )
        gradients = [weight.grad for weight in weights]
        usual: Any = {
            "beta1": 0.9,
            "beta2": 0.999,
            "eps": 1e-8,
            "amsgrad": False,
            "maximize": False,
        }
        adamw(weights, gradients, means, squares, [], steps, lr=rate, weight_decay=decay, **usual)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(ROUNDS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(
            gram.addmm(gram, gram, beta=CUBIC, alpha=QUINTIC), matrix, beta=LINEAR
        )
    return matrix
