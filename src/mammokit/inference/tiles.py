"""A ResNet-18 on one large image, in float32, with a fraction of the arithmetic.

Two savings, neither an approximation. Half a mammogram is air, so most tiles of a map repeat, and
each distinct one is computed once. And a 3 × 3 convolution of a 6 × 6 tile takes a quarter of the
products by Winograd's F(4 × 4, 3 × 3) (Lavin and Gray, 2016).
"""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from mammokit.imaging.frame import Size
from mammokit.inference.products import PAYS, each_linear, linear
from mammokit.models.backbones import Encoder
from mammokit.models.resnet18 import Block, ResNet18

_TILE = 4
# Evaluating at 0, ±1, ±2 and infinity.
_TO_POINTS = torch.tensor([
    [4., 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1],
])  # fmt: skip
_KERNEL_TO_POINTS = torch.tensor([
    [6., 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24],
]) / 24  # fmt: skip
_FROM_POINTS = torch.tensor([
    [1., 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1],
])  # fmt: skip
_FACTORS = np.random.default_rng(0).integers(2**63, size=64, dtype=np.uint64) * 2 + 1
_STEM_TILE = 16  # pixels of the stem's output, each four of the image's
_WINDOWS_AT_ONCE = 512
_TILES_AT_ONCE = 512 if PAYS else 64  # A call of oneDNN's costs more than leaving the cache.


def fits(size: Size) -> bool:
    """Every map must hold whole tiles, and they pay only once images are large."""
    return all(length % (32 * _TILE) == 0 for length in size) and size[0] * size[1] >= 512 * 512


def tiled(encoder: Encoder) -> Encoder:
    copy = deepcopy(encoder)
    copy.backbone = TiledResNet(copy.backbone)
    return copy


class _Map(NamedTuple):
    """A feature map in which pixels may share their values."""

    values: Tensor  # [row, channel]; row 0 is the zeros that pad the map
    rows: NDArray[np.intp]  # [y, x]

    def windows(self, size: int, step: int, padding: int) -> NDArray[np.intp]:
        """[y, x, size²] rows."""
        found = sliding_window_view(np.pad(self.rows, padding), (size, size))[::step, ::step]
        return found.reshape(*found.shape[:2], size * size)

    def take(self, rows: NDArray[np.intp]) -> Tensor:
        taken = self.values.index_select(0, torch.from_numpy(np.ascontiguousarray(rows).ravel()))
        return taken.view(*rows.shape, -1)


