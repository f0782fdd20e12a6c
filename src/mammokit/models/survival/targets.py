"""From each exam's follow-up to what is known of each year. Year k is (k − 1, k]."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mammokit.core.vocabulary import RISK_YEARS
from mammokit.stats.arrays import Flags, Floats
from mammokit.stats.survival import kaplan_meier

YEARS = len(RISK_YEARS)


class Observed(NamedTuple):
    """Each is [exam]. As a task's targets they are the first columns of one tensor."""

    time: Tensor  # years to the diagnosis, or to the end of follow-up
    event: Tensor
    weight: Tensor  # how many exams of the population this one stands for
    exposure: Tensor  # `time`, with a part of a year counted by its share of that year's cancers

    @classmethod
    def of(cls, targets: Tensor) -> "Observed":
        return cls(*targets.unbind(1)[: len(cls._fields)])

    def earlier(self, years: Tensor) -> "Observed":
        """As seen from a prior."""
        return self._replace(time=self.time + years, exposure=self.exposure + years)

    @property
    def is_case(self) -> Tensor:
        return (self.event > 0) & (self.time <= YEARS)


class Yearly(NamedTuple):
    """Each is [exam, year]."""

    had: Tensor  # 1 from the year of the diagnosis on
    diagnosed: Tensor  # 1 in that year alone
    known: Tensor  # 1 where `had` is known
    survived: Tensor  # the share of the year spent at risk, if it passed without a diagnosis


def observe(time: Floats, event: Flags, weight: Floats) -> Tensor:
    """Screening finds cancers in bursts, so half a year's follow-up is not half its risk."""
    within = np.minimum(time, YEARS)
    start = np.floor(within)
    moments = np.stack([start, within, np.minimum(start + 1, within.max())])
    distinct, places = np.unique(moments, return_inverse=True)
    risks = kaplan_meier(time, event, weight, distinct.tolist())
    before, now, after = np.where(distinct > 0, risks, 0)[places.reshape(moments.shape)]
    share = np.divide(now - before, after - before, out=within - start, where=after > before)
    return torch.tensor(np.transpose([time, event, weight, start + share]), dtype=torch.float32)


def yearly(observed: Observed) -> Yearly:
    time, ends = observed.time[:, None], observed.time.new_tensor(RISK_YEARS)
    had = observed.event[:, None] * (time <= ends)
    return Yearly(
        had=had,
        diagnosed=had.diff(dim=1, prepend=torch.zeros_like(time)),
        known=torch.maximum(had, time >= ends),
        survived=(observed.exposure[:, None] - ends + 1).clamp(0, 1) * (1 - had),
    )
