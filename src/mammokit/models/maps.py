"""An encoder that keeps its feature map, for heads that compare places."""

from math import prod

import torch
from torch import Tensor
from torch.nn import functional

from mammokit.core.errors import MammokitError
from mammokit.imaging.frame import Size
from mammokit.models.backbones import BackboneSettings, Encoder, Grid


class MapEncoder(Encoder):
    """An image's features are its map, then a `thumbnail` to register, flattened into one row."""

    KEEPS_MAPS = True

    def __init__(
        self,
        settings: BackboneSettings,
        size: Size,
        *,
        for_training: bool,
        thumbnail: Size = (0, 0),
        coarsen: int = 1,
    ) -> None:
        super().__init__(settings, size, for_training=for_training, check=False)
        self.thumbnail, self.coarsen, self._own_grid = thumbnail, coarsen, self.grid
        if coarsen > 1:
            self.grid = Grid(self.grid.stride * coarsen, pooled=True)
        self.shape = self.grid.shape(size)
        if not all(self.shape):
            raise MammokitError(f"{size[0]} × {size[1]} pixels leave no map. Lower coarsen.")
        if for_training:
            self.check_fits(size, settings.backbone, self)

    @property
    def values(self) -> int:
        return prod(self.shape) * self.features + prod(self.thumbnail)

    def maps(self, pixels: Tensor) -> Tensor:
        maps = super().maps(pixels)
        if self.coarsen == 1:
            return maps
        return functional.max_pool2d(maps, self.coarsen)[:, :, : self.shape[0], : self.shape[1]]

    def _stage(self, maps: Tensor, pixels: Tensor) -> Tensor:
        shape = self._own_grid.shape((pixels.shape[1], pixels.shape[2]))
        return maps if maps.shape[2:] == shape else functional.interpolate(maps, shape)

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
        return f"{super().extra_repr()}, thumbnail={self.thumbnail}, coarsen={self.coarsen}"
