"""How good a predicted risk is at one horizon, with censoring allowed for."""

from functools import cached_property

import numpy as np

from mammokit.stats import ranking
from mammokit.stats.arrays import Flags, Floats
from mammokit.stats.bootstrap import Draw, Measure
from mammokit.stats.pairs import Pairs, one_block
from mammokit.stats.survival import FollowUp, kaplan_meier


class Year:
    """Cases have cancer by the horizon, and controls are followed to it or beyond without.

    Each also stands for those who were censored, by the inverse of her chance of being followed.
    """

    def __init__(self, follow_up: FollowUp, risk: Floats, horizon: int) -> None:
        self.follow_up, self.risk, self.horizon = follow_up, risk, horizon
        self._design = follow_up.design
        self.is_case = follow_up.event & (follow_up.time <= horizon)
        self._cases = np.flatnonzero(self.is_case)
        self._controls = np.flatnonzero(~self.is_case & (follow_up.time >= horizon))
        self._of_cases = self._design[self._cases]
        self._times = follow_up.place(follow_up.time[self._cases])
        self.cases = self._of_cases.count_women()
        self.controls = self._design[self._controls].count_women()

    def _case_weights(self, draw: Draw) -> Floats:
        followed = self.follow_up.curves(draw).followed[self._times]
        return self._of_cases.each(draw) / np.maximum(followed, 1e-300)

    def auc(self) -> Measure:
        own = one_block(np.arange(len(self._cases)), self.risk[self._cases])
        others = one_block(self._controls, self.risk[self._controls])
        pairs = Pairs(own, others, len(self._cases), self._design)
        return ranking.area(
            lambda draw: pairs.concordance(draw.once(self._case_weights), draw),
            self.cases,
            self.controls,
        )

    def mirai_auc(self) -> Measure | None:
        """Unweighted, in whole years: a cancer exactly at the horizon is a later one."""
        time, event = self.follow_up.time, self.follow_up.event
        return self._plain_auc(event & (time < self.horizon), time >= self.horizon)

    def dbt_auc(self, last: int) -> Measure | None:
        """Unweighted, and without the controls who have cancer by the `last` year."""
        time, event = self.follow_up.time, self.follow_up.event
        return self._plain_auc(self.is_case, (time >= self.horizon) & ~(event & (time <= last)))

    def _plain_auc(self, positive: Flags, negative: Flags) -> Measure | None:
        rows = positive | negative
        if not 0 < positive.sum() < rows.sum():
            return None
        return ranking.auc(positive[rows], self.risk[rows], self._design[rows])

    @cached_property
    def brier(self) -> Measure:
        missed = np.square(1 - self.risk[self._cases])
        alarmed = self._design[self._controls].total(np.square(self.risk[self._controls]))

        def compute(draw: Draw) -> Floats:
            curves = self.follow_up.curves(draw)
            of_cases = np.einsum("k,kr->r", missed, draw.once(self._case_weights))
            of_controls = alarmed(draw) / curves.followed[self.follow_up.place(self.horizon)]
            return (of_cases + of_controls) / curves.total

        return Measure(compute, None, min(self.cases, self.controls))

    def ipa(self) -> Measure:
        """The Brier score's gain over giving everyone the group's own risk."""
        brier = self.brier.compute

        def compute(draw: Draw) -> Floats:
            risk = self.follow_up.risk(self.horizon, draw)
            return 1 - brier(draw) / (risk * (1 - risk))

        return Measure(compute, None, self.brier.support, lowest=-np.inf)

    def observed_over_expected(self) -> Measure:
        expected = self._design.total(self.risk)

        def compute(draw: Draw) -> Floats:
            total = self.follow_up.curves(draw).total
            return self.follow_up.risk(self.horizon, draw) * total / expected(draw)

        return Measure(compute, None, self.cases, highest=np.inf, is_ratio=True)

    def net_benefit(self, threshold: float) -> Measure | None:
        """Cancers found per woman, less false alarms at the threshold's odds."""
        whole, rows = self.follow_up, self.risk >= threshold
        time, event, design = whole.time[rows], whole.event[rows], self._design[rows]
        if rows.any() and np.isnan(kaplan_meier(time, event, design.weights, [self.horizon])[0]):
            return None
        flagged = FollowUp(time, event, design, [self.horizon])

        def compute(draw: Draw) -> Floats:
            share = flagged.curves(draw).total / whole.curves(draw).total
            return share * benefit(flagged.risk(self.horizon, draw), threshold)

        # Resamples cannot show the cancers that a few flagged women happened not to have.
        found = self._design[rows & self.is_case].count_women()
        return Measure(compute, None, found, lowest=-np.inf)


def benefit(risk: Floats, threshold: float | Floats) -> Floats:
    """The net benefit of flagging all of a group that has this risk."""
    return risk - (1 - risk) * threshold / (1 - threshold)
