"""Random numbers by name, one row per woman."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike

from mammokit.stats.arrays import Floats, Integers


@dataclass(frozen=True)
class Draws:
    """Each name has a stream of its own, so a woman's row depends on the seed and her number."""

    seed: int
    women: Integers  # their numbers, ascending

    def uniform(self, name: str, *shape: int) -> Floats:
        return self._stream(name).random((self.women[-1] + 1, *shape))[self.women]

    def normal(self, name: str, *shape: int) -> Floats:
        return self._stream(name).standard_normal((self.women[-1] + 1, *shape))[self.women]

    def choice(self, name: str, chances: ArrayLike, *shape: int) -> Integers:
        """`chances` is [choice], or [woman, choice]."""
        ends, drawn = np.cumsum(chances, axis=-1)[..., :-1], self.uniform(name, *shape)
        if ends.ndim == 1:
            return np.searchsorted(ends, drawn, "right")
        return (drawn[:, None] >= ends).sum(axis=1)

    def _stream(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, crc32(name.encode())])
