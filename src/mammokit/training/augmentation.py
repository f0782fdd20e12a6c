"""Random changes to a batch of preprocessed images [image, row, column], air at 0."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from mammokit.core.settings import Settings
from mammokit.models.batch import Batch

Draw = Callable[[float, float], Tensor]
Change = Callable[[Tensor], Tensor]


class Augmentation(Settings):
    """A flip is the same for all of a breast's images, and so is the rest if `per` says so."""

    per: Literal["image", "breast"] = "image"
    one_of: bool = (
        False  # Each gets one of the flips, `rotation`, `shift` and `brightness`, not all.
    )
    horizontal_flip: bool = False
    vertical_flip: bool = False
    rotation: float = Field(0.0, ge=0, le=180)  # the most degrees, either way
    shift: float = Field(0.0, ge=0, le=0.5)  # the most, as a share of each side
    zoom: float = Field(0.0, ge=0, le=1)  # the most enlargement
    brightness: float = Field(0.0, ge=0, le=1)  # the most, as a share
    contrast: float = Field(0.0, ge=0, le=1)
    gamma: float = Field(0.0, ge=0, lt=1)  # the furthest from 1
    chance: float = Field(1.0, gt=0, le=1)  # of each of the six above
    positioning: bool = False  # small turns, zooms and shifts about the chest wall
    exposure: bool = False  # brightness, contrast, gamma and noise of the breast alone
    vendor_processing: float = Field(0.0, ge=0, le=1)  # the share of images that get it
    slice_step: int | None = Field(None, ge=2)  # A volume shows one slice in this many.

    @property
    def is_off(self) -> bool:
        return not any(self.model_dump(exclude={"per", "one_of", "chance"}).values())

    def apply_to(self, batch: Batch, breasts: Tensor) -> Batch:
        """An image's slices and its boxes move as one."""
        pixels, slices = batch.images, batch.slices
        if slices and self.slice_step:
            starts = [int(torch.randint(min(n, self.slice_step), ())) for n in slices]
            pairs = zip(pixels.split(slices), starts, strict=True)
            volumes = [volume[start :: self.slice_step] for volume, start in pairs]
            pixels, slices = torch.cat(volumes), list(map(len, volumes))
        own = torch.arange(len(breasts), device=breasts.device)
        images = own.repeat_interleave(own.new_tensor(slices)) if slices else own
        if batch.boxes is None:
            return replace(batch, images=self.apply(pixels, breasts[images], images), slices=slices)
        images, lit = torch.cat([images, own]), len(pixels)
        moved = self.apply(torch.cat([pixels, batch.boxes]), breasts[images], images, lit)
        return replace(batch, images=moved[:lit], slices=slices, boxes=moved[lit:])

    def apply(
        self,
        pixels: Tensor,
        breasts: Tensor | None = None,
        images: Tensor | None = None,
        lit: int | None = None,
    ) -> Tensor:
        """`breasts` and `images` number each plane's, from 0. Those after `lit` are only moved."""
        x, planes = pixels[:, None], torch.arange(len(pixels), device=pixels.device)
        images = planes if images is None else images
        is_lit = (planes < (lit or len(pixels))).view(-1, 1, 1, 1)
        of_breast = partial(_uniform, images if breasts is None else breasts)
        draw = of_breast if self.per == "breast" else partial(_uniform, images)
        changes = self._changes(draw, of_breast, is_lit)
        turn = draw(0, len(changes)).floor()
        for at, (change, is_drawn) in enumerate(changes):
            x = torch.where(turn == at if self.one_of else is_drawn, change(x), x)
        if self.positioning:
            left, right = ((half * is_lit).sum((2, 3), keepdim=True) for half in x.chunk(2, dim=3))
            lean = torch.zeros_like(left).index_add(0, images, left - right)[images]
            x = _reposition(x, draw, torch.where(lean >= 0, 1, -1))
        moved = x
        if self.exposure or self.vendor_processing:
            breast = (x > 0.02).float()
            if self.exposure:
                mean = _mean(x, breast)
                x = (x - mean) * draw(0.65, 1.4) + mean * draw(0.7, 1.3)
            if self.vendor_processing:
                x = torch.where(draw(0, 1) < self.vendor_processing, _process(x, breast, draw), x)
            if self.exposure:
                x = x + draw(0, 0.02) * torch.randn_like(x)
                x = x.clamp(0.01, 1) ** draw(-0.25, 0.25).exp()
            x = x.clamp(0.01, 1) * breast
        return torch.where(is_lit, x, moved)[:, 0]

    def _changes(self, draw: Draw, of_breast: Draw, is_lit: Tensor) -> list[tuple[Change, Tensor]]:
        """Each that is asked for, and the images that it falls to."""

        def around(most: float) -> Tensor:
            return draw(-most, most)

        def move(x: Tensor) -> Tensor:
            scale, still = 1 / draw(1, 1 + self.zoom), around(0)
            across, down = 2 * around(self.shift), 2 * around(self.shift)
            return _warp(x, (scale, still, across, still, scale, down))

        def expose(x: Tensor) -> Tensor:
            mean = _mean(x, (x > 0).float())
            stretched = mean + (x - mean) * (1 + around(self.contrast))
            exposed = (stretched * (1 + around(self.brightness))).clamp(0, 1) * (x > 0)
            return torch.where(is_lit, exposed, x)

        flips = {3: self.horizontal_flip, 2: self.vertical_flip}
        others: list[tuple[float, Change]] = [
            (self.rotation, lambda x: _rotate(x, around(self.rotation).deg2rad())),
            (self.shift + self.zoom, move),
            (self.brightness + self.contrast, expose),
            (self.gamma, lambda x: x ** (1 + around(self.gamma))),
        ]
        return [
            *((partial(torch.flip, dims=[n]), of_breast(0, 1) < 0.5) for n in flips if flips[n]),
            *((change, draw(0, 1) < self.chance) for wanted, change in others if wanted),
        ]


