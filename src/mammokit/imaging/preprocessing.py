"""A model's preprocessing: a stored, versioned list of named steps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from mammokit.core.settings import Settings
from mammokit.dicom.decoders import check_size
from mammokit.imaging import breast
from mammokit.imaging.frame import Frame, Size, Transform, as_words
from mammokit.imaging.scans import Scan, read_slices

Length = Annotated[int, Field(ge=32, le=8192)]
Change = Callable[[Frame], Frame]


class Preprocessing(Settings):
    """Decode, resample to `working_size`, apply `steps`, resample to `size` (rows, columns).

    Stored models depend on what each step does: a change in behaviour needs a new name.
    A volume's middle slice decides what each step does to all of its slices.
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
        return self.middle(Scan((path,)))

    def frames(self, scan: Scan, places: Sequence[int]) -> Iterator[Frame]:
        rows, columns = self.working_size or self.size
        margin = self.decode_margin
        at_least = (margin * rows, margin * columns) if margin else None
        slices = read_slices(scan, places, at_least, self.window)
        guide = next(slices)
        done, changes = self._plan(guide)
        for frame in slices:
            yield done if frame is guide else reduce(lambda f, change: change(f), changes, frame)

    def middle(self, scan: Scan) -> Frame:
        return next(self.frames(scan, [scan.frames // 2]))

    def transform(self, scan: Scan) -> Transform:
        return self.middle(scan).transform

    def apply(self, frame: Frame) -> Frame:
        return self._plan(frame)[0]

    def _plan(self, frame: Frame) -> tuple[Frame, list[Change]]:
        """The frame preprocessed, and the changes that did it."""
        breast.check_readable(frame.pixels)
        canvas, changes = self.working_size or self.size, []
        scaled = self._scaled(frame.size, canvas)
        check_size(*scaled)  # A thin strip grows enormous when it is fitted to the height.
        steps: list[Callable[[Frame, Size], Change]] = [
            lambda *_: partial(Frame.resized, size=scaled, resampler=self.resampler),
            *(STEPS[name] for name in self.steps),
            *[lambda guide, _: _on_canvas(guide, canvas)] * (self.shape != "stretch"),
            lambda _, size: partial(Frame.resized, size=size, resampler=self.resampler),
        ]
        for step in steps:
            changes.append(step(frame, self.size))
            frame = changes[-1](frame)
        return frame, changes

    def _scaled(self, size: Size, canvas: Size) -> Size:
        if self.shape == "stretch":
            return canvas
        ratios = np.divide(canvas, size)
        rows, columns = np.rint(
            np.multiply(size, ratios[0] if self.shape != "fit" else ratios.min())
        )
        return int(rows), int(columns)

    def slices(self, part: tuple[Scan, Sequence[int]]) -> NDArray[Any]:
        return np.stack([self._stored(frame) for frame in self.frames(*part)])

    def _stored(self, frame: Frame) -> NDArray[Any]:
        """At the store's precision, so that a cached image equals a fresh one."""
        pixels = frame.pixels
        return as_words(pixels) if self.storage == "uint16" else pixels.astype(np.float16)


def _only_if(needed: bool, change: Change) -> Change:
    return change if needed else lambda frame: frame


def _mask_breast(guide: Frame, _: Size) -> Change:
    share, air = breast.find_breast(guide.pixels)

    def mask(frame: Frame) -> Frame:
        pixels = np.clip((frame.pixels - air) / (1 - air), 0, 1) * share
        return replace(frame.with_pixels(pixels), breast=share)

    return mask


def _breast_of(frame: Frame) -> NDArray[np.float32]:
    return breast.find_breast(frame.pixels)[0] if frame.breast is None else frame.breast


def _wall_is_right(frame: Frame) -> bool:
    return breast.chest_wall_is_right(_breast_of(frame))


def _on_canvas(guide: Frame, canvas: Size) -> Change:
    return partial(Frame.on_canvas, size=canvas, at_right=_wall_is_right(guide))


def _hung(guide: Frame, _: Size) -> Change:
    """As radiologists hang it. Some archives' direction cosines are wrong, so the pixels decide."""
    return _only_if(_wall_is_right(guide) != (guide.side == "R"), Frame.mirrored)


def _heavier_right(guide: Frame, _: Size) -> Change:
    """Mirai's way to put the chest wall on the right."""
    quarter = guide.size[1] // 4
    left, right = guide.pixels[:, :quarter].sum(), guide.pixels[:, -quarter:].sum()
    return _only_if(left > right, Frame.mirrored)


def _crop_to_breast(guide: Frame, size: Size) -> Change:
    # Twice the final size: the last resampling then averages, which interpolation does not.
    corner, extent = breast.bounding_box(_breast_of(guide))
    return partial(Frame.cropped, corner=corner, extent=extent, size=(2 * size[0], 2 * size[1]))


def _even_brightness(guide: Frame, _: Size) -> Change:
    """A gamma that puts tissue at mid-grey. Contrast is left alone: it tells of density."""
    # Each pixel counts by its brightness, so air and the mask's soft edge count for nothing.
    level = np.clip(np.square(guide.pixels).sum() / max(guide.pixels.sum(), 1e-6), 0.15, 0.8)
    return lambda frame: frame.with_pixels(frame.pixels ** np.float32(np.log(0.5) / np.log(level)))


# Each looks at one frame, and gives the change to make to it and to the rest of its volume.
STEPS: dict[str, Callable[[Frame, Size], Change]] = {
    "dark-air": lambda guide, _: _only_if(breast.air_is_bright(guide.pixels), Frame.inverted),
    "mask-breast": _mask_breast,
    "upright": lambda guide, _: Frame.upright,
    "hung": _hung,
    "chest-wall-left": lambda guide, _: _only_if(_wall_is_right(guide), Frame.mirrored),
    "heavier-right": _heavier_right,
    "crop-to-breast": _crop_to_breast,
    "even-brightness": _even_brightness,
}
