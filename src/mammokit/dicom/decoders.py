"""Stored pixel values. Each kind of stream has a named decoder, whatever else is installed."""

import math
import re
import struct
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import as_pixel_options

from mammokit.core.errors import UnusableError
from mammokit.dicom import wavelet
from mammokit.dicom.dataset import first, text
from mammokit.dicom.elements import TRUNCATED
from mammokit.dicom.kinds import NO_IMAGE
from mammokit.dicom.pixel_data import pixel_element, read_frame_bytes

MAX_PIXELS = 150_000_000
TOO_LARGE = f"image of over {MAX_PIXELS // 10**6} million pixels"
_START_OF_IMAGE, _END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
_LOSSLESS_FRAME, _LS_FRAME, _SCAN = 0xC3, 0xF7, 0xDA
_FRAMES = (0xC0, 0xC1, 0xC2, _LOSSLESS_FRAME, _LS_FRAME)
_RLE_SEGMENTS = (b"\1\0\0\0", b"\2\0\0\0")  # One for each byte of a pixel.


def check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_PIXELS:
        raise UnusableError(TOO_LARGE)


def decode(
    dataset: Dataset, frame: int = 0, at_least: tuple[int, int] | None = None
) -> tuple[NDArray[Any], int]:
    """A frame's stored values, and how many of the file's pixels lie between two of them.

    With `at_least` (rows, columns), it is halved as often as leaves it that large. JPEG 2000 files
    are then only partly decoded, which is several times as fast.
    """
    if pixel_element(dataset) is None:
        # pydicom returns nothing at all of a compressed file that ends early.
        is_cut = "Rows" in dataset or not dataset
        raise UnusableError(TRUNCATED if is_cut else NO_IMAGE)
    is_palette = text(dataset, "PhotometricInterpretation") == "PALETTE COLOR"
    if is_palette or (first(dataset, "SamplesPerPixel") or 1) != 1:
        raise UnusableError("not a grey image")
    if first(dataset, "BitsAllocated") not in (8, 16, None):
        raise UnusableError(f"unsupported depth of {dataset.BitsAllocated} bits")
    rows, columns = dataset.Rows, dataset.Columns
    check_size(rows, columns)
    room = min(rows / at_least[0], columns / at_least[1]) if at_least else 1
    levels = max(0, math.floor(math.log2(room)))
    # The declared syntax can be wrong, so the pixels themselves name their decoder.
    data, is_compressed = read_frame_bytes(dataset, frame)
    if is_compressed:
        stored, done = _decode_stream(dataset, data, levels)
    else:
        is_big_endian = dataset.original_encoding[1] is False
        syntax = uid.ExplicitVRBigEndian if is_big_endian else uid.ExplicitVRLittleEndian
        stored, done = _decode_words(dataset, data, syntax), 0
    if levels > done:
        count = 2 ** max(dataset.BitsStored, int(stored.max()).bit_length())
        lowest = -count // 2 if _is_signed(dataset) else 0
        stored = wavelet.reduce(stored, levels - done).clip(lowest, lowest + count - 1)
    return stored, 2**levels


def _decode_stream(dataset: Dataset, stream: bytes, levels: int) -> tuple[NDArray[Any], int]:
    """The values, and how many of `levels` halvings the codec has made."""
    if stream.startswith(_RLE_SEGMENTS):
        return _decode_words(dataset, encapsulate([stream]), uid.RLELossless), 0
    is_jpeg = stream.startswith(_START_OF_IMAGE)
    stream = stream if is_jpeg else wavelet.bare_codestream(stream)
    if not stream:
        raise UnusableError("compressed in an unsupported way")
    # Decoders fill in whatever a cut stream lacks, without complaint.
    if _END_OF_IMAGE not in stream.rstrip(b"\0")[-4:]:
        raise UnusableError(TRUNCATED)
    check_size(*_stream_size(stream, is_jpeg))  # Decoders allocate by this, and not by the header.
    has_overlay = _has_embedded_overlay(dataset)
    if is_jpeg:
        stored, done = _decode_jpeg(stream, _is_signed(dataset)), 0
    else:
        stored, done = wavelet.read(stream, 0 if has_overlay else levels)
    if stored.shape != tuple(math.ceil(n / 2**done) for n in (dataset.Rows, dataset.Columns)):
        raise UnusableError("the image's size differs from its header's")
    # A stream may be deeper than BitsStored says, and is then believed. But the header says whether
    # values are signed: JPEG cannot, and JPEG 2000 may say it wrongly.
    if has_overlay or _is_signed(dataset) or stored.dtype.kind == "i":
        stored = _within_bits_stored(stored, dataset)
    return stored, done


