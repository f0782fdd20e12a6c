"""95% intervals from resamples by woman."""

from statistics import NormalDist

import numpy as np
from scipy.optimize import brentq

from mammokit.stats.bootstrap import Estimate

Z = NormalDist().inv_cdf(0.975)
Interval = tuple[float, float]
# The textbook variance counts for as much as this many women when the resamples show less.
_PRIOR_WOMEN = 10
_EDGE = 1e-9


def interval(estimate: Estimate, method: str) -> Interval | None:
    """None where the method would give an interval of no width."""
    if method == "score":
        return score_interval(estimate)
    low, high = np.nanquantile(estimate.replicates, [0.025, 0.975])
    if method == "pivotal":
        low, high = 2 * estimate.value - high, 2 * estimate.value - low
    low, high = max(low, estimate.measure.lowest), min(high, 1.0)
    return (float(low), float(high)) if high - low > _EDGE else None


def design_effect(estimate: Estimate) -> float:
    """The resamples' variance over the textbook's: what repeat exams and weights change."""
    measure = estimate.measure
    textbook, resampled = measure.variance(estimate.value), float(np.nanvar(estimate.replicates))
    if min(textbook, resampled) < _EDGE**2:
        return 1.0
    ratio = resampled / textbook
    return max(ratio, (measure.support * ratio + _PRIOR_WOMEN) / (measure.support + _PRIOR_WOMEN))


def score_interval(estimate: Estimate) -> Interval:
    """Every true value from which the estimate is within Z standard errors, as Wilson's is."""
    measure, value, effect = estimate.measure, estimate.value, design_effect(estimate)

    def excess(truth: float) -> float:
        return (value - truth) ** 2 - Z**2 * effect * measure.variance(truth)

    def limit(end: float) -> float:
        if abs(end - value) < 2 * _EDGE:
            return end
        return float(brentq(excess, value + np.sign(end - value) * _EDGE, end))

    return limit(measure.lowest), limit(1.0)
