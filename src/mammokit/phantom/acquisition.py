"""How a site's machine turns a projection into an FFDM or a synthetic 2D image."""

import cv2
import numpy as np

from mammokit.core.vocabulary import KINDS, SIDES, STANDARD_VIEWS
from mammokit.imaging.frame import Pixels, Size
from mammokit.phantom.anatomy import project
from mammokit.phantom.population import Woman


def acquire(woman: Woman, side: str, view: str, kind: str, size: Size) -> Pixels:
    """Brightness from 0 to 1, hung as radiologists hang it, with the view's label burned in."""
    breast, site = project(woman, side, view, size), woman.site
    random = woman.random(2, SIDES.index(side), STANDARD_VIEWS.index(view), KINDS.index(kind))
    glandular, strands = breast.glandular, 0.07 * breast.strands
    if kind == "synthetic":  # Sharper in detail and flatter in the large: it looks less dense.
        broad = cv2.GaussianBlur(glandular, (0, 0), size[0] / 50)
        glandular, strands = 1.15 * glandular - 0.4 * broad, 1.6 * strands
    image = (0.3 + 0.42 * glandular + strands + 0.4 * breast.muscle) * breast.thickness
    image = np.clip(image * random.normal(1, 0.04), 0, 1) ** site.gamma
    image += site.noise * random.standard_normal(size, np.float32) * (breast.thickness > 0)

    if side == "R":
        image = image[:, ::-1]
    label = np.zeros(size, np.uint8)
    corner = (int(size[1] * (0.72 if side == "L" else 0.04)), int(size[0] * 0.07))
    cv2.putText(label, side + view, corner, cv2.FONT_HERSHEY_SIMPLEX, size[1] / 450, (255,))
    return np.maximum(image, label / 280).clip(0, 1).astype(np.float32)
