"""For each row, the first of several tests that it meets."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Test: TypeAlias = NDArray[np.bool_] | pd.Series | bool


def first_that_holds(tests: Iterable[Test], size: int) -> NDArray[np.int64]:
    """Its place among `tests`, or -1. A test whose answer is unknown does not hold."""
    masks = [
        test.to_numpy(bool, na_value=False)
        if isinstance(test, pd.Series)
        else np.broadcast_to(test, size)
        for test in tests
    ]
    return np.select(masks, range(len(masks)), -1)


def texts(
    choices: Sequence[str], at: NDArray[np.int64], index: pd.Index | None = None
) -> pd.Series:
    """Blank at -1."""
    return pd.Series(pd.array(choices, dtype="string").take(at, allow_fill=True), index)


def first_text(tests: Mapping[str, Test], index: pd.Index) -> pd.Series:
    """The name of the first test that holds, or a blank."""
    return texts(list(tests), first_that_holds(tests.values(), len(index)), index)
