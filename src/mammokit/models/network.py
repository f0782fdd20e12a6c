"""What every network offers: `encode` for each image, then `head` for each sample."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from mammokit.cohort.samples import Inputs
from mammokit.core.settings import Settings
from mammokit.imaging.frame import Size
from mammokit.models.batch import Batch

Outputs = dict[str, Tensor]


def concatenate(parts: list[Outputs]) -> Outputs:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]} if parts else {}


class Network(nn.Module, ABC):
    encoder: nn.Module  # All that `encode` depends on, so its weights key the feature store.
    last_layer: nn.Linear

    def encode(self, pixels: Tensor) -> Tensor:
        """[image, row, column], from 0 to 1, to [image, ...]."""
        return self.encoder(pixels)

    @abstractmethod
    def head(self, features: Tensor, batch: Batch) -> Outputs:
        """Named outputs per sample: `logits`, and the `features` that `last_layer` took."""

    def attended(self, features: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Its own attention maps by name, [image, row, column], if it has any. NaN is none."""
        return {}

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def frozen(self) -> bool:
        return not any(weight.requires_grad for weight in self.encoder.parameters())

    def train(self, mode: bool = True) -> "Network":
        super().train(mode)
        self.encoder.train(mode and not self.frozen)  # Or its batch statistics would drift.
        return self


class NetworkSettings(Settings, ABC):
    name: str

    @property
    def aligns(self) -> bool:
        """Whether the network holds a `registration` that another model must give it."""
        return False

    def check_inputs(self, inputs: Inputs) -> None:
        """Raise a ValueError if the network cannot take such samples."""

    @abstractmethod
    def build(self, size: Size, outputs: int, *, for_training: bool) -> Network:
        """Only training fetches pretrained weights: a stored model brings its own."""
