"""Image encoders: our own, or any of timm's."""

from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor, nn

from mammokit.core.errors import MammokitError
from mammokit.core.settings import Settings
from mammokit.imaging.frame import Size
from mammokit.models.convolutions import made_safe
from mammokit.models.plain_cnn import plain_cnn
from mammokit.models.preact_resnet import preact_resnet34
from mammokit.models.resnet18 import ResNet18

OURS = PREACT_RESNET, RESNET18, PLAIN_CNN = "preact-resnet34", "mirai-resnet18", "longimam-cnn"
# What decides the shapes of an encoder's weights.
TRUNK = ("backbone", "width", "depth", "groups", "stages")
MOST_WEIGHTS = 2_000_000_000
_MIRAIS_NORMALISATION = [7047.99 / 65535, 12005.5 / 65535]


class BackboneSettings(Settings):
    backbone: str = PREACT_RESNET  # one of OURS, or a timm name
    width: int = Field(64, ge=4, le=256)  # of our backbones' first stage
    depth: int | None = Field(None, ge=1, le=6)  # how many stages to keep, if not all
    groups: int = Field(32, ge=1)  # of the pre-activation ResNet's normalisation
    stages: tuple[NonNegativeInt, ...] = ()  # a timm backbone's maps to use; later ones are dropped
    image_pooling: Literal["mean", "max"] = "mean"  # `mean` leaves a timm backbone its own way
    pretrained: bool | Path = True  # ImageNet's weights: Hugging Face's, none, or a folder's
    frozen: bool = False


def check_weights(module: nn.Module, name: str) -> None:
    if (weights := sum(each.numel() for each in module.parameters())) > MOST_WEIGHTS:
        raise MammokitError(
            f"{name} would have {weights:,} weights, and the limit is {MOST_WEIGHTS:,}. "
            "Choose a smaller backbone, width or size."
        )


