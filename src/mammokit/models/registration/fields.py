"""Displacement fields, [pair, axis, row, column] in pixels. Axis 0 is the row and 1 the column.

The warped image at p is the moving image at p + field(p).
"""

import torch
from torch import Tensor
from torch.nn import functional

from mammokit.imaging.frame import Size


def _per_axis(like: Tensor, values: tuple[float, ...]) -> Tensor:
    return like.new_tensor(values).view(1, 2, 1, 1)


def _coordinates(like: Tensor, size: Size) -> tuple[Tensor, Tensor]:
    """From −1 to 1, [1, axis, row, column]; and how many pixels one unit of them is."""
    axes = (torch.linspace(-1, 1, length, device=like.device) for length in size)
    unit = _per_axis(like, tuple(max(length - 1, 1) / 2 for length in size))
    return torch.stack(torch.meshgrid(*axes, indexing="ij"))[None], unit


def size_of(x: Tensor) -> Size:
    return x.shape[2], x.shape[3]


def warp(moving: Tensor, field: Tensor) -> Tensor:
    coordinates, unit = _coordinates(field, size_of(field))
    grid = (coordinates + field / unit).flip(1).permute(0, 2, 3, 1)  # PyTorch wants columns first.
    return functional.grid_sample(moving, grid, align_corners=True)


def resized(field: Tensor, size: Size) -> Tensor:
    ratios = tuple(new / old for new, old in zip(size, size_of(field), strict=True))
    spread = functional.interpolate(field, size, mode="bilinear", align_corners=True)
    return spread * _per_axis(field, ratios)


def from_affine(change: Tensor, size: Size) -> Tensor:
    """`change` is [pair, 2, 3]: a matrix on (row, column, 1) from −1 to 1, less the identity."""
    coordinates, unit = _coordinates(change, size)
    linear = torch.einsum("pab,brc->parc", change[:, :, :2], coordinates[0])
    return (linear + change[:, :, 2, None, None]) * unit


def determinant(field: Tensor) -> Tensor:
    """Of the deformation's Jacobian, [pair, row − 1, column − 1]. It folds where below 0."""
    by_row, by_column = field.diff(dim=2)[..., :-1], field.diff(dim=3)[..., :-1, :]
    return (1 + by_row[:, 0]) * (1 + by_column[:, 1]) - by_column[:, 0] * by_row[:, 1]


def roughness(field: Tensor) -> Tensor:
    by_row, by_column = (field.diff(dim=axis).square().mean(dim=(1, 2, 3)) for axis in (2, 3))
    return (by_row + by_column) / 2


def correlation(one: Tensor, other: Tensor) -> Tensor:
    """Of each pair on its own, so that no pair's loss depends on its batch."""
    one, other = (each.flatten(1) - each.mean(dim=(1, 2, 3))[:, None] for each in (one, other))
    return functional.cosine_similarity(one, other)


def random_field(like: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """As much as a breast's position differs between visits: a few percent of the image."""
    size = size_of(like)
    change, coarse = (
        torch.randn(len(like), 2, *shape, generator=generator).to(like) for shape in ((3,), (4, 4))
    )
    bends = functional.interpolate(coarse, size, mode="bicubic", align_corners=True)
    return from_affine(0.035 * change, size) + 0.01 * bends * _per_axis(like, size)
