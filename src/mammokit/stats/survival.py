"""Kaplan-Meier curves of cancer and of censoring, for every resample at once."""

from collections.abc import Sequence

import numpy as np

from mammokit.stats.arrays import Flags, Floats, Integers
from mammokit.stats.bootstrap import Design, Draw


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
        self._tally = design.tally(2 * last + 2 - is_case, 2 * len(self.times) + 1)

    def place(self, time: Floats | float) -> Integers:
        return np.searchsorted(self.times, time)

    def curves(self, draw: Draw) -> tuple[Floats, Floats, Floats]:
        return draw.once(self._curves)

    def _curves(self, draw: Draw) -> tuple[Floats, Floats, Floats]:
        """Survival at each time, the chance of being followed until it, and the total weight."""
        leaving = self._tally(draw)
        remaining: Floats = np.cumsum(leaving[::-1], axis=0)[::-1]
        staying: Floats = np.divide(
            remaining[1:], remaining[:-1], np.ones_like(remaining[1:]), where=remaining[:-1] > 0
        )
        return np.cumprod(staying[1::2], axis=0), np.cumprod(staying[::2], axis=0), remaining[0]

    def risk(self, horizon: float, draw: Draw) -> Floats:
        return 1 - self.curves(draw)[0][self.place(horizon)]


def kaplan_meier(time: Floats, event: Flags, weights: Floats, times: Sequence[float]) -> Floats:
    """The risk by each of `times`. It is unknown once nobody is followed any longer."""
    design = Design(np.zeros(len(time), np.intp), weights, 1)
    follow_up = FollowUp(time, event, design, times)
    risk = 1 - follow_up.curves(Draw.of_everyone(1))[0][follow_up.place(np.array(times)), 0]
    return np.where((np.array(times) <= time.max()) | (risk == 1), risk, np.nan)
