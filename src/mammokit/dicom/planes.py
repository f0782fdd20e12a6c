"""Where a slice lies. Reading headers needs this, so it imports nothing slow."""

from collections.abc import Sequence

# In mm, and as a multiple of the smallest step.
LEAST_STEP, LONGEST_STEP = 1e-3, 1.5
UNPLACED = "broken volume: its slices have no position or number"
REPEATED = "broken volume: two slices are in one place"
MISSING = "broken volume: slices are missing"


def depth(position: Sequence[float], cosines: Sequence[float]) -> float | None:
    """Along the plane's normal: towards her head or, in a lateral view, towards her left.

    So it is the same however the slice is mirrored.
    """
    if len(position) != 3 or len(cosines) != 6:
        return None
    (x, y, z), (a, b, c, d, e, f) = position, cosines
    left, back, up = b * f - c * e, c * d - a * f, a * e - b * d
    sign = -1 if (up if abs(up) > 0.1 else left) < 0 else 1
    return sign * (x * left + y * back + z * up)
