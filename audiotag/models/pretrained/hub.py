"""Fetches and rebuilds Hugging Face encoders, from a fixed list of classes and no remote code."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers
from transformers.models.whisper.modeling_whisper import WhisperEncoder, WhisperPreTrainedModel

from audiotag.errors import UserError
from audiotag.models.pretrained.encoder_inputs import RATE, KaldiBands, Waveform, WhisperBands
from audiotag.models.pretrained.hub_timeout import limit_hub_timeout

FAMILIES = {
    "audio-spectrogram-transformer": ("ASTModel", KaldiBands),
    "whisper": ("WhisperModel", WhisperBands),
    "wav2vec2": ("Wav2Vec2Model", Waveform),
    "hubert": ("HubertModel", Waveform),
    "wavlm": ("WavLMModel", Waveform),
}
# Some of a config's other keys make transformers fetch and run code.
UNSAFE_WORDS = ("implementation", "kernel_config", "kernels", "auto_map", "custom", "quantiz")


class _WhisperEncoder(WhisperPreTrainedModel):
    """Finds its weights under the names that a whole model's have."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.encoder = WhisperEncoder(config)
        self.post_init()

    def forward(self, bands: torch.Tensor) -> Any:
        return self.encoder(bands)


def fetch(name: str) -> tuple[Any, dict[str, Any]]:
    """The encoder, and the settings of its input."""
    place = str(Path(name).expanduser()) if Path(name).expanduser().is_dir() else name
    _be_quiet()
    limit_hub_timeout()
    try:
        config, _ = transformers.PretrainedConfig.get_config_dict(place)
        if config.get("model_type") not in FAMILIES:
            raise UserError(
                f"model.name={name} is of the type {config.get('model_type')}. "
                f"These can be used: {', '.join(FAMILIES)}."
            )
        settings, _ = transformers.FeatureExtractionMixin.get_feature_extractor_dict(place)
        if settings.get("sampling_rate", RATE) != RATE:
            raise UserError(f"model.name={name} does not work at {RATE} Hz, as encoders must.")
        model = _load(place, config)
    except (OSError, ValueError) as error:
        raise UserError(
            f"model.name={name} cannot be loaded: {str(error).splitlines()[0]}\n"
            "Give a Hugging Face id, or a folder with config.json, preprocessor_config.json and "
            "the weights."
        ) from None
    return model, {key: settings[key] for key in ("do_normalize", "mean", "std") if key in settings}


def pack(model: Any) -> dict[str, Any]:
    """Under the hub's names for its weights, which outlast transformers' own."""
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        weights = {
            name: tensor
            for path in Path(folder).glob("*.safetensors")
            for name, tensor in safetensors.torch.load(path.read_bytes()).items()
        }
    return {"config": _plain(model.config.to_dict()), "weights": weights}


def unpack(stored: dict[str, Any]) -> Any:
    _be_quiet()
    return _load(None, stored["config"], stored["weights"])


def input_layer(model: Any, settings: dict[str, Any]) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # AST's lowest bands are empty
        return FAMILIES[model.config.model_type][1](model.config, settings)


def _load(place: str | None, values: dict[str, Any], weights: Any = None) -> Any:
    kind = getattr(transformers, FAMILIES[values["model_type"]][0])
    if kind is transformers.WhisperModel:  # its decoder is of no use
        kind = _WhisperEncoder
    model, report = kind.from_pretrained(
        place,
        config=kind.config_class(**_plain(values)),
        state_dict=weights,
        dtype=torch.float32,
        output_loading_info=True,
    )
    # transformers would fill them at random. This one serves only pretraining.
    if missing := sorted(set(report["missing_keys"]) - {"masked_spec_embed"}):
        raise ValueError(f"it lacks weights, such as {missing[0]}")
    if hasattr(model, "masked_spec_embed"):
        model.masked_spec_embed.data.zero_()
    return model.eval().requires_grad_(False)


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in values.items()
        if not key.startswith("_")
        and not any(word in key for word in UNSAFE_WORDS)
        and key not in ("dtype", "torch_dtype", "transformers_weights", "num_labels")
        and not isinstance(value, dict)
    }


def _be_quiet() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
