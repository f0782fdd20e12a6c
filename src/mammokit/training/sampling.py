"""Which samples an epoch, or an adaptation, sees."""

from collections.abc import Sequence

import numpy as np

from mammokit.cohort.samples import Samples
from mammokit.core.errors import MammokitError
from mammokit.stats.arrays import Integers


def draw_epoch(
    strata: Integers, size: int, shares: Sequence[float] | None, random: np.random.Generator
) -> Integers:
    """Without `shares` no sample comes twice. With them, each class comes that often."""
    if shares is None:
        return random.permutation(len(strata))[:size]
    if strata.max() >= len(shares):
        raise MammokitError(f"class_shares needs a share for each of {strata.max() + 1} classes.")
    chance = np.asarray(shares)[strata] / np.bincount(strata)[strata]
    return random.choice(len(strata), size, p=chance / chance.sum())


def draw(population: int, most: int | None, seed: int) -> Integers:
    """At most `most` rows, at random and without replacement, in their own order."""
    return np.sort(np.random.default_rng(seed).permutation(population)[:most])


def of_exams(samples: Samples, exam_ids: Sequence[str]) -> Samples:
    return samples.take(np.flatnonzero(samples.table["exam_id"].isin(exam_ids)))