def _distinct(windows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct windows of [y, x, value], by a 64-bit hash, and which one each is."""
    flat = windows.reshape(-1, windows.shape[2])
    which, hashes = pd.factorize(flat.astype(np.uint64) @ _FACTORS[: flat.shape[1]])
    examples = np.empty(len(hashes), np.intp)
    examples[which] = np.arange(len(flat))
    return flat[examples], which.reshape(windows.shape[:2])


def _tiled(tiles: int, which: NDArray[np.intp], size: int, channels: int) -> tuple[_Map, Tensor]:
    """A map to be filled, and its values as [tile, pixel, channel]."""
    values = torch.empty(1 + tiles * size * size, channels)
    values[0] = 0
    rows = 1 + np.add.outer(which * size * size, np.arange(size * size).reshape(size, size))
    rows = rows.transpose(0, 2, 1, 3).reshape(len(which) * size, -1)
    return _Map(values, rows), values[1:].view(tiles, size * size, channels)


def _transform(matrix: Tensor, squares: Tensor) -> Tensor:
    """Along both sides of [square's pixel, ...]."""
    after, before = matrix.shape
    halfway = (matrix @ squares.view(before, -1)).view(after, before, -1)
    return (matrix @ halfway).view(after * after, *squares.shape[1:])


def _parts(length: int, step: int) -> Iterator[slice]:
    return (slice(at, at + step) for at in range(0, length, step))


class _Convolution:
    """With its batch normalisation folded in."""

    def __init__(self, convolution: Any, normalisation: Any) -> None:
        fused = fuse_conv_bn_eval(convolution, normalisation).requires_grad_(False)
        self.bias: Any = fused.bias
        self.size, self.stride = fused.kernel_size[0], fused.stride[0]
        self.kernel = fused.weight.permute(2, 3, 1, 0).flatten(0, 1).contiguous()
        if self.stride == 1:
            self.kernel = _transform(_KERNEL_TO_POINTS, self.kernel).mT.contiguous()
        else:
            self.kernel = self.kernel.flatten(0, 1).T.contiguous()

    def __call__(self, x: _Map, shortcut: _Map | None = None) -> _Map:
        return self._winograd(x, shortcut) if self.stride == 1 else self._strided(x)

    def _strided(self, x: _Map) -> _Map:
        windows, which = _distinct(x.windows(self.size, self.stride, self.size // 2))
        result, values = _tiled(len(windows), which, 1, len(self.bias))
        for part in _parts(len(windows), _WINDOWS_AT_ONCE):
            taken = x.take(windows[part]).flatten(1)
            values[part, 0] = linear(taken, self.kernel, self.bias)
        return result

    def _winograd(self, x: _Map, shortcut: _Map | None) -> _Map:
        windows, points = x.windows(_TILE + 2, _TILE, 1), (_TILE + 2) ** 2
        if shortcut:
            windows = np.concatenate([windows, shortcut.windows(_TILE, _TILE, 0)], axis=2)
        windows, which = _distinct(windows)
        result, values = _tiled(len(windows), which, _TILE, len(self.bias))
        # Wide layers are fastest when they read their kernels seldom.
        for part in _parts(len(windows), max(_TILES_AT_ONCE, len(self.bias))):
            tiles = x.take(windows[part, :points].T)  # [point, tile, channel]
            products = each_linear(_transform(_TO_POINTS, tiles), self.kernel)
            pixels = _transform(_FROM_POINTS, products)
            torch.add(pixels.transpose(0, 1), self.bias, out=values[part])
            if shortcut:
                values[part] += shortcut.take(windows[part, points:])
        return result


class _Block:
    def __init__(self, block: Block) -> None:
        self.first = _Convolution(block.conv1, block.bn1)
        self.second = _Convolution(block.conv2, block.bn2)
        self.downsample = _Convolution(*block.downsample) if block.downsample else None

    def __call__(self, x: _Map) -> _Map:
        inner = self.first(x)
        inner.values.relu_()
        result = self.second(inner, self.downsample(x) if self.downsample else x)
        result.values.relu_()
        return result


def _maximum(x: Tensor) -> Tensor:
    """Of three, at a stride of two, along the first axis. PyTorch's own also finds the places."""
    return torch.maximum(torch.maximum(x[:-1:2], x[1::2]), x[2::2])


class TiledResNet(nn.Module):
    """Takes the place of a trained `ResNet18`, for one image at a time."""

    def __init__(self, trunk: ResNet18) -> None:
        super().__init__()
        self.stem = _Convolution(trunk.conv1, trunk.bn1)
        self.blocks = [_Block(block) for block in trunk.blocks]

    def forward(self, image: Tensor) -> Tensor:
        x = self._stem(image[0, 0].numpy())
        for block in self.blocks:
            x = block(x)
        return x.take(x.rows).permute(2, 0, 1)[None]

    def _stem(self, image: NDArray[np.float32]) -> _Map:
        """A 7 × 7 convolution and a 3 × 3 maximum, each of stride 2, on each distinct patch."""
        side = 4 * _STEM_TILE + 7
        patches = sliding_window_view(np.pad(image, ((5, 2), (5, 2))), (side, side))
        patches = patches[:: 4 * _STEM_TILE, :: 4 * _STEM_TILE]
        seen: dict[tuple[bool, bool, bytes], int] = {}
        which = np.empty(patches.shape[:2], np.intp)
        for y, x in np.ndindex(which.shape):
            which[y, x] = seen.setdefault((not y, not x, patches[y, x].tobytes()), len(seen))
        result, values = _tiled(len(seen), which, _STEM_TILE, len(self.stem.bias))
        for at, (is_top, is_left, data) in enumerate(seen):
            patch = torch.tensor(np.frombuffer(data, np.float32))
            taps = patch.view(side, side).unfold(0, 7, 2).unfold(1, 7, 2).flatten(2)
            fine = linear(taps, self.stem.kernel)
            if is_top:  # The maximum's padding.
                fine[0] = -torch.inf
            if is_left:
                fine[:, 0] = -torch.inf
            pooled = _maximum(_maximum(fine).transpose(0, 1)).transpose(0, 1)
            torch.add(pooled, self.stem.bias, out=values[at].view_as(pooled))
        values.relu_()
        return result
