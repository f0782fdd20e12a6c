"""DeLong's variance of an AUC, with Obuchowski's (1997) allowance for a woman's several rows."""

from math import sqrt

import numpy as np

from mammokit.stats.arrays import Flags, Floats
from mammokit.stats.bootstrap import Design


def placements(positive: Flags, score: Floats, design: Design) -> Floats:
    """For each row, the share of the other class with which it is in the right order."""
    level = np.unique(score, return_inverse=True)[1]

    def below(rows: Flags) -> Floats:
        share = np.bincount(level, design.weights * rows) / design.weights[rows].sum()
        return (np.cumsum(share) - share / 2)[level]

    return np.where(positive, below(~positive), 1 - below(positive))


def variance(positive: Flags, placed: Floats, design: Design) -> float:
    """Of the AUC with these placements, or of a difference with the difference of two."""
    by_class = []
    for rows in (positive, ~positive):
        own = design[rows]
        share = own.weights / own.weights.sum()
        sums = np.bincount(own.women, share * (placed[rows] - share @ placed[rows]), own.population)
        by_class.append(sums * sqrt(own.count_women() / max(own.count_women() - 1, 1)))
    return float(np.square(sum(by_class)).sum())


def paired_z(positive: Flags, a: Floats, b: Floats, design: Design) -> float:
    """From two models' placements."""
    spread = variance(positive, a - b, design)
    difference = np.average((a - b)[positive], weights=design.weights[positive])
    return float(difference / sqrt(spread)) if spread > 1e-24 else np.nan
