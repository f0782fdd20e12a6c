"""Mirai (Yala et al., 2021): a transformer over the four views, and guessed risk factors."""

from typing import Annotated, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from mammokit.cohort.samples import Inputs
from mammokit.imaging.frame import Size
from mammokit.models.backbones import RESNET18, BackboneSettings, Encoder
from mammokit.models.batch import Batch
from mammokit.models.network import Network, NetworkSettings, Outputs

# The classes of each of the 34 risk factors that the released model guesses from the images.
RISK_FACTORS = (4, 1, 1, 1, 1, 6, 5, 5, 6, 1, 13, 1, 4, 7, 7, 1, 6, 1, 4, *[1] * 12, 3, 5, 5)
_EMBEDDING = 32
# Mirai's codes for our slots: left CC, left MLO, right CC, right MLO.
_VIEWS, _TIMES, _SIDES = [0, 1, 0, 1], [0, 0, 0, 0], [1, 1, 0, 0]


class Mirai(Network):
    def __init__(self, encoder: Encoder, settings: "Settings", outputs: int) -> None:
        super().__init__()
        width, self.widths, self.pooling = settings.hidden, settings.risk_factors, settings.pooling
        self.encoder = encoder
        self.projection = nn.Linear(encoder.features, width)
        self.view, self.time, self.side = (nn.Embedding(codes, _EMBEDDING) for codes in (3, 11, 3))
        self.scale, self.shift = (nn.Linear(3 * _EMBEDDING, width) for _ in range(2))
        # At first the views are treated alike, so what one teaches serves them all.
        for layer, bias in ((self.scale, 1), (self.shift, 0)):
            nn.init.zeros_(layer.weight)
            nn.init.constant_(layer.bias, bias)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, settings.heads, width, settings.dropout, batch_first=True
            )
            for _ in range(settings.layers)
        )
        self.attention = nn.Linear(width, 1) if self.pooling == "attention" else None
        self.risk_factors = nn.ModuleList(nn.Linear(width, classes) for classes in self.widths)
        self.last_layer = nn.Linear(width + sum(self.widths), outputs)

    def head(self, features: Tensor, batch: Batch) -> Outputs:
        absent = ~batch.present[:, 0].flatten(1)
        codes = (self.view.weight[_VIEWS], self.time.weight[_TIMES], self.side.weight[_SIDES])
        place = torch.cat(codes, dim=1)
        tokens = self.projection(features)[batch.index[:, 0].flatten(1)]
        tokens = self.scale(place) * tokens + self.shift(place)
        for layer in self.layers:
            tokens = layer(tokens, src_key_padding_mask=absent)
        exam = self._pool(tokens, absent[..., None])
        guesses = (layer(exam) for layer in self.risk_factors)
        chances = (each.softmax(1) if each.shape[1] > 1 else each.sigmoid() for each in guesses)
        hidden = torch.cat([exam, *chances], dim=1).relu()
        return {"features": hidden, "logits": self.last_layer(hidden)}

    def _pool(self, tokens: Tensor, absent: Tensor) -> Tensor:
        if self.pooling == "max":
            return tokens.masked_fill(absent, -torch.inf).amax(dim=1)
        scores = self.attention(tokens) if self.attention else torch.zeros_like(tokens[..., :1])
        return (scores.masked_fill(absent, -torch.inf).softmax(dim=1) * tokens).sum(dim=1)


class Settings(BackboneSettings, NetworkSettings):
    backbone: str = RESNET18
    image_pooling: Literal["mean", "max"] = "max"
    hidden: int = Field(512, ge=8, le=4096)
    heads: int = Field(8, ge=1)
    layers: int = Field(1, ge=0, le=24)
    pooling: Literal["attention", "mean", "max"] = "attention"  # of the four views
    risk_factors: tuple[Annotated[int, Field(ge=1, le=256)], ...] = Field(
        RISK_FACTORS, max_length=256
    )
    dropout: float = Field(0.0, ge=0, lt=1)

    @model_validator(mode="after")
    def _divides(self) -> Self:
        if self.hidden % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.hidden}")
        return self

    def check_inputs(self, inputs: Inputs) -> None:
        if not inputs.current:
            raise ValueError(f"{self.name} looks only at the current visit")

    def build(self, size: Size, outputs: int, *, for_training: bool) -> Network:
        return Mirai(Encoder(self, size, for_training=for_training), self, outputs)
