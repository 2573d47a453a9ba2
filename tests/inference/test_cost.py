from torch import nn

from audiotag.inference.cost import cost_of
from audiotag.models.network import Network, Patching
from tests.helpers import TINY_CGRNN, TINY_TWO_STAGE, make_tagger


class Stock(Network):
    def __init__(self, classes, **_):
        super().__init__(Patching(100, 100, 100, 100))
        self.convolution, self.lstm = nn.Conv1d(40, 8, 3), nn.LSTM(8, 6, batch_first=True)
        self.attention = nn.MultiheadAttention(6, 2, batch_first=True)
        self.dense = nn.Linear(6, classes)

    def forward(self, patches):
        steps = self.lstm(self.convolution(patches.mT).mT)[0]
        return self.dense(self.attention(steps, steps, steps, need_weights=False)[0].mean(1))


def test_stock_layers_are_counted_as_by_hand():
    tagger = make_tagger(f"model._target_={__name__}.Stock")
    cost, steps = cost_of(tagger), 98
    convolution, lstm, attention = 40 * 8 * 3, 4 * 6 * (8 + 6), 4 * 6 * 6 + 2 * steps * 6
    assert cost.multiply_adds == 2 * (steps * (convolution + lstm + attention) + 6 * 7)
    assert cost.parameters == sum(weight.numel() for weight in tagger.parameters())


def test_our_own_kernels_are_counted():
    """One patch a clip, as the convolution is otherwise shared between patches."""
    tagger = make_tagger(*TINY_CGRNN, "model.patch_frames=249")
    convolution = 8 * 30 * (40 - 30 + 1)
    grus = 2 * 3 * 8 * ((8 + 8) + (16 + 8))
    dense = sum(w.numel() for m in tagger.modules() if isinstance(m, nn.Linear) for w in [m.weight])
    assert cost_of(tagger).multiply_adds == 249 * (convolution + grus) + dense


def test_the_head_of_an_earlier_stage_does_not_count():
    tagger = make_tagger(*TINY_TWO_STAGE[:3], *TINY_TWO_STAGE[4:])
    sizes = {name: weight.numel() for name, weight in tagger.named_parameters()}
    assert cost_of(tagger).parameters == sum(n for k, n in sizes.items() if "first_head" not in k)
