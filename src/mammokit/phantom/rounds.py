"""When women come, and when in a round a cancer is diagnosed. Neither depends on the images."""

from functools import cache

import numpy as np

from mammokit.cohort.labels.settings import DAYS_IN_YEAR
from mammokit.core.vocabulary import RISK_YEARS
from mammokit.phantom.draws import Draws
from mammokit.stats.arrays import Flags, Floats, Integers

START, END = np.datetime64("2012-01-01"), np.datetime64("2023-12-31")
MOST_VISITS = 8
ROUNDS_AHEAD = 6  # No more can begin within five years of a screen.
# She is screened on elsewhere after she leaves, which only a registry sees.
ROUNDS = MOST_VISITS + ROUNDS_AHEAD
_ENTRY_DAYS = 4 * 365
_RETURNING = 0.82
_SKIPPING = 0.15  # the chance of missing a year
_SCREEN_DETECTED = 0.82
_DAYS = np.arange(3 * 365)


def _between(first: int, last: int) -> Floats:
    return ((first <= _DAYS) & (last >= _DAYS)) / (last - first + 1)


def _gaps() -> Floats:
    """The chance of each number of days between two screens."""
    late = np.maximum(_DAYS - 351, 0)
    yearly = late**0.5 * np.exp(-late / 25) * (late < 300)
    yearly /= yearly.sum()
    return (1 - _SKIPPING) * yearly + _SKIPPING * np.roll(yearly, 365)


_GAPS, _AFTER_RECALL, _IN_THE_INTERVAL = _gaps(), _between(14, 42), _between(45, 350)


def draw_days(draws: Draws) -> Integers:
    """[woman, round]: the day of each screen, from `START`."""
    gaps = draws.choice("gap", _GAPS, ROUNDS)
    gaps[:, 0] = _ENTRY_DAYS * draws.uniform("entry")
    return gaps.cumsum(axis=1)


def draw_visits(draws: Draws, days: Integers, most: int) -> Integers:
    """How many screens she will have here, unless a cancer ends them."""
    returns = draws.uniform("returns", ROUNDS - 1) < _RETURNING
    returns &= START + days[:, 1:] <= END
    return np.minimum(1 + returns.cumprod(axis=1).sum(axis=1), most)


def draw_diagnosis(draws: Draws) -> tuple[Flags, Integers]:
    """If she gets cancer: whether that round's screen finds it, and the days from the screen."""
    detected = draws.uniform("detected") < _SCREEN_DETECTED
    delays = draws.choice("delay", _AFTER_RECALL), draws.choice("delay", _IN_THE_INTERVAL)
    return detected, np.where(detected, *delays)


@cache
def diagnosed_by_year() -> Floats:
    """[round, year]: the chance that a cancer of that round ahead is diagnosed by that year."""
    chances = [_SCREEN_DETECTED * _AFTER_RECALL + (1 - _SCREEN_DETECTED) * _IN_THE_INTERVAL]
    for _ in range(ROUNDS_AHEAD - 1):
        chances.append(np.convolve(chances[-1], _GAPS))
    ends = [int(year * DAYS_IN_YEAR) + 1 for year in RISK_YEARS]
    return np.array([[each[:end].sum() for end in ends] for each in chances])
