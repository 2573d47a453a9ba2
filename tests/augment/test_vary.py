import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from audiotag.augment.batch import Batch
from audiotag.augment.vary import Vary
from audiotag.features.front_end import Stream
from audiotag.task import Task
from tests.helpers import make_tagger, noise

STREAMS = [Stream("features", 20, None), Stream("spatial", 20, None)]
UNCHANGED = dict.fromkeys(["stretch", "shift_bins", "gain_db", "tilt_db", "mask_fraction"], 0)


def vary(kind="scenes", streams=STREAMS, takes_any_length=True, **settings):
    return Vary(streams, Task(("a", "b"), kind, 1), takes_any_length, **UNCHANGED | settings)


@given(st.integers(1, 400), st.sampled_from(["tags", "scenes"]), st.booleans())
def test_a_patch_is_rolled_and_only_a_long_scene_is_cropped(frames, kind, any_length):
    torch.manual_seed(frames)
    patches = torch.arange(3.0 * frames).view(3, frames, 1).expand(-1, -1, 40)
    varied = vary(kind, STREAMS, any_length, crop=0.5).varied(patches)
    cropped = min(frames, max(75, frames // 2))
    assert varied.shape == (3, cropped if kind == "scenes" and any_length else frames, 40)
    for number, patch in enumerate(varied.round().long()):
        assert (patch // frames == number).all()
        assert ((patch.diff(dim=0) - 1) % frames == 0).float().mean().nan_to_num(1) > 0.98


def test_cues_move_with_their_band_and_keep_their_values():
    torch.manual_seed(0)
    patches = torch.arange(20.0).repeat(2).expand(200, 5, 40)
    levels, cues = vary(shift_bins=2).varied(patches).chunk(2, dim=2)
    torch.testing.assert_close(levels, cues)
    assert set(cues[:, 0, 10].tolist()) == {8, 9, 10, 11, 12}
    levels, cues = vary(gain_db=20).varied(patches).chunk(2, dim=2)
    assert torch.equal(cues, patches[..., 20:])
    assert (levels - cues).abs().max() == pytest.approx(np.log(10), abs=0.05)


def test_mixed_tags_have_the_features_of_the_added_waveforms_and_both_labels():
    front_end = make_tagger(
        "+experiment=recommended", "features.normalise=false", "features.n_mels=16"
    ).front_end
    on_left = noise(1, 64_000, seed=1) * np.float32([[1], [0.2]])
    on_right = noise(1, 64_000, seed=2) * np.float32([[0.4], [2]])
    waveforms = np.stack([on_left, on_right, on_left + on_right])
    *alone, expected = front_end(torch.from_numpy(waveforms))
    mixer = vary("tags", front_end.streams, mix_share=0.5)
    mixed, labels, *_ = mixer.mixed(Batch(torch.stack(alone), torch.eye(2, 3)))
    assert labels.tolist() == [[1, 1, 0], [0, 1, 0]] and torch.equal(mixed[1], alone[1])
    torch.testing.assert_close(mixed[0].mean(0), expected.mean(0), atol=0.06, rtol=0)
    assert all((patch - expected).mean(0).abs().max() > 0.2 for patch in alone)


def test_blended_scenes_have_labels_in_the_same_shares_and_bags_stay_apart():
    torch.manual_seed(0)
    patches, mixer = torch.randn(40, 3, 40), vary(mix_share=0.5)
    mixed, shares, *_ = mixer.mixed(Batch(patches, torch.eye(40), bags=(4,)))
    torch.testing.assert_close(mixed, torch.einsum("mo,ofb->mfb", shares, patches))
    assert (shares > 0).sum(1).tolist() == [2] * 18 + [1] * 22 and not shares[:36, 36:].any()
