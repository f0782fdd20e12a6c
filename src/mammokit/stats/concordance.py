"""C-indices: how often the woman whose cancer comes first has the higher risk."""

import numpy as np

from mammokit.stats import ranking
from mammokit.stats.arrays import Floats, Integers
from mammokit.stats.bootstrap import Draw, Measure
from mammokit.stats.pairs import Entries, Pairs
from mammokit.stats.survival import FollowUp


def harrell_and_uno(follow_up: FollowUp, score: Floats, horizon: int) -> tuple[Measure, Measure]:
    """With follow-up cut at `horizon`. A woman censored on the day of a cancer outlasts it."""
    time, design = follow_up.time, follow_up.design
    is_case = follow_up.event & (time <= horizon)
    cases, times = np.flatnonzero(is_case), np.unique(time[is_case])
    # A case meets every row of a higher rank. That is the rows whose rank agrees with its own
    # down to some bit, where theirs has a 1 and its own a 0: a few blocks for each bit.
    rank = np.searchsorted(times, time, "right") - is_case
    bits = (len(times) - 1).bit_length()
    rank[rank == len(times)] = 1 << bits  # Most outlast every case, and so need only one block.

    def entries(rows: Integers, places: Integers, wanted: int) -> Entries:
        at, bit = np.nonzero((rank[rows, None] >> np.arange(bits + 1)) & 1 == wanted)
        return places[at], (rank[rows[at]] >> (bit + 1)) * (bits + 1) + bit, score[rows[at]]

    everyone = np.arange(len(time))
    own, others = entries(cases, np.arange(len(cases)), 0), entries(everyone, everyone, 1)
    pairs, of_cases = Pairs(own, others, len(cases), design), design[cases]
    places = follow_up.place(time[cases])

    def uno(draw: Draw) -> Floats:
        followed = np.maximum(follow_up.curves(draw).followed[places], 1e-100)
        return pairs.concordance(draw.once(of_cases.each) / np.square(followed), draw)

    women = of_cases.count_women(), design.count_women()
    harrell = ranking.area(lambda draw: pairs.concordance(draw.once(of_cases.each), draw), *women)
    return harrell, ranking.area(uno, *women)


def mirai(follow_up: FollowUp, risks: Floats, *, lagged: bool = False) -> Measure | None:
    """Mirai's own, on whole years. `risks` is [row, year], from year 1.

    Both of a pair are scored in the later one's year, and weigh the inverse square of cancer-free
    survival then. So the same rising curve for everyone scores 0.5. It is not defined if that
    survival falls to 0.

    `lagged` is LMV-Net's form, which scores the later one a year earlier and so is inflated.
    """
    years, time = risks.shape[1], follow_up.time
    is_case = follow_up.event & (time < years)
    year = np.where(is_case, np.floor(time), np.minimum(np.floor(time), years) - 1).astype(np.intp)
    rows = np.flatnonzero(year >= 0)
    # Two blocks a year: its cases, whom only earlier ones meet, then its censored.
    block = 2 * year + ~is_case
    case, met = np.nonzero(is_case[:, None] & (block[:, None] < np.arange(2 * years)))
    if not np.isin(met, block[rows]).any():
        return None
    design, entered = follow_up.design, follow_up.design[case]
    own = np.arange(len(case)), met, risks[case, met // 2]
    pairs = Pairs(own, (rows, block[rows], risks[rows, year[rows] - lagged]), len(case), design)
    yearly = FollowUp(year[rows].astype(np.float64), is_case[rows], design[rows], range(years))

    def compute(draw: Draw) -> Floats:
        survival = yearly.curves(draw).survival[met // 2]
        return pairs.concordance(entered.each(draw) / np.square(survival), draw)

    return ranking.area(compute, entered.count_women(), design[rows].count_women())
