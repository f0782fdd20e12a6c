"""Resampling by woman. A resample is a column of counts: how often each woman was drawn.

Every metric is a function of weighted sums of rows, so the rows are sorted and tallied once and
each resample costs one sparse product.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mammokit.stats.arrays import Flags, Floats, Integers

_COUNTS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Design:
    """Whose each row is, among `population` women, and what it weighs."""

    women: Integers
    weights: Floats
    population: int

    @classmethod
    def independent(cls, rows: int) -> "Design":
        return cls(np.arange(rows), np.ones(rows), rows)

    def __getitem__(self, rows: Flags) -> "Design":
        return Design(self.women[rows], self.weights[rows], self.population)

    def count_women(self) -> int:
        return int(np.count_nonzero(np.bincount(self.women)))

    def tally(self, bins: Integers, size: int) -> sparse.csr_array:
        """Times counts [woman, resample], it gives the weight in each bin [bin, resample]."""
        return sparse.csr_array((self.weights, (bins, self.women)), (size, self.population))


@dataclass(frozen=True)
class Measure:
    """A metric on fixed rows, ready to be resampled."""

    compute: Callable[[Floats], Floats]  # from counts [woman, resample] to [resample]
    variance: Callable[[float], float]  # at a given true value, were each woman one row
    support: int  # the women on whom it mostly rests, such as those of its rarest class
    lowest: float = 0.0

    def value(self, population: int) -> float:
        with np.errstate(invalid="ignore", divide="ignore"):
            return float(self.compute(np.ones((population, 1)))[0])


@dataclass(frozen=True)
class Estimate:
    value: float  # from the data, not the resamples' mean
    replicates: Floats  # NaN where a resample lacks a class
    measure: Measure


def estimate(
    measures: Sequence[Measure], population: int, resamples: int, seed: int
) -> list[Estimate]:
    """All measures share each resample, so that differences between them are paired."""
    random = np.random.default_rng(seed)
    replicates = np.empty((len(measures), resamples))
    step = max(1, _COUNTS_AT_ONCE // population)
    for start in range(0, resamples, step):
        counts = np.empty((population, min(step, resamples - start)))
        for column in counts.T:
            column[:] = np.bincount(random.integers(population, size=population), None, population)
        with np.errstate(invalid="ignore", divide="ignore"):
            for row, measure in zip(replicates, measures, strict=True):
                row[start : start + step] = measure.compute(counts)
    return [
        Estimate(measure.value(population), row, measure)
        for row, measure in zip(replicates, measures, strict=True)
    ]
