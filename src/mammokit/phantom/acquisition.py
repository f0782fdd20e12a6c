"""How a vendor's machine turns a breast into an FFDM or a synthetic 2D image."""

from typing import NamedTuple

import cv2
import numpy as np

from mammokit.core.vocabulary import KINDS
from mammokit.imaging.frame import Pixels, Size
from mammokit.phantom.anatomy import Anatomy, anatomy_of
from mammokit.phantom.exposure import Exposure, tissue_at
from mammokit.phantom.population import VENDORS, dense_share

Box = tuple[int, ...]  # x, y, width and height


class Image(NamedTuple):
    pixels: Pixels  # from 0 to 1, hung as radiologists hang it, with the view's label burned in
    box: Box | None  # the lesion's, if it is in view


class Compression:
    """A breast as it lies on the detector, and what the machine makes of its tissue."""

    def __init__(self, exposure: Exposure, size: Size, breast: Anatomy) -> None:
        self._exposure, self._breast, self._size = exposure, breast, size
        visit = *exposure.place, exposure.visit, exposure.rejected
        rows, columns = tissue_at(exposure.deformation(), size)
        if exposure.side == "R":
            rows, columns = rows[:, ::-1].copy(), columns[:, ::-1].copy()
        self._places = columns, rows
        self._share = dense_share(exposure.denseness) * exposure.random(4, *visit).normal(1, 0.03)
        self._random = exposure.random(5, *visit, KINDS.index(exposure.kind))
        self._gain: float | None = None

    @property
    def glandular(self) -> Pixels:
        return self._breast.glandular(float(np.clip(self._share, 0.005, 0.95)))

    def placed(self, resting: Pixels) -> Pixels:
        moved = cv2.remap(resting, *self._places, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        return np.asarray(moved, np.float32)

    def box(self) -> Box | None:
        if not self._exposure.lesion:
            return None
        shown = self.placed(self._breast.lesion(self._exposure.lesion)) > 0.5
        return tuple(cv2.boundingRect(shown.view(np.uint8))) if shown.any() else None

    def exposed(self, tissue: Pixels) -> Pixels:
        """Each call has its own noise, and all have one gain."""
        vendor, image = VENDORS[self._exposure.vendor], self.placed(tissue * self._breast.thickness)
        noise = vendor.noise * self._random.standard_normal(self._size, np.float32) * (image > 0)
        self._gain = self._gain or self._random.normal(1, 0.04)
        return (np.clip(image * self._gain, 0, 1) ** vendor.gamma + noise).clip(0, 1)


def acquire(exposure: Exposure, size: Size, breast: Anatomy | None = None) -> Image:
    """Give `breast` to reuse one view's anatomy between its visits and kinds."""
    breast = breast or anatomy_of(exposure, size)
    compression = Compression(exposure, size, breast)
    glandular, strands = compression.glandular, 0.06 * breast.strands
    if exposure.kind == "synthetic":  # Sharper in detail, flatter in the large: it looks fattier.
        broad = cv2.GaussianBlur(glandular, (0, 0), size[0] / 50)
        glandular, strands = 1.15 * glandular - 0.4 * broad, 1.6 * strands
    tissue = 0.26 + 0.32 * glandular + strands + 0.4 * breast.muscle
    tissue += 0.24 * exposure.patch * breast.patch
    tissue = np.maximum(tissue, breast.calcifications)
    if exposure.lesion:
        tissue += breast.lesion(exposure.lesion) * 0.62 * (1 - tissue)
    return Image(np.maximum(compression.exposed(tissue), _label(exposure, size)), compression.box())


def _label(exposure: Exposure, size: Size) -> Pixels:
    label, text = np.zeros(size, np.uint8), exposure.side + exposure.view
    corner = (int(size[1] * (0.72 if exposure.side == "L" else 0.04)), int(size[0] * 0.07))
    cv2.putText(label, text, corner, cv2.FONT_HERSHEY_SIMPLEX, size[1] / 450, (255,))
    return np.divide(label, label.max(), dtype=np.float32)
