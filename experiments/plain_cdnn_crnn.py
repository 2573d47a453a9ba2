"""CDNN-CRNN's first stage in stock float32 PyTorch: the reference for speed and values."""

import torch
from torch import Tensor, nn


def block(inputs: int, outputs: int, kernel: int, double: bool) -> list[nn.Module]:
    layers = [nn.Conv2d(inputs, outputs, kernel, padding="same"), nn.ReLU()]
    if double:
        layers += [nn.Conv2d(outputs, outputs, kernel, padding="same"), nn.ReLU()]
    return [*layers, nn.BatchNorm2d(outputs)]


def cnn(unit: int, pool: tuple[int, int], end: tuple[int | None, int | None]) -> nn.Sequential:
    return nn.Sequential(
        *(*block(1, unit, 9, double=False), nn.MaxPool2d(pool), nn.Dropout(0.1)),
        *(*block(unit, 2 * unit, 7, double=False), nn.MaxPool2d(pool), nn.Dropout(0.1)),
        *(*block(2 * unit, 4 * unit, 5, double=True), nn.MaxPool2d(pool), nn.Dropout(0.2)),
        *(*block(4 * unit, 8 * unit, 3, double=True), nn.AdaptiveAvgPool2d(end), nn.Dropout(0.2)),
    )


def dense(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(0.2))


class PlainCDNNCRNN(nn.Module):
    """Its layers are declared in the order of audiotag's, so weights can be copied in turn."""

    def __init__(self, width: float, classes: int = 10) -> None:
        super().__init__()
        unit = round(32 * width)
        self.norms = nn.ModuleList(nn.BatchNorm2d(1) for _ in range(3))
        self.cnn_g = nn.ModuleList(cnn(unit, (2, 2), (1, 1)) for _ in range(3))
        self.cdnn = nn.Sequential(
            dense(8 * unit, 16 * unit), dense(16 * unit, 32 * unit), dense(32 * unit, 8 * unit)
        )
        self.cnn_t = nn.ModuleList(cnn(unit, (2, 1), (1, None)) for _ in range(3))
        self.gru = nn.GRU(8 * unit, 4 * unit, batch_first=True, bidirectional=True)
        self.pre_dnn = nn.Sequential(dense(16 * unit, 32 * unit), nn.Linear(32 * unit, classes))

    def forward(self, patches: Tensor) -> Tensor:
        """(batch, 3 spectrograms, frequency, time) -> logits, (batch, classes)"""
        images = [norm(patches[:, index, None]) for index, norm in enumerate(self.norms)]
        summed_g, summed_t = (
            torch.stack([net(image) for net, image in zip(nets, images, strict=True)]).sum(0)
            for nets in (self.cnn_g, self.cnn_t)
        )
        sequence, _ = self.gru(summed_t[:, :, 0].mT)
        return self.pre_dnn(torch.cat([self.cdnn(summed_g.flatten(1)), sequence.mean(1)], dim=1))


def plain_copy(network: nn.Module, width: float, classes: int = 10) -> PlainCDNNCRNN:
    """The plain model with the stage-1 weights of audiotag's network."""
    plain = PlainCDNNCRNN(width, classes)
    ours = [value for name, value in network.state_dict().items() if "second_head" not in name]
    plain.load_state_dict(dict(zip(plain.state_dict(), ours, strict=True)))
    return plain


def as_images(patches: Tensor) -> Tensor:
    """audiotag's (batch, time, 3 * frequency) -> (batch, 3, frequency, time)"""
    return patches.unflatten(2, (3, -1)).permute(0, 2, 3, 1).contiguous()
