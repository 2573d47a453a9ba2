from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from audiotag.config import compose
from audiotag.training.data.batches import EpochSampler
from audiotag.training.data.patches import with_features
from audiotag.training.data.weak_labels import Bags
from audiotag.training.job import Job
from audiotag.training.settings import Recipe
from tests.helpers import TAGS, TINY_SCENES, tiny_job

CENTRED_MEL = ["features=trainable_mel", "features.trainable_mel=false", "features.center=true"]


@pytest.mark.parametrize(
    ("overrides", "margin"),
    [(["features=raw", "spatial=imd"], 0), ([*CENTRED_MEL, "features.n_fft=2048"], 4)],
)
def test_kept_and_streamed_patches_equal_slices_of_the_clip(tmp_path, overrides, margin):
    kept, streamed = (
        tiny_job(
            tmp_path, *overrides, "model.train_hop=31", f"loader.feature_memory_gb={gb}"
        ).datamodule
        for gb in (1, 0)
    )
    front_end, per_window = kept.module.tagger.front_end, kept.patches.per_window
    clip = front_end(torch.tensor(kept.audio.recordings["train"][2][None]))[0]
    expected = torch.stack([clip[31 * index :][:33] for index in range(per_window)])
    numbers = 2 * per_window + torch.arange(per_window)

    patches, targets, *_ = kept.patches.take(numbers)
    torch.testing.assert_close(patches, expected, atol=1e-4, rtol=1e-5)
    assert (targets == kept.audio.training_labels[2]).all()
    excerpts = streamed.patches.take(numbers)
    assert excerpts.frames is not None and streamed.patches.margin == margin
    torch.testing.assert_close(
        with_features(excerpts, front_end).inputs, expected, atol=1e-4, rtol=1e-5
    )


def test_streamed_constant_q_patches_equal_kept_ones(tmp_path):
    kept, streamed = (
        Job(
            compose(["+experiment=cdnn_crnn", *TINY_SCENES, "model.width=0.01", setting])
        ).datamodule
        for setting in ("loader.feature_memory_gb=1", "loader.feature_memory_gb=0")
    )
    numbers = torch.arange(14, 28)
    excerpts = streamed.patches.take(numbers)
    assert excerpts.inputs.shape[2] < 480_000 / 3
    found = with_features(excerpts, streamed.module.tagger.front_end).inputs
    torch.testing.assert_close(found, kept.patches.take(numbers)[0], atol=5e-3, rtol=0)


def sampler(window_counts, seed=0, pieces=1, mixup=False, rank=0, processes=1, batch_size=100):
    """For clips with one tag each, and one patch in a window."""
    recipe = Recipe(
        batch_size=batch_size, optimizer={}, mixup=mixup, patience=None, stage2_epochs=1
    )
    bags = Bags(TAGS, window_counts, torch.eye(7)[[0] * len(window_counts)], 1)

    def by_window(rows):
        return [torch.rand(window_counts[row], 7) for row in rows]

    trainer = SimpleNamespace(
        global_rank=rank, world_size=processes, accumulate_grad_batches=pieces, current_epoch=0
    )
    pieces = trainer.accumulate_grad_batches if trainer else 1
    return EpochSampler(
        bags, lambda n: bags.draw(n, by_window, by_window), recipe, seed, trainer, pieces=pieces
    )


def drawn(pieces):
    return [number for piece in pieces if piece.weight for number in piece.patches.tolist()]


@pytest.mark.parametrize("pieces", [1, 3, 7])
def test_an_epoch_draws_every_patch_once_in_a_seeded_order(pieces):
    def order(seed, pieces):
        return drawn(sampler([1] * 1003, seed, pieces))

    assert sorted(order(0, pieces)) == list(range(1003))
    assert order(0, pieces) == order(0, 1) != order(1, pieces)


@pytest.mark.parametrize("pieces", [1, 4, 10, 25])
def test_with_mixup_a_step_draws_25_whole_pairs_however_it_is_cut(pieces):
    epoch = list(sampler([1] * 1003, pieces=pieces, mixup=True))
    assert sorted(drawn(epoch)) == list(range(1003))
    for step in range(20):
        batch = epoch[step * pieces : (step + 1) * pieces]
        sizes = [len(piece.patches) for piece in batch]
        assert sum(sizes) == 50 and not any(size % 2 for size in sizes)
        assert [p.weight / pieces for p in batch] == pytest.approx([size / 50 for size in sizes])


@given(st.integers(1, 90), st.integers(1, 3), st.integers(1, 3), st.booleans())
def test_processes_take_equal_steps_and_each_example_once(count, pieces, processes, mixup):
    shares = [
        list(sampler([1] * count, 0, pieces, mixup, rank, processes, batch_size=40))
        for rank in range(processes)
    ]
    assert len(set(map(len, shares))) == 1
    assert sorted(number for share in shares for number in drawn(share)) == list(range(count))
    for first in range(0, len(shares[0]), pieces):
        step = [piece.weight for share in shares for piece in share[first : first + pieces]]
        assert sum(step) == pytest.approx(pieces * processes)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=30), st.integers(1, 12), st.integers(0, 9))
def test_with_bags_every_epoch_has_as_many_steps_and_each_clip_once(counts, batch_size, seed):
    epochs = sampler(counts, seed, batch_size=batch_size)
    for epochs.trainer.current_epoch in (0, 1):
        pieces = list(epochs)
        assert len(pieces) == len(epochs) and all(len(piece.patches) for piece in pieces)
        examples = sum(len(p.patches) - sum(p.bags) + len(p.bags) for p in pieces)
        assert examples == len(counts)
