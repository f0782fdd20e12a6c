"""Names for array types, and weighted quantiles."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Flags = NDArray[np.bool_]


def quantiles(values: Floats, weights: Floats, shares: ArrayLike) -> Floats:
    """The least value with at least each share of the weight at or below it."""
    return np.quantile(values, np.asarray(shares), weights=weights, method="inverted_cdf")
