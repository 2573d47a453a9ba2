"""Our YAMNet against LiteRT's run of the same file, and the model `audioset`."""

import io

import numpy as np
import pytest
import tflite
import torch
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import audiotag
from audiotag import UserError
from audiotag.inference.export import export_onnx
from audiotag.models.pretrained import yamnet_file as file_module
from tests.corpora.server import serving
from tests.helpers import in_process, read_audio, read_rows, write_wav


@pytest.fixture(scope="module")
def audioset(yamnet_file):
    return audiotag.load("audioset", weights=yamnet_file)


@pytest.fixture(scope="module")
def patches(real_data):
    """The loudest patch of every 50th clip."""
    clips = [read_audio(path)[0] for path in sorted(real_data.glob("esc50/audio/*.ogg"))[::50]]
    cuts = [clip[: 5 * 15_600].reshape(5, -1) for clip in clips]
    return np.stack([cut[cut.std(1).argmax()] for cut in cuts])


class LiteRT:
    def __init__(self, path):
        self.interpreter = Interpreter(
            str(path),
            experimental_preserve_all_tensors=True,
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        self.interpreter.allocate_tensors()
        self.details = {one["index"]: one for one in self.interpreter.get_tensor_details()}
        model = tflite.Model.GetRootAs(path.read_bytes())
        graph = model.Subgraphs(0)
        self.operators = [  # each one's name, input and output
            (
                tflite.opcode2name(model.OperatorCodes(op.OpcodeIndex()).BuiltinCode()),
                op.Inputs(0),
                op.Outputs(0),
            )
            for op in map(graph.Operators, range(graph.OperatorsLength()))
        ]

    def named(self, ending):
        return [tensors for name, *tensors in self.operators if name.endswith(ending)]

    def run(self, patch):
        self.interpreter.set_tensor(0, patch)
        self.interpreter.invoke()
        return self.values(self.operators[-1][2])[0]

    def values(self, tensor):
        step, zero = self.details[tensor]["quantization"]
        return (torch.tensor(self.interpreter.get_tensor(tensor)).float() - zero) * (step or 1)

    def rounded(self, values, tensor):
        step, zero = self.details[tensor]["quantization"]
        return (((values / step).round() + zero).clamp(-128, 127) - zero) * step

    def step(self, tensor):
        return self.details[tensor]["quantization"][0]


def as_ours(maps):
    return maps.permute(0, 3, 1, 2).flip(2, 3)


@torch.no_grad()
def test_each_layer_is_litert_s_within_one_rounding_step(audioset, yamnet_file, patches):
    litert, network = LiteRT(yamnet_file), audioset.network
    for patch in patches[::8]:
        litert.run(patch)
        bands = audioset.front_end(torch.tensor(patch)[None, None])[0]
        torch.testing.assert_close(
            bands, litert.values(litert.named("LOG")[0][1]), atol=2e-3, rtol=0
        )
        layers = [*zip(network.body, litert.named("CONV_2D"), strict=True)]
        for layer, (before, after) in layers:
            found = litert.rounded(layer(as_ours(litert.values(before))).clamp(0, 6), after)
            assert (found - as_ours(litert.values(after))).abs().max() <= 1.01 * litert.step(after)
        before, after = litert.named("FULLY_CONNECTED")[1]
        found = litert.rounded(network.classify(litert.values(before).flatten(1)), after)
        assert (found - litert.values(after)).abs().max() <= 1.01 * litert.step(after)


def test_the_whole_network_differs_only_where_classes_are_close(audioset, yamnet_file, patches):
    litert = LiteRT(yamnet_file)
    theirs = torch.stack([litert.run(patch) for patch in patches])
    ours = torch.tensor([[*audioset.predict(patch).values()] for patch in patches])
    assert np.corrcoef(ours.flatten(), theirs.flatten())[0, 1] > 0.97
    our_top = theirs.gather(1, ours.argmax(1, keepdim=True))[:, 0]
    assert (our_top == theirs.amax(1)).sum() >= 30
    assert (theirs > our_top[:, None]).sum(1).max() <= 4


def test_a_dog_is_heard_and_the_display_stays_short(real_data, yamnet_file, tmp_path, capsys):
    dog = read_audio(real_data / "esc50/audio/1-100032-A-0.ogg")
    clips = [read_audio(path) for path in sorted(real_data.glob("esc50/audio/1-1[12]*.ogg"))[:20]]
    files = [
        write_wav(tmp_path / "dog.wav", dog),
        write_wav(tmp_path / "long.wav", np.hstack(clips)),
    ]
    assert in_process("predict", "audioset", *files, "--weights", yamnet_file) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "Dog 0." in lines[0] and len(lines) < 100
    assert all(line.count(";") <= 6 for line in lines)

    outputs = [f"--output={tmp_path}/out.{kind}" for kind in ("csv", "png", "txt")]
    command = ["predict", "audioset", files[0], *outputs, f"--embeddings={tmp_path}/e.npz"]
    assert in_process(*command, "--weights", yamnet_file) == 0
    assert len(read_rows(tmp_path / "out.csv")[0]) == 1 + 521
    assert np.load(tmp_path / "e.npz")["embeddings"].shape == (1, 1024)


def test_it_exports(audioset):
    assert export_onnx(audioset, io.BytesIO()) < 1e-4


def test_the_file_is_downloaded_once_and_checked(yamnet_file, empty_cache, monkeypatch):
    with serving() as server:
        monkeypatch.setattr(file_module, "URL", server.publish("y", b"x" * 99).url)
        with pytest.raises(UserError, match=r"wrong checksum.*\n.*--weights FILE"):
            audiotag.load("audioset")
        server.publish("y", yamnet_file.read_bytes())
        for _ in range(2):
            assert len(audiotag.load("audioset").classes) == 521
        assert len(server.requests) == 2


def test_other_weights_are_refused(tmp_path, finished):
    (tmp_path / "other.tflite").write_bytes(b"other")
    with pytest.raises(UserError, match="is not YAMNet's file"):
        audiotag.load("audioset", weights=tmp_path / "other.tflite")
    with pytest.raises(UserError, match="holds its own"):
        audiotag.load(finished[1].path, weights=tmp_path / "other.tflite")


def test_evaluate_lists_only_the_classes_that_have_clips(real_data, yamnet_file, tmp_path, capsys):
    for name, clip in [("dog", "1-100032-A-0"), ("bird", "1-100038-A-14")]:
        write_wav(tmp_path / name / "1.wav", read_audio(real_data / f"esc50/audio/{clip}.ogg"))
    assert in_process("evaluate", "audioset", tmp_path, "--weights", yamnet_file) == 0
    said = capsys.readouterr().out
    assert len(said.splitlines()) < 40 and "519 classes without a clip" in said
