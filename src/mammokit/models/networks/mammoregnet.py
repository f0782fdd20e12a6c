"""MammoRegNet as a model of its own, trained on each image and its prior."""

import torch
from torch import Tensor, nn

from mammokit.cohort.samples import Inputs
from mammokit.imaging.frame import Size
from mammokit.models.batch import Batch
from mammokit.models.network import Network, NetworkSettings, Outputs
from mammokit.models.registration import fields
from mammokit.models.registration.mammoregnet import MammoRegNet, RegistrationSettings


class Registering(Network):
    def __init__(self, settings: RegistrationSettings, size: Size) -> None:
        super().__init__()
        self.encoder = nn.Identity()  # It works on pairs, so all of it is the head.
        self.registration = MammoRegNet(settings, size)

    @property
    def frozen(self) -> bool:
        return False

    def head(self, features: Tensor, batch: Batch) -> Outputs:
        index, pixels = batch.index.amax(dim=(2, 3)), features[:, None]
        moving = pixels[index[:, -1]]
        if index.shape[1] > 1:
            fixed, true = pixels[index[:, 0]], None
        else:  # An archive without priors. Validation gets the same warps in every epoch.
            generator = None if self.training else torch.Generator().manual_seed(0)
            true = fields.random_field(moving, generator)
            fixed = fields.warp(moving, true)
        affine, field = self.registration(fixed, moving)
        determinant = fields.determinant(field)
        outputs = {
            "before": fields.correlation(fixed, moving),
            "affine": fields.correlation(fixed, fields.warp(moving, affine)),
            "after": fields.correlation(fixed, fields.warp(moving, field)),
            "roughness": fields.roughness(field),
            "folding": (-determinant).relu().sum(dim=(1, 2)),
            "folded": (determinant <= 0).float().mean(dim=(1, 2)),
        }
        if true is not None:
            misses, breast = (field - true).norm(dim=1, keepdim=True) / len(field[0, 0]), fixed > 0
            outputs["error"] = (misses * breast).sum((1, 2, 3)) / breast.sum((1, 2, 3)).clamp(min=1)
        return outputs


class Settings(RegistrationSettings, NetworkSettings):
    def check_inputs(self, inputs: Inputs) -> None:
        if "tomosynthesis" in inputs.kinds:
            raise ValueError("mammoregnet aligns 2D images, and not volumes")
        if inputs.unit != "image" or inputs.priors > inputs.all_priors or not inputs.current:
            raise ValueError(
                f"{self.name} takes an image, alone or with one prior that it must have"
            )

    def build(self, size: Size, outputs: int, *, for_training: bool) -> Network:
        return Registering(self, size)
