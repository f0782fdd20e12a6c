"""JPEG 2000's lower resolutions: read from its streams, or computed alike for any other file.

So a losslessly stored image reaches a model as the same numbers whatever its transfer syntax.
"""

import io
import math
import os
from contextlib import suppress
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mammokit.core.runner import count_workers

_START_OF_CODESTREAM = b"\xff\x4f\xff\x51"
_CODING_STYLE = b"\xff\x52"


def bare_codestream(stream: bytes) -> bytes:
    """Empty if there is none. Some files wrap it in JP2 boxes, which the standard forbids."""
    start = stream.find(_START_OF_CODESTREAM, 0, 4096)
    return stream[start:] if start >= 0 else b""


def read(stream: bytes, levels: int) -> tuple[NDArray[Any], int]:
    """A bare codestream's values, and how often they are halved: `levels` times, or never."""
    if 0 < levels <= _readable_levels(stream):
        with suppress(OSError):  # A tile may have fewer levels than the stream's header says.
            return _read_reduced(stream, levels), levels
    # Worker processes are told to keep to one thread. A lone image may have every core.
    threads = 1 if os.environ.get("OMP_NUM_THREADS") == "1" else count_workers(None)
    return imagecodecs.jpeg2k_decode(stream, numthreads=threads), 0


def _readable_levels(stream: bytes) -> int:
    """The wavelet levels of an unsigned codestream that starts at the origin, else 0."""
    if any(stream[16:24]) or stream[42] & 0x80:
        return 0
    at = 2
    while at < len(stream) and stream[at : at + 2] != _CODING_STYLE:
        at += 2 + int.from_bytes(stream[at + 2 : at + 4])
    return stream[at + 9] if at + 9 < len(stream) else 0


def _read_reduced(stream: bytes, levels: int) -> NDArray[Any]:
    with Image.open(io.BytesIO(stream), formats=["JPEG2000"]) as image:
        # Pillow rounds the reduced size to the nearest pixel, but the codec rounds it up.
        width, height = (math.ceil(length / 2**levels) << levels for length in image.size)
        image._size = (width, height)
        image.reduce = levels  # type: ignore[method-assign, assignment]
        image.load()
        pixels = np.asarray(image)
    depth = (stream[42] & 0x7F) + 1
    return pixels >> (8 * pixels.itemsize - depth)  # Pillow scales up to whole bytes.


def reduce(stored: NDArray[Any], levels: int) -> NDArray[np.int32]:
    """The low-pass band of the reversible 5/3 wavelet (ISO 15444-1, annex F). It may overshoot."""
    band = stored.astype(np.int32)
    for _ in range(levels):
        band = _low_pass(_low_pass(band).T).T
    return np.ascontiguousarray(band)


def _low_pass(rows: NDArray[np.int32]) -> NDArray[np.int32]:
    padded = np.pad(rows, ((2, 1 + (len(rows) % 2)), (0, 0)), mode="reflect")
    even = padded[::2]
    detail = padded[1::2] - ((even[:-1] + even[1:]) >> 1)
    return even[1:-1] + ((detail[:-1] + detail[1:] + 2) >> 2)
