"""A model's preprocessing: a stored, versioned list of named steps."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from mammokit.core.settings import Settings
from mammokit.imaging import breast
from mammokit.imaging.files import read_frame
from mammokit.imaging.frame import Frame, Size, as_words

Length = Annotated[int, Field(ge=32, le=8192)]


class Preprocessing(Settings):
    """Decode, resample to `working_size`, apply `steps`, resample to `size` (rows, columns).

    Stored models depend on what each step does: a change in behaviour needs a new name.
    """

    version: Literal[1] = 1
    size: tuple[Length, Length]
    working_size: tuple[Length, Length] | None = None
    # DICOM images are first halved while they stay this many times the working size.
    decode_margin: int | None = Field(2, ge=1)
    # How an image fills the working size: stretched; whole, with air added; or to the full height,
    # with air added or tissue cut away from the chest wall.
    shape: Literal["stretch", "fit", "fit-height"] = "stretch"
    window: Literal["header", "mirai"] = "header"
    resampler: Literal["area", "bilinear", "pillow"] = "area"
    steps: tuple[str, ...] = ()
    storage: Literal["float16", "uint16"] = "float16"

    @field_validator("steps")
    @classmethod
    def _known(cls, steps: tuple[str, ...]) -> tuple[str, ...]:
        if not set(steps) <= set(STEPS):
            raise ValueError(f"choose from {', '.join(STEPS)}")
        return steps

    @model_validator(mode="after")
    def _one_way_to_fill(self) -> Self:
        if self.shape != "stretch" and "crop-to-breast" in self.steps:
            raise ValueError("crop-to-breast fills the image by itself, and needs shape=stretch")
        return self

    def load(self, path: Path) -> Frame:
        rows, columns = self.working_size or self.size
        margin = self.decode_margin
        at_least = (margin * rows, margin * columns) if margin else None
        return self.apply(read_frame(path, at_least, window=self.window))

    def apply(self, frame: Frame) -> Frame:
        breast.check_readable(frame.pixels)
        canvas = self.working_size or self.size
        frame = frame.resized(self._scaled(frame.size, canvas), self.resampler)
        for step in self.steps:
            frame = STEPS[step](frame, self.size)
        if self.shape != "stretch":
            frame = frame.on_canvas(canvas, at_right=breast.chest_wall_is_right(_breast_of(frame)))
        return frame.resized(self.size, self.resampler)

    def _scaled(self, size: Size, canvas: Size) -> Size:
        if self.shape == "stretch":
            return canvas
        ratios = np.divide(canvas, size)
        rows, columns = np.rint(
            np.multiply(size, ratios[0] if self.shape != "fit" else ratios.min())
        )
        return int(rows), int(columns)

    def pixels(self, path: Path) -> NDArray[Any]:
        """At the store's precision, so that a cached image equals a fresh one."""
        pixels = self.load(path).pixels
        return as_words(pixels) if self.storage == "uint16" else pixels.astype(np.float16)


def _mask_breast(frame: Frame, _: Size) -> Frame:
    share, air = breast.find_breast(frame.pixels)
    pixels = np.clip((frame.pixels - air) / (1 - air), 0, 1) * share
    return replace(frame.with_pixels(pixels), breast=share)


def _breast_of(frame: Frame) -> NDArray[np.float32]:
    return breast.find_breast(frame.pixels)[0] if frame.breast is None else frame.breast


def _chest_wall_left(frame: Frame, _: Size) -> Frame:
    return frame.mirrored() if breast.chest_wall_is_right(_breast_of(frame)) else frame


def _heavier_right(frame: Frame, _: Size) -> Frame:
    """Mirai's way to put the chest wall on the right."""
    quarter = frame.size[1] // 4
    left, right = frame.pixels[:, :quarter].sum(), frame.pixels[:, -quarter:].sum()
    return frame.mirrored() if left > right else frame


def _crop_to_breast(frame: Frame, size: Size) -> Frame:
    # Twice the final size: the last resampling then averages, which interpolation does not.
    return frame.cropped(*breast.bounding_box(_breast_of(frame)), (2 * size[0], 2 * size[1]))


def _even_brightness(frame: Frame, _: Size) -> Frame:
    """A gamma that puts tissue at mid-grey. Contrast is left alone: it tells of density."""
    # Each pixel counts by its brightness, so air and the mask's soft edge count for nothing.
    level = np.clip(np.square(frame.pixels).sum() / max(frame.pixels.sum(), 1e-6), 0.15, 0.8)
    return frame.with_pixels(frame.pixels ** np.float32(np.log(0.5) / np.log(level)))


STEPS: dict[str, Callable[[Frame, Size], Frame]] = {
    "dark-air": lambda frame, _: breast.with_dark_air(frame),
    "mask-breast": _mask_breast,
    "upright": lambda frame, _: frame.upright(),
    "chest-wall-left": _chest_wall_left,
    "heavier-right": _heavier_right,
    "crop-to-breast": _crop_to_breast,
    "even-brightness": _even_brightness,
}
