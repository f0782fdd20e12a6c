"""One view of one breast, as thickness and tissue, with the chest wall on the left."""

from dataclasses import dataclass

import cv2
import numpy as np

from mammokit.core.vocabulary import SIDES, STANDARD_VIEWS
from mammokit.imaging.frame import Pixels, Size
from mammokit.phantom.population import Woman


@dataclass(frozen=True)
class Projection:
    """Maps from 0 to 1."""

    thickness: Pixels
    glandular: Pixels
    strands: Pixels
    muscle: Pixels


def project(woman: Woman, side: str, view: str, size: Size) -> Projection:
    build = woman.random(0)
    depth, half_height = build.uniform(0.58, 0.85), build.uniform(0.34, 0.44)
    random = woman.random(1, SIDES.index(side), STANDARD_VIEWS.index(view))
    y, x = np.meshgrid(*(np.linspace(0, 1, n, dtype=np.float32) for n in size), indexing="ij")

    centre = 0.5 + random.normal(0, 0.015)
    muscle = np.zeros(size, np.float32)
    if view == "MLO":
        centre += 0.05
        muscle = np.clip(
            (1 - x / random.uniform(0.22, 0.32) - y / random.uniform(0.5, 0.62)) * 9, 0, 1
        )
    across, down = x / (depth * random.uniform(0.96, 1.04)), (y - centre) / half_height
    if view == "MLO":  # The breast sags, and its upper edge runs on into the axilla.
        down = down - 0.2 * across
        down = np.where(down < 0, down / (1 + 1.4 * np.exp(-((across / 0.42) ** 2))), down * 1.1)
    radius = np.hypot(across, down)
    nipple = np.hypot((across - 1) / 0.045, down / 0.06) < 1
    thickness = np.maximum(np.sqrt(np.clip((1 - radius) / 0.16, 0, 1)), 0.45 * nipple)

    # Gland is likeliest behind the nipple; the woman's share decides how far it spreads.
    tendency = _texture(random, size, (5, 11, 24, 52), 0.6) - 2.4 * np.hypot(across - 0.6, down)
    inside = (radius < 0.93) & (muscle == 0)
    share = np.clip(woman.dense_share * random.normal(1, 0.06), 0.005, 0.95)
    threshold = np.quantile(tendency[inside], 1 - share)
    glandular = np.clip(0.5 + 1.1 * (tendency - threshold), 0, 1) * (1 - muscle)
    glandular *= np.clip((0.96 - radius) / 0.08, 0, 1)
    strands = np.exp(-((_texture(random, size, (12, 26), 0.7) / 0.12) ** 2))
    return Projection(
        *(np.asarray(each, np.float32) for each in (thickness, glandular, strands, muscle))
    )


def _texture(
    random: np.random.Generator, size: Size, cells: tuple[int, ...], decay: float
) -> Pixels:
    """Smooth noise of unit variance, stretched toward the nipple, alike at any image size."""
    weights = decay ** np.arange(len(cells))
    layers = (
        cv2.resize(random.normal(size=(2 * n, n)), size[::-1], interpolation=cv2.INTER_CUBIC)
        for n in cells
    )
    total = np.tensordot(weights, list(layers), axes=1) / np.linalg.norm(weights)
    return total.astype(np.float32)
