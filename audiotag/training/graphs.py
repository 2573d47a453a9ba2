"""Replays a training step on a GPU, where launching its kernels takes longer than running them."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

# A larger step keeps a GPU busy by itself, and its recording would hold this memory for good.
MAX_RECORDED_BYTES = 2 << 30

# (inputs, targets) -> the loss, and the number of examples behind it
Loss = Callable[[Tensor, Tensor], tuple[Tensor, int]]


class RecordedStep:
    """A loss and its gradients as a CUDA graph, for batches shaped like the given one.

    Making one changes neither the module nor the random numbers, so a resumed run may do it anew.
    """

    def __init__(self, module: nn.Module, loss: Loss, inputs: Tensor, targets: Tensor) -> None:
        self.inputs, self.targets = inputs.clone(), targets.clone()
        self.parameters = [p for p in module.parameters() if p.requires_grad]
        self.graph: torch.cuda.CUDAGraph | None = None
        if self._rehearse(module, loss) <= MAX_RECORDED_BYTES:
            self.graph = torch.cuda.CUDAGraph()
            # A loader's thread may pin memory meanwhile.
            with torch.cuda.graph(self.graph, capture_error_mode="thread_local"):
                self._compute(loss)

    def fits(self, inputs: Tensor) -> bool:
        return self.graph is not None and inputs.shape == self.inputs.shape

    def replay(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, int]:
        """The next replay overwrites the loss and the gradients."""
        assert self.graph is not None
        self.inputs.copy_(inputs)
        self.targets.copy_(targets)
        self.graph.replay()
        return self.loss, self.examples

    def set_gradients(self) -> None:
        for parameter, gradient in zip(self.parameters, self.gradients, strict=True):
            parameter.grad = gradient

    def _compute(self, loss_of: Loss) -> None:
        torch.clear_autocast_cache()  # the weights must be cast within the recording
        loss, self.examples = loss_of(self.inputs, self.targets)
        with torch.autocast("cuda", enabled=False):
            gradients = torch.autograd.grad(loss, self.parameters, allow_unused=True)
        torch.clear_autocast_cache()
        self.loss = loss.detach()
        # A fused optimiser needs each gradient laid out like its weight.
        self.gradients = [
            g if g is None or g.stride() == p.stride() else torch.empty_like(p).copy_(g)
            for p, g in zip(self.parameters, gradients, strict=True)
        ]

    def _rehearse(self, module: nn.Module, loss: Loss) -> int:
        """Libraries choose kernels on first use, which cannot be recorded. Gives a step's bytes."""
        buffers = [(buffer, buffer.clone()) for buffer in module.buffers()]
        with torch.random.fork_rng([self.inputs.device]):
            self._compute(loss)
            torch.cuda.reset_peak_memory_stats()
            held = torch.cuda.memory_allocated()
            self._compute(loss)
        for buffer, before in buffers:
            buffer.copy_(before)
        return torch.cuda.max_memory_allocated() - held
