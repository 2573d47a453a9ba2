import pytest
import torch

from audiotag.config import compose
from audiotag.training.data.batches import Epoch
from audiotag.training.data.patches import Excerpts
from audiotag.training.job import Job
from audiotag.training.settings import Recipe
from tests.helpers import TINY_SCENES, data_of, tiny_job

CENTRED_MEL = ["features=trainable_mel", "features.trainable_mel=false", "features.center=true"]


@pytest.mark.parametrize(
    ("overrides", "margin"),
    [(["features=raw", "spatial=imd"], 0), ([*CENTRED_MEL, "features.n_fft=2048"], 4)],
)
def test_kept_and_streamed_patches_equal_slices_of_the_clip(tmp_path, overrides, margin):
    kept, streamed = (
        data_of(
            tiny_job(tmp_path, *overrides, "model.train_hop=31", f"loader.feature_memory_gb={gb}")
        )
        for gb in (1, 0)
    )
    front_end, per_window = kept.tagger.front_end, kept.patches.per_window
    clip = front_end(torch.tensor(kept.audio.recordings["train"][2][None]))[0]
    expected = torch.stack([clip[31 * index :][:33] for index in range(per_window)])
    numbers = 2 * per_window + torch.arange(per_window)

    patches, targets = kept.patches.take(numbers)
    torch.testing.assert_close(patches, expected, atol=1e-4, rtol=1e-5)
    assert (targets == kept.audio.targets("train")[2]).all()
    excerpts, _ = streamed.patches.take(numbers)
    assert isinstance(excerpts, Excerpts) and streamed.patches.margin == margin
    torch.testing.assert_close(excerpts.patches(front_end), expected, atol=1e-4, rtol=1e-5)


def test_streamed_constant_q_patches_equal_kept_ones(tmp_path):
    kept, streamed = (
        data_of(Job(compose(["+experiment=cdnn_crnn", *TINY_SCENES, "model.width=0.01", setting])))
        for setting in ("loader.feature_memory_gb=1", "loader.feature_memory_gb=0")
    )
    numbers = torch.arange(14, 28)
    excerpts, _ = streamed.patches.take(numbers)
    assert excerpts.waveforms.shape[2] < 480_000 / 3
    found = excerpts.patches(streamed.tagger.front_end)
    torch.testing.assert_close(found, kept.patches.take(numbers)[0], atol=5e-3, rtol=0)


def recipe(mixup):
    return Recipe(batch_size=100, optimizer={}, mixup=mixup, patience=None, stage2_epochs=1)


class Numbers:
    per_window, targets = 1, torch.zeros(1003, 4)

    def take(self, numbers):
        return numbers, numbers


@pytest.mark.parametrize("pieces", [1, 3, 7])
def test_an_epoch_draws_every_patch_once_in_a_seeded_order(pieces):
    def order(seed, pieces):
        return torch.cat(
            [
                batch.inputs
                for batch in Epoch(Numbers(), torch.arange(1003), [], recipe(False), pieces, seed)
                if batch.weight
            ]
        ).tolist()

    assert sorted(order(0, pieces)) == list(range(1003))
    assert order(0, pieces) == order(0, 1) != order(1, pieces)


@pytest.mark.parametrize("pieces", [1, 4, 10, 25])
def test_with_mixup_a_step_draws_25_whole_pairs_however_it_is_cut(pieces):
    epoch = list(Epoch(Numbers(), torch.arange(1003), [], recipe(True), pieces, seed=0))
    assert sorted(torch.cat([piece.inputs for piece in epoch if piece.weight]).tolist()) == list(
        range(1003)
    )
    for step in range(20):
        batch = epoch[step * pieces : (step + 1) * pieces]
        sizes = [len(piece.inputs) for piece in batch]
        assert sum(sizes) == 50 and not any(size % 2 for size in sizes)
        assert [p.weight / pieces for p in batch] == pytest.approx([size / 50 for size in sizes])
