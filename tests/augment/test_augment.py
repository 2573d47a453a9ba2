import torch

from audiotag.augment.batch import Batch
from audiotag.augment.mixup import Mixup
from audiotag.augment.specaugment import SpecAugment
from audiotag.features.front_end import Stream

STREAMS = [Stream("features", 40, None), Stream("spatial", 20, None)]


def test_each_patch_gets_its_own_masks_filled_with_its_mean():
    torch.manual_seed(0)
    patches = torch.randn(200, 30, 60) + 5
    masked = SpecAugment(STREAMS, 30, 1, 0.2, 1, 0.25)(patches)
    changed = masked != patches
    frames, bins = changed.all(2), changed.all(1)
    assert torch.equal(changed, frames[:, :, None] | bins[:, None, :])
    for mask, limit in ((frames, 6), (bins[:, :40], 10), (bins[:, 40:], 5)):
        assert limit - 1 <= mask.sum(1).max() <= limit
        assert len(mask.unique(dim=0)) > 20
    means = patches[..., :40].mean((1, 2), keepdim=True).expand(-1, 30, 40)
    torch.testing.assert_close(masked[..., :40][changed[..., :40]], means[changed[..., :40]])


def test_masks_are_off_outside_training():
    patches = torch.randn(50, 30, 60)
    assert torch.equal(SpecAugment(STREAMS, 30, 1, 0.5, 1, 0.5).eval()(patches), patches)


def test_mixup_keeps_the_originals_and_adds_both_mixtures_of_each_pair():
    torch.manual_seed(0)
    inputs, targets = torch.randn(401, 3, 5), torch.eye(401)
    mixed, shares, *_ = Mixup()(Batch(inputs, targets))
    assert len(mixed) == 801 and torch.equal(mixed[:401], inputs)
    # One weight serves the labels and every value of a patch.
    torch.testing.assert_close(mixed, torch.einsum("mo,ofb->mfb", shares, inputs))
    torch.testing.assert_close(shares[401:601] + shares[601:], targets[0:400:2] + targets[1::2])
    weights = shares[401:601].amax(1).sort().values  # the larger of w and 1 - w
    torch.testing.assert_close(weights, torch.linspace(0.5, 1, 200), atol=0.06, rtol=0)
