"""Simulated women, their true density, and the two sites that image and read them."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from mammokit.core.vocabulary import DENSITIES

# On the scale of a standard normal: 10% A, 42% B, 38% C and 10% D, as in US screening.
TRUE_THRESHOLDS = (-1.28, 0.05, 1.28)


@dataclass(frozen=True)
class Site:
    name: str
    device: str
    thresholds: tuple[float, float, float]  # where its readers draw the lines
    reader_noise: float
    gamma: float
    noise: float
    inverted: bool  # stores MONOCHROME1


SITES = (
    Site("north", "Phantom N", TRUE_THRESHOLDS, 0.2, gamma=1.0, noise=0.01, inverted=False),
    # Like the density paper's second site, it calls more breasts A and more D.
    Site("south", "Phantom S", (-0.7, 0.25, 0.95), 0.15, gamma=0.85, noise=0.02, inverted=True),
)


@dataclass(frozen=True)
class Woman:
    seed: int
    number: int
    site: Site
    age: int
    day: date
    denseness: float  # a standard normal in the population
    reading: str  # her radiologist's category

    @property
    def patient_id(self) -> str:
        return f"PH{self.seed}-{self.number:06d}"

    @property
    def accession(self) -> str:
        return f"{self.seed}-{self.number:06d}"

    @property
    def density(self) -> str:
        return DENSITIES[np.searchsorted(TRUE_THRESHOLDS, self.denseness)]

    @property
    def dense_share(self) -> float:
        """The share of the breast's area that is fibroglandular."""
        return float(0.85 / (1 + np.exp(0.35 - 1.25 * self.denseness)))

    def random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.number, 1, *stream])


def draw_woman(seed: int, number: int) -> Woman:
    """She depends on the seed and her number alone, not on how many others there are."""
    random = np.random.default_rng([seed, number])
    site = SITES[number % len(SITES)]
    age = int(random.integers(40, 80))
    denseness = -0.35 * (age - 59.5) / 11.5 + np.sqrt(1 - 0.35**2) * random.normal()
    perceived = denseness + site.reader_noise * random.normal()
    day = date(2020, 1, 1) + timedelta(int(random.integers(730)))
    reading = DENSITIES[np.searchsorted(site.thresholds, perceived)]
    return Woman(seed, number, site, age, day, float(denseness), reading)
