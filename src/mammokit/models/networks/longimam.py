"""LongiMam (Rakez et al., 2025): left less right at each visit, through one GRU for each view."""

import torch
from pydantic import Field
from torch import Tensor, nn

from mammokit.cohort.samples import Inputs
from mammokit.core.vocabulary import STANDARD_VIEWS
from mammokit.imaging.frame import Size
from mammokit.models.backbones import PLAIN_CNN, BackboneSettings
from mammokit.models.batch import Batch
from mammokit.models.maps import MapEncoder
from mammokit.models.network import Network, NetworkSettings, Outputs


class LongiMam(Network):
    encoder: MapEncoder

    def __init__(self, encoder: MapEncoder, hidden: int, outputs: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.projector = nn.Linear(encoder.features, hidden)  # a 1 × 1 convolution
        self.memories = nn.ModuleList(nn.GRUCell(hidden, hidden) for _ in STANDARD_VIEWS)
        self.dense = nn.Sequential(
            nn.Linear(2 * hidden, hidden), nn.ReLU(), nn.Linear(hidden, hidden // 4), nn.ReLU()
        )
        self.last_layer = nn.Linear(hidden // 4, outputs)

    def head(self, features: Tensor, batch: Batch) -> Outputs:
        vectors = self.projector(self.encoder.maps_of(features).permute(0, 2, 3, 1)).amax(
            dim=(1, 2)
        )
        left, right = vectors[batch.index].unbind(2)
        asymmetry, shown = left - right, batch.present.all(dim=2)  # [sample, visit, view, ...]
        states = []
        for view, memory in enumerate(self.memories):
            state = torch.zeros_like(asymmetry[:, 0, view])
            for visit in reversed(range(asymmetry.shape[1])):
                updated = memory(asymmetry[:, visit, view], state)
                state = torch.where(shown[:, visit, view, None], updated, state)
            states.append(state)
        hidden = self.dense(torch.cat(states, dim=1))
        return {"features": hidden, "logits": self.last_layer(hidden)}


class Settings(BackboneSettings, NetworkSettings):
    backbone: str = PLAIN_CNN
    width: int = Field(8, ge=4, le=256)
    hidden: int = Field(128, ge=8, le=4096)

    def check_inputs(self, inputs: Inputs) -> None:
        if inputs.unit != "exam" or not inputs.views:
            raise ValueError(f"{self.name} needs unit=exam, and views that both breasts must have")

    def build(self, size: Size, outputs: int, *, for_training: bool) -> Network:
        return LongiMam(MapEncoder(self, size, for_training=for_training), self.hidden, outputs)
