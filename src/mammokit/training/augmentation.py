"""Random changes to a batch of preprocessed images [image, row, column], air at 0."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from mammokit.core.settings import Settings


class Augmentation(Settings):
    horizontal_flip: bool = False
    vertical_flip: bool = False
    rotation: float = Field(0.0, ge=0, le=180)  # the most degrees, either way
    positioning: bool = False  # small turns, zooms and shifts
    exposure: bool = False  # brightness, contrast, gamma and noise
    vendor_processing: float = Field(0.0, ge=0, le=1)  # the share of images that get it

    @property
    def is_off(self) -> bool:
        return not any(self.model_dump().values())

    def apply(self, pixels: Tensor) -> Tensor:
        x = pixels[:, None]
        for wanted, axis in ((self.horizontal_flip, 3), (self.vertical_flip, 2)):
            if wanted:
                x = torch.where(_uniform(x, 0, 1) < 0.5, x.flip(axis), x)
        if self.rotation:
            x = _rotate(x, _uniform(x, -self.rotation, self.rotation).deg2rad())
        if self.positioning:
            x = _reposition(x)
        if self.exposure or self.vendor_processing:
            breast = (x > 0.02).float()
            if self.exposure:
                mean = _mean(x, breast)
                x = (x - mean) * _uniform(x, 0.65, 1.4) + mean * _uniform(x, 0.7, 1.3)
            if self.vendor_processing:
                x = torch.where(_uniform(x, 0, 1) < self.vendor_processing, _process(x, breast), x)
            if self.exposure:
                x = x + _uniform(x, 0, 0.02) * torch.randn_like(x)
                x = x.clamp(0.01, 1) ** _uniform(x, -0.25, 0.25).exp()
            x = x.clamp(0.01, 1) * breast
        return x[:, 0]


def _uniform(x: Tensor, low: float, high: float) -> Tensor:
    """One draw per image."""
    return x.new_empty(len(x), 1, 1, 1).uniform_(low, high)


def _rotate(x: Tensor, angle: Tensor) -> Tensor:
    aspect, still = x.shape[2] / x.shape[3], torch.zeros_like(angle)
    rows = angle.cos(), -angle.sin() * aspect, still, angle.sin() / aspect, angle.cos(), still
    return _warp(x, rows)


def _reposition(x: Tensor) -> Tensor:
    angle, across, down = _uniform(x, -0.2, 0.2), _uniform(x, 0.85, 1.2), _uniform(x, 0.85, 1.15)
    left, right = (half.sum(dim=(2, 3), keepdim=True) for half in x.chunk(2, dim=3))
    inward = torch.where(left >= right, 1, -1)
    rows = (
        # The zoom is about the chest wall, which stays at its edge.
        *(across * angle.cos(), -angle.sin(), inward * (across - 1 + _uniform(x, -0.05, 0.12))),
        *(angle.sin(), down * angle.cos(), _uniform(x, -0.08, 0.08)),
    )
    return _warp(x, rows)


def _warp(x: Tensor, rows: tuple[Tensor, ...]) -> Tensor:
    matrix = torch.cat(rows, dim=1).view(-1, 2, 3)
    grid = functional.affine_grid(matrix, list(x.shape), align_corners=False)
    return functional.grid_sample(x, grid, align_corners=False)


def _process(x: Tensor, breast: Tensor) -> Tensor:
    """What digital systems do to an exposure, each to its own degree."""
    width = x.shape[-1]

    def local_mean(image: Tensor, sigma: float) -> Tensor:
        return _blur(image * breast, sigma) / (_blur(breast, sigma) + 1e-4)

    def near_skin(sigma: float) -> Tensor:
        return (2 - 2 * _blur(breast, sigma)).clamp(0, 1)

    thin_edge = (_mean(x, breast) - local_mean(x, width / 30)).clamp(min=0) * near_skin(width / 16)
    x = x + _uniform(x, 0.3, 1) * thin_edge  # thickness equalisation
    x = x - _uniform(x, 0, 0.6) * local_mean(x, width / 6)  # range compression
    medium, fine = x - local_mean(x, width / 40), x - local_mean(x, width / 187)
    x = x + _uniform(x, 0, 1.5) * medium + _uniform(x, 0, 2) * fine  # detail enhancement
    x = x - _mean(x, breast) + _uniform(x, 0.22, 0.65)
    return x + _uniform(x, 0, 0.4) * near_skin(width / 187)  # the skin line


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
