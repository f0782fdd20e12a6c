"""Risk from whatever images a woman has: any visits, views, breasts and kinds.

Each image gives a token: what it shows, how that differs from the other breast, and how it has
changed since the same view was last taken. Each breast attends to its tokens, and has a hazard.
"""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from mammokit.cohort.samples import ABSENT, COVARIATES, KINDS, Inputs
from mammokit.imaging.frame import Size
from mammokit.models.backbones import BackboneSettings
from mammokit.models.batch import Batch
from mammokit.models.longitudinal import Registration, time_code
from mammokit.models.maps import MapEncoder
from mammokit.models.network import BREAST_LOGITS, Network, NetworkSettings, Outputs
from mammokit.models.registration import fields
from mammokit.models.registration.mammoregnet import MammoRegNet
from mammokit.models.survival.heads import as_risk

_TIME_CODE = 8
_PAIRS_AT_ONCE = 16  # A batch of long histories has a thousand to register.
_USUAL, _SPREAD = (58, 1.5), (12, 1)  # of age and density


class History(Network):
    encoder: MapEncoder

    def __init__(self, settings: "Settings", encoder: MapEncoder, outputs: int) -> None:
        super().__init__()
        self.encoder, self.settings = encoder, settings
        signs, hidden = settings.signs, settings.hidden
        self.registration = None
        if settings.registration:
            self.registration = MammoRegNet(settings.registration, settings.registration.size)
            self.registration.requires_grad_(False)
        self.standardise = nn.BatchNorm2d(encoder.features, affine=False)
        self.signs = nn.Conv2d(encoder.features, signs, 1)
        self.image = _standardised(2 * encoder.features + signs, 2 * signs)
        self.density = nn.Linear(2 * signs, 1)
        self.contrasts = _standardised(12 * signs, hidden)
        self.facts = nn.Linear(4 + _TIME_CODE + len(KINDS), hidden)
        self.token = nn.Sequential(nn.GELU(), nn.Linear(hidden, hidden))
        self.attention = nn.Linear(hidden, hidden)
        self.breast = nn.Sequential(nn.Linear(2 * hidden + 2 * len(COVARIATES), hidden), nn.GELU())
        self.last_layer = nn.Linear(hidden, outputs)
        self.last_layer.weight.data *= 0.1
        self.facts.weight.data *= 0.3

    def head(self, features: Tensor, batch: Batch) -> Outputs:
        maps, given = self.encoder.maps_of(features), batch.covariates
        signs = self.signs(self.standardise(maps))
        shown = _through(self.image, [_highest(signs), _highest(maps), maps.mean(dim=(2, 3))])
        index, known = batch.index, (given - given.new_tensor(_USUAL)) / given.new_tensor(_SPREAD)
        penalty = self._density_error(shown, index[:, 0].flatten(1), known[:, 1:])
        if self.training:
            index, known = self._thinned(index), self._dropped(known, torch.nan)

        breasts = self._gather(self._tokens(features, signs, shown, batch, index), index != ABSENT)
        known = torch.cat([known.nan_to_num(), known.isfinite()], dim=1)[:, None].expand(-1, 2, -1)
        logits = self.last_layer(self.breast(torch.cat([breasts, breasts.flip(1), known], dim=2)))
        # She escapes a year only if both breasts do, so their hazards add.
        hazard = functional.softplus(logits).sum(dim=1)
        return {"logits": hazard + as_risk(hazard).log(), BREAST_LOGITS: logits, "penalty": penalty}

    def _density_error(self, shown: Tensor, current: Tensor, density: Tensor) -> Tensor:
        """Cancers are few, but most exams have a density to teach what tissue looks like."""
        errors = (self.density(shown)[current, 0] - density.nan_to_num()).square()
        counts = (current != ABSENT) & density.isfinite()
        return self.settings.density_weight * (errors * counts).mean(dim=1)

    def _gather(self, tokens: Tensor, present: Tensor) -> Tensor:
        """[sample, side, feature]. Each feature attends on its own, to the images or to a blank."""
        scores = tokens.new_full((*present.shape, tokens.shape[1]), -torch.inf)
        scores[present], values = self.attention(tokens), torch.zeros_like(scores)
        values[present] = tokens
        scores, values = (each.transpose(1, 2).flatten(2, 3) for each in (scores, values))
        weights = functional.pad(scores, (0, 0, 0, 1), value=-2).softmax(dim=2)[:, :, :-1]
        return (weights * values).sum(dim=2)

    def _tokens(
        self, features: Tensor, signs: Tensor, shown: Tensor, batch: Batch, index: Tensor
    ) -> Tensor:
        """One for each image of each sample, in the order of `index`."""
        present = index != ABSENT
        slot = sample, visit, side, view = present.nonzero(as_tuple=True)
        before = _visit_before(present)[slot]
        own, other, prior = index[slot], index.flip(2)[slot], index[sample, before, side, view]
        has_other, has_prior = other != ABSENT, before != visit
        other = other.where(has_other, own)  # An image that is set against itself shows nothing.

        asymmetry, change = shown[own] - shown[other], shown[own] - shown[prior]
        local = signs.new_zeros(len(own), 2 * signs.shape[1])
        local[has_prior] = self._local_change(features, signs, own[has_prior], prior[has_prior])
        contrasts = [shown[own], asymmetry, asymmetry.abs(), change, change.abs(), local]

        years = batch.years_before[sample, visit]
        kinds = index.new_zeros(len(shown)) if batch.kinds is None else batch.kinds
        kind, gap = kinds[own], batch.years_before[sample, before] - years
        flags = torch.stack([has_other, has_prior & (kind == kinds[prior]), gap.log1p(), view], 1)
        facts = [flags, time_code(years, _TIME_CODE), functional.one_hot(kind, len(KINDS))]
        return self.token(_through(self.contrasts, contrasts) + self.facts(torch.cat(facts, 1)))

    def _local_change(self, features: Tensor, signs: Tensor, own: Tensor, prior: Tensor) -> Tensor:
        """How far each sign has risen, and fallen, at any one place."""
        now, then = signs[own], signs[prior]
        if self.registration and len(own):
            pixels = self.encoder.thumbnails_of(features)
            moves = [
                fields.resized(self.registration(pixels[a], pixels[b])[1], self.encoder.shape)
                for a, b in zip(own.split(_PAIRS_AT_ONCE), prior.split(_PAIRS_AT_ONCE), strict=True)
            ]
            then = fields.warp(then, torch.cat(moves))
            return torch.cat([_highest(now - then), _highest(then - now)], dim=1)
        nearby = functional.max_pool2d(signs, 3, 1, 1)  # Unaligned tissue may have moved a cell.
        return torch.cat([_highest(now - nearby[prior]), _highest(then - nearby[own])], dim=1)

    def _thinned(self, index: Tensor) -> Tensor:
        """Without some visits, breasts and views, but never without a current image."""
        samples, visits = index.shape[:2]
        thinned = self._dropped(index, ABSENT)
        for shape in ((samples, visits, 1, 1), (samples, 1, 2, 1), (samples, 1, 1, 2)):
            thinned = self._dropped(thinned, ABSENT, shape)
        is_blank = (thinned[:, :1] == ABSENT).all(dim=(2, 3), keepdim=True)
        return torch.cat([index[:, :1].where(is_blank, thinned[:, :1]), thinned[:, 1:]], dim=1)

    def _dropped(self, x: Tensor, blank: float, shape: tuple[int, ...] = ()) -> Tensor:
        return x.masked_fill(torch.rand(shape or x.shape).to(x.device) < self.settings.drop, blank)

    def attended(self, features: Tensor, batch: Batch) -> dict[str, Tensor]:
        """What each place adds to the five-year risk, to first order."""
        with torch.enable_grad():
            logits = self.head(features := features.detach().requires_grad_(), batch)["logits"]
            (gradient,) = torch.autograd.grad(functional.softplus(logits).sum().log(), features)
        maps, slopes = self.encoder.maps_of(features.detach()), self.encoder.maps_of(gradient)
        usual = self.standardise.get_buffer("running_mean")[:, None, None]
        return {"evidence": (slopes * (maps - usual)).sum(dim=1).relu()}


