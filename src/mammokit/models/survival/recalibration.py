"""From a network's cumulative hazards to calibrated ones."""

from typing import Literal, Self

import numpy as np
import torch
from pydantic import ConfigDict, Field, model_validator
from scipy.optimize import minimize
from torch import Tensor
from torch.nn import functional

from mammokit.core.settings import Settings
from mammokit.models.survival.heads import LEAST_HAZARD, as_risk, censored_loss
from mammokit.models.survival.targets import YEARS, Observed, yearly
from mammokit.stats.arrays import Floats

# Prior SDs, which matter only where cancers are few. Slopes are per SD of the network's output.
_LEVEL_STEP, _SLOPE_STEP, _SLOPE = 0.7, 0.3, 1.0
_SLOPES = (0.01, 20)  # A positive slope keeps the order of women.
_MOST_LOG_HAZARD = 4


class Curve(Settings):
    """A line for each year, as a model's `calibration` records it.

    `hazards` gives the log of year k's own hazard from the log of the network's cumulative one.
    `published` is Mirai's, which gives the logit of the risk from the network's risk.
    """

    model_config = ConfigDict(extra="ignore")

    method: Literal["hazards", "published"]
    slopes: tuple[float, ...] = Field(min_length=1, max_length=YEARS)
    intercepts: tuple[float, ...]

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.slopes) != len(self.intercepts):
            raise ValueError("there must be as many intercepts as slopes")
        return self

    def apply(self, cumulative: Tensor) -> Tensor:
        """For as many years as it has lines."""
        cumulative = cumulative[:, : len(self.slopes)]
        slopes, intercepts = map(cumulative.new_tensor, (self.slopes, self.intercepts))
        if self.method == "published":
            calibrated = functional.softplus(slopes * as_risk(cumulative) + intercepts)
            return calibrated.cummax(dim=1).values
        return _hazards(_log(cumulative), slopes, intercepts).cumsum(dim=1)


def _log(cumulative: Tensor) -> Tensor:
    return cumulative.clamp(min=LEAST_HAZARD).log()


def _hazards(x: Tensor, slopes: Tensor, intercepts: Tensor) -> Tensor:
    return (slopes * x + intercepts).clamp(max=_MOST_LOG_HAZARD).exp()


def years_followed(observed: Observed) -> int:
    return min(YEARS, int(observed.time.max()))


def fit_hazards(cumulative: Tensor, observed: Observed, repeats: int = 1) -> Curve:
    """By the censored likelihood, for the years that anyone is followed through.

    `repeats` is how many rows each exam has, as when every member of an ensemble scores it.
    """
    years = years_followed(observed)
    truth = yearly(observed)
    truth = type(truth)(*(each[:, :years].double() for each in truth))
    # A case counts once, so that the priors weigh the same whatever the weights' scale.
    weight = observed.weight.double() / observed.weight[observed.is_case].mean() / repeats
    x = _log(cumulative[:, :years].double())
    centre, spread = x.mean(dim=0), x.std(dim=0).clamp(min=1e-6)
    x = (x - centre) / spread

    def objective(values: Floats) -> tuple[float, Floats]:
        lines = torch.tensor(values, requires_grad=True)
        slopes, levels = lines.chunk(2)
        loss = weight @ censored_loss(_hazards(x, slopes, levels), truth)
        surprises = (
            levels.diff() / _LEVEL_STEP,
            slopes.diff() / _SLOPE_STEP,
            (slopes - spread.clamp(max=1)).mean(0, keepdim=True) / _SLOPE,
        )
        loss = loss + torch.cat(surprises).square().sum() / 2
        return loss.item(), torch.autograd.grad(loss, lines)[0].numpy()

    cases, at_risk = (weight @ each.sum(dim=1) for each in (truth.diagnosed, truth.survived))
    limits = spread.numpy()[:, None] * _SLOPES
    start = np.append(limits[:, 0], np.full(years, float((cases / (cases + at_risk)).log())))
    bounds = [*limits, *[(None, None)] * years]
    found = minimize(objective, start, jac=True, bounds=bounds, options={"ftol": 1e-13})
    slopes, levels = torch.tensor(found.x).chunk(2)
    slopes = slopes / spread
    return Curve(
        method="hazards",
        slopes=tuple(slopes.tolist()),
        intercepts=tuple((levels - slopes * centre).tolist()),
    )
