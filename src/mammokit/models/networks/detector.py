"""A detector of cancers: a backbone over slices, then attention over places.

At each place, each feature keeps its greatest value through the slices. A 2D image is one slice.
"""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from mammokit.cohort.samples import Inputs
from mammokit.imaging.frame import Size
from mammokit.models.backbones import BackboneSettings
from mammokit.models.batch import Batch
from mammokit.models.maps import MapEncoder
from mammokit.models.network import HEATMAP, Network, NetworkSettings, Outputs


class Detector(Network):
    encoder: MapEncoder

    def __init__(self, settings: "Settings", encoder: MapEncoder, outputs: int) -> None:
        super().__init__()
        self.encoder, self.box_weight, hidden = encoder, settings.box_weight, settings.hidden
        self.neck = nn.Sequential(
            nn.BatchNorm2d(encoder.features, affine=False),
            nn.Dropout2d(settings.dropout),
            nn.Conv2d(encoder.features, hidden, 1),
            nn.GELU(),
            nn.Conv2d(hidden, hidden, 3, padding=1),
            nn.GELU(),
        )
        self.suspicion = nn.Conv2d(hidden, 1, 1)
        self.last_layer = nn.Linear(hidden + 1, outputs)
        # At first the score is the suspicion itself, so that labels alone can teach where to look.
        nn.init.zeros_(self.last_layer.weight)
        self.last_layer.weight.data[:, 0] = 0.25

    def _look(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The log of each place's share of attention, and what the attention gathers."""
        places = self.neck(self.encoder.maps_of(features))
        suspicion = self.suspicion(places)
        attention = suspicion.flatten(1).log_softmax(dim=1).view_as(suspicion)
        gathered = (torch.cat([suspicion, places], dim=1) * attention.exp()).sum(dim=(2, 3))
        return attention[:, 0], gathered

    def head(self, features: Tensor, batch: Batch) -> Outputs:
        own = batch.index.flatten(1).amax(dim=1)
        attention, gathered = self._look(features)
        outputs = {"features": gathered[own], "logits": self.last_layer(gathered[own])}
        if batch.boxes is not None:
            outputs["penalty"] = self.box_weight * self._astray(attention, batch.boxes)[own]
        return outputs

    def _astray(self, attention: Tensor, boxes: Tensor) -> Tensor:
        """Each image's cross-entropy from attention that is spread over its boxes' middles."""
        grid, (rows, columns) = self.encoder.grid, attention.shape[1:]
        margin = 0 if grid.pooled else grid.stride // 2
        covered = functional.avg_pool2d(boxes, grid.stride, padding=margin)[:, :rows, :columns]
        wanted = functional.normalize(covered.square().flatten(1), p=1)
        return -(wanted * attention.flatten(1)).sum(dim=1)

    def attended(self, features: Tensor, batch: Batch) -> dict[str, Tensor]:
        """The peak of an image's heatmap is its score."""
        attention, gathered = self._look(features)
        heat = (attention - attention.amax(dim=(1, 2), keepdim=True)).exp()
        return {HEATMAP: heat * self.last_layer(gathered)[:, :1, None].sigmoid()}


class Settings(BackboneSettings, NetworkSettings):
    backbone: str = "resnet34"
    image_pooling: Literal["max"] = "max"
    hidden: int = Field(448, ge=1, le=4096)
    dropout: float = Field(0.1, ge=0, lt=1)
    box_weight: float = Field(1.0, ge=0)  # of the loss that draws attention to the findings' boxes

    @property
    def uses_boxes(self) -> bool:
        return self.box_weight > 0

    def check_inputs(self, inputs: Inputs) -> None:
        if inputs.unit != "image" or inputs.priors:
            raise ValueError(f"{self.name} takes one image, without priors")

    def build(self, size: Size, outputs: int, *, for_training: bool) -> Network:
        return Detector(self, MapEncoder(self, size, for_training=for_training), outputs)
