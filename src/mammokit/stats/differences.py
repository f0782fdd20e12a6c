"""Differences between models and between groups, corrected for how many were looked at."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import erfc, hypot, sqrt

import numpy as np

from mammokit.stats.arrays import Floats
from mammokit.stats.bootstrap import Estimate
from mammokit.stats.intervals import Interval, Z, score_interval, variance_at


@dataclass(frozen=True)
class Difference:
    value: float
    interval: Interval | None
    z: float
    replicates: Floats

    @property
    def p(self) -> float:
        return two_sided_p(self.z)


def two_sided_p(z: float) -> float:
    return erfc(abs(z) / sqrt(2))


def paired(a: Estimate, b: Estimate) -> Difference:
    """By the resamples alone, as for two models on the same women."""
    value, replicates = a.value - b.value, a.replicates - b.replicates
    error = Estimate(value, replicates, a.measure).error
    if error < 1e-12:
        return Difference(value, None, 0.0, replicates)
    low = max(value - Z * error, a.measure.lowest - b.measure.highest)
    high = min(value + Z * error, a.measure.highest - b.measure.lowest)
    return Difference(value, (low, high), value / error, replicates)


def between_groups(a: Estimate, b: Estimate) -> Difference:
    """Newcombe's interval, and a test whose variance is taken where the groups would agree.

    A small group that happens to be scored perfectly has almost no variance of its own, and would
    otherwise look like a gap.
    """
    if a.measure.variance is None:
        return paired(a, b)
    value = a.value - b.value
    (a_low, a_high), (b_low, b_high) = score_interval(a), score_interval(b)
    below, above = (
        hypot(a.value - a_low, b_high - b.value),
        hypot(a_high - a.value, b.value - b_low),
    )
    pooled = float(np.average([a.value, b.value], weights=[a.measure.support, b.measure.support]))
    variance = sum(variance_at(each)(pooled) for each in (a, b))
    z = value / sqrt(variance) if variance > 0 else 0.0
    return Difference(value, (value - below, value + above), z, a.replicates - b.replicates)


def adjust(family: Sequence[Difference]) -> list[float]:
    """Max-T: how often the family's largest studentised difference is this large by chance.

    It steps down: each test is set only against itself and those with less evidence.
    """
    if not family:
        return []
    order = np.argsort([abs(each.z) for each in family], kind="stable")
    z, p = np.transpose([(abs(family[at].z), family[at].p) for at in order])
    replicates = np.array([family[at].replicates for at in order])
    centred = replicates - np.nanmean(replicates, axis=1, keepdims=True)
    spread = np.maximum(np.nanstd(replicates, axis=1, keepdims=True), 1e-12)
    largest = np.maximum.accumulate(np.nan_to_num(np.abs(centred / spread)), axis=0)
    resampled = (1 + (largest >= z[:, None]).sum(axis=1)) / (1 + largest.shape[1])
    # No correction can lower a p-value, and none need exceed Holm's.
    stepwise = np.clip(resampled, p, np.minimum(1, p * np.arange(1, len(p) + 1)))
    return np.maximum.accumulate(stepwise[::-1])[::-1][np.argsort(order)].tolist()


def unpaired_z_test(a: float, b: float, variance: float) -> float:
    """The p-value of a − b, as if the two figures came from different women."""
    return two_sided_p((a - b) / sqrt(variance)) if variance > 0 else 1.0
