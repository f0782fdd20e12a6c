"""One view of one breast at rest, chest wall on the left. All of it lasts from visit to visit."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from mammokit.imaging.frame import Pixels, Size
from mammokit.phantom.exposure import Exposure

# As shares of the image's height.
LESION_RADII = (0.024, 0.032, 0.042)
_PATCH_RADIUS = 0.085


@dataclass(frozen=True)
class Anatomy:
    """Maps from 0 to 1, but for `tendency`, and `to_lesion`, which is a distance."""

    thickness: Pixels
    muscle: Pixels
    strands: Pixels
    calcifications: Pixels  # benign, and brighter than any lesion
    patch: Pixels
    to_lesion: Pixels
    tendency: Pixels  # to be glandular
    room: Pixels  # for gland
    ranked: Pixels  # `tendency` within the breast, ascending

    def glandular(self, share: float) -> Pixels:
        threshold = self.ranked[int((1 - share) * len(self.ranked))]
        return np.clip(0.5 + 1.1 * (self.tendency - threshold), 0, 1) * self.room

    def lesion(self, stage: int) -> Pixels:
        edge = (LESION_RADII[stage - 1] - self.to_lesion) / 0.008
        return np.clip(0.5 + edge, 0, 1)


def anatomy_of(breast: Exposure, size: Size) -> Anatomy:
    """It depends only on the seed, the woman, the side and the view."""
    build, random = breast.random(0), breast.random(1, *breast.place)
    depth = build.uniform(0.58, 0.85) * random.uniform(0.97, 1.03)
    half_height, oblique = build.uniform(0.34, 0.42), breast.view == "MLO"
    centre = 0.55 if oblique else 0.5
    y, x = np.meshgrid(*((np.arange(n, dtype="f") + 0.5) / n for n in size), indexing="ij")

    def stretch(across: Any) -> Any:  # An MLO's upper edge runs on into the axilla.
        return 1 + 1.4 * np.exp(-np.square(across / 0.42), dtype=np.float32)

    across, down = x / depth, (y - centre) / half_height
    muscle = np.zeros(size, np.float32)
    if oblique:
        slope = x / random.uniform(0.22, 0.32) + y / random.uniform(0.5, 0.62)
        muscle = np.clip((1 - slope) * 9, 0, 1)
        down = down - 0.2 * across  # The breast sags.
        down = np.where(down < 0, down / stretch(across), down * 1.1)
    radius = np.hypot(across, down)
    nipple = np.hypot((across - 1) / 0.045, down / 0.06) < 1

    def offsets(which: int) -> tuple[Pixels, Pixels]:
        """From one point in the breast, as this view projects it, in image heights."""
        forward, reach, turn = breast.random(2, breast.place[0], which).random(3).tolist()
        forward = 0.35 + 0.35 * forward
        aside = 0.5 * reach**0.5 * float(np.cos(2 * np.pi * turn - oblique * np.pi / 4))
        if oblique:
            aside = (aside * float(stretch(forward)) if aside < 0 else aside / 1.1) + 0.2 * forward
        return y - (centre + aside * half_height), (x - forward * depth) * (size[1] / size[0])

    rows, columns = offsets(0)
    spicules = np.cos(7 * np.arctan2(rows, columns) + random.uniform(0, 7))
    to_patch = np.hypot(*offsets(1)) / _PATCH_RADIUS + 0.12 * texture(random, size, (9,), 1)
    to_calcification = np.min([np.hypot(*offsets(which)) for which in (2, 3)], axis=0)
    # Gland is likeliest behind the nipple; the woman's share decides how far it spreads.
    tendency = texture(random, size, (5, 11, 24, 52), 0.6) - 2.4 * np.hypot(across - 0.6, down)
    return Anatomy(
        thickness=np.maximum(
            np.sqrt(np.clip((1 - radius) / 0.16, 0, 1)), np.float32(0.45) * nipple
        ),
        muscle=muscle,
        strands=np.exp(-((texture(random, size, (12, 26), 0.7) / 0.12) ** 2)) * (1 - muscle),
        calcifications=np.clip(1.5 - to_calcification / 0.006, 0, 1),
        patch=np.clip(1.6 * (1.15 - to_patch), 0, 1),
        to_lesion=np.hypot(rows, columns) / (1 + 0.12 * spicules),
        tendency=np.asarray(tendency, np.float32),
        room=(1 - muscle) * np.clip((0.96 - radius) / 0.08, 0, 1),
        ranked=np.sort(tendency[(radius < 0.93) & (muscle == 0)]),
    )


def texture(
    random: np.random.Generator, size: Size, cells: tuple[int, ...], decay: float
) -> Pixels:
    """Smooth noise of unit variance, stretched toward the nipple, alike at any image size."""
    weights = decay ** np.arange(len(cells))
    total = np.zeros(size, np.float32)
    for count, weight in zip(cells, (weights / np.linalg.norm(weights)).tolist(), strict=True):
        coarse = weight * random.standard_normal((2 * count, count), np.float32)
        total += cv2.resize(coarse, size[::-1], interpolation=cv2.INTER_CUBIC)
    return total
