"""What the networks that set a prior against the current image share."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor

from mammokit.cohort.samples import Inputs
from mammokit.imaging.frame import Size
from mammokit.imaging.preprocessing import Length
from mammokit.models.backbones import RESNET18, BackboneSettings
from mammokit.models.batch import Batch
from mammokit.models.maps import MapEncoder
from mammokit.models.network import Network, NetworkSettings
from mammokit.models.registration import fields
from mammokit.models.registration.mammoregnet import MammoRegNet, RegistrationSettings


def time_code(gap: Tensor, channels: int) -> Tensor:
    """[..., channel]: sines in the even channels and cosines in the odd, ever slower."""
    rates = 10_000 ** -(torch.arange(0, channels, 2, device=gap.device) / channels)
    angles = gap[..., None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)


def current_and_prior(batch: Batch, *, by_view: bool) -> tuple[Tensor, Tensor]:
    """Rows of the batch's images: [sample, view] for a breast, else [sample] for one image."""
    index = batch.index[:, :2].amax(dim=2 if by_view else (2, 3))
    return index[:, 0], index[:, 1]


class PairSettings(BackboneSettings, NetworkSettings):
    """For a network whose sample is one breast, or one image, with its prior."""

    UNIT: ClassVar[str] = "image"

    backbone: str = RESNET18
    dropout: float = Field(0.1, ge=0, lt=1)

    def check_inputs(self, inputs: Inputs) -> None:
        has_views = self.UNIT == "image" or len(set(inputs.views)) == 2
        is_pair = inputs.priors == 1 and inputs.all_priors and inputs.current
        if inputs.unit != self.UNIT or not (has_views and is_pair):
            raise ValueError(f"{self.name} takes one whole {self.UNIT} with its one prior")


class Registration(RegistrationSettings):
    size: tuple[Length, Length] = (1024, 512)


class AligningSettings(PairSettings):
    registration: Registration = Registration()  # Training takes it from `registration_from`.
    longest_gap: float = Field(5.0, gt=0)  # years, in the time code

    @property
    def aligns(self) -> bool:
        return True


class Aligning(Network):
    """It holds a frozen MammoRegNet, whose fields move the prior's feature map."""

    encoder: MapEncoder

    def __init__(self, settings: AligningSettings, size: Size, for_training: bool) -> None:
        super().__init__()
        self.longest_gap = settings.longest_gap
        thumbnail = settings.registration.size if settings.aligns else (0, 0)
        self.encoder = MapEncoder(settings, size, for_training=for_training, thumbnail=thumbnail)
        if settings.aligns:
            self.registration = MammoRegNet(settings.registration, thumbnail).requires_grad_(False)

    def aligned(self, features: Tensor, current: Tensor, prior: Tensor) -> Tensor:
        """The maps of the images `prior`, each on its image of `current`."""
        pixels = self.encoder.thumbnails_of(features)
        field = self.registration(pixels[current], pixels[prior])[1]
        moving = self.encoder.maps_of(features)[prior]
        return fields.warp(moving, fields.resized(field, self.encoder.shape))

    def gap_code(self, batch: Batch) -> Tensor:
        """[sample, channel]."""
        gap = batch.years_before[:, 1].clamp(max=self.longest_gap)
        return time_code(gap, self.encoder.features)
