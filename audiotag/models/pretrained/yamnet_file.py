"""YAMNet's weights, from the 8-bit TensorFlow Lite file of its makers."""

import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from audiotag.errors import UserError
from audiotag.utils.files import cache_folder, file_digest

URL = (
    "https://raw.githubusercontent.com/tensorflow/tflite-support/"
    "dd3362ea685bb7ab1f7268c81ec567d3b720ae57/tensorflow_lite_support/cc/test/testdata/task/audio/"
    "yamnet_audio_classifier_with_metadata.tflite"
)
SIZE, SHA256 = 4_126_810, "10c95ea3eb9a7bb4cb8bddf6feb023250381008177ac162ce169694d05c317de"

Weights = str | os.PathLike[str] | None  # a copy of the file; None for the one in the cache


def yamnet_path(weights: Weights, option: str) -> Path:
    """Downloads the file if it must. `option` is how the user would name a copy."""
    if weights is None:
        path = cache_folder() / "pretrained" / "yamnet.tflite"
        if path.exists() and file_digest(path) == SHA256:
            return path
        from audiotag.corpora.download import DownloadError, fetch_file  # slow to import

        try:
            fetch_file(URL, SIZE, SHA256, path)
        except DownloadError as error:
            raise UserError(
                f"{error}\nWithout a network, copy that file here and add {option}."
            ) from None
        return path
    path = Path(weights).expanduser()
    if not path.is_file() or file_digest(path) != SHA256:
        cause = "is not YAMNet's file, or is damaged" if path.exists() else "does not exist"
        raise UserError(f"{path} {cause}. Download it from {URL}")
    return path


def read_classes(path: Path) -> tuple[str, ...]:
    with zipfile.ZipFile(path) as archive:
        return tuple(archive.read("yamnet_label_list.txt").decode().splitlines())


def read_weights(path: Path) -> dict[str, Tensor]:
    """In float32, under the names that `YamnetBands`, `YamnetBody` and the output layer use."""
    import tflite

    model = tflite.Model.GetRootAs(path.read_bytes())
    graph = model.Subgraphs(0)
    constants: dict[str, list[list[Tensor]]] = {"MUL": [], "CONV_2D": [], "FULLY_CONNECTED": []}
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        name = tflite.opcode2name(model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        if (found := constants.get(name.removeprefix("DEPTHWISE_"))) is not None:
            found.append([_values(model, graph.Tensors(n)) for n in operator.InputsAsNumpy()[1:]])

    ((window,),), (mel, output) = constants["MUL"], constants["FULLY_CONNECTED"]
    weights = {"bands.window": window, "bands.filterbank": mel[0], "bands.offset": mel[1]}
    weights |= {"output.weight": output[0], "output.bias": output[1]}
    for number, (kernel, bias) in enumerate(constants["CONV_2D"]):
        # From (outputs, time, bands, inputs); a depthwise kernel has its outputs last.
        kernel = kernel.permute(3, 0, 1, 2) if len(kernel) == 1 else kernel.permute(0, 3, 1, 2)
        weights |= {f"body.{number}.weight": kernel.flip(2, 3), f"body.{number}.bias": bias}
    return weights


def _values(model: Any, tensor: Any) -> Tensor:
    """Its integers have no offset, and a scale for the whole tensor or for each output."""
    dtype = {0: "<f4", 2: "<i4", 9: "i1"}[tensor.Type()]
    values = model.Buffers(tensor.Buffer()).DataAsNumpy().view(dtype).reshape(tensor.ShapeAsNumpy())
    if dtype != "<f4":
        quantisation, shape = tensor.Quantization(), [1] * values.ndim
        shape[quantisation.QuantizedDimension() if values.ndim > 1 else 0] = -1
        values = values * quantisation.ScaleAsNumpy().reshape(shape)
    return torch.from_numpy(values.astype(np.float32))
