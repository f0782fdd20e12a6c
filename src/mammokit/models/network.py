"""What every network offers: `encode` for each image, then `head` for each sample."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from mammokit.cohort.samples import Inputs
from mammokit.core.settings import Settings
from mammokit.imaging.frame import Size
from mammokit.models.batch import Batch

Outputs = dict[str, Tensor]
HEATMAP = "heatmap"  # the name of a map that is drawn on the original image too
BREAST_LOGITS = "breast_logits"  # [sample, side, year], beside the woman's `logits`
_PIXELS_AT_ONCE = 8_000_000


def concatenate(parts: list[Outputs]) -> Outputs:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]} if parts else {}


def penalty(outputs: Outputs) -> Tensor | float:
    """What a network adds to its task's loss."""
    return outputs["penalty"].mean() if "penalty" in outputs else 0.0


class Network(nn.Module, ABC):
    encoder: nn.Module  # All that `encode` depends on, so its weights key the feature store.
    last_layer: nn.Linear
    PICKS: ClassVar[bool] = False  # whether `head` touches only the features that it indexes

    def encode(self, pixels: Tensor) -> Tensor:
        """[image, row, column], from 0 to 1, to [image, ...]."""
        return self.encoder(pixels)

    def merge(self, features: Tensor, slices: Tensor) -> Tensor:
        """A volume's features from those of its parts, which have so many `slices` each."""
        encoder: Any = self.encoder
        return encoder.merge(features, slices.to(features.device))

    def encode_batch(self, batch: Batch) -> Tensor:
        """The features of each of a batch's images and volumes."""
        if batch.slices is None:
            return self.encode(batch.images)
        parts = batch.images.split(max(1, _PIXELS_AT_ONCE // batch.images[0].numel()))
        # Each part is run again for its gradient, so memory does not grow with a volume's depth.
        encoded = [checkpoint(self.encode, part, use_reentrant=False) for part in parts[:-1]]
        volumes = torch.cat([*encoded, self.encode(parts[-1])]).split(batch.slices)
        return torch.stack([self.merge(each, torch.ones(len(each))) for each in volumes])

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

    @property
    def standardises(self) -> bool:
        """Whether the head scales up features that vary little, and their rounding with them."""
        layers = set(self.modules()) - set(self.encoder.modules())
        return any(isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d) for layer in layers)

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

    @property
    def may_align(self) -> bool:
        """Whether it takes a registration, if it is given one."""
        return self.aligns

    @property
    def takes_any_history(self) -> bool:
        """Whether it is trained to answer with any of a woman's images left out."""
        return False

    @property
    def uses_boxes(self) -> bool:
        """Whether training gives it the boxes of the cohort's findings."""
        return False

    def check_inputs(self, inputs: Inputs) -> None:
        """Raise a ValueError if the network cannot take such samples."""

    @abstractmethod
    def build(self, size: Size, outputs: int, *, for_training: bool) -> Network:
        """Only training fetches pretrained weights: a stored model brings its own."""