def _standardised(inputs: int, outputs: int) -> nn.Sequential:
    """A difference between two breasts is tiny beside what each shows."""
    return nn.Sequential(nn.BatchNorm1d(inputs, affine=False), nn.Linear(inputs, outputs))


def _through(layers: nn.Sequential, parts: list[Tensor]) -> Tensor:
    """An epoch may end on one image, which has no spread of its own."""
    layers[0].train(layers.training and len(parts[0]) > 1)
    return layers(torch.cat(parts, dim=1))


def _highest(maps: Tensor) -> Tensor:
    return functional.max_pool2d(maps, maps.shape[2:]).flatten(1)


def _visit_before(present: Tensor) -> Tensor:
    """For each slot, the latest earlier visit that has the same view; else its own."""
    count = present.shape[1]
    visits = torch.arange(count, device=present.device).view(1, -1, 1, 1).expand_as(present)
    earlier = functional.pad(visits.where(present, count)[:, 1:], (0, 0, 0, 0, 0, 1), value=count)
    nearest = earlier.flip(1).cummin(dim=1).values.flip(1)
    return nearest.where(nearest < count, visits)


class Settings(BackboneSettings, NetworkSettings):
    frozen: bool = True
    image_pooling: Literal["max"] = "max"  # of a volume's slices
    coarsen: int = Field(1, ge=1, le=64)  # the encoder's map is stored this many times smaller
    signs: int = Field(64, ge=1, le=1024)  # what is looked for at each place
    hidden: int = Field(128, ge=1, le=1024)
    density_weight: float = Field(0.5, ge=0)  # of the loss on guessing it from each image
    drop: float = Field(0.05, ge=0, le=0.5)  # of each image, visit, breast, view and covariate
    registration: Registration | None = None  # Training takes it from `registration_from`.

    @property
    def may_align(self) -> bool:
        return True

    @property
    def takes_any_history(self) -> bool:
        return True

    def check_inputs(self, inputs: Inputs) -> None:
        if inputs.unit != "exam" or not inputs.current or inputs.covariates != tuple(COVARIATES):
            raise ValueError(f"{self.name} takes a whole exam, with {' and '.join(COVARIATES)}")

    def build(self, size: Size, outputs: int, *, for_training: bool) -> Network:
        thumbnail = self.registration.size if self.registration else (0, 0)
        encoder = MapEncoder(
            self, size, for_training=for_training, thumbnail=thumbnail, coarsen=self.coarsen
        )
        return History(self, encoder, outputs)
