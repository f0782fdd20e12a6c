"""The area under the ROC curve. Ties count half."""

from collections.abc import Sequence

import numpy as np

from mammokit.stats.arrays import Flags, Floats, Integers
from mammokit.stats.bootstrap import Design, Measure


def auc(positive: Flags, score: Floats, design: Design) -> Measure:
    runs = _runs(positive, score)
    size = int(runs.max()) + 1
    cases, controls = (design[rows].tally(runs[rows], size) for rows in (positive, ~positive))
    m, n = design[positive].count_women(), design[~positive].count_women()

    def compute(counts: Floats) -> Floats:
        case, control = cases @ counts, controls @ counts
        below = np.cumsum(control, axis=0)
        wins = np.einsum("kr,kr->r", case, below) - np.einsum("kr,kr->r", case, control) / 2
        return wins / (case.sum(axis=0) * below[-1])

    def variance(area: float) -> float:
        """Hanley and McNeil's, in Newcombe's symmetric form (2006)."""
        spread = (1 - area) / (2 - area) + area / (1 + area)
        return area * (1 - area) * (1 + ((m + n) / 2 - 1) * spread) / (m * n)

    return Measure(compute, variance, min(m, n))


def macro_auc(truth: Integers, probabilities: Floats, design: Design) -> Measure:
    """The mean of each class's AUC against the others."""
    return _mean([auc(truth == k, column, design) for k, column in enumerate(probabilities.T)])


def _mean(parts: Sequence[Measure]) -> Measure:
    return Measure(
        lambda counts: np.mean([part.compute(counts) for part in parts], axis=0),
        lambda area: sum(part.variance(area) for part in parts) / len(parts) ** 2,
        min(part.support for part in parts),
    )


def _runs(positive: Flags, score: Floats) -> Integers:
    """Each row's rank among runs of scores. Neighbours of one class share a run: order between
    them changes no AUC."""
    level = np.unique(score, return_inverse=True)[1]
    share = np.bincount(level, positive) / np.bincount(level)
    continues = (share[1:] == share[:-1]) & np.isin(share[1:], (0, 1))
    return np.concatenate([[0], np.cumsum(~continues)])[level]
