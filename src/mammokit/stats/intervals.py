"""95% intervals from resamples by woman."""

from collections.abc import Callable
from math import exp, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mammokit.stats.bootstrap import Estimate

Z = NormalDist().inv_cdf(0.975)
Interval = tuple[float, float]
# The textbook variance counts for as much as this many women when the resamples show less.
_PRIOR_WOMEN = 10
_EDGE = 1e-9


class Figure(NamedTuple):
    """A value whose interval needs no resampling."""

    value: float
    interval: Interval | None


def interval(estimate: Estimate, method: str) -> Interval | None:
    """None where the method would give an interval of no width."""
    measure, value = estimate.measure, estimate.value
    if method == "score" and measure.variance:
        return score_interval(estimate)
    if method == "score" and measure.is_ratio:
        # Never narrower than for a Poisson count.
        factor = exp(Z * max(estimate.error / value, 1 / sqrt(measure.support)))
        return value / factor, value * factor
    if estimate.error < _EDGE:
        return None
    low, high = np.nanquantile(estimate.replicates, [0.025, 0.975])
    if method == "pivotal":
        low, high = 2 * value - high, 2 * value - low
    elif method == "score":  # With few cases the resamples' tails are too short.
        low, high = min(low, value - Z * estimate.error), max(high, value + Z * estimate.error)
    low, high = max(low, measure.lowest), min(high, measure.highest)
    return (float(low), float(high)) if high - low > _EDGE else None


def variance_at(estimate: Estimate) -> Callable[[float], float]:
    """The textbook's variance, scaled to the resamples' to allow for repeats and weights."""
    measure, resampled = estimate.measure, estimate.error**2
    textbook = measure.variance
    if textbook is None:
        return lambda _: resampled
    effect = 1.0
    if min(textbook(estimate.value), resampled) >= _EDGE**2:
        ratio = resampled / textbook(estimate.value)
        effect = max(
            ratio, (measure.support * ratio + _PRIOR_WOMEN) / (measure.support + _PRIOR_WOMEN)
        )
    return lambda truth: effect * textbook(truth)


def score_interval(estimate: Estimate) -> Interval:
    """Every true value from which the estimate is within Z standard errors, as Wilson's is."""
    value, variance = estimate.value, variance_at(estimate)

    def limit(outside: float) -> float:
        inside = value
        for _ in range(45):
            middle = (inside + outside) / 2
            if (value - middle) ** 2 > Z**2 * variance(middle):
                outside = middle
            else:
                inside = middle
        return outside

    return limit(estimate.measure.lowest), limit(1.0)
