"""How well a score ranks cases above controls. Ties count half."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mammokit.stats.arrays import Flags, Floats, Integers, places_among, running_sum
from mammokit.stats.bootstrap import Design, Draw, Measure
from mammokit.stats.pairs import dot


class Ranking:
    """Needs both classes."""

    def __init__(self, positive: Flags, score: Floats, design: Design) -> None:
        self._positive, self._design = positive, design
        levels = np.unique(score[positive])
        self._place, self._places = places_among(levels, score), 2 * len(levels) + 1
        self._women = design[positive].count_women(), design[~positive].count_women()

    def _by_class(self, bins: Integers) -> Callable[[Draw], Floats]:
        """The weight of controls and of cases in each place's bin: [class, bin, resample]."""
        size = bins[-1] + 1
        tally = self._design.tally(bins[self._place] + size * self._positive, 2 * size)
        return lambda draw: tally(draw).reshape(2, size, -1)

    def auc(self) -> Measure:
        # Cases with no control among them share a bin, since their order changes nothing.
        has_control = np.bincount(self._place[~self._positive], minlength=self._places) > 0
        return self._auc(self._by_class(np.cumsum(has_control | np.roll(has_control, 1))))

    def auc_and_average_precision(self) -> tuple[Measure, Measure]:
        """From one tally. The second is the mean, over cases, of the precision at their scores."""
        tallied, women = self._by_class(np.arange(self._places)), self._women[0]

        def compute(draw: Draw) -> Floats:
            controls, cases = tallied(draw)[:, :0:-1]  # From the top: a gap, then a case's score.
            found = running_sum(cases[1::2])
            alarms = running_sum(controls[::2] + controls[1::2])
            return dot(cases[1::2], found / np.maximum(found + alarms, 1e-300)) / found[-1]

        return self._auc(tallied), Measure(compute, lambda p: p * (1 - p) / women, women)

    def _auc(self, tallied: Callable[[Draw], Floats]) -> Measure:
        def compute(draw: Draw) -> Floats:
            controls, cases = tallied(draw)
            below = running_sum(controls)
            return (dot(cases, below) - dot(cases, controls) / 2) / (cases.sum(axis=0) * below[-1])

        return area(compute, *self._women)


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
