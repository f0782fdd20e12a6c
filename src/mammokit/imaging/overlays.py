"""Heat maps drawn over the images that a model saw, hung and proportioned as the files are."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw

from mammokit.imaging.frame import Frame, Pixels, resize

_HEIGHT, _CAPTION = 420, 22


class Panel(NamedTuple):
    frame: Frame
    caption: str
    heat: Pixels | None = None  # from 0 to 1, of the frame's size


def _tinted(pixels: Pixels, heat: Pixels | None) -> Image.Image:
    colours = 255 * pixels[..., None].repeat(3, axis=2)
    if heat is not None:
        warm = cv2.applyColorMap((110 + 145 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)
        colours += 0.75 * heat[..., None] * (warm[..., ::-1] - colours)
    return Image.fromarray(colours.astype(np.uint8))


def write_on_original(original: Frame, seen: Frame, heat: Pixels, path: Path) -> None:
    """`heat` lies on `seen`, which was made from `original`. Its peak gets the full colour."""
    rows, columns = seen.transform.scale
    top, left = seen.transform.to_source((0.5, 0.5)) - 0.5
    to_source = np.array([[columns, 0, left], [0, rows, top]])
    moved = cv2.warpAffine(heat / (heat.max() or 1), to_source, original.size[::-1])
    _tinted(original.pixels, np.asarray(moved, np.float32)).save(path, "PNG", compress_level=1)


def _drawn(panel: Panel) -> Image.Image:
    scale = panel.frame.transform.scale
    rows, columns = np.abs(scale) * panel.frame.size
    size = _HEIGHT, round(_HEIGHT * columns / rows)

    def hung(pixels: Pixels) -> np.ndarray:
        method = "area" if len(pixels) > _HEIGHT else "bilinear"
        flipped = np.flip(pixels, tuple(axis for axis in (0, 1) if scale[axis] < 0))
        return resize(np.ascontiguousarray(flipped), size, method).clip(0, 1)

    heat = None if panel.heat is None else hung(panel.heat)
    picture = Image.new("RGB", (size[1], _HEIGHT + _CAPTION), "#1c2733")
    picture.paste(_tinted(hung(panel.frame.pixels), heat), (0, _CAPTION))
    ImageDraw.Draw(picture).text((6, 3), panel.caption, "white", font_size=14)
    return picture


def write_sheet(rows: Sequence[Sequence[Panel]], path: Path) -> None:
    pictures = [[_drawn(panel) for panel in row] for row in rows]
    step = 4 + max(picture.width for row in pictures for picture in row), 4 + _HEIGHT + _CAPTION
    sheet = Image.new("RGB", (step[0] * max(map(len, rows)), step[1] * len(rows)), "white")
    for down, row in enumerate(pictures):
        for across, picture in enumerate(row):
            sheet.paste(picture, (across * step[0] + 2, down * step[1] + 2))
    sheet.save(path, "PNG", compress_level=1)
