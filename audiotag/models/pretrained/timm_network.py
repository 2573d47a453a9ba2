"""Any of timm's image networks, on a spectrogram."""

import importlib.util
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import Field
from torch import Tensor, channels_last, nn

from audiotag.errors import UserError
from audiotag.features.front_end import Stream
from audiotag.models.network import Network, Patching
from audiotag.models.pretrained.cached import digest_of_weights
from audiotag.models.pretrained.hub_timeout import limit_hub_timeout


class Timm(Network):
    """`name` is timm's, such as resnet18.a1_in1k. `pretrained` fetches that name's weights."""

    takes_any_length = True
    ignores_filter_length = True
    libraries = ("timm",)

    def __init__(
        self,
        classes: int,
        streams: Sequence[Stream],
        clip_frames: int,
        name: str,
        pretrained: bool,
        dropout: Annotated[float, Field(ge=0, lt=1)],
        blank: bool = False,
    ) -> None:
        super().__init__(Patching.side_by_side(clip_frames, clip_frames))
        if importlib.util.find_spec("timm") is None:
            raise UserError("model=timm needs an extra: pip install 'PATH_TO_CLONE[timm]'")
        import timm

        # timm would fetch what a name such as hf-hub:... points to, for a model file too.
        if ":" in name or not timm.is_model(name):
            nearest = get_close_matches(name, timm.list_models(), n=1)
            hint = f" Did you mean {nearest[0]}?" if nearest else ""
            raise UserError(f"model.name={name} is not a network of timm's.{hint}")
        limit_hub_timeout()
        fetches = pretrained and not blank
        try:
            backbone: Any = timm.create_model(name, fetches, in_chans=1, num_classes=0)
        except (OSError, RuntimeError) as error:
            raise UserError(
                f"model.name={name} cannot be loaded: {str(error).splitlines()[0]}\n"
                "To train it from scratch, add model.pretrained=false."
            ) from None
        self.backbone: Any = backbone.to(memory_format=channels_last)
        self.name, self.digest = name, digest_of_weights(self.backbone) if fetches else None
        config = backbone.pretrained_cfg
        self.size = config["input_size"][1:] if config.get("fixed_input_size") else None
        self.normalise = nn.BatchNorm1d(sum(stream.bins for stream in streams))
        values = getattr(backbone, "head_hidden_size", backbone.num_features)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(values, classes))

    @property
    def pretrained(self) -> nn.Module:
        return self.backbone

    @property
    def pretrained_blocks(self) -> list[list[nn.Module]]:
        from timm.models import group_modules

        groups = group_modules(self.backbone, self.backbone.group_matcher(True), return_values=True)
        return [groups[number] for number in sorted(groups)]

    def embed(self, patches: Tensor) -> Tensor:
        image = self.normalise(patches.mT)[:, None]  # (batch, 1, bins, frames)
        if self.size:
            image = nn.functional.interpolate(image, self.size, mode="bilinear")
        return self.backbone(image)

    def classify(self, embeddings: Tensor) -> Tensor:
        return self.head(embeddings)
