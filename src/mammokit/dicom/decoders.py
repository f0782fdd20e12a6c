"""Stored pixel values. Each kind of stream has a named decoder, whatever else is installed."""

import math
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import get_frame
from pydicom.pixels.utils import pixel_array

from mammokit.core.errors import UnusableError
from mammokit.dicom import wavelet
from mammokit.dicom.dataset import count_frames, first
from mammokit.dicom.kinds import NO_IMAGE

MAX_PIXELS = 150_000_000
TRUNCATED = "truncated image"
_END_OF_IMAGE = b"\xff\xd9"

_COMPRESSED = (
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *uid.JPEG2000TransferSyntaxes,
)
_START_OF_IMAGE, _LOSSLESS_FRAME, _LS_FRAME = b"\xff\xd8", 0xC3, 0xF7


def check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_PIXELS:
        raise UnusableError(f"image of over {MAX_PIXELS // 10**6} million pixels")


def decode(
    dataset: Dataset, frame: int = 0, at_least: tuple[int, int] | None = None
) -> tuple[NDArray[Any], int]:
    """A frame's stored values, and how many of the file's pixels lie between two of them.

    With `at_least` (rows, columns), it is halved as often as leaves it that large. JPEG 2000 files
    are then only partly decoded, which is several times as fast.
    """
    if "PixelData" not in dataset:
        # pydicom returns nothing at all of a compressed file that ends early.
        is_cut = "Rows" in dataset or not dataset
        raise UnusableError(TRUNCATED if is_cut else NO_IMAGE)
    if (first(dataset, "SamplesPerPixel") or 1) != 1:
        raise UnusableError("not a grey image")
    rows, columns = dataset.Rows, dataset.Columns
    check_size(rows, columns)
    room = min(rows / at_least[0], columns / at_least[1]) if at_least else 1
    levels = max(0, math.floor(math.log2(room)))
    if dataset.file_meta.TransferSyntaxUID in _COMPRESSED:
        stored, done = _decode_stream(dataset, frame, levels)
    else:
        stored, done = _decode_native(dataset, frame), 0
    if levels > done:
        count = 2**dataset.BitsStored
        lowest = -count // 2 if first(dataset, "PixelRepresentation") == 1 else 0
        stored = wavelet.reduce(stored, levels - done).clip(lowest, lowest + count - 1)
    return stored, 2**levels


def _decode_stream(dataset: Dataset, frame: int, levels: int) -> tuple[NDArray[Any], int]:
    """The values, and how many of `levels` halvings the codec has made."""
    stream = get_frame(dataset.PixelData, frame, number_of_frames=count_frames(dataset))
    # Decoders fill in whatever a cut stream lacks, without complaint.
    if _END_OF_IMAGE not in stream.rstrip(b"\0")[-4:]:
        raise UnusableError(TRUNCATED)
    # The stream names its own codec, and the declared syntax can be wrong.
    if stream.startswith(_START_OF_IMAGE):
        stored, done = _decode_jpeg(stream), 0
    else:
        stream = wavelet.bare_codestream(stream)
        done = min(levels, wavelet.readable_levels(stream))
        stored = wavelet.read_reduced(stream, done) if done else imagecodecs.jpeg2k_decode(stream)
    if stored.shape != tuple(math.ceil(n / 2**done) for n in (dataset.Rows, dataset.Columns)):
        raise UnusableError("the image's size differs from its header's")
    return _within_bits_stored(stored, dataset), done


def _decode_jpeg(stream: bytes) -> NDArray[Any]:
    at = 2
    while stream[at + 1] not in (0xC0, 0xC1, 0xC2, _LOSSLESS_FRAME, _LS_FRAME):
        at += 2 + int.from_bytes(stream[at + 2 : at + 4])
    if stream[at + 1] == _LS_FRAME:
        return imagecodecs.jpegls_decode(stream)
    try:
        return imagecodecs.jpeg8_decode(stream)
    except imagecodecs.Jpeg8Error:
        if stream[at + 1] != _LOSSLESS_FRAME:
            raise
        # libjpeg-turbo refuses the Huffman tables that some devices write.
        return imagecodecs.jpegsof3_decode(stream)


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
    """The header says whether values are signed: JPEG cannot, and JPEG 2000 may say it wrongly."""
    spare = 16 - dataset.BitsStored
    if first(dataset, "PixelRepresentation") == 1:
        return (stored.astype(np.uint16) << spare).view(np.int16) >> spare
    if stored.dtype.kind == "i":
        return (stored.astype(np.uint16) << spare) >> spare
    return stored
