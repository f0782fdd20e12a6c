"""Agreement between two readings on an ordered scale. Tables are [truth, predicted, ...]."""

from collections.abc import Sequence

import numpy as np

from mammokit.stats.arrays import Flags, Floats, Integers
from mammokit.stats.bootstrap import Design, Draw, Measure, Tally


def confusion(truth: Integers, predicted: Integers, classes: int) -> Integers:
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def accuracy(truth: Integers, predicted: Integers, design: Design) -> Measure:
    return proportion(truth == predicted, design)


def proportion(holds: Flags, design: Design) -> Measure:
    return share(design.tally(holds.astype(np.intp), 2), [1], [0, 1], design.count_women())


def share(tally: Tally, above: Sequence[int], below: Sequence[int], women: int) -> Measure:
    """The weight in some of a tally's bins over that in others, which hold these many women."""

    def compute(draw: Draw) -> Floats:
        cells = tally(draw)
        return cells[list(above)].sum(axis=0) / cells[list(below)].sum(axis=0)

    return Measure(compute, lambda p: p * (1 - p) / women, women)


def linear_kappa(truth: Integers, predicted: Integers, classes: int, design: Design) -> Measure:
    """Cohen's κ with linear weights; with two classes it is the plain κ."""
    tally, women = design.tally(truth * classes + predicted, classes**2), design.count_women()

    def table(draw: Draw) -> Floats:
        return tally(draw).reshape(classes, classes, -1)

    def compute(draw: Draw) -> Floats:
        observed, expected = _disagreement(table(draw))
        return 1 - observed / expected

    by_chance = float(_disagreement(table(Draw.of_everyone(design.population)))[1][0])
    support = design[truth != np.bincount(truth).argmax()].count_women()
    # Exact for two balanced classes, and right for any table as κ approaches 1.
    return Measure(compute, lambda k: (1 - k**2) / (2 * women * by_chance), support, lowest=-1)


def _steps(classes: int) -> Floats:
    return np.abs(np.subtract.outer(np.arange(classes), np.arange(classes))).astype(float)


def _disagreement(tables: Floats) -> tuple[Floats, Floats]:
    """The mean distance between the readings, and that distance were they independent."""
    shares, steps = tables / tables.sum(axis=(0, 1)), _steps(len(tables))
    observed = np.einsum("ij,ijr->r", steps, shares)
    return observed, np.einsum("ij,ir,jr->r", steps, shares.sum(axis=1), shares.sum(axis=0))


def kappa_variance(table: Integers) -> float:
    """For independent rows (Fleiss, Cohen and Everitt, 1969)."""
    shares, steps = table / table.sum(), _steps(len(table))
    observed, expected = (float(each[0]) for each in _disagreement(shares[..., None]))
    margins = np.add.outer(steps @ shares.sum(axis=0), shares.sum(axis=1) @ steps)
    influence = (margins * observed / expected - steps) / expected
    return float(((shares * influence**2).sum() - (shares * influence).sum() ** 2) / table.sum())
