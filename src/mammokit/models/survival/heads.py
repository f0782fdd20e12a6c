"""Three readings of a linear layer's outputs as yearly risks, each with its loss.

All speak in cumulative hazards, [exam, year]: the risk is 1 − exp(−hazard).
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor
from torch.nn import functional

from mammokit.models.survival.targets import YEARS, Yearly

LEAST_HAZARD = 1e-30


def as_risk(hazard: Tensor) -> Tensor:
    return -torch.expm1(-hazard.clamp(min=LEAST_HAZARD))


def censored_loss(hazards: Tensor, truth: Yearly) -> Tensor:
    """Each exam's negative log likelihood, from each year's own hazard."""
    return (truth.survived * hazards - truth.diagnosed * as_risk(hazards).log()).sum(dim=1)


class Head(ABC):
    outputs = YEARS

    def cumulative(self, logits: Tensor) -> Tensor:
        return functional.softplus(logits).cumsum(dim=1)

    def bias(self, hazard: Tensor) -> Tensor:
        """For about this hazard every year. Zeros would start everyone at a risk of 0.97."""
        return hazard.expm1().log().expand(YEARS)

    def terms(self, truth: Yearly) -> Tensor:
        """What `loss` is a mean over: 1 for each that counts."""
        return torch.ones_like(truth.had[:, 0])

    @abstractmethod
    def loss(self, logits: Tensor, truth: Yearly) -> Tensor: ...


class Additive(Head):
    """Mirai's: the risk's logit is a base, which comes first, plus a rectified step each year."""

    outputs = 1 + YEARS

    def log_odds(self, logits: Tensor) -> Tensor:
        return logits[:, :1] + logits[:, 1:].relu().cumsum(dim=1)

    def cumulative(self, logits: Tensor) -> Tensor:
        return functional.softplus(self.log_odds(logits))

    def bias(self, hazard: Tensor) -> Tensor:
        # Steps start above 0, where they have a gradient.
        return torch.cat([super().bias(hazard)[:1], torch.full((YEARS,), 0.2)])

    def terms(self, truth: Yearly) -> Tensor:
        return truth.known - truth.had + truth.diagnosed  # A case's later years do not count.

    def loss(self, logits: Tensor, truth: Yearly) -> Tensor:
        mask = self.terms(truth)
        total = functional.binary_cross_entropy_with_logits(
            self.log_odds(logits), truth.had, mask, reduction="sum"
        )
        return total / mask.sum().clamp(min=1)


class Softplus(Head):
    """The tomosynthesis paper's: cross-entropy of the risk, averaged over an exam's known years."""

    def loss(self, logits: Tensor, truth: Yearly) -> Tensor:
        hazard = self.cumulative(logits)
        entropy = (1 - truth.had) * hazard - truth.had * as_risk(hazard).log()
        return ((entropy * truth.known).sum(dim=1) / truth.known.sum(dim=1).clamp(min=1)).mean()


class Discrete(Head):
    """Each output is the logit of a diagnosis in its year, given none before."""

    def loss(self, logits: Tensor, truth: Yearly) -> Tensor:
        return censored_loss(functional.softplus(logits), truth).mean()


HEADS: dict[str, Head] = {"additive": Additive(), "softplus": Softplus(), "discrete": Discrete()}
