import pytest
import torch

from audiotag.training.batches import Epoch
from audiotag.training.patches import Excerpts
from tests.helpers import tiny_job

CENTRED_MEL = ["features=trainable_mel", "features.trainable_mel=false", "features.center=true"]


@pytest.mark.parametrize(
    ("overrides", "margin"),
    [(["features=raw", "spatial=imd"], 0), ([*CENTRED_MEL, "features.n_fft=2048"], 4)],
)
def test_kept_and_streamed_patches_equal_slices_of_the_clip(tmp_path, overrides, margin):
    kept, streamed = (
        tiny_job(tmp_path, *overrides, "model.train_hop=31", f"loader.feature_memory_gb={gb}").data
        for gb in (1, 0)
    )
    front_end, per_clip = kept.tagger.front_end, kept.patches.per_clip
    clip = front_end(torch.tensor(kept.recordings["train"][2][None]))[0]
    expected = torch.stack([clip[31 * index :][:33] for index in range(per_clip)])
    numbers = 2 * per_clip + torch.arange(per_clip)

    patches, targets = kept.patches.take(numbers)
    torch.testing.assert_close(patches, expected, atol=1e-4, rtol=1e-5)
    assert (targets == kept.targets("train")[2]).all()
    excerpts, _ = streamed.patches.take(numbers)
    assert isinstance(excerpts, Excerpts) and streamed.patches.margin == margin
    torch.testing.assert_close(excerpts.patches(front_end), expected, atol=1e-4, rtol=1e-5)


class Numbers:
    def __len__(self):
        return 1003

    def take(self, numbers):
        return numbers, numbers


@pytest.mark.parametrize("pieces", [1, 3, 7])
def test_an_epoch_draws_every_patch_once_in_a_seeded_order(pieces):
    def order(seed, pieces):
        return torch.cat([batch.inputs for batch in Epoch(Numbers(), 100, pieces, seed)]).tolist()

    assert sorted(order(0, pieces)) == list(range(1003))
    assert order(0, pieces) == order(0, 1) != order(1, pieces)
