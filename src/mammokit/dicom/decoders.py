"""Stored pixel values. Each transfer syntax has one named decoder, whatever else is installed."""

import io
import math
from collections.abc import Callable
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import get_frame
from pydicom.pixels.utils import pixel_array

from mammokit.core.errors import UnusableError
from mammokit.dicom.dataset import count_frames, first

MAX_PIXELS = 150_000_000
TRUNCATED = "truncated image"
_END_OF_IMAGE = b"\xff\xd9"
_START_OF_CODESTREAM = b"\xff\x4f\xff\x51"

CODECS: dict[str, Callable[[bytes], NDArray[Any]]] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, imagecodecs.jpeg8_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, imagecodecs.jpeg2k_decode),
}


def check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_PIXELS:
        raise UnusableError(f"image of over {MAX_PIXELS // 10**6} million pixels")


def decode(
    dataset: Dataset, frame: int = 0, at_least: tuple[int, int] | None = None
) -> tuple[NDArray[Any], int]:
    """A frame's stored values, and how many of the file's pixels lie between two of them.

    With `at_least` (rows, columns), JPEG 2000 stops at the coarsest resolution that is so large.
    """
    if "PixelData" not in dataset:
        # pydicom returns nothing at all of a compressed file that ends early.
        is_cut = "Rows" in dataset or not dataset
        raise UnusableError(TRUNCATED if is_cut else "no image in the file")
    if (first(dataset, "SamplesPerPixel") or 1) != 1:
        raise UnusableError("not a grey image")
    rows, columns = dataset.Rows, dataset.Columns
    check_size(rows, columns)
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in CODECS:
        return _decode_native(dataset, frame), 1

    stream = get_frame(dataset.PixelData, frame, number_of_frames=count_frames(dataset))
    # Decoders fill in whatever a cut stream lacks, without complaint.
    if _END_OF_IMAGE not in stream.rstrip(b"\0")[-4:]:
        raise UnusableError(TRUNCATED)
    step = 1
    if at_least and syntax in (uid.JPEG2000Lossless, uid.JPEG2000):
        stream = stream[max(0, stream.find(_START_OF_CODESTREAM)) :]  # Some come in a JP2 wrapper.
        room = min(rows / at_least[0], columns / at_least[1])
        step = 2 ** min(max(0, math.floor(math.log2(room))), _reducible_levels(stream))
    stored = _decode_reduced(stream, step) if step > 1 else CODECS[syntax](stream)
    if stored.shape != (math.ceil(rows / step), math.ceil(columns / step)):
        raise UnusableError("the image's size differs from its header's")
    return _within_bits_stored(stored, dataset), step


def _decode_native(dataset: Dataset, frame: int) -> NDArray[Any]:
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax == uid.RLELossless:
        return pixel_array(dataset, index=frame, decoding_plugin="pydicom")
    if syntax not in uid.UncompressedTransferSyntaxes:
        raise UnusableError(f"unsupported transfer syntax {syntax}")
    size = dataset.Rows * dataset.Columns * count_frames(dataset) * dataset.BitsAllocated // 8
    if len(dataset.PixelData) < size:
        raise UnusableError(TRUNCATED)
    return pixel_array(dataset, index=frame)


def _within_bits_stored(stored: NDArray[Any], dataset: Dataset) -> NDArray[Any]:
    """JPEG has no sign, so a signed image's negative values arrive as large ones."""
    if first(dataset, "PixelRepresentation") != 1 or stored.dtype.kind == "i":
        return stored
    spare = 16 - dataset.BitsStored
    return (stored.astype(np.uint16) << spare).view(np.int16) >> spare


def _reducible_levels(stream: bytes) -> int:
    """The wavelet levels of an unsigned codestream that starts at the origin, else 0."""
    if stream[:4] != _START_OF_CODESTREAM or any(stream[16:24]) or stream[42] & 0x80:
        return 0
    at = 2
    while at < len(stream) and stream[at : at + 2] != b"\xff\x52":  # The coding style marker.
        at += 2 + int.from_bytes(stream[at + 2 : at + 4])
    return stream[at + 9] if at + 9 < len(stream) else 0


def _decode_reduced(stream: bytes, step: int) -> NDArray[Any]:
    with Image.open(io.BytesIO(stream), formats=["JPEG2000"]) as image:
        # Pillow rounds the reduced size to the nearest pixel, but the codec rounds it up.
        width, height = (math.ceil(length / step) * step for length in image.size)
        image._size = (width, height)
        image.reduce = step.bit_length() - 1  # type: ignore[method-assign, assignment]
        image.load()
        pixels = np.asarray(image)
    depth = (stream[42] & 0x7F) + 1
    return pixels >> (8 * pixels.itemsize - depth)  # Pillow scales up to whole bytes.
