"""Resampling by woman. A resample is a column of counts: how often each woman was drawn.

Every metric is a function of weighted sums of rows, so the rows are sorted and tallied once and
each resample costs one sparse product.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, starmap
from math import exp, factorial, sqrt
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mammokit.stats.arrays import Flags, Floats, Integers

Shared = TypeVar("Shared")
_REMEMBERED = 16
_LEVELS = 2**16
_ENTRIES_A_WOMAN = 4  # in a stack; with more, its bins no longer fit the processor's cache


class Draw:
    """Counts [woman, resample], and what neighbouring measures have worked out from them."""

    def __init__(self, counts: NDArray[Any]) -> None:
        self.counts = counts
        self._known: dict[object, Any] = {}
        self.tallied: dict[Tally, None] = {}  # in the order of their first use

    @classmethod
    def of_everyone(cls, population: int) -> "Draw":
        return cls(np.ones((population, 1)))

    def once(self, work: Callable[["Draw"], Shared]) -> Shared:
        result = self._known.pop(work) if work in self._known else work(self)
        self._known[work] = result
        if len(self._known) > _REMEMBERED:
            del self._known[next(iter(self._known))]
        return result

    def add_up(self, tally: "Tally") -> Floats:
        self.tallied[tally] = None
        return tally.matrix @ self.counts


@dataclass(frozen=True, eq=False)
class Tally:
    """Called with a draw, it gives the weight in each bin [bin, resample]."""

    matrix: sparse.csc_array  # [bin, woman]

    def __call__(self, draw: Draw) -> Floats:
        return draw.once(self._add_up)

    def _add_up(self, draw: Draw) -> Floats:
        return draw.add_up(self)


class _Stack:
    """Tallies in one matrix. Fetching a woman's counts takes longer than adding them to a bin."""

    def __init__(self, tallies: Sequence[Tally]) -> None:
        # Twice as fast, and exact for counts. The estimates themselves are in double precision.
        self._matrix = sparse.vstack([each.matrix for each in tallies], "csc", np.float32)
        ends = np.cumsum([0, *(each.matrix.shape[0] for each in tallies)])
        self.bins = dict(zip(tallies, starmap(slice, pairwise(ends)), strict=True))

    def __call__(self, draw: Draw) -> NDArray[np.float32]:
        return self._matrix @ draw.counts


def _stacks(tallies: Iterable[Tally], population: int) -> dict[Tally, _Stack]:
    groups: list[list[Tally]] = []
    entries = np.inf
    for tally in tallies:
        if entries >= _ENTRIES_A_WOMAN * population:
            groups.append([])
            entries = 0
        groups[-1].append(tally)
        entries += tally.matrix.nnz
    return {tally: stack for stack in map(_Stack, groups) for tally in stack.bins}


class _Resamples(Draw):
    def __init__(self, counts: NDArray[np.float32], stacks: Mapping[Tally, _Stack]) -> None:
        super().__init__(counts)
        self._stacks = stacks

    def add_up(self, tally: Tally) -> Floats:
        stack = self._stacks[tally]
        return self.once(stack)[stack.bins[tally]].astype(np.float64)


@dataclass(frozen=True)
class Design:
    """Whose each row is, among `population` women, and what it weighs."""

    women: Integers
    weights: Floats
    population: int

    @classmethod
    def independent(cls, rows: int) -> "Design":
        return cls(np.arange(rows), np.ones(rows), rows)

    def __getitem__(self, rows: Flags | Integers) -> "Design":
        at = np.flatnonzero(rows) if rows.dtype == bool else rows  # Several times as fast.
        return Design(self.women[at], self.weights[at], self.population)

    def weighted(self, factors: Floats) -> "Design":
        return Design(self.women, self.weights * factors, self.population)

    def count_women(self) -> int:
        return int(np.count_nonzero(np.bincount(self.women)))

    def tally(self, bins: Integers, size: int) -> Tally:
        places = bins.astype(np.int32), self.women.astype(np.int32)
        return Tally(sparse.csc_array((self.weights, places), (size, self.population)))

    def total(self, values: Floats) -> Callable[[Draw], Floats]:
        tally = self.weighted(values).tally(np.zeros(len(values), np.intp), 1)
        return lambda draw: tally(draw)[0]

    def each(self, draw: Draw) -> Floats:
        """Every row's weight [row, resample]."""
        return draw.counts[self.women] * self.weights[:, None]


@dataclass(frozen=True)
class Measure:
    """A metric on fixed rows, ready to be resampled."""

    compute: Callable[[Draw], Floats]  # one value for each resample
    # At a given true value from `lowest` to 1, were each woman one row. Not every metric has one.
    variance: Callable[[float], float] | None
    support: int  # the women on whom it mostly rests, such as those of its rarest class
    lowest: float = 0.0
    highest: float = 1.0
    is_ratio: bool = False  # of a count of `support` events to what was expected

    def on(self, draw: Draw) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.compute(draw)

    def value(self, population: int) -> float:
        return float(self.on(Draw.of_everyone(population))[0])


@dataclass(frozen=True)
class Estimate:
    value: float  # from the data, not the resamples' mean
    replicates: Floats  # NaN where a resample lacks a class
    measure: Measure

    @cached_property
    def error(self) -> float:
        usable = self.replicates[~np.isnan(self.replicates)]
        return float(usable.std()) if len(usable) else 0.0


def estimate(
    measures: Sequence[Measure], population: int, resamples: int, seed: int, threads: int = 1
) -> list[Estimate]:
    """All measures share each resample, so that differences between them are paired."""
    everyone = Draw.of_everyone(population)
    values = [float(measure.on(everyone)[0]) for measure in measures]
    stacks = _stacks(everyone.tallied, population)
    replicates = np.empty((len(measures), resamples))
    step = int(np.clip(2_000_000 // population, 32, 1000))

    def fill(start: int) -> None:
        # Each batch has its own seed, so the result is the same for any number of threads.
        random = np.random.default_rng([seed, start])
        draw = _Resamples(draw_counts(random, population, min(step, resamples - start)), stacks)
        for row, measure in zip(replicates, measures, strict=True):
            row[start : start + step] = measure.on(draw)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(fill, range(0, resamples if measures else 0, step)))
    replicates[np.isinf(replicates)] = np.nan
    return list(starmap(Estimate, zip(values, replicates, measures, strict=True)))


def draw_counts(random: np.random.Generator, women: int, resamples: int) -> NDArray[np.float32]:
    """`women` draws with replacement for each resample.

    Given their sum, Poisson counts are such draws. They come several times as fast, from a table,
    so they supply all but the last few.
    """
    rate = max(0.0, 1 - 4 / sqrt(women))
    below = np.cumsum([exp(-rate) * rate**k / factorial(k) for k in range(12)])
    table = np.repeat(
        np.arange(12, dtype=np.float32), np.diff(np.rint(below * _LEVELS), prepend=0).astype(int)
    )
    counts = np.empty((women, resamples), np.float32)
    while True:
        for block in np.array_split(counts, counts.size // 2**16 + 1):  # Each fits the cache.
            levels = random.bit_generator.random_raw(block.size // 4 + 1).view(np.uint16)
            table.take(levels[: block.size].reshape(block.shape), out=block, mode="wrap")
        short = women - np.einsum("wr->r", counts).astype(np.intp)
        if short.min() >= 0:
            break
    columns = np.repeat(np.arange(resamples), short)
    np.add.at(
        counts.ravel(),
        random.integers(women, size=len(columns)) * resamples + columns,
        np.float32(1),
    )
    return counts
