"""How a vendor's machine turns a breast into an FFDM or a synthetic 2D image."""

from typing import NamedTuple

import cv2
import numpy as np

from mammokit.core.vocabulary import KINDS
from mammokit.imaging.frame import Pixels, Size
from mammokit.phantom.anatomy import Anatomy, anatomy_of
from mammokit.phantom.exposure import Exposure, tissue_at
from mammokit.phantom.population import VENDORS, dense_share


class Image(NamedTuple):
    pixels: Pixels  # from 0 to 1, hung as radiologists hang it, with the view's label burned in
    box: tuple[int, ...] | None  # x, y, width and height of the lesion, if it is in view


def acquire(exposure: Exposure, size: Size, breast: Anatomy | None = None) -> Image:
    """Give `breast` to reuse one view's anatomy between its visits and kinds."""
    breast, vendor = breast or anatomy_of(exposure, size), VENDORS[exposure.vendor]
    visit = *exposure.place, exposure.visit, exposure.rejected
    rows, columns = tissue_at(exposure.deformation(), size)
    if exposure.side == "R":
        rows, columns = rows[:, ::-1].copy(), columns[:, ::-1].copy()

    def placed(resting: Pixels) -> Pixels:
        moved = cv2.remap(resting, columns, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        return np.asarray(moved, np.float32)

    share = dense_share(exposure.denseness) * exposure.random(4, *visit).normal(1, 0.03)
    glandular, strands = breast.glandular(float(np.clip(share, 0.005, 0.95))), 0.06 * breast.strands
    if exposure.kind == "synthetic":  # Sharper in detail, flatter in the large: it looks fattier.
        broad = cv2.GaussianBlur(glandular, (0, 0), size[0] / 50)
        glandular, strands = 1.15 * glandular - 0.4 * broad, 1.6 * strands
    tissue = 0.26 + 0.32 * glandular + strands + 0.4 * breast.muscle
    tissue += 0.24 * exposure.patch * breast.patch
    tissue = np.maximum(tissue, breast.calcifications)
    box = None
    if exposure.lesion:
        lesion = breast.lesion(exposure.lesion)
        tissue += lesion * 0.62 * (1 - tissue)
        if (shown := placed(lesion) > 0.5).any():
            box = tuple(cv2.boundingRect(shown.view(np.uint8)))

    random = exposure.random(5, *visit, KINDS.index(exposure.kind))
    image = placed(tissue * breast.thickness)
    noise = vendor.noise * random.standard_normal(size, np.float32) * (image > 0)
    image = np.clip(image * random.normal(1, 0.04), 0, 1) ** vendor.gamma + noise
    return Image(np.maximum(image, _label(exposure, size)).clip(0, 1), box)


def _label(exposure: Exposure, size: Size) -> Pixels:
    label, text = np.zeros(size, np.uint8), exposure.side + exposure.view
    corner = (int(size[1] * (0.72 if exposure.side == "L" else 0.04)), int(size[0] * 0.07))
    cv2.putText(label, text, corner, cv2.FONT_HERSHEY_SIMPLEX, size[1] / 450, (255,))
    return np.divide(label, label.max(), dtype=np.float32)
