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
    return Difference(value, (value - Z * error, value + Z * error), value / error, replicates)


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
    """Max-T: how often the family's largest studentised difference is this large by chance."""
    if not family:
        return []
    replicates = np.array([each.replicates for each in family])
    centred = replicates - np.nanmean(replicates, axis=1, keepdims=True)
    spread = np.maximum(np.nanstd(replicates, axis=1, keepdims=True), 1e-12)
    largest = np.nan_to_num(np.abs(centred / spread)).max(axis=0)
    resampled = ((1 + (largest >= abs(each.z)).sum()) / (1 + len(largest)) for each in family)
    # No correction can lower a p-value, and none need exceed Bonferroni's.
    return [
        float(np.clip(p, each.p, min(1, each.p * len(family))))
        for p, each in zip(resampled, family, strict=True)
    ]


def unpaired_z_test(a: float, b: float, variance: float) -> float:
    """The p-value of a − b, as if the two figures came from different women."""
    return two_sided_p((a - b) / sqrt(variance)) if variance > 0 else 1.0
