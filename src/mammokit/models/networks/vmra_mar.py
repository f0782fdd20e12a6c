"""VMRA-MaR (Sun et al., 2025): a Mamba recurrent network over visits, and lasting asymmetry."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from mammokit.cohort.samples import Inputs
from mammokit.imaging.frame import Size
from mammokit.models.backbones import RESNET18, BackboneSettings
from mammokit.models.batch import Batch
from mammokit.models.maps import MapEncoder
from mammokit.models.network import Network, NetworkSettings, Outputs

_STATE, _CELLS, _NEAR = 16, 5, 0.4


class MambaCell(nn.Module):
    """VMRNN's cell (Tang et al., 2024). A visit is one token, so its scan has a single step."""

    def __init__(self, width: int) -> None:
        super().__init__()
        inner = 2 * width
        self.join, self.norm = nn.Linear(2 * width, width), nn.LayerNorm(width)
        self.inward, self.outward = nn.Linear(width, 2 * inner), nn.Linear(inner, width)
        self.step, self.selection = nn.Linear(inner, inner), nn.Linear(inner, 2 * _STATE)
        self.skip, self.scan_norm = nn.Parameter(torch.ones(inner)), nn.LayerNorm(inner)

    def forward(self, visit: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        joined = self.join(torch.cat([visit, hidden], dim=1))
        x, gate = functional.silu(self.inward(self.norm(joined))).chunk(2, dim=1)
        write, read = self.selection(x).chunk(2, dim=1)
        through_state = functional.softplus(self.step(x)) * (write * read).sum(1, keepdim=True)
        update = joined + self.outward(self.scan_norm((through_state + self.skip) * x) * gate)
        cell = update.sigmoid() * (cell + update.tanh())
        return update.sigmoid() * cell.tanh(), cell


class VmraMar(Network):
    encoder: MapEncoder

    def __init__(self, encoder: MapEncoder, settings: "Settings", outputs: int) -> None:
        super().__init__()
        self.encoder, width = encoder, encoder.features
        self.memory = MambaCell(width)
        self.channel_scale = nn.Parameter(torch.ones(width, 1, 1))
        self.centre = nn.Parameter(torch.tensor(settings.asymmetry_centre))
        self.spread = nn.Parameter(torch.tensor(settings.asymmetry_spread))
        self.last_layer = nn.Linear(width + 1, outputs)

    def head(self, features: Tensor, batch: Batch) -> Outputs:
        maps, shown = self.encoder.maps_of(features), batch.present.all(dim=3).all(dim=2)
        visits = maps.amax(dim=(2, 3))[batch.index].mean(dim=(2, 3))
        hidden = cell = torch.zeros_like(visits[:, 0])
        for visit in reversed(range(visits.shape[1])):
            is_there, updated = shown[:, visit, None], self.memory(visits[:, visit], hidden, cell)
            hidden, cell = (is_there * updated[0], is_there * updated[1])  # Gaps are the oldest.
        joined = torch.cat([hidden, self._asymmetry(maps, batch, shown)[:, None]], dim=1)
        return {"features": joined, "logits": self.last_layer(joined)}

    def _asymmetry(self, maps: Tensor, batch: Batch, shown: Tensor) -> Tensor:
        """Preprocessing has mirrored the two breasts alike."""
        left, right = batch.index[shown].unbind(1)  # [visit of any sample, view]
        difference = ((maps[left] - maps[right]) * self.channel_scale).abs().flatten(0, 1)
        cells = functional.adaptive_max_pool2d(difference, _CELLS).norm(dim=1).flatten(1)
        peaks, places = cells.new_zeros(2, *shown.shape, 2)
        peak, place = cells.view(*left.shape, -1).max(dim=2)
        peaks = peaks.index_put((shown,), ((peak - self.centre) / self.spread).sigmoid())
        places = places.index_put((shown,), place.float())
        moved = torch.hypot((places // _CELLS).diff(dim=1), (places % _CELLS).diff(dim=1))
        lasts = ((moved <= _NEAR * _CELLS) & shown[:, 1:, None]).float()
        neighbours = functional.pad(lasts, (0, 0, 1, 0)) + functional.pad(lasts, (0, 0, 0, 1))
        weights = shown[..., None] * (1 + neighbours)
        return (weights * peaks).sum(dim=(1, 2)) / weights.sum(dim=(1, 2))


class Settings(BackboneSettings, NetworkSettings):
    backbone: str = RESNET18
    # Where the score's sigmoid starts. These suit Mirai's released encoder, and no other.
    asymmetry_centre: float = 2000.0
    asymmetry_spread: float = Field(300.0, gt=0)

    def check_inputs(self, inputs: Inputs) -> None:
        if inputs.unit != "exam" or len(set(inputs.views)) < 2 or not inputs.current:
            raise ValueError(f"{self.name} needs unit=exam, with both views and the current visit")

    def build(self, size: Size, outputs: int, *, for_training: bool) -> Network:
        return VmraMar(MapEncoder(self, size, for_training=for_training), self, outputs)
