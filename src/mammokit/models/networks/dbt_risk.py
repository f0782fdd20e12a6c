"""The tomosynthesis paper's network: a linear layer on statistics of a frozen encoder's tokens."""

from typing import Literal

from pydantic import Field
from torch import Tensor, nn

from mammokit.cohort.samples import Inputs
from mammokit.imaging.frame import Size
from mammokit.models.backbones import BackboneSettings
from mammokit.models.batch import Batch
from mammokit.models.network import Network, NetworkSettings, Outputs
from mammokit.models.tokens import STATISTICS, TOKENS, TokenEncoder


class TokenRisk(Network):
    encoder: TokenEncoder
    PICKS = True

    def __init__(self, settings: "Settings", encoder: TokenEncoder, outputs: int) -> None:
        super().__init__()
        self.encoder, self.token = encoder, TOKENS.index(settings.token)
        self.statistics, self.mean_of_views = settings.statistics, settings.mean_of_views
        width = (1 if settings.mean_of_views else 4) * settings.statistics * encoder.features
        self.standardise = (
            nn.BatchNorm1d(width, affine=False, momentum=None)
            if settings.standardise
            else nn.Identity()
        )
        self.last_layer = nn.Linear(width, outputs)
        nn.init.zeros_(self.last_layer.weight)

    def head(self, features: Tensor, batch: Batch) -> Outputs:
        summaries = features.view(len(features), len(TOKENS), len(STATISTICS), -1)
        views = batch.index[:, 0].flip(1).transpose(1, 2).flatten(1)  # RCC, LCC, RMLO, LMLO
        chosen = summaries[:, self.token, : self.statistics].index_select(0, views.flatten())
        chosen = chosen.unflatten(0, views.shape)
        chosen = chosen.mean(dim=1, keepdim=True) if self.mean_of_views else chosen
        exams = self.standardise(chosen.transpose(1, 2).flatten(1))
        return {"features": exams, "logits": self.last_layer(exams)}


class Settings(BackboneSettings, NetworkSettings):
    backbone: str = "vit_base_patch14_dinov2.lvd142m"
    frozen: Literal[True] = True
    normalise: bool = False  # by the backbone's own mean and SD; the paper feeds 0 to 1
    token: Literal["patch", "cls"] = "patch"
    statistics: int = Field(4, ge=1, le=4)  # the first so many of mean, SD, minimum and maximum
    standardise: bool = False  # each of the head's inputs
    mean_of_views: bool = False  # A quarter of the weights, for a cohort with few cancers.

    def check_inputs(self, inputs: Inputs) -> None:
        if inputs.unit != "exam" or len(set(inputs.views)) < 2 or inputs.priors:
            raise ValueError(f"{self.name} takes the four views of one exam")

    def build(self, size: Size, outputs: int, *, for_training: bool) -> Network:
        encoder = TokenEncoder(self, size, for_training=for_training, normalise=self.normalise)
        return TokenRisk(self, encoder, outputs)