def _uniform(groups: Tensor, low: float, high: float) -> Tensor:
    """[image, 1, 1, 1], alike within each group."""
    return torch.empty(len(groups), 1, 1, 1, device=groups.device).uniform_(low, high)[groups]


def _rotate(x: Tensor, angle: Tensor) -> Tensor:
    aspect, still = x.shape[2] / x.shape[3], torch.zeros_like(angle)
    rows = angle.cos(), -angle.sin() * aspect, still, angle.sin() / aspect, angle.cos(), still
    return _warp(x, rows)


def _reposition(x: Tensor, draw: Draw, inward: Tensor) -> Tensor:
    angle, across, down = draw(-0.2, 0.2), draw(0.85, 1.2), draw(0.85, 1.15)
    rows = (
        # The zoom is about the chest wall, which stays at its edge.
        *(across * angle.cos(), -angle.sin(), inward * (across - 1 + draw(-0.05, 0.12))),
        *(angle.sin(), down * angle.cos(), draw(-0.08, 0.08)),
    )
    return _warp(x, rows)


def _warp(x: Tensor, rows: tuple[Tensor, ...]) -> Tensor:
    matrix = torch.cat(rows, dim=1).view(-1, 2, 3)
    grid = functional.affine_grid(matrix, list(x.shape), align_corners=False)
    return functional.grid_sample(x, grid, align_corners=False)


def _process(x: Tensor, breast: Tensor, draw: Draw) -> Tensor:
    """What digital systems do to an exposure, each to its own degree."""
    width = x.shape[-1]

    def local_mean(image: Tensor, sigma: float) -> Tensor:
        return _blur(image * breast, sigma) / (_blur(breast, sigma) + 1e-4)

    def near_skin(sigma: float) -> Tensor:
        return (2 - 2 * _blur(breast, sigma)).clamp(0, 1)

    thin_edge = (_mean(x, breast) - local_mean(x, width / 30)).clamp(min=0) * near_skin(width / 16)
    x = x + draw(0.3, 1) * thin_edge  # thickness equalisation
    x = x - draw(0, 0.6) * local_mean(x, width / 6)  # range compression
    medium, fine = x - local_mean(x, width / 40), x - local_mean(x, width / 187)
    x = x + draw(0, 1.5) * medium + draw(0, 2) * fine  # detail enhancement
    x = x - _mean(x, breast) + draw(0.22, 0.65)
    return x + draw(0, 0.4) * near_skin(width / 187)  # the skin line


def _mean(x: Tensor, breast: Tensor) -> Tensor:
    return (x * breast).sum((2, 3), keepdim=True) / breast.sum((2, 3), keepdim=True).clamp(min=1)


def _blur(x: Tensor, sigma: float) -> Tensor:
    """Gaussian, as two matrix products: far faster than a wide convolution."""

    def kernel(length: int) -> Tensor:
        at = torch.arange(length, device=x.device)
        distance = (at[:, None] - at).abs() / sigma
        weights = torch.exp(-(distance**2) / 2) * (distance < 4)
        return weights / weights.sum(dim=1, keepdim=True)

    return kernel(x.shape[2]) @ x @ kernel(x.shape[3]).T
