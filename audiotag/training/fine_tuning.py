"""Fine-tuning a pretrained part: first only the new layers train, then its last blocks too.

Such a part has its network in `pretrained`, and that network's layers in `pretrained_blocks`.
"""

from collections.abc import Sequence
from typing import Any

from audiotag.errors import UserError
from audiotag.inference.tagger import Tagger
from audiotag.models.network import Stage
from audiotag.training.settings import Settings


def fine_tuning_stages(tagger: Tagger, settings: Settings) -> Sequence[Stage]:
    """Also lets those blocks' weights learn."""
    keys, lr = settings.fine_tune, settings.recipe.optimizer.get("lr")
    part: Any = next((p for p in tagger.parts.values() if hasattr(p, "pretrained_blocks")), None)
    if part is None:
        raise UserError(
            "fine_tune.blocks is for model=yamnet, pretrained or timm. For a model of your own, "
            "use init=RUN."
        )
    if not lr:
        raise UserError("fine_tune.blocks needs a value for recipe.optimizer.lr.")
    whole, blocks = part.pretrained, part.pretrained_blocks
    if isinstance(keys.blocks, int) and keys.blocks > len(blocks):
        raise UserError(f"fine_tune.blocks={keys.blocks}, but this network has {len(blocks)}.")
    layers = [whole]
    if isinstance(keys.blocks, int):
        layers = [layer for block in blocks[-keys.blocks :] for layer in block]
    for layer in layers:
        layer.requires_grad_(True)
    part.is_tuned = True

    names = {layer: name.removeprefix("network.") for name, layer in tagger.named_modules()}
    frozen = {names[whole]: 0.0}
    rates = frozen | {names[layer]: keys.lr / lr for layer in layers}
    title = "all layers" if keys.blocks == "all" else f"the last {keys.blocks} block(s) too"
    tuning = Stage(title, rates, settings.trainer["max_epochs"])
    if not keys.frozen_epochs and settings.recipe.solver == "gradient":
        return [tuning]
    return [Stage("only the new layers", frozen, keys.frozen_epochs), tuning]
