"""`audiotag export`: a model, front end included, as one ONNX file."""

import json
import logging
import os
import warnings
from typing import Any, BinaryIO

import numpy as np
import torch

from audiotag.errors import UserError
from audiotag.inference.model import Model
from audiotag.inference.tagger import scoring

TOLERANCE = 1e-4


def export_onnx(tagger: Model, file: BinaryIO) -> float:
    """Writes the file only if onnxruntime agrees with PyTorch. Returns their largest difference."""
    clips = _trial_clips(tagger.form.channels, tagger.form.samples)
    with scoring(tagger):
        expected = tagger(torch.from_numpy(clips)).numpy()
    model = _convert(tagger, torch.from_numpy(clips[:2]))
    task = tagger.task
    metadata = {
        "classes": json.dumps(task.classes),
        "sample_rate": str(tagger.sample_rate),
        "thresholds": json.dumps(tagger.threshold_array.tolist()),
        "task": task.kind,
    }
    for key, value in metadata.items():
        model.metadata_props.add(key=key, value=value)
    content = model.SerializeToString()

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    batches = (clips[:1], clips[1:])
    scores = np.concatenate([session.run(None, {"clips": batch})[0] for batch in batches])
    difference = float(np.abs(scores - expected).max())
    if not difference <= TOLERANCE:
        raise UserError(
            f"onnxruntime differs from PyTorch by {difference:.2g}, so nothing was written."
        )
    file.write(content)
    return difference


def _trial_clips(channels: int, samples: int) -> np.ndarray:
    """Loud and quiet noise, a short clip and a silent one."""
    noise = np.random.default_rng(0).standard_normal((4, channels, samples), np.float32)
    noise[2, :, samples // 8 :] = 0
    return noise * np.array([0.2, 0.005, 0.05, 0], np.float32)[:, None, None]


def _convert(tagger: Model, example: torch.Tensor) -> Any:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporter's own deprecations
        try:
            program = torch.onnx.export(
                tagger.eval(),
                (example,),
                dynamic_shapes=({0: "batch"},),
                output_names=["scores"],
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().splitlines()[0]
            raise UserError(f"PyTorch cannot export this model: {cause}") from None
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    return program.model_proto
