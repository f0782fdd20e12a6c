"""An encoder that keeps its feature map, for heads that compare places."""

from math import prod

import torch
from torch import Tensor
from torch.nn import functional

from mammokit.core.errors import MammokitError
from mammokit.imaging.frame import Size
from mammokit.models.backbones import OURS, BackboneSettings, Encoder


class MapEncoder(Encoder):
    """An image's features are its map, then a `thumbnail` to register, flattened into one row."""

    def __init__(
        self,
        settings: BackboneSettings,
        size: Size,
        *,
        for_training: bool,
        thumbnail: Size = (0, 0),
    ) -> None:
        if settings.backbone not in OURS:
            raise MammokitError(f"backbone: this network needs one of {', '.join(OURS)}.")
        self.thumbnail = thumbnail
        super().__init__(settings, size, for_training=for_training)
        self.shape = self.grid.shape(size)

    @property
    def values(self) -> int:
        return prod(self.shape) * self.features + prod(self.thumbnail)

    def summarise(self, maps: Tensor, pixels: Tensor) -> Tensor:
        parts = [maps.permute(0, 2, 3, 1).flatten(1).float()]
        if any(self.thumbnail):
            small = functional.interpolate(
                pixels[:, None], self.thumbnail, mode="bilinear", antialias=True
            )
            parts.append(small.flatten(1).float())
        return torch.cat(parts, dim=1)

    def maps_of(self, features: Tensor) -> Tensor:
        """[image, channel, row, column]."""
        flat = features[:, : prod(self.shape) * self.features]
        return flat.unflatten(1, (*self.shape, self.features)).permute(0, 3, 1, 2)

    def thumbnails_of(self, features: Tensor) -> Tensor:
        """[image, 1, row, column]."""
        return features[:, -prod(self.thumbnail) :].detach().unflatten(1, (1, *self.thumbnail))

    def extra_repr(self) -> str:
        return f"thumbnail={self.thumbnail}"
