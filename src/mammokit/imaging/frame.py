"""One frame of pixels, with the way back to the file's own coordinates."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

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

    def then(self, scale: ArrayLike, offset: ArrayLike = (0, 0)) -> "Transform":
        """The transform of a new frame, whose point p is this frame's scale × p + offset."""
        rows, columns = np.multiply(self.scale, scale)
        top, left = np.multiply(self.scale, offset) + self.offset
        return Transform((float(rows), float(columns)), (float(top), float(left)))


@dataclass(frozen=True)
class Frame:
    """Brightness from 0 to 1 and, once a step has found it, each pixel's share of breast."""

    pixels: Pixels
    transform: Transform = Transform()
    breast: Pixels | None = None

    @property
    def size(self) -> Size:
        return self.pixels.shape[0], self.pixels.shape[1]

    def resized(self, size: Size, resampler: str = "area") -> "Frame":
        scale = np.divide(self.size, size)
        return Frame(resize(self.pixels, size, resampler), self.transform.then(scale))

    def mirrored(self) -> "Frame":
        breast = None if self.breast is None else self.breast[:, ::-1].copy()
        transform = self.transform.then((1, -1), (0, self.size[1]))
        return Frame(self.pixels[:, ::-1].copy(), transform, breast)

    def cropped(self, corner: ArrayLike, extent: ArrayLike, size: Size) -> "Frame":
        """The box at `corner`, at `size`. Its edges may fall between pixels."""
        scale = np.divide(extent, size)
        top, left = np.asarray(corner) + scale / 2 - 0.5
        matrix = np.array([[scale[1], 0, left], [0, scale[0], top]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        pixels = cv2.warpAffine(
            self.pixels, matrix, size[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        return Frame(np.asarray(pixels, np.float32), self.transform.then(scale, corner))

    def with_pixels(self, pixels: ArrayLike) -> Self:
        return replace(self, pixels=np.asarray(pixels, np.float32))


def resize(pixels: Pixels, size: Size, resampler: str = "area") -> Pixels:
    resized = cv2.resize(pixels, size[::-1], interpolation=RESAMPLERS[resampler])
    return np.asarray(resized, np.float32)
