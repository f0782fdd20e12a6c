"""Every threshold that a score offers, and the one that meets a target."""

from dataclasses import dataclass

import numpy as np

from mammokit.stats.arrays import Flags, Floats, Integers
from mammokit.stats.bootstrap import Design

FOLDS = 5
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Curve:
    """From flagging nothing to flagging all: the weight with a score of at least each threshold."""

    thresholds: Floats
    cases: Floats
    controls: Floats

    @property
    def sensitivity(self) -> Floats:
        return self.cases / self.cases[-1]

    @property
    def fpr(self) -> Floats:
        return self.controls / self.controls[-1]

    @property
    def flag_rate(self) -> Floats:
        return (self.cases + self.controls) / (self.cases[-1] + self.controls[-1])

    @property
    def corners(self) -> Flags:
        """The points between which the ROC curve is straight."""
        cases, controls = np.diff(self.cases), np.diff(self.controls)
        return np.r_[True, cases[1:] * controls[:-1] != cases[:-1] * controls[1:], True]

    def threshold_for(self, metric: str, target: float) -> float:
        """The nearest to the target on its safe side."""
        if metric == "sensitivity":
            return float(self.thresholds[np.searchsorted(self.sensitivity, target - _ROUNDING)])
        rising, most = (
            (self.fpr, 1 - target) if metric == "specificity" else (self.flag_rate, target)
        )
        return float(self.thresholds[np.searchsorted(rising, most + _ROUNDING, "right") - 1])


class Scores:
    """Sorted once, for the curves of the whole and of each fold."""

    def __init__(self, positive: Flags, score: Floats, design: Design) -> None:
        self._positive, self._score, self._design = positive, score, design
        levels, self._level = np.unique(-score, return_inverse=True)
        self._thresholds = np.r_[np.inf, -levels]

    def curve(self, rows: Flags | bool = True) -> Curve:
        """Its thresholds are the scores of these rows alone."""
        cases, controls = (
            np.r_[0, np.bincount(self._level, self._design.weights * (own & rows))]
            for own in (self._positive, ~self._positive)
        )
        offered = np.r_[True, (cases + controls)[1:] > 0]
        return Curve(self._thresholds[offered], cases[offered].cumsum(), controls[offered].cumsum())

    def cross_fit(self, metric: str, target: float, folds: Integers) -> tuple[Flags, Floats]:
        """Each row's flag by a threshold chosen on the other folds, and those thresholds."""
        chosen = [self.curve(folds != fold).threshold_for(metric, target) for fold in range(FOLDS)]
        return self._score >= np.array(chosen)[folds], np.array(chosen)


def deal_folds(positive: Flags, design: Design, seed: int) -> Integers:
    """Each row's fold. A woman stays in one, and women with cancer are spread evenly."""
    has_cancer = np.bincount(design.women, positive, design.population) > 0
    has_rows = np.bincount(design.women, None, design.population) > 0
    order = np.lexsort(
        [np.random.default_rng(seed).random(design.population), ~has_rows, ~has_cancer]
    )
    return (np.argsort(order) % FOLDS)[design.women]
