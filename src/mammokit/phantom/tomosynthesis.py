"""A breast as a stack of slices. Each structure is sharp at its own depth, and a blur elsewhere."""

from collections.abc import Iterator

import cv2
import numpy as np

from mammokit.imaging.frame import Pixels, Size
from mammokit.phantom.acquisition import Compression
from mammokit.phantom.anatomy import Anatomy, texture
from mammokit.phantom.exposure import Exposure

# Depths run from 0 to 1 through the breast. These are the SDs of how far each stays in focus.
_GLAND, _PATCH, _LESION, _CALCIFICATION = 0.3, 0.25, 0.12, 0.06
_GHOST = 0.15  # the share of a lesion's contrast that is smeared through the other slices


def usual_slices(height: int) -> int:
    return int(np.clip(height // 20, 6, 70))


def _depths(exposure: Exposure, slices: int) -> list[float]:
    """Of the lesion, the patch and the calcifications: each on a slice, the same at every visit."""
    drawn = exposure.random(6, *exposure.place).uniform(0.2, 0.8, 3)
    return ((np.floor(drawn * slices) + 0.5) / slices).tolist()


def lesion_slice(exposure: Exposure, slices: int) -> int:
    return int(_depths(exposure, slices)[0] * slices)


def reconstruct(exposure: Exposure, size: Size, breast: Anatomy, slices: int) -> Iterator[Pixels]:
    """From the detector upwards."""
    compression = Compression(exposure, size, breast)
    fine = 0.32 * compression.glandular + 0.08 * breast.strands
    blurred = cv2.GaussianBlur(fine, (0, 0), size[0] / 40)
    layers = 0.5 + 0.25 * texture(exposure.random(7, *exposure.place), size, (3, 7), 0.7)
    base, detail = 0.26 + blurred + 0.4 * breast.muscle, 1.2 * (fine - blurred)
    of_lesion, of_patch, of_calcifications = _depths(exposure, slices)
    if exposure.lesion:
        lesion = breast.lesion(exposure.lesion)
        ghost = _GHOST * cv2.GaussianBlur(lesion, (0, 0), size[0] / 40)
    for depth in ((np.arange(slices) + 0.5) / slices).tolist():
        tissue = base + detail * _focus(depth - layers, _GLAND)
        tissue += 0.24 * exposure.patch * breast.patch * _focus(depth - of_patch, _PATCH)
        sharp = _focus(depth - of_calcifications, _CALCIFICATION)
        tissue = np.maximum(tissue, breast.calcifications * sharp)
        if exposure.lesion:
            sharp = _focus(depth - of_lesion, _LESION)
            tissue += (sharp * lesion + (1 - sharp) * ghost) * 0.62 * (1 - tissue)
        yield compression.exposed(tissue)


def _focus(distance: Pixels | float, reach: float) -> Pixels:
    return np.exp(-np.square(distance / reach, dtype=np.float32) / 2)
