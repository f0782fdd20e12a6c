"""All that decides one image, and how the breast lies on the detector."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from mammokit.core.vocabulary import SIDES, STANDARD_VIEWS
from mammokit.imaging.frame import Pixels, Size
from mammokit.stats.arrays import Floats

# The terms of a deformation, in rows and columns as shares of the image, and each one's SD.
TERMS = ("1", "r", "c", "rr", "rc", "cc")
_SPREAD = np.array(
    [[0.018, 0.025, 0.035, 0.03, 0.04, 0.03], [0.012, 0.03, 0.025, 0.04, 0.04, 0.02]]
)
_MISPLACED = 0.22  # of the image's height


@dataclass(frozen=True)
class Exposure:
    seed: int
    woman: int
    side: str = "L"
    view: str = "CC"
    kind: str = "ffdm"
    visit: int = 0
    rejected: bool = False  # It is badly placed, and taken again.
    denseness: float = 0
    lesion: int = 0  # its stage
    patch: float = 0
    vendor: str = "Phantom N"
    # The rest is for the header.
    path: str = ""
    patient_id: str = ""
    exam_id: str = ""
    site: str = ""
    age: int = 0
    date: date = date.min

    @property
    def place(self) -> tuple[int, int]:
        return SIDES.index(self.side), STANDARD_VIEWS.index(self.view)

    def random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.woman, *stream, len(stream)])

    def deformation(self) -> Floats:
        """[axis, term]. FFDM and synthetic 2D come from one compression, and share it."""
        random = self.random(3, *self.place, self.visit, self.rejected)
        coefficients = _SPREAD * random.normal(size=_SPREAD.shape).clip(-2.5, 2.5)
        coefficients[0, 0] += _MISPLACED * self.rejected
        return coefficients.round(5)


def tissue_at(deformation: Floats, size: Size) -> tuple[Pixels, Pixels]:
    """For each pixel, the row and column of the resting breast that it shows, chest wall left."""
    rows, columns = ((np.arange(n, dtype=np.float32) + 0.5) / n for n in size)
    r, c = rows[:, None] - 0.5, columns[None]
    down, across = (
        (k[0] + k[1] * r + k[3] * r * r) + (k[2] * c + k[5] * c * c) + k[4] * r * c
        for k in deformation.astype(np.float32)
    )
    return (rows[:, None] + down) * size[0] - 0.5, (columns + across) * size[1] - 0.5
