"""Replays a training step on a GPU, where launching its kernels takes longer than running them."""

from collections.abc import Callable

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from audiotag.augment.batch import Batch

# A larger step keeps a GPU busy by itself, and its recording would hold this memory for good.
MAX_RECORDED_BYTES = 2 << 30


LossOf = Callable[[Batch], tuple[Tensor, int]]


def replayer_for(module: LightningModule, loss_of: LossOf, wanted: bool | str) -> "Replayer | None":
    trainer = module.trainer
    can_record = (
        module.device.type == "cuda"
        and trainer.world_size == trainer.accumulate_grad_batches == 1
        and trainer.precision != "16-mixed"  # which scales the loss between the two passes
    )
    if wanted == "auto":
        wanted = users_layer(module) is None
    return Replayer(module, loss_of) if can_record and wanted else None


def users_layer(module: nn.Module) -> nn.Module | None:
    """The first layer that is not built in, and so may decide things in Python."""
    built_in = ("audiotag.", "torch.", "torchaudio.", "nnAudio.", "transformers.")
    others = (one for one in module.modules() if not type(one).__module__.startswith(built_in))
    return next(others, None)


class Replayer:
    """Records the loss and gradients of the first batch as a CUDA graph, for all of its shape.

    Recording changes neither the module nor the random numbers, so a resumed run may record again.
    """

    def __init__(self, module: nn.Module, loss_of: LossOf) -> None:
        self.module, self.loss_of = module, loss_of
        self.parameters = [p for p in module.parameters() if p.requires_grad]
        self.is_first = True
        self.graph: torch.cuda.CUDAGraph | None = None

    def replay(self, batch: Batch) -> tuple[Tensor, int] | None:
        """As `loss_of`, if the batch fits. The next replay overwrites the loss and gradients."""
        is_first, self.is_first = self.is_first, False
        if batch.bags or batch.inputs.requires_grad:  # the latter from a front end that learns
            return None
        if is_first:
            self.inputs, self.targets = batch.inputs.clone(), batch.targets.clone()
            self._record(batch._replace(inputs=self.inputs, targets=self.targets))
        if self.graph is None or batch.inputs.shape != self.inputs.shape:
            return None
        self.inputs.copy_(batch.inputs)
        self.targets.copy_(batch.targets)
        self.graph.replay()
        return self.loss, self.examples

    def set_gradients(self) -> None:
        for parameter, gradient in zip(self.parameters, self.gradients, strict=True):
            parameter.grad = gradient

    def _record(self, batch: Batch) -> None:
        if self._rehearse(batch) <= MAX_RECORDED_BYTES:
            self.graph = torch.cuda.CUDAGraph()
            # A loader's thread may pin memory meanwhile.
            with torch.cuda.graph(self.graph, capture_error_mode="thread_local"):
                self._compute(batch)

    def _compute(self, batch: Batch) -> None:
        torch.clear_autocast_cache()  # the weights must be cast within the recording
        loss, self.examples = self.loss_of(batch)
        with torch.autocast("cuda", enabled=False):
            gradients = torch.autograd.grad(loss, self.parameters, allow_unused=True)
        torch.clear_autocast_cache()
        self.loss = loss.detach()
        # A fused optimiser needs each gradient laid out like its weight.
        self.gradients = [
            g if g is None or g.stride() == p.stride() else torch.empty_like(p).copy_(g)
            for p, g in zip(self.parameters, gradients, strict=True)
        ]

    def _rehearse(self, batch: Batch) -> int:
        """Libraries choose kernels on first use, which cannot be recorded. Gives a step's bytes."""
        buffers = [(buffer, buffer.clone()) for buffer in self.module.buffers()]
        with torch.random.fork_rng([self.inputs.device]):
            self._compute(batch)
            torch.cuda.reset_peak_memory_stats()
            held = torch.cuda.memory_allocated()
            self._compute(batch)
        for buffer, before in buffers:
            buffer.copy_(before)
        return torch.cuda.max_memory_allocated() - held