def _stream_size(stream: bytes, is_jpeg: bool) -> tuple[int, int]:
    """Its rows, and the values in each."""
    if is_jpeg:
        rows, columns, planes = struct.unpack_from(">5xHHB", stream, _find_segment(stream, _FRAMES))
        return rows, columns * planes
    right, bottom, left, top, planes = struct.unpack_from(">8x4I16xH", stream)
    return bottom - top, (right - left) * planes


def _decode_jpeg(stream: bytes, is_signed: bool) -> NDArray[Any]:
    frame = _find_segment(stream, _FRAMES)
    process, depth = stream[frame + 1], stream[frame + 4]
    if process == _LS_FRAME:
        return imagecodecs.jpegls_decode(stream)
    try:
        stored = imagecodecs.jpeg8_decode(stream)
    except imagecodecs.Jpeg8Error:
        if process != _LOSSLESS_FRAME or not _has_sound_scan(stream):
            raise
        # libjpeg-turbo refuses slips in a scan's header, in fields that one grey plane never needs.
        return imagecodecs.jpegsof3_decode(stream)
    # Where a stream is cut and then closed, libjpeg-turbo paints the rest mid-grey.
    if not is_signed and (stored[-1] == 2 ** (depth - 1)).all():
        raise UnusableError(TRUNCATED)
    return stored


def _find_segment(stream: bytes, markers: tuple[int, ...]) -> int:
    at = 2
    while (marker := stream[at + 1]) not in markers:
        at += 1 if marker == 0xFF else 2 + int.from_bytes(stream[at + 2 : at + 4])
    return at


def _has_sound_scan(stream: bytes) -> bool:
    """A known predictor and no stray marker. The lenient decoder makes a picture of anything."""
    scan = stream[_find_segment(stream, (_SCAN,)) :]
    return 1 <= scan[7] <= 7 and re.findall(b"\xff[^\0\xff]", scan[10:]) == [_END_OF_IMAGE]


def _decode_words(dataset: Dataset, data: bytes, syntax: uid.UID) -> NDArray[Any]:
    """Uncompressed and RLE pixels are whole words, whose spare bits may hold anything."""
    options: Any = as_pixel_options(dataset, number_of_frames=1, pixel_keyword="PixelData")
    options.pop("extended_offsets", None)
    options.update(pixel_vr=pixel_element(dataset).VR, correct_unused_bits=False)
    words, _ = get_decoder(syntax).as_array(
        data,
        decoding_plugin="pydicom" if syntax.is_compressed else "",
        **options,
    )
    # Some writers give the word's top bit as HighBit wherever the values lie.
    below = (first(dataset, "HighBit") or 0) + 1 - dataset.BitsStored
    if below > 0 and words.max() >= 2**dataset.BitsStored:
        words = words >> below
    return _within_bits_stored(words, dataset)


def _within_bits_stored(stored: NDArray[Any], dataset: Dataset) -> NDArray[Any]:
    spare = 16 - dataset.BitsStored
    raised = stored.astype(np.uint16) << spare
    return (raised.view(np.int16) if _is_signed(dataset) else raised) >> spare


def _is_signed(dataset: Dataset) -> bool:
    return first(dataset, "PixelRepresentation") == 1


def _has_embedded_overlay(dataset: Dataset) -> bool:
    """Old files keep overlays in the pixels' spare bits, and give an OverlayBitPosition."""
    positions = (dataset.get((group, 0x0102)) for group in range(0x6000, 0x6020, 2))
    return any(position and position.value for position in positions)
