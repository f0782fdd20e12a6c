"""OA-BreaCR (Wang et al., 2024): one view and its prior, aligned by their attention maps."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from mammokit.imaging.frame import Size
from mammokit.models.batch import Batch
from mammokit.models.longitudinal import PairSettings, current_and_prior, time_code
from mammokit.models.maps import MapEncoder
from mammokit.models.network import Network, Outputs
from mammokit.models.registration import fields

_LONGEST_MONTHS, _ALIGNMENT_WEIGHT = 239, 0.01


class OaBreaCR(Network):
    encoder: MapEncoder

    def __init__(self, encoder: MapEncoder, settings: "Settings", outputs: int) -> None:
        super().__init__()
        self.encoder, width = encoder, encoder.features
        self.attention = nn.Conv2d(width, 1, 1)
        self.field = nn.Sequential(
            *(nn.Conv2d(2, 2, 3, padding=1), nn.BatchNorm2d(2), nn.ReLU()),
            *(
                nn.Conv2d(2, 2, 3, padding=1),
                nn.BatchNorm2d(2),
                *[nn.ReLU()] * settings.rectified_field,
            ),
        )
        self.dropout = nn.Dropout(settings.dropout)
        self.fusion = nn.Sequential(
            nn.Linear(3 * width, width), self.dropout, nn.GELU(), nn.Linear(width, width)
        )
        self.last_layer = nn.Linear(width, outputs)

    def _pool(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """The attended vector, and where it attended, standardised over the places."""
        scores = self.attention(maps).flatten(1).log_softmax(dim=1)
        where = functional.layer_norm(scores, scores.shape[1:]).view_as(maps[:, :1])
        return torch.einsum("icp,ip->ic", maps.flatten(2), scores.exp()), where

    def head(self, features: Tensor, batch: Batch) -> Outputs:
        maps = self.encoder.maps_of(features)
        rows, earlier = current_and_prior(batch, by_view=False)
        vectors, where = self._pool(maps)
        field = self.field(torch.cat([where[rows], where[earlier]], dim=1))
        change = self._pool((maps[rows] - fields.warp(maps[earlier], field)).abs())[0]
        months = (batch.years_before[:, 1] * 365.25 // 30).clamp(max=_LONGEST_MONTHS)
        change = self.dropout(change + time_code(months, self.encoder.features))
        parts = torch.stack([vectors[rows], vectors[earlier], change], dim=1)
        fused = self.fusion(parts.flatten(1))
        misfit = (where[rows] - fields.warp(where[earlier], field)).square().mean(dim=(1, 2, 3))
        return {
            "features": fused,
            "logits": self.last_layer(fused),
            "auxiliary": self.last_layer(parts),
            "auxiliary_years_before": batch.years_before[:, [0, 1, 0]],
            "penalty": _ALIGNMENT_WEIGHT * misfit,
        }


class Settings(PairSettings):
    dropout: float = Field(0.2, ge=0, lt=1)
    rectified_field: bool = False  # Its authors' code is so, and can move things only one way.

    def build(self, size: Size, outputs: int, *, for_training: bool) -> Network:
        encoder = MapEncoder(self, size, for_training=for_training)
        return OaBreaCR(encoder, self, outputs)
