"""MammoRegNet (Thrun et al., 2025): an affine step, then four ever finer deformable ones."""

from itertools import pairwise

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from mammokit.core.errors import MammokitError
from mammokit.core.settings import Settings
from mammokit.imaging.frame import Size
from mammokit.models.registration import fields
from mammokit.models.registration.swin import SwinStage

_LEVELS = 5


class RegistrationSettings(Settings):
    width: int = Field(8, ge=2, le=64)  # of the finest level
    swin_layers: int = Field(4, ge=0, le=16)


def _convolutions(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        convolution = nn.Conv2d(channels, outputs, 3, padding=1)
        # One channel to a group is instance normalisation, and far faster on a processor.
        layers += [convolution, nn.LeakyReLU(0.2), nn.GroupNorm(outputs, outputs, affine=False)]
    return nn.Sequential(*layers)


class _Refinement(nn.Module):
    """One level, at which each image has `channels`."""

    def __init__(self, channels: int, swin_layers: int | None) -> None:
        super().__init__()
        self.up = nn.ConvTranspose2d(4 * channels, 2 * channels, 2, 2)
        self.norm = nn.LayerNorm(2 * channels)
        self.mixer = (
            _convolutions(4 * channels, 2 * channels)
            if swin_layers is None
            else SwinStage(4 * channels, 2 * channels, swin_layers)
        )
        self.head = nn.Conv2d(2 * channels, 2, 3, padding=1)
        nn.init.normal_(self.head.weight, std=1e-5)
        nn.init.zeros_(self.head.bias)  # type: ignore[arg-type]

    def forward(
        self, fixed: Tensor, moving: Tensor, state: Tensor, field: Tensor
    ) -> tuple[Tensor, Tensor]:
        state = self.norm(self.up(state).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        field = fields.resized(field, fields.size_of(fixed))
        state = self.mixer(torch.cat([fixed, state, fields.warp(moving, field)], dim=1))
        return state, field + self.head(state)


class MammoRegNet(nn.Module):
    def __init__(self, settings: RegistrationSettings, size: Size) -> None:
        super().__init__()
        if any(length % 16 for length in size):
            raise MammokitError(f"Registration needs a size in multiples of 16, not {list(size)}.")
        self.size, layers = size, settings.swin_layers
        channels = [settings.width << level for level in range(_LEVELS)]
        self.pyramid = nn.ModuleList(_convolutions(*pair) for pair in pairwise([1, *channels]))
        coarsest = 2 * channels[-1]
        self.mixer = SwinStage(coarsest, coarsest, layers)
        last = nn.Linear(coarsest // 2, 6, bias=False)
        nn.init.normal_(last.weight, std=1e-5)
        self.affine = nn.Sequential(
            nn.Linear(coarsest, coarsest // 2, bias=False), nn.ReLU(), last, nn.Tanh()
        )
        self.refinements = nn.ModuleList(
            _Refinement(channels[level], layers if level else None)
            for level in reversed(range(_LEVELS - 1))
        )

    def forward(self, fixed: Tensor, moving: Tensor) -> tuple[Tensor, Tensor]:
        """For images of [pair, 1, row, column]: the affine field, and the whole one."""
        x, levels = torch.cat([fixed, moving]), []
        for level, block in enumerate(self.pyramid):
            x = block(functional.avg_pool2d(x, 2) if level else x)
            levels.append(x.chunk(2))
        state = self.mixer(torch.cat(levels.pop(), dim=1))
        change = self.affine(state.mean(dim=(2, 3))).view(-1, 2, 3)
        field = fields.from_affine(change, fields.size_of(state))
        for refinement in self.refinements:
            state, field = refinement(*levels.pop(), state, field)
        return fields.from_affine(change, fields.size_of(fixed)), field