class Grid(NamedTuple):
    """Where a map's cells lie on the image."""

    stride: int
    pooled: bool  # A cell is then amid its pixels. A strided convolution centres it on the first.

    def shape(self, size: Size) -> Size:
        rows, columns = ((n + (not self.pooled) * (self.stride - 1)) // self.stride for n in size)
        return rows, columns

    @property
    def first_centre(self) -> float:
        return self.pooled * (self.stride - 1) / 2


class Encoder(nn.Module):
    """From [image, row, column] to one vector of `features` values per image."""

    normalisation: Tensor
    KEEPS_MAPS: ClassVar[bool] = False

    def __init__(
        self, settings: BackboneSettings, size: Size, *, for_training: bool, check: bool = True
    ) -> None:
        super().__init__()
        depth = settings.depth or (6 if settings.backbone == PLAIN_CNN else 4)
        if settings.depth and (
            settings.backbone not in (RESNET18, PLAIN_CNN)
            or (settings.backbone == RESNET18 and depth > 4)
        ):
            raise MammokitError(f"depth is up to 4 for {RESNET18}, and up to 6 for {PLAIN_CNN}.")
        self.stages, self.pooling = list(settings.stages), settings.image_pooling
        self.features = settings.width << (depth - 1)
        is_plain = settings.backbone == PLAIN_CNN
        self.grid = Grid(2**depth if is_plain else 2 ** (depth + 1), pooled=is_plain)
        self.backbone: Any
        if settings.backbone in OURS and settings.stages:
            raise MammokitError("stages is for timm's backbones, as in --set backbone=resnet18.")
        if settings.backbone == PREACT_RESNET:
            if isinstance(settings.pretrained, Path) or (settings.frozen and settings.pretrained):
                raise MammokitError(
                    f"frozen and pretrained are not for {PREACT_RESNET}, which starts from "
                    "random weights. Name a timm backbone, as in --set backbone=resnet18."
                )
            self.backbone = preact_resnet34(settings.width, settings.groups)
            normalisation = [0.5, 0.25]
        elif is_plain:
            self.backbone, normalisation = plain_cnn(settings.width, depth), [0.0, 1.0]
        elif settings.backbone == RESNET18:
            self.backbone, normalisation = ResNet18(settings.width, depth), _MIRAIS_NORMALISATION
            if for_training and settings.pretrained:
                self.backbone.load_state_dict(_imagenet_resnet18(settings, size), strict=depth == 4)
        else:
            self.backbone = _from_timm(settings, size, for_training and settings.pretrained)
            normalisation = [fmean(self.backbone.pretrained_cfg[key]) for key in ("mean", "std")]
            self.features = self.backbone.head_hidden_size
            if self.KEEPS_MAPS and not self.stages:
                self.stages = [len(self.backbone.feature_info) - 1]
            if self.stages:
                described = [self.backbone.feature_info[at] for at in self.stages]
                self.features = sum(stage["num_chs"] for stage in described)
                first = next(m for m in self.backbone.modules() if isinstance(m, nn.Conv2d))
                stride = min(stage["reduction"] for stage in described)
                self.grid = Grid(stride, pooled=first.kernel_size == first.stride)
        self.register_buffer("normalisation", torch.tensor(normalisation))
        self.requires_grad_(not settings.frozen)
        if for_training and check:
            self.check_fits(size, settings.backbone, self)

    def check_fits(self, size: Size, name: str, apply: Callable[[Tensor], Any]) -> Any:
        """What `apply` gives for a blank image."""
        self.eval()
        try:
            with torch.no_grad():
                return apply(torch.zeros(1, *size))
        except (RuntimeError, AssertionError):
            raise MammokitError(
                f"{name} cannot take images of {size[0]} × {size[1]} pixels. "
                "Give the size that it was made for, as in --set 'size=[224, 224]'."
            ) from None

    def forward(self, pixels: Tensor) -> Tensor:
        return self.summarise(self.maps(pixels), pixels)

    def maps(self, pixels: Tensor) -> Tensor:
        """[image, channel, row, column], unless it is a timm backbone's and is pooled anyway."""
        x = self._normalised(pixels)
        if not self.stages:
            return self.backbone(x)
        maps = self.backbone.forward_intermediates(
            x, indices=self.stages, stop_early=True, intermediates_only=True
        )
        return torch.cat([self._stage(each, pixels) for each in maps], dim=1)

    def _normalised(self, pixels: Tensor) -> Tensor:
        return (pixels[:, None] - self.normalisation[0]) / self.normalisation[1]

    def _stage(self, maps: Tensor, pixels: Tensor) -> Tensor:
        return self._pooled(maps)

    def merge(self, features: Tensor, slices: Tensor) -> Tensor:
        """Slices are pooled as places are."""
        if self.pooling == "max":
            return features.amax(dim=0)
        return torch.tensordot((slices / slices.sum()).to(features), features, dims=1)

    def summarise(self, maps: Tensor, pixels: Tensor) -> Tensor:
        return self._pooled(maps)

    def _pooled(self, x: Tensor) -> Tensor:
        if x.ndim == 2:
            return x
        return x.amax(dim=(2, 3)) if self.pooling == "max" else x.mean(dim=(2, 3))

    def extra_repr(self) -> str:
        """With the layers and their weights, this keys the feature store."""
        return f"stages={self.stages}, pooling={self.pooling}"


def _imagenet_resnet18(settings: BackboneSettings, size: Size) -> dict[str, Tensor]:
    if settings.width != 64:
        raise MammokitError("ImageNet's weights have a width of 64. Add --set pretrained=false.")
    timms = settings.model_copy(update={"backbone": "resnet18"})
    return _from_timm(timms, size, settings.pretrained).state_dict()


def _from_timm(settings: BackboneSettings, size: Size, pretrained: bool | Path) -> Any:
    with torch.device("cpu"):  # An outline is built on the meta device, but timm's globals are not.
        import timm

    name = settings.backbone
    # Only timm's own names: a prefix such as `hf-hub:` would let a model folder fetch anything.
    if ":" in name or not timm.is_model(name):
        close = get_close_matches(name, [*OURS, *timm.list_models()], n=3)
        hint = f" Did you mean {' or '.join(close)}?" if close else ""
        raise MammokitError(f"backbone: {name!r} is neither ours nor a timm name.{hint}")
    options: dict[str, Any] = {"pretrained": bool(pretrained), "in_chans": 1, "num_classes": 0}
    if settings.image_pooling == "max" and not settings.stages:
        options["global_pool"] = "max"
    if isinstance(pretrained, Path):
        file = pretrained / "model.safetensors" if pretrained.is_dir() else pretrained
        if not (file.is_file() and file.suffix == ".safetensors"):
            raise MammokitError(f"pretrained: {pretrained} is not, and has no, model.safetensors.")
        options["pretrained_cfg_overlay"] = {"file": str(file), "custom_load": False}
    try:
        known = timm.get_pretrained_cfg(name)
        if pretrained is True and not getattr(known, "hf_hub_id", None):
            # timm would fetch a pickle from its author's site.
            raise ValueError("Hugging Face has no weights for it.")
        if getattr(known, "fixed_input_size", False):
            options["img_size"] = size
        backbone: Any = timm.create_model(name, **options)
        check_weights(backbone, name)  # Later stages take memory too, until they are dropped.
        if settings.stages:
            backbone.prune_intermediate_layers(list(settings.stages), prune_norm=True)
    except MammokitError:
        raise
    except Exception as error:  # The connection, the hub and timm each have errors of their own.
        raise MammokitError(
            f"The backbone {name} could not be made: {error}\nWithout a connection to Hugging "
            "Face, give its weights with --set pretrained=FOLDER."
        ) from None
    return made_safe(backbone)
