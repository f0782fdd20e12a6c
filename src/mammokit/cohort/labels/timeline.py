"""Dated records of many women, searched for all of them at once."""

from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

# Days count from 1900. A woman's last possible day is before the next woman's first.
_ORIGIN = pd.Timestamp(1900, 1, 1)
NEVER = 2**18
_SPAN = 4 * NEVER
# Sides are bits, so that & finds a shared breast.
UNKNOWN, LEFT, RIGHT, BOTH = 0, 1, 2, 3
SIDE_BITS = {"L": LEFT, "R": RIGHT, "B": BOTH}
BREASTS = {"_left": LEFT, "_right": RIGHT}


def days(dates: pd.Series) -> Integers:
    """A missing date is never."""
    return (dates.astype("datetime64[s]") - _ORIGIN).dt.days.fillna(NEVER).to_numpy(np.int64)


def day(when: date | None) -> int:
    return NEVER if when is None else (when - _ORIGIN.date()).days


def dates(numbers: ArrayLike) -> NDArray[np.datetime64]:
    whole = np.floor(numbers).astype(np.int64)
    found = np.where(
        whole < NEVER, np.datetime64(_ORIGIN.date()) + whole, np.datetime64("NaT", "D")
    )
    return found.astype("datetime64[ns]")


def greatest(size: int, rows: ArrayLike, values: ArrayLike, none: int = -1) -> Integers:
    """The greatest of each row's values."""
    result = np.full(size, none, np.int64)
    np.maximum.at(result, np.asarray(rows), np.asarray(values, np.int64))
    return result


def least(size: int, rows: ArrayLike, values: ArrayLike, none: int = NEVER) -> Integers:
    return -greatest(size, rows, -np.asarray(values, np.int64), -none)


def any_of(size: int, rows: ArrayLike) -> Mask:
    return np.bincount(np.asarray(rows, np.int64), minlength=size) > 0


def any_side(size: int, rows: ArrayLike, sides: ArrayLike) -> Integers:
    """Each row's sides together."""
    result = np.full(size, UNKNOWN, np.int64)
    np.bitwise_or.at(result, np.asarray(rows, np.int64), np.asarray(sides, np.int64))
    return result


class Timeline:
    """Records with a `woman` and a `day`. Those of one day keep their order."""

    def __init__(self, records: pd.DataFrame) -> None:
        dated = records[records["day"] < NEVER]
        keys = (dated["woman"] * _SPAN + dated["day"]).to_numpy(np.int64)
        order = np.argsort(keys, kind="stable")
        self.records, self._keys = dated.iloc[order], keys[order]

    def _range(self, woman: Any, first: Any, last: Any) -> tuple[Integers, Integers]:
        base = np.asarray(woman, np.int64) * _SPAN
        start = np.searchsorted(self._keys, base + np.asarray(first), "left")
        stop = np.searchsorted(self._keys, base + np.asarray(last), "right")
        return start, np.maximum(start, stop)

    def has(self, woman: Any, first: Any, last: Any) -> Mask:
        """Whether each woman has a record from her day `first` to her day `last`, both included."""
        start, stop = self._range(woman, first, last)
        return stop > start

    def earliest(self, column: str, woman: Any, first: Any, last: Any, none: int) -> Integers:
        start, stop = self._range(woman, first, last)
        values = np.append(self.records[column].to_numpy(np.int64), none)
        return values[np.where(stop > start, start, -1)]

    def during(self, woman: Any, first: Any, last: Any) -> pd.DataFrame:
        """Every record in each period, with that period's place as `at`."""
        start, stop = self._range(woman, first, last)
        counts = stop - start
        at = np.repeat(np.arange(len(start)), counts)
        offsets = np.arange(len(at)) - (np.cumsum(counts) - counts)[at]
        return self.records.iloc[start[at] + offsets].reset_index(drop=True).assign(at=at)
