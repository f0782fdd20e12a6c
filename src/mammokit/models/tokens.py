"""An encoder that sums up its tokens: their mean, SD, minimum and maximum over a whole volume."""

import torch
from torch import Tensor

from mammokit.core.errors import MammokitError
from mammokit.imaging.frame import Size
from mammokit.models.backbones import OURS, BackboneSettings, Encoder

TOKENS = ("patch", "cls")
STATISTICS = ("mean", "sd", "min", "max")


class TokenEncoder(Encoder):
    """Features are [token, statistic, channel], flattened. The SD divides by n − 1.

    A convolutional backbone's patches are the cells of its last map, and its `cls` is their mean.
    """

    patches: Tensor  # in one slice

    def __init__(
        self, settings: BackboneSettings, size: Size, *, for_training: bool, normalise: bool
    ) -> None:
        if settings.backbone in OURS or len(settings.stages) > 1:
            raise MammokitError("Tokens come from one of timm's backbones, at one stage at most.")
        super().__init__(settings, size, for_training=for_training, check=False)
        if not normalise:
            self.normalisation.copy_(torch.tensor([0, 1]))
        self.features = self.features if self.stages else self.backbone.num_features
        self.register_buffer("patches", torch.tensor(0))
        if for_training:
            maps = self.check_fits(size, settings.backbone, self.maps)
            self.patches.fill_(self._tokens(maps)[0].shape[1])

    def maps(self, pixels: Tensor) -> Tensor:
        """After the last normalisation, in the backbone's own layout."""
        return self.backbone.forward_features(self._normalised(pixels))

    def summarise(self, maps: Tensor, pixels: Tensor) -> Tensor:
        patches, cls = self._tokens(maps.float())
        deviation, mean = torch.std_mean(patches, dim=1, correction=min(1, patches.shape[1] - 1))
        of_patches = mean, deviation, patches.amin(dim=1), patches.amax(dim=1)
        return torch.cat([*of_patches, cls, torch.zeros_like(cls), cls, cls], dim=1)

    def _tokens(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """[slice, patch, channel] and [slice, channel]."""
        if tokens.ndim == 4:
            is_last = getattr(self.backbone, "output_fmt", "NCHW") == "NHWC"
            tokens = (tokens if is_last else tokens.movedim(1, -1)).flatten(1, 2)
        prefix = getattr(self.backbone, "num_prefix_tokens", 0)
        has_cls = getattr(self.backbone, "cls_token", None) is not None
        return tokens[:, prefix:], tokens[:, 0] if has_cls else tokens[:, prefix:].mean(dim=1)

    def merge(self, features: Tensor, slices: Tensor) -> Tensor:
        """Chan's sums of squares about each part's own mean, which never cancel."""
        mean, deviation, least, most = features.double().view(-1, 2, 4, self.features).unbind(2)
        counts = (slices[:, None] * slices.new_tensor([int(self.patches), 1])).double()[..., None]
        total = counts.sum(dim=0)
        centre = (counts * mean).sum(dim=0) / total
        squares = (counts - 1) * deviation.square() + counts * (mean - centre).square()
        spread = (squares.sum(dim=0) / (total - 1).clamp(min=1)).clamp(min=1e-60).sqrt()
        merged = centre, spread, least.amin(dim=0), most.amax(dim=0)
        return torch.stack(merged, dim=1).flatten().float()

    def extra_repr(self) -> str:
        return "tokens"
