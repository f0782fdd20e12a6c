"""How well a score ranks cases above controls. Ties count half."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mammokit.stats.arrays import Flags, Floats, Integers
from mammokit.stats.bootstrap import Design, Draw, Measure
from mammokit.stats.pairs import Pairs, dot, one_block


class Ranking:
    """Needs both classes."""

    def __init__(self, positive: Flags, score: Floats, design: Design) -> None:
        cases, controls = np.flatnonzero(positive), np.flatnonzero(~positive)
        self._cases = design[cases]
        self._own = one_block(np.arange(len(cases)), score[cases])
        self._pairs = Pairs(self._own, one_block(controls, score[controls]), len(cases), design)
        self._women = self._cases.count_women(), design[controls].count_women()

    def auc(self) -> Measure:
        return area(
            lambda draw: self._pairs.concordance(draw.once(self._cases.each), draw), *self._women
        )

    def average_precision(self) -> Measure:
        """The mean, over cases, of the precision at the case's own score."""
        among_cases = Pairs(self._own, self._own, len(self._own[0]), self._cases)

        def compute(draw: Draw) -> Floats:
            weights, found = draw.once(self._cases.each), among_cases.at_least_as_high(draw)
            flagged = found + self._pairs.at_least_as_high(draw)
            return dot(weights, found / np.maximum(flagged, 1e-300)) / weights.sum(axis=0)

        return Measure(compute, lambda p: p * (1 - p) / self._women[0], self._women[0])


def auc(positive: Flags, score: Floats, design: Design) -> Measure:
    return Ranking(positive, score, design).auc()


def area(compute: Callable[[Draw], Floats], cases: int, controls: int) -> Measure:
    """An AUC or C-index that rests on these numbers of women."""
    return Measure(compute, partial(_variance, cases, controls), min(cases, controls))


def _variance(m: int, n: int, area: float) -> float:
    """Hanley and McNeil's, in Newcombe's symmetric form (2006)."""
    spread = (1 - area) / (2 - area) + area / (1 + area)
    return area * (1 - area) * (1 + ((m + n) / 2 - 1) * spread) / (m * n)


def macro_auc(truth: Integers, probabilities: Floats, design: Design) -> Measure:
    """The mean of each class's AUC against the others."""
    return _mean([auc(truth == k, column, design) for k, column in enumerate(probabilities.T)])


def _mean(parts: Sequence[Measure]) -> Measure:
    return Measure(
        lambda draw: np.mean([part.compute(draw) for part in parts], axis=0),
        lambda area: sum(part.variance(area) for part in parts if part.variance) / len(parts) ** 2,
        min(part.support for part in parts),
    )
