"""CGRNN as one would first write it in stock float32 PyTorch: the reference for speed and values.

As a command it trains MFB-IMD or MFB on audiotag's split of a corpus and prints the test EER:

    python -m experiments.plain_cgrnn ROOT --fold 1 --epochs 8
"""

import argparse
import copy
import time
from collections.abc import Sequence

import numpy as np
import soundfile
import soxr
import torch
from nnAudio.librosa_functions import get_mel
from torch import Tensor, nn

from audiotag.corpora.chime_home import ChimeHome
from audiotag.data.clips import Clip
from audiotag.metrics import EqualErrorRate

RATE, WINDOW_FRAMES, TRAIN_HOP, BATCH_SIZE = 16_000, 33, 10, 100
FILTER_LENGTHS = {"mfb": 30, "spec": 200, "raw": 400, "imd": 200}


class PlainCGRNN(nn.Module):
    def __init__(self, streams: Sequence[str], classes: int = 7) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv1d(1, 128, FILTER_LENGTHS[name]) for name in streams)
        self.gru = nn.GRU(128 * len(streams), 128, 3, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(
            nn.Linear(256, 500), nn.ReLU(), nn.Dropout(0.2), nn.Linear(500, classes)
        )

    def forward(self, streams: Sequence[Tensor]) -> Tensor:
        """Each stream (windows, frames, bins) -> logits, (windows, classes)"""
        encoded = []
        for conv, stream in zip(self.convs, streams, strict=True):
            windows, frames, bins = stream.shape
            responses = conv(stream.reshape(-1, 1, bins)).relu()
            encoded.append(responses.max(dim=2).values.view(windows, frames, -1))
        _, final = self.gru(torch.cat(encoded, dim=2))
        return self.head(torch.cat([final[-2], final[-1]], dim=1))


def plain_copy(network: nn.Module, streams: Sequence[str]) -> PlainCGRNN:
    """The plain model with the weights of audiotag's CGRNN."""
    plain = PlainCGRNN(streams)
    weights = {
        name.replace("frame_cnns.", "convs.").replace("recurrent.", ""): tensor
        for name, tensor in network.state_dict().items()
    }
    plain.load_state_dict(weights)
    return plain


def plain_features(stereo: np.ndarray, streams: Sequence[str]) -> list[Tensor]:
    """(2, samples) at 16 kHz -> (frames, bins) for each stream, computed in float64 NumPy"""
    frames = np.lib.stride_tricks.sliding_window_view(stereo.astype(float), 512, axis=1)[:, ::256]
    left, right = np.fft.rfft(frames * np.hamming(512))
    spec = 2 * np.abs((left + right) / 2)
    mel = get_mel(RATE, 512, 40)
    features = {
        "raw": frames.mean(0),
        "spec": spec,
        "mfb": spec @ (mel / mel.max(1, keepdims=True)).T,
        "imd": np.abs(left) - np.abs(right),
    }
    return [torch.tensor(features[name], dtype=torch.float32) for name in streams]


def features_in_memory(clips: Sequence[Clip], streams: Sequence[str]) -> list[Tensor]:
    """(clips, frames, bins) for each stream"""
    files = (soundfile.read(clip.path, dtype="float32", always_2d=True) for clip in clips)
    waveforms = (soxr.resample(samples, rate, RATE).T for samples, rate in files)
    per_window = [plain_features(waveform, streams) for waveform in waveforms]
    return [torch.stack(stream) for stream in zip(*per_window, strict=True)]


def train_epoch(
    model: PlainCGRNN,
    optimizer: torch.optim.Optimizer,
    features: Sequence[Tensor],
    targets: Tensor,
    steps: int | None = None,
) -> None:
    model.train()
    windows = [stream.unfold(1, WINDOW_FRAMES, TRAIN_HOP).mT for stream in features]
    clips, per_window = windows[0].shape[:2]
    for batch in torch.randperm(clips * per_window, device=targets.device).split(BATCH_SIZE)[
        :steps
    ]:
        clip, window = batch // per_window, batch % per_window
        logits = model([stream[clip, window] for stream in windows])
        loss = nn.functional.binary_cross_entropy_with_logits(logits, targets[clip])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


@torch.inference_mode()
def score(model: PlainCGRNN, features: Sequence[Tensor], hop: int = 1) -> Tensor:
    """(clips, classes): the mean of the sigmoids of each clip's windows"""
    model.eval()
    scores = [
        model([stream.unfold(0, WINDOW_FRAMES, hop).mT for stream in clip]).sigmoid().mean(0)
        for clip in zip(*features, strict=True)
    ]
    return torch.stack(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="a corpus in CHiME-Home's layout")
    parser.add_argument("--fold", default="0")
    parser.add_argument("--epochs", type=int, default=21)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--streams", nargs="+", choices=FILTER_LENGTHS, default=["mfb", "imd"])
    args = parser.parse_args()

    corpus = ChimeHome(root=args.root)
    split = corpus.split(args.fold)
    parts = {"train": split.train, "valid": split.valid, "test": split.test}
    features = {part: features_in_memory(clips, args.streams) for part, clips in parts.items()}
    targets = {
        part: torch.tensor(corpus.task.targets(clip.labels for clip in clips)).float()
        for part, clips in parts.items()
    }
    torch.manual_seed(args.seed)
    model = PlainCGRNN(args.streams)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.001)

    def eer(part: str, hop: int) -> float:
        scores = score(model, features[part], hop)
        return float(EqualErrorRate()(scores, targets[part]).nanmean())

    best_eer, best_weights = np.inf, model.state_dict()
    for epoch in range(1, args.epochs + 1):
        start = time.perf_counter()
        train_epoch(model, optimizer, features["train"], targets["train"])
        seconds = time.perf_counter() - start
        valid_eer = eer("valid", TRAIN_HOP)
        print(f"epoch {epoch}: {seconds:.1f} s, validation EER {valid_eer:.4f}", flush=True)
        if valid_eer < best_eer:
            best_eer, best_weights = valid_eer, copy.deepcopy(model.state_dict())
    print(f"test EER after the last epoch: {eer('test', 1):.4f}")
    model.load_state_dict(best_weights)
    print(f"test EER at the best validation epoch: {eer('test', 1):.4f}")


if __name__ == "__main__":
    main()
