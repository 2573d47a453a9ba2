"""Trains a network's one or two stages."""

from collections.abc import Callable, Iterator
from typing import Any

from audiotag.corpora.fold_audio import FoldAudio
from audiotag.models.network import TwoStageNetwork
from audiotag.runs.run_folder import RunFolder
from audiotag.training.callbacks.epoch_record import EpochRecord
from audiotag.training.data.datamodule import AudioDataModule
from audiotag.training.data.embeddings import EmbeddingDataModule
from audiotag.training.fit import fit
from audiotag.training.module import HeadModule, TaggerModule
from audiotag.training.settings import Settings
from audiotag.utils.console import console


def train_stages(
    module: TaggerModule,
    audio: FoldAudio,
    settings: Settings,
    run: RunFolder,
    after_epoch: Callable[[], None],
) -> Iterator[dict[str, Any]]:
    """After each stage, yields its best epoch's row while the Tagger scores as that epoch did."""
    network, targets = module.tagger.network, audio.targets("valid")
    data = AudioDataModule(audio, module.tagger, settings.recipe, settings.loader, settings.seed)
    first = EpochRecord(run, after_epoch, targets, settings.seed, earlier=[])
    if not isinstance(network, TwoStageNetwork):
        yield fit(module, data, settings.trainer, first)
        return

    console.print("Stage 1: the whole network")
    network.stage = 1
    yield fit(module, data, settings.trainer, first)

    console.print("Stage 2: a new head on frozen embeddings")
    network.stage = 2
    head = HeadModule(network.second_head, module.task, settings.recipe)
    arguments = {"max_epochs": settings.recipe.stage2_epochs, "accumulate_grad_batches": 1}
    second = EpochRecord(run, after_epoch, targets, settings.seed, earlier=first.history)
    yield fit(head, EmbeddingDataModule(data), settings.trainer | arguments, second)
