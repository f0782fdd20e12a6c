"""One frame's bytes, read from where they lie, so that a volume is never held whole."""

import io
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pydicom import Dataset
from pydicom.encaps import get_frame

from mammokit.core.errors import UnusableError
from mammokit.dicom.dataset import count_frames
from mammokit.dicom.elements import TRUNCATED

_ITEM = b"\xfe\xff\x00\xe0"


def pixel_element(dataset: Dataset) -> Any:
    """Unread, if it is large. None if it is absent or empty."""
    element: Any = dataset.get_item("PixelData", keep_deferred=True)
    return element if element is not None and (element.value or _length(element)) else None


def _length(element: Any) -> int:
    return getattr(element, "length", 0) if element.value is None else len(element.value)


def read_frame_bytes(dataset: Dataset, frame: int) -> tuple[bytes, bool]:
    """The bytes, and whether they are a compressed stream. The declared syntax can be wrong."""
    element, frames = pixel_element(dataset), count_frames(dataset)
    start, source = 0, element.value and io.BytesIO(element.value)
    if source is None:
        start, source = element.value_tell, dataset.buffer  # A deflated file is in memory.
    with nullcontext(source) if source else Path(dataset.filename).open("rb") as file:
        file.seek(start)
        if file.read(len(_ITEM)) == _ITEM:
            file.seek(start)
            return get_frame(file, frame, number_of_frames=frames), True
        size = dataset.Rows * dataset.Columns * dataset.BitsAllocated // 8
        if min(_length(element), file.seek(0, io.SEEK_END) - start) < size * frames:
            raise UnusableError(TRUNCATED)
        file.seek(start + size * frame)
        return file.read(size + size % 2), False
