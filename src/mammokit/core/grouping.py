"""Summaries of coded values by group, which pandas is slow to make of text."""

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.intp]


def code_range(codes: Codes, groups: Codes) -> tuple[Codes, Codes]:
    """Each group's least and greatest code. Blanks are -1, and count only if it has no other."""
    greatest = np.full(groups.max(initial=-1) + 1, -1)
    np.maximum.at(greatest, groups, codes)
    least = greatest.copy()
    np.minimum.at(least, groups[codes >= 0], codes[codes >= 0])
    return least, greatest
