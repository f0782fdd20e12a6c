"""Which samples an epoch, or an adaptation, sees."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import pandas as pd

from mammokit.core.errors import MammokitError
from mammokit.core.hashing import fingerprint
from mammokit.stats.arrays import Floats, Integers


def draw_epoch(
    strata: Integers, size: int, shares: Sequence[float] | None, random: np.random.Generator
) -> Integers:
    """Without `shares` no sample comes twice.

    With them, every batch holds each class in its share, and a sample comes again only after the
    rest of its class.
    """
    if shares is None:
        return random.permutation(len(strata))[:size]
    if strata.max() >= len(shares):
        raise MammokitError(f"class_shares needs a share for each of {strata.max() + 1} classes.")
    present = np.unique(strata)
    rates = np.asarray(shares)[present] / np.asarray(shares)[present].sum()
    rows, turns = [], []
    for stratum, rate in zip(present, rates, strict=True):
        members, needed = np.flatnonzero(strata == stratum), ceil(size * rate)
        passes = np.tile(members, (ceil(needed / len(members)), 1))
        rows.append(random.permuted(passes, axis=1).ravel()[:needed])
        turns.append((np.arange(needed) + 0.5) / rate)
    return np.concatenate(rows)[np.argsort(np.concatenate(turns), kind="stable")[:size]]


def draw(samples: pd.DataFrame, most: int | None, seed: int) -> Integers:
    """At most `most` rows of a samples' table, at random, in their own order.

    Each sample's turn depends on itself alone, so losing one changes the draw by one.
    """
    turns = pd.util.hash_pandas_object(samples, index=False, hash_key=fingerprint(seed)[:16])
    return np.sort(np.argsort(turns.to_numpy())[:most])


def oversampling(strata: Integers, shares: Sequence[float]) -> Floats:
    """How much more often than in the data `draw_epoch` draws each class, up to a constant."""
    counts = np.bincount(strata, minlength=len(shares))
    ratios = np.asarray(shares) / np.maximum(counts, 1)
    return np.where(counts > 0, ratios, ratios.max()) * len(strata) / sum(shares)
