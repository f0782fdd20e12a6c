"""DICOM, PNG and JPEG files as they are meant to be displayed."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from mammokit.core.errors import UnusableError
from mammokit.dicom.dataset import count_frames, is_dicom, open_dicom
from mammokit.dicom.decoders import check_size, decode
from mammokit.dicom.display import display, has_bright_padding
from mammokit.imaging.frame import Frame, Pixels, Size, Transform

PICTURE_FORMATS = ("PNG", "JPEG")


def read_frame(path: Path, at_least: Size | None = None) -> Frame:
    """A 2D image: whole, or no smaller than `at_least` where that saves decoding."""
    if not is_dicom(path):
        return Frame(_read_picture(path))
    with open_dicom(path, pixels=True) as dataset:
        if count_frames(dataset) > 1:
            raise UnusableError(f"a volume of {count_frames(dataset)} frames, not a 2D image")
        stored, step = decode(dataset, at_least=None if has_bright_padding(dataset) else at_least)
        # A wavelet's coarse pixel is centred on the first of the pixels that it stands for.
        shift = (1 - step) / 2
        return Frame(display(stored, dataset), Transform((step, step), (shift, shift)))


def _read_picture(path: Path) -> Pixels:
    try:
        with Image.open(path, formats=PICTURE_FORMATS) as image:
            check_size(image.height, image.width)
            upright = ImageOps.exif_transpose(image)
            deep = upright.mode.startswith("I")
            stored = np.asarray(upright if deep else upright.convert("L"))
    except UnidentifiedImageError:
        raise UnusableError("not a DICOM, PNG or JPEG file") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UnusableError(f"damaged or truncated picture: {error}") from None
    # A 16-bit PNG often holds 10, 12 or 14 bits, and does not say so.
    bits = max(8, int(stored.max()).bit_length())
    return np.divide(stored, 2**bits - 1, dtype=np.float32)


def write_png(pixels: Pixels, path: Path) -> None:
    Image.fromarray(np.rint(pixels * 65535).astype(np.uint16)).save(path, "PNG", compress_level=1)
