"""Image encoders: our ResNet, or any of timm's."""

import logging
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from mammokit.core.errors import MammokitError
from mammokit.core.settings import Settings
from mammokit.imaging.frame import Size
from mammokit.models.preact_resnet import preact_resnet34

PREACT_RESNET = "preact-resnet34"


class BackboneSettings(Settings):
    backbone: str = PREACT_RESNET  # or a timm name
    width: int = Field(64, ge=4, le=256, multiple_of=2)  # of our ResNet's first stage
    stage: int | None = Field(None, ge=0)  # stop a timm backbone after this feature stage
    pretrained: bool | Path = True  # a timm backbone's weights: Hugging Face's, none, or a folder's
    frozen: bool = False


class Encoder(nn.Module):
    """From [image, row, column] to one vector of `features` values per image."""

    normalisation: Tensor

    def __init__(self, settings: BackboneSettings, size: Size, *, for_training: bool) -> None:
        super().__init__()
        self.backbone: nn.Module
        if settings.backbone == PREACT_RESNET:
            if settings.frozen or isinstance(settings.pretrained, Path):
                raise MammokitError(
                    f"{PREACT_RESNET} has no pretrained weights to load or freeze. "
                    "Name a timm backbone, as in --set backbone=resnet18."
                )
            self.backbone, mean, deviation = preact_resnet34(settings.width), 0.0, 1.0
            self.features = 8 * settings.width
        else:
            backbone = _from_timm(settings, size, for_training and settings.pretrained)
            mean, deviation = (
                sum(v) / len(v) for v in map(backbone.pretrained_cfg.get, ("mean", "std"))
            )
            self.backbone = backbone
            self.features = (
                backbone.head_hidden_size
                if settings.stage is None
                else backbone.feature_info.channels()[0]
            )
        self.register_buffer("normalisation", torch.tensor([mean, deviation]))
        self.requires_grad_(not settings.frozen)

    def forward(self, pixels: Tensor) -> Tensor:
        x = (pixels[:, None] - self.normalisation[0]) / self.normalisation[1]
        x = self.backbone(x)
        x = x[0] if isinstance(x, list) else x
        if x.ndim == 4:  # A map, whose channels some backbones put last.
            x = x.mean(dim=(2, 3) if x.shape[1] == self.features else (1, 2))
        return x


def _from_timm(settings: BackboneSettings, size: Size, pretrained: bool | Path) -> Any:
    import timm

    name = settings.backbone
    # Only timm's own names: a prefix such as `hf-hub:` would let a model folder fetch anything.
    if ":" in name or not timm.is_model(name):
        close = get_close_matches(name, [PREACT_RESNET, *timm.list_models()], n=3)
        hint = f" Did you mean {' or '.join(close)}?" if close else ""
        raise MammokitError(f"backbone: {name!r} is neither {PREACT_RESNET} nor a timm name.{hint}")
    options: dict[str, Any] = {"num_classes": 0}
    if settings.stage is not None:
        options = {"features_only": True, "out_indices": (settings.stage,)}
    if isinstance(pretrained, Path):
        file = pretrained / "model.safetensors" if pretrained.is_dir() else pretrained
        if not (file.is_file() and file.suffix == ".safetensors"):
            raise MammokitError(f"pretrained: {pretrained} is not, and has no, model.safetensors.")
        options["pretrained_cfg_overlay"] = {"file": str(file), "custom_load": False}
    logging.getLogger("timm").setLevel(logging.ERROR)  # It warns of the classifier that we drop.
    try:
        if getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
            options["img_size"] = size
        return timm.create_model(name, pretrained=bool(pretrained), in_chans=1, **options)
    except Exception as error:  # The network, the hub and timm each have errors of their own.
        raise MammokitError(
            f"The backbone {name} could not be made: {error}\nWithout a connection to Hugging "
            "Face, give its weights with --set pretrained=FOLDER."
        ) from None
