"""ImgFeatAlign (Thrun et al., 2025), as LMV-Net's authors benchmark it: one view and its prior."""

import torch
from torch import Tensor, nn

from mammokit.imaging.frame import Size
from mammokit.models.batch import Batch
from mammokit.models.longitudinal import Aligning, AligningSettings, current_and_prior
from mammokit.models.network import Network, Outputs


class ImgFeatAlign(Aligning):
    def __init__(self, settings: "Settings", size: Size, outputs: int, for_training: bool) -> None:
        super().__init__(settings, size, for_training)
        width = self.encoder.features
        self.transformer = nn.TransformerEncoderLayer(
            width, 8, 4 * width, settings.dropout, batch_first=True
        )
        self.fusion = nn.Linear(width, width)
        self.last_layer = nn.Linear(width, outputs)

    def head(self, features: Tensor, batch: Batch) -> Outputs:
        rows, earlier = current_and_prior(batch, by_view=False)
        maps, aligned = self.encoder.maps_of(features), self.aligned(features, rows, earlier)
        parts = maps[rows], maps[earlier], aligned, (maps[rows] - aligned).abs()
        current, prior, moved, change = (each.mean(dim=(2, 3)) for each in parts)
        tokens = torch.stack([moved, change + self.gap_code(batch), current], dim=1)
        fused = self.fusion(self.transformer(tokens).mean(dim=1))
        return {
            "features": fused,
            "logits": self.last_layer(fused),
            "auxiliary": self.last_layer(torch.stack([current, prior], dim=1)),
            "auxiliary_years_before": batch.years_before[:, :2],
        }


class Settings(AligningSettings):
    def build(self, size: Size, outputs: int, *, for_training: bool) -> Network:
        return ImgFeatAlign(self, size, outputs, for_training)
