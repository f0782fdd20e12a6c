"""Kaplan-Meier curves of cancer and of censoring, for every resample at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mammokit.stats.arrays import Flags, Floats, Integers, running_sum
from mammokit.stats.bootstrap import Design, Draw


class Curves(NamedTuple):
    survival: Floats  # [time, resample]
    followed: Floats  # the chance of not being censored before that time
    total: Floats  # each resample's weight


class FollowUp:
    """Where a cancer and a censoring share a time, the cancer comes first."""

    def __init__(
        self, time: Floats, event: Flags, design: Design, horizons: Sequence[float]
    ) -> None:
        self.time, self.event, self.design = time, event, design
        # Between these only censoring happens, and its product telescopes: finer times add nothing.
        self.times = np.union1d(time[event & (time <= max(horizons))], horizons)
        last = np.searchsorted(self.times, time, "right") - 1
        is_case = event & (time <= self.times[-1])
        # The bins alternate: those censored before a time, then its cancers.
        self._tally = design.tally(2 * last + 2 - is_case, 2 * len(self.times) + 1)

    def place(self, time: Floats | float) -> Integers:
        return np.searchsorted(self.times, time)

    def curves(self, draw: Draw) -> Curves:
        return draw.once(self._curves)

    def _curves(self, draw: Draw) -> Curves:
        remaining = running_sum(self._tally(draw)[::-1])[::-1]
        before, after = remaining[:-1], remaining[1:]
        staying = np.divide(after, before, np.ones(after.shape), where=before > 0)
        return Curves(staying[1::2].cumprod(axis=0), staying[::2].cumprod(axis=0), remaining[0])

    def risk(self, horizon: float, draw: Draw) -> Floats:
        return 1 - self.curves(draw).survival[self.place(horizon)]


def kaplan_meier(time: Floats, event: Flags, weights: Floats, times: Sequence[float]) -> Floats:
    """The risk by each of `times`. It is unknown once nobody is followed any longer."""
    design = Design(np.zeros(len(time), np.intp), weights, 1)
    follow_up = FollowUp(time, event, design, times)
    at = np.array(times)
    risk = 1 - follow_up.curves(Draw.of_everyone(1)).survival[follow_up.place(at), 0]
    return np.where((at <= time.max()) | (risk == 1), risk, np.nan)
