"""Attention within shifted windows (Liu et al., 2021), on maps of [pair, row, column, channel]."""

from math import gcd

import torch
from torch import Tensor, nn
from torch.nn import functional

_WINDOW, _SHIFT, _APART = 5, 2, -100.0
_HEAD_WIDTH = 16


def _into_windows(x: Tensor) -> Tensor:
    """To [pair, window, place, channel]."""
    pairs, rows, columns, channels = x.shape
    x = x.view(pairs, rows // _WINDOW, _WINDOW, columns // _WINDOW, _WINDOW, channels)
    return x.transpose(2, 3).reshape(pairs, -1, _WINDOW**2, channels)


def _out_of_windows(x: Tensor, shape: torch.Size) -> Tensor:
    pairs, rows, columns, channels = shape
    x = x.reshape(pairs, rows // _WINDOW, columns // _WINDOW, _WINDOW, _WINDOW, channels)
    return x.transpose(2, 3).reshape(shape)


class SwinLayer(nn.Module):
    offsets: Tensor

    def __init__(self, width: int, shifted: bool) -> None:
        super().__init__()
        self.heads, self.shift = gcd(width, max(1, width // _HEAD_WIDTH)), _SHIFT * shifted
        self.norm = nn.LayerNorm(width)
        self.inward, self.outward = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.position_bias = nn.Parameter(torch.empty(self.heads, (2 * _WINDOW - 1) ** 2))
        nn.init.normal_(self.position_bias, std=0.02)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        places = torch.cartesian_prod(*[torch.arange(_WINDOW, device="cpu")] * 2)
        down, across = (places[:, None] - places + _WINDOW - 1).unbind(2)
        self.register_buffer("offsets", down * (2 * _WINDOW - 1) + across, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self._attend(self.norm(x))
        return x + self.feed_forward(x)

    def _attend(self, x: Tensor) -> Tensor:
        rows, columns = x.shape[1:3]
        x = functional.pad(x, (0, 0, 0, -columns % _WINDOW, 0, -rows % _WINDOW))
        x = x.roll((-self.shift, -self.shift), (1, 2))
        projected = self.inward(_into_windows(x)).unflatten(3, (3, self.heads, -1))
        query, key, value = projected.permute(3, 0, 1, 4, 2, 5)  # [pair, window, head, place, :]
        scores = query @ key.mT * query.shape[-1] ** -0.5 + self.position_bias[:, self.offsets]
        if self.shift:
            scores = scores + self._wrapped(x)[:, None]
        attended = self.outward((scores.softmax(-1) @ value).transpose(2, 3).flatten(3))
        x = _out_of_windows(attended, x.shape).roll((self.shift, self.shift), (1, 2))
        return x[:, :rows, :columns]

    def _wrapped(self, x: Tensor) -> Tensor:
        """[window, place, place]: it keeps apart what only wrapping brought together."""
        region = x.new_zeros(1, *x.shape[1:3], 1)
        region[:, -self.shift :] += 1
        region[:, :, -self.shift :] += 2
        windows = _into_windows(region)[0]
        return _APART * (windows != windows.mT)


class SwinStage(nn.Module):
    """From [pair, `inputs`, row, column] to the same with `width` channels."""

    def __init__(self, inputs: int, width: int, layers: int) -> None:
        super().__init__()
        self.mixer = nn.Linear(inputs, width)
        self.layers = nn.Sequential(*(SwinLayer(width, at % 2 == 1) for at in range(layers)))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(self.mixer(x.permute(0, 2, 3, 1))).permute(0, 3, 1, 2)
