"""How good a predicted risk is at one horizon, with censoring allowed for."""

from functools import cached_property

import numpy as np

from mammokit.stats import ranking
from mammokit.stats.arrays import Floats
from mammokit.stats.bootstrap import Draw, Measure
from mammokit.stats.pairs import Pairs, one_block
from mammokit.stats.survival import FollowUp


class Year:
    """Cases have cancer by the horizon, and controls are followed to it or beyond without.

    Each also stands for those who were censored, by the inverse of her chance of being followed.
    """

    def __init__(self, follow_up: FollowUp, risk: Floats, horizon: int) -> None:
        self._follow_up, self._risk, self._horizon = follow_up, risk, horizon
        self._design = follow_up.design
        is_case = follow_up.event & (follow_up.time <= horizon)
        self._cases = np.flatnonzero(is_case)
        self._controls = np.flatnonzero(~is_case & (follow_up.time >= horizon))
        self._of_cases, self._times = (
            self._design[is_case],
            follow_up.place(follow_up.time[is_case]),
        )
        self.cases, self.controls = (
            self._of_cases.count_women(),
            self._design[self._controls].count_women(),
        )

    def _case_weights(self, draw: Draw) -> Floats:
        followed = self._follow_up.curves(draw)[1][self._times]
        return self._of_cases.each(draw) / np.maximum(followed, 1e-300)

    def auc(self) -> Measure:
        own = one_block(np.arange(len(self._cases)), self._risk[self._cases])
        others = one_block(self._controls, self._risk[self._controls])
        pairs = Pairs(own, others, len(self._cases), self._design)
        return ranking.area(
            lambda draw: pairs.concordance(draw.once(self._case_weights), draw),
            self.cases,
            self.controls,
        )

    def mirai_auc(self) -> Measure | None:
        """Unweighted, in whole years: a cancer exactly at the horizon is a later one."""
        time, event = self._follow_up.time, self._follow_up.event
        positive = event & (time < self._horizon)
        rows = positive | (time >= self._horizon)
        if not 0 < positive.sum() < rows.sum():
            return None
        return ranking.auc(positive[rows], self._risk[rows], self._design[rows])

    @cached_property
    def brier(self) -> Measure:
        missed = np.square(1 - self._risk[self._cases])
        alarmed = self._design[self._controls].total(np.square(self._risk[self._controls]))

        def compute(draw: Draw) -> Floats:
            _, followed, total = self._follow_up.curves(draw)
            of_cases = np.einsum("k,kr->r", missed, draw.once(self._case_weights))
            return (
                of_cases + alarmed(draw) / followed[self._follow_up.place(self._horizon)]
            ) / total

        return Measure(compute, None, self.cases)

    def ipa(self) -> Measure:
        """The Brier score's gain over giving everyone the group's own risk."""
        brier = self.brier.compute

        def compute(draw: Draw) -> Floats:
            risk = self._follow_up.risk(self._horizon, draw)
            return 1 - brier(draw) / (risk * (1 - risk))

        return Measure(compute, None, self.cases, lowest=-np.inf)

    def observed_over_expected(self) -> Measure:
        expected = self._design.total(self._risk)

        def compute(draw: Draw) -> Floats:
            total = self._follow_up.curves(draw)[2]
            return self._follow_up.risk(self._horizon, draw) * total / expected(draw)

        return Measure(compute, None, self.cases, highest=np.inf, is_ratio=True)

    def net_benefit(self, threshold: float) -> Measure | None:
        """Cancers found per woman, less false alarms at the threshold's odds."""
        whole, rows = self._follow_up, self._risk >= threshold
        if rows.any() and whole.time[rows].max() < self._horizon and not whole.event[rows].all():
            return None
        flagged = FollowUp(whole.time[rows], whole.event[rows], self._design[rows], [self._horizon])

        def compute(draw: Draw) -> Floats:
            share = flagged.curves(draw)[2] / whole.curves(draw)[2]
            return share * benefit(flagged.risk(self._horizon, draw), threshold)

        return Measure(compute, None, self.cases, lowest=-np.inf)


def benefit(risk: Floats, threshold: float | Floats) -> Floats:
    """The net benefit of flagging all of a group that has this risk."""
    return risk - (1 - risk) * threshold / (1 - threshold)
