"""Readings of a linear layer's outputs as yearly risks, each with its loss.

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


class Ordinal(Head):
    """OA-BreaCR's: a softmax over the year of diagnosis, whose last class is none of them."""

    outputs = YEARS + 1

    def cumulative(self, logits: Tensor) -> Tensor:
        tails = logits.flip(1).logcumsumexp(dim=1).flip(1)
        return (tails[:, :1] - tails[:, 1:]).clamp(min=LEAST_HAZARD)

    def bias(self, hazard: Tensor) -> Tensor:
        return functional.pad(hazard.log().expand(YEARS), (0, 1))

    def loss(self, logits: Tensor, truth: Yearly) -> Tensor:
        chances, classes = logits.softmax(dim=1), torch.arange(self.outputs).to(logits)
        is_settled = truth.known[:, -1:]  # Her class is known.
        target = torch.cat([truth.diagnosed, is_settled - truth.had[:, -1:]], dim=1)
        mask = torch.cat([truth.known, is_settled], dim=1)
        entropy = functional.binary_cross_entropy(chances, target, mask, reduction="sum")
        mean = chances @ classes
        variance = (chances * (classes - mean[:, None]).square()).sum(dim=1)
        ordinal = 0.2 * (mean - target @ classes).square() / 2 + 0.05 * variance
        settled = is_settled[:, 0]
        return 5 * entropy / mask.sum().clamp(min=1) + ordinal @ settled / settled.sum().clamp(
            min=1
        )


HEADS: dict[str, Head] = {
    "additive": Additive(),
    "softplus": Softplus(),
    "discrete": Discrete(),
    "ordinal": Ordinal(),
}
