"""Replays a training step on a GPU, where launching its kernels takes longer than running them."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from audiotag.augment.batch import Batch
from audiotag.utils.console import console

# A larger step keeps a GPU busy by itself, and its recording would hold this memory for good.
MAX_RECORDED_BYTES = 2 << 30
BUILT_IN = ("audiotag.", "torch.", "torchaudio.", "nnAudio.", "transformers.")
# These change nothing that a recorded step depends on.
HARMLESS_CALLBACKS = {
    *("EarlyStopping", "ModelCheckpoint", "LearningRateMonitor", "DeviceStatsMonitor", "Timer"),
    *("TQDMProgressBar", "RichProgressBar", "ModelSummary", "RichModelSummary"),
    *("WeightAveraging", "EMAWeightAveraging"),
}

LossOf = Callable[[Batch], tuple[Tensor, int]]


def replayer_for(module: Any, loss_of: LossOf, wanted: bool | str) -> "Replayer | None":
    """`module` is a TaggerModule that is about to train."""
    trainer = module.trainer
    can_record = (
        module.device.type == "cuda"
        and trainer.world_size == trainer.accumulate_grad_batches == 1
        and trainer.precision != "16-mixed"  # which scales the loss between the two passes
    )
    if not (can_record and wanted):
        return None
    if wanted == "auto" and (part := users_code(module)):
        console.print(
            f"Training runs eagerly, without CUDA graphs, because {part} may use Python branches "
            "or random numbers, which a graph cannot repeat. If it does the same operations in "
            "every step, set recipe.cuda_graphs=true."
        )
        return None
    return Replayer(module, loss_of)


def users_code(module: Any) -> str | None:
    """Names the first thing in a training step that is not built in."""
    if (layer := users_layer(module)) is not None:
        return type(layer).__name__
    loss = getattr(module.objective.loss, "func", module.objective.loss)
    if not loss.__module__.startswith(BUILT_IN):
        return getattr(loss, "__name__", type(loss).__name__)
    for name, layer in module.named_modules():
        if layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks:
            return f"a hook on {name or 'the module'}"
    for cls in map(type, module.trainer.callbacks):
        is_stock = cls.__module__.startswith("pytorch_lightning.")
        if not (
            cls.__name__ in HARMLESS_CALLBACKS if is_stock else cls.__module__.startswith(BUILT_IN)
        ):
            return cls.__name__
    return None


def users_layer(module: nn.Module) -> nn.Module | None:
    others = (one for one in module.modules() if not type(one).__module__.startswith(BUILT_IN))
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
        for parameter in self.parameters:  # or an optimiser might zero the new gradients in place
            parameter.grad = None
        self.inputs.copy_(batch.inputs)
        self.targets.copy_(batch.targets)
        self.graph.replay()
        return self.loss, self.examples

    def set_gradients(self) -> None:
        for parameter, gradient in zip(self.parameters, self.gradients, strict=True):
            parameter.grad = gradient

    def _record(self, batch: Batch) -> None:
        size, waits = self._warm_up(batch)
        if waits:
            console.print(
                "Training runs eagerly, without CUDA graphs: the step reads values from the GPU, "
                "as .item() does, and that cannot be recorded."
            )
        elif size <= MAX_RECORDED_BYTES:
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

    def _warm_up(self, batch: Batch) -> tuple[int, bool]:
        """Libraries choose kernels on first use, which cannot be recorded.

        Gives the bytes that a step needs, and whether it ever waits for the GPU.
        """
        buffers = [(buffer, buffer.clone()) for buffer in self.module.buffers()]
        with torch.random.fork_rng([self.inputs.device]):
            self._compute(batch)
            torch.cuda.reset_peak_memory_stats()
            held = torch.cuda.memory_allocated()
            waits = self._waits_for_the_gpu(batch)
        for buffer, before in buffers:
            buffer.copy_(before)
        return torch.cuda.max_memory_allocated() - held, waits

    def _waits_for_the_gpu(self, batch: Batch) -> bool:
        mode = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                self._compute(batch)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        return any("called a synchronizing" in str(warning.message) for warning in caught)
