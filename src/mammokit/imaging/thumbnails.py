"""Small pictures for a page."""

import io
from base64 import b64encode
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from mammokit.imaging.breast import with_dark_air
from mammokit.imaging.files import read_frame
from mammokit.imaging.rendering import frames_in

_HEIGHT = 640


def thumbnail(item: tuple[Path, NDArray[np.float64], int | None]) -> str:
    """A file with its boxes (x, y, width, height), as a data address.

    A volume shows the slice that is given, or else its middle.
    """
    path, boxes, wanted = item
    frames = frames_in(path)
    at = frames // 2 if wanted is None else min(int(wanted), frames - 1)
    frame = read_frame(path, (_HEIGHT, _HEIGHT // 2), at)
    height = min(_HEIGHT, frame.size[0])
    frame = frame.resized((height, max(1, round(height * frame.size[1] / frame.size[0]))))
    pixels = with_dark_air(frame).pixels
    picture = Image.fromarray(np.rint(255 * pixels.clip(0, 1)).astype(np.uint8)).convert("RGB")
    for x, y, width, tall in frame.transform.boxes_from_source(boxes).tolist():
        ImageDraw.Draw(picture).rectangle((x, y, x + width, y + tall), outline="#3ddc84", width=2)
    picture.save(encoded := io.BytesIO(), "JPEG", quality=88)
    return "data:image/jpeg;base64," + b64encode(encoded.getvalue()).decode()
