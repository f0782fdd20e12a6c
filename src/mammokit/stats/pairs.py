"""How much of its comparators' weight each case outranks. Weighted AUCs and C-indices need this."""

from functools import cached_property

import numpy as np
from scipy import sparse

from mammokit.stats.arrays import Floats, Integers, places_among, running_sum
from mammokit.stats.bootstrap import Design, Draw

# Places in some list of rows, the block that each is compared within, and its score.
Entries = tuple[Integers, Integers, Floats]


def one_block(rows: Integers, score: Floats) -> Entries:
    return rows, np.zeros(len(rows), np.intp), score


class Pairs:
    """A case meets the comparators of its block, and may be entered in several blocks.

    Comparators are tallied in the gaps between the cases' scores, which loses nothing. Results are
    [case, resample]. `cases` has places from 0 to `size`, and `comparators` places in `design`.
    """

    def __init__(self, cases: Entries, comparators: Entries, size: int, design: Design) -> None:
        (self._cases, blocks, score), (rows, their_blocks, their_score) = cases, comparators
        levels = np.unique(score)
        span = 2 * len(levels) + 2
        own = blocks * span + places_among(levels, score)
        theirs = their_blocks * span + places_among(levels, their_score)
        used = np.union1d(blocks, np.flatnonzero(np.bincount(their_blocks)))
        cuts = np.union1d(own, used * span + span - 1)  # Each block ends with a cut of its own.
        # Bin 0 stays empty, so that a running sum starts from nothing.
        self._tally = design[rows].tally(1 + places_among(cuts, theirs), 2 * len(cuts) + 1)
        self._shape = size, 2 * len(cuts) + 1
        self._under = 2 * np.searchsorted(cuts, own) + 1
        self._start = 2 * np.searchsorted(cuts, blocks * span)
        self._end = 2 * np.searchsorted(cuts, blocks * span + span - 1) + 1

    def outranked(self, draw: Draw) -> Floats:
        """A tie counts half."""
        return self._outranked @ draw.once(self._running)

    def met(self, draw: Draw) -> Floats:
        return self._met @ draw.once(self._running)

    def _running(self, draw: Draw) -> Floats:
        return running_sum(self._tally(draw))

    @cached_property
    def _outranked(self) -> sparse.csr_array:
        return self._sum((0.5, self._under), (0.5, self._under + 1), (-1, self._start))

    @cached_property
    def _met(self) -> sparse.csr_array:
        return self._sum((1, self._end), (-1, self._start))

    def _sum(self, *terms: tuple[float, Integers]) -> sparse.csr_array:
        signs = np.repeat([float(sign) for sign, _ in terms], len(self._cases))
        places = np.tile(self._cases, len(terms)), np.concatenate([bins for _, bins in terms])
        return sparse.csr_array((signs, places), self._shape)

    def concordance(self, weights: Floats, draw: Draw) -> Floats:
        """The share of pairs in which the case is higher, each case having its `weights`."""
        share = dot(weights, self.outranked(draw)) / dot(weights, self.met(draw))
        return share.clip(0, 1)  # Differences of running sums may round past either end.


def dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("kr,kr->r", a, b)
