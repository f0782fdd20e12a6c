"""Names for array types, and small functions of arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Flags = NDArray[np.bool_]


def quantiles(values: Floats, weights: Floats, shares: ArrayLike) -> Floats:
    """The least value with at least each share of the weight at or below it."""
    return np.quantile(values, np.asarray(shares), weights=weights, method="inverted_cdf")


def running_sum(values: Floats) -> Floats:
    """Down the rows. As complex numbers, two columns take the time of one."""
    sums, even = np.empty(values.shape), values.shape[1] // 2 * 2
    np.cumsum(values[:, :even].view(complex), axis=0, out=sums[:, :even].view(complex))
    np.cumsum(values[:, even:], axis=0, out=sums[:, even:])
    return sums


def places_among(levels: NDArray[Any], values: NDArray[Any]) -> Integers:
    """Odd places are the sorted `levels` themselves, and even ones the gaps around them."""
    at = np.searchsorted(levels, values)
    return 2 * at + (np.append(levels, np.nan)[at] == values)
