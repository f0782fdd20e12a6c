"""One frame of pixels, with the way back to the file's own coordinates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

Pixels = NDArray[np.float32]
Size = tuple[int, int]
RESAMPLERS = {"area": cv2.INTER_AREA, "bilinear": cv2.INTER_LINEAR}


@dataclass(frozen=True)
class Transform:
    """source = scale × point + offset, in (row, column). Pixel i covers i to i + 1."""

    scale: tuple[float, float] = (1.0, 1.0)
    offset: tuple[float, float] = (0.0, 0.0)

    def to_source(self, points: ArrayLike) -> NDArray[np.float32]:
        return (np.asarray(points) * self.scale + self.offset).astype(np.float32)

    def from_source(self, points: ArrayLike) -> NDArray[np.float32]:
        return ((np.asarray(points) - self.offset) / self.scale).astype(np.float32)

    def boxes_to_source(self, boxes: ArrayLike) -> NDArray[np.float32]:
        """Boxes are (x, y, width, height), as in `findings`."""
        return _move_boxes(boxes, self.to_source)

    def boxes_from_source(self, boxes: ArrayLike) -> NDArray[np.float32]:
        return _move_boxes(boxes, self.from_source)

    def then(self, scale: ArrayLike, offset: ArrayLike = (0, 0)) -> "Transform":
        """The transform of a new frame, whose point p is this frame's scale × p + offset."""
        rows, columns = np.multiply(self.scale, scale)
        top, left = np.multiply(self.scale, offset) + self.offset
        return Transform((float(rows), float(columns)), (float(top), float(left)))


def _move_boxes(
    boxes: ArrayLike, move: Callable[[ArrayLike], NDArray[np.float32]]
) -> NDArray[np.float32]:
    corner, extent = np.split(np.asarray(boxes), 2, axis=-1)
    one, other = (move(point[..., ::-1])[..., ::-1] for point in (corner, corner + extent))
    return np.concatenate([np.minimum(one, other), np.abs(other - one)], axis=-1)


@dataclass(frozen=True)
class Frame:
    """Brightness from 0 to 1 and, once a step has found it, each pixel's share of breast."""

    pixels: Pixels
    transform: Transform = Transform()
    breast: Pixels | None = None
    upside_down: bool = False  # by its header
    side: str = ""  # likewise
    number: int = 0  # among its file's frames

    @property
    def size(self) -> Size:
        return self.pixels.shape[0], self.pixels.shape[1]

    def resized(self, size: Size, resampler: str = "area") -> "Frame":
        scale = np.divide(self.size, size)
        return self._moved(resize(self.pixels, size, resampler), self.transform.then(scale))

    def mirrored(self) -> "Frame":
        return self._flipped(axis=1)

    def upright(self) -> "Frame":
        return replace(self._flipped(axis=0), upside_down=False) if self.upside_down else self

    def _flipped(self, axis: int) -> "Frame":
        along = np.arange(2) == axis
        transform = self.transform.then(1 - 2 * along, along * self.size)
        breast = None if self.breast is None else np.flip(self.breast, axis).copy()
        return self._moved(np.flip(self.pixels, axis).copy(), transform, breast)

    def _moved(self, pixels: Pixels, transform: Transform, breast: Pixels | None = None) -> "Frame":
        return replace(self, pixels=pixels, transform=transform, breast=breast)

    def cropped(self, corner: ArrayLike, extent: ArrayLike, size: Size) -> "Frame":
        """The box at `corner`, at `size`. Its edges may fall between pixels."""
        scale = np.divide(extent, size)
        top, left = np.asarray(corner) + scale / 2 - 0.5
        matrix = np.array([[scale[1], 0, left], [0, scale[0], top]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        pixels = cv2.warpAffine(
            self.pixels, matrix, size[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        return self._moved(np.asarray(pixels, np.float32), self.transform.then(scale, corner))

    def on_canvas(self, size: Size, *, at_right: bool) -> "Frame":
        """In a top corner of `size`. Air fills what is left, and what does not fit is cut."""
        rows, columns = np.minimum(self.size, size)
        side = slice(-columns, None) if at_right else slice(columns)
        pixels = np.zeros(size, np.float32)
        pixels[:rows, side] = self.pixels[:rows, side]
        corner = (0, at_right * (self.size[1] - size[1]))
        return self._moved(pixels, self.transform.then((1, 1), corner))

    def inverted(self) -> Self:
        return self.with_pixels(1 - self.pixels)

    def with_pixels(self, pixels: ArrayLike) -> Self:
        return replace(self, pixels=np.asarray(pixels, np.float32))


def within_boxes(boxes: ArrayLike, size: Size) -> NDArray[np.bool_]:
    """The pixels that any of the boxes touches."""
    inside = np.zeros(size, bool)
    for x, y, width, height in np.reshape(boxes, (-1, 4)).tolist():
        top, bottom, left, right = (max(0, n) for n in (y, y + height, x, x + width))
        inside[int(top) : ceil(bottom), int(left) : ceil(right)] = True
    return inside


def as_words(pixels: Pixels) -> NDArray[np.uint16]:
    return np.rint(pixels * 65535, out=np.empty(pixels.shape, np.uint16), casting="unsafe")


def resize(pixels: Pixels, size: Size, resampler: str = "area") -> Pixels:
    if pixels.shape == size:
        return pixels
    if resampler == "pillow":  # Bilinear and antialiased, on 16-bit integers, as Mirai's is.
        words = Image.fromarray(as_words(pixels).astype(np.int32))
        resampled = np.asarray(words.resize(size[::-1], Image.Resampling.BILINEAR))
        return np.divide(resampled, 65535, dtype=np.float32)
    resized = cv2.resize(pixels, size[::-1], interpolation=RESAMPLERS[resampler])
    return np.asarray(resized, np.float32)
