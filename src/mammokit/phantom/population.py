"""Simulated women, and the two sites and three vendors that image and read them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mammokit.phantom.draws import Draws
from mammokit.stats.arrays import Floats

# On the scale of a standard normal: 10% A, 42% B, 38% C and 10% D, as in US screening.
TRUE_THRESHOLDS = (-1.28, 0.05, 1.28)
RACES = {"White": 0.45, "Black": 0.42, "Asian": 0.08, "Other": 0.05}


@dataclass(frozen=True)
class Vendor:
    gamma: float
    noise: float
    inverted: bool  # stores MONOCHROME1


@dataclass(frozen=True)
class Site:
    vendor: str
    thresholds: tuple[float, float, float]  # where its readers draw the lines
    reader_noise: float


VENDORS = {
    "Phantom N": Vendor(gamma=1.0, noise=0.01, inverted=False),
    "Phantom S": Vendor(gamma=0.85, noise=0.02, inverted=True),
    "Phantom V": Vendor(gamma=0.93, noise=0.015, inverted=False),
}
VAN, VAN_SHARE = "Phantom V", 0.15  # It serves both sites, so a woman's vendor can change.
SITES = {
    "north": Site("Phantom N", TRUE_THRESHOLDS, 0.2),
    # Like the density paper's second site, it calls more breasts A and more D.
    "south": Site("Phantom S", (-0.7, 0.25, 0.95), 0.15),
}


def dense_share(denseness: ArrayLike) -> Floats:
    """The share of a breast's area that is fibroglandular."""
    return 0.85 / (1 + np.exp(0.35 - 1.25 * np.asarray(denseness)))


def women_of(site: str | None, women: int, seed: int) -> Draws:
    """Women alternate between the sites, so one site's are every other number."""
    numbers = np.arange(women)
    return Draws(seed, numbers * len(SITES) + list(SITES).index(site) if site else numbers)


def draw_women(draws: Draws) -> pd.DataFrame:
    """As they are at their first visit. `denseness` and `imbalance` are standard normals."""
    age = 40 + 38 * draws.uniform("age")
    numbers = pd.Series(draws.women).astype("string").str.zfill(6)
    return pd.DataFrame(
        {
            "woman": draws.women,
            "patient_id": f"PH{draws.seed}-" + numbers,
            "site": pd.Series(list(SITES)).array[draws.women % len(SITES)],
            "age": age,
            "race": pd.Series(list(RACES)).array[draws.choice("race", list(RACES.values()))],
            "hispanic": draws.uniform("ethnicity") < 0.07,
            "denseness": 0.35 * (59 - age) / 11 + np.sqrt(1 - 0.35**2) * draws.normal("denseness"),
            "imbalance": draws.normal("imbalance"),  # positive if the left breast is the denser
        }
    )
