"""DICOM, PNG and JPEG files as they are meant to be displayed."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError
from pydicom import Dataset

from mammokit.core.errors import UnusableError
from mammokit.dicom.dataset import count_frames, is_dicom, open_dicom
from mammokit.dicom.decoders import TOO_LARGE, check_size, decode
from mammokit.dicom.display import Stored, display, display_as_mirai, must_stay_whole
from mammokit.dicom.elements import read_elements
from mammokit.dicom.kinds import HOLOGIC_CONTAINER, is_hologic_container
from mammokit.dicom.orientation import is_upside_down, side_of
from mammokit.imaging.frame import Frame, Pixels, Size, Transform, as_words

PICTURE_FORMATS = ("PNG", "JPEG")
WINDOWS = {"header": display, "mirai": display_as_mirai}


def read_frame(
    path: Path, at_least: Size | None = None, frame: int | None = None, window: str = "header"
) -> Frame:
    """A 2D image or a volume's `frame`: whole, or no smaller than `at_least` if that is faster."""
    if not is_dicom(path):
        return Frame(_read_picture(path, _own_range if window == "mirai" else _from_deep))
    with open_image(path) as dataset:
        if frame is None and count_frames(dataset) > 1:
            raise UnusableError(f"a volume of {count_frames(dataset)} frames, not a 2D image")
        return show(dataset, frame or 0, at_least, window)[0]


def open_image(path: Path) -> AbstractContextManager[Dataset]:
    if is_hologic_container(read_elements(path)):
        raise UnusableError(f"it is {HOLOGIC_CONTAINER}")
    return open_dicom(path)


def show(
    dataset: Dataset, frame: int, at_least: Size | None, window: str, like: Stored | None = None
) -> tuple[Frame, Stored]:
    """A frame, and the stored values that it shows, which another frame can be shown `like`."""
    pixels, step = decode(dataset, frame, None if must_stay_whole(dataset, frame) else at_least)
    stored = Stored(pixels, dataset, frame)
    shown = Frame(
        _as_blocks(WINDOWS[window](stored, like or stored), step),
        Transform((step, step)),
        upside_down=is_upside_down(dataset, frame),
        side=side_of(dataset, frame),
        number=frame,
    )
    return shown, stored


def _as_blocks(coarse: Pixels, step: int) -> Pixels:
    """Make a wavelet's coarse pixels resemble the means of blocks of `step` pixels.

    Each is centred on its block's first pixel, so interpolate to the middle, then take back the
    blur that this adds. Networks notice the difference from a whole image that was averaged down.
    """
    if step == 1:
        return coarse
    shift = (step - 1) / (2 * step)
    kernel = np.convolve([0, 1 - shift, shift], [-0.06, 1.12, -0.06])
    blocks = cv2.sepFilter2D(coarse, -1, kernel, kernel, borderType=cv2.BORDER_REPLICATE)
    return np.asarray(blocks, np.float32).clip(0, 1)


def _read_picture(path: Path, from_deep: Callable[[NDArray[np.uint16]], Pixels]) -> Pixels:
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path, formats=PICTURE_FORMATS) as image,
        ):
            check_size(image.height, image.width)
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I"):
                return from_deep(np.asarray(upright))
            if upright.mode != "L" and _is_coloured(upright):
                raise UnusableError("not a grey image")
            return np.divide(np.asarray(upright.convert("L")), 255, dtype=np.float32)
    except UnidentifiedImageError:
        raise UnusableError("not a DICOM, PNG or JPEG file") from None
    except Image.DecompressionBombError:  # Pillow's own limit is a little above ours.
        raise UnusableError(TOO_LARGE) from None
    except (OSError, SyntaxError, ValueError) as error:
        raise UnusableError(f"damaged or truncated picture: {error}") from None


def _is_coloured(image: Image.Image) -> bool:
    sample = image.resize((64, 64), Image.Resampling.NEAREST).convert("RGB")
    return bool(np.ptp(np.asarray(sample), axis=2).mean() > 12)


def _own_range(stored: NDArray[np.uint16]) -> Pixels:
    """As Mirai's window does. It changes nothing in a PNG that was made for Mirai that way."""
    return np.divide(stored - stored.min(), int(np.ptp(stored)) or 1, dtype=np.float32)


def _from_deep(stored: NDArray[np.uint16]) -> Pixels:
    """A 16-bit PNG often uses 10, 12 or 14 bits, low or (as a negative) high, and does not say."""
    low, high = (int(level) for level in np.percentile(stored[::4, ::4], [0.5, 99.5]))
    bits = next(bits for bits in (8, 10, 12, 14, 16) if low >> bits == high >> bits)
    return ((stored - np.float32(low >> bits << bits)) / np.float32(2**bits - 1)).clip(0, 1)


def write_png(pixels: Pixels, path: Path) -> None:
    path.write_bytes(cv2.imencode(".png", as_words(pixels))[1].data)
