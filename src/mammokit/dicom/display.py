"""The grayscale pipeline of PS3.3 C.11: stored values to brightness from 0 to 1, air dark."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from mammokit.dicom.dataset import first, functional_group, text


def display(stored: NDArray[Any], dataset: Dataset, frame: int) -> NDArray[np.float32]:
    """Every step works on the range of stored values; the pixels pass through one table."""
    lowest = min(0, int(stored.min()))
    levels = np.arange(lowest, int(stored.max()) + 1)
    offsets = stored if lowest == 0 else stored.astype(np.int32) - lowest
    padding = _is_padding(levels, dataset)
    rescaled = _modality_values(levels, dataset, frame)

    brightness = _values_of_interest(rescaled, dataset, frame)
    if brightness is None:
        present = rescaled[(np.bincount(offsets.ravel()) > 0) & ~padding]
        low, high = (present.min(), present.max()) if present.size else (0, 0)
        brightness = (rescaled - low) / ((high - low) or 1)
    brightness = brightness.clip(0, 1)
    if _is_inverted(dataset):
        brightness = 1 - brightness
    return np.where(padding, 0, brightness).astype(np.float32)[offsets]


def has_bright_padding(dataset: Dataset, frame: int) -> bool:
    """Such padding must be found at full resolution: averaged with tissue, it leaves a glow."""
    value = first(dataset, "PixelPaddingValue")
    if value is None:
        return False
    rescaled = _modality_values(np.array([value]), dataset, frame)
    brightness = _values_of_interest(rescaled, dataset, frame)
    level = value / 2**dataset.BitsStored if brightness is None else brightness[0]
    return bool((1 - level if _is_inverted(dataset) else level) > 0.1)


def _is_inverted(dataset: Dataset) -> bool:
    return text(dataset, "PhotometricInterpretation") == "MONOCHROME1"


def _is_padding(levels: NDArray[Any], dataset: Dataset) -> NDArray[np.bool_]:
    value, limit = first(dataset, "PixelPaddingValue"), first(dataset, "PixelPaddingRangeLimit")
    if value is None:
        return np.zeros(len(levels), bool)
    ends = (value, value if limit is None else limit)
    return (levels >= min(ends)) & (levels <= max(ends))


def _modality_values(levels: NDArray[Any], dataset: Dataset, frame: int) -> NDArray[np.float64]:
    if table := _table(dataset, "ModalityLUTSequence"):
        return _look_up(levels, table, _entries(table, dataset))
    rescale = functional_group(dataset, "PixelValueTransformationSequence", frame)
    slope, intercept = first(rescale, "RescaleSlope"), first(rescale, "RescaleIntercept")
    return levels * float(slope or 1) + float(intercept or 0)


def _values_of_interest(
    x: NDArray[np.float64], dataset: Dataset, frame: int
) -> NDArray[np.float64] | None:
    """The first table, else the first window, else None."""
    voi = functional_group(dataset, "FrameVOILUTSequence", frame)
    if table := _table(voi, "VOILUTSequence"):
        entries = _entries(table, dataset)
        bits = max(table.LUTDescriptor[2], int(entries.max()).bit_length())
        return _look_up(x, table, entries) / (2**bits - 1)
    centre, width = first(voi, "WindowCenter"), first(voi, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return None
    centre, width = float(centre), float(width)
    match text(voi, "VOILUTFunction"):
        case "SIGMOID":
            return 0.5 + 0.5 * np.tanh(2 * (x - centre) / width)
        case "LINEAR_EXACT":
            return (x - centre) / width + 0.5
        case _ if width <= 1:
            return (x > centre - 0.5).astype(np.float64)
        case _:
            return (x - centre + 0.5) / (width - 1) + 0.5


def _table(dataset: Dataset, sequence: str) -> Dataset | None:
    table = first(dataset, sequence)
    return table if table and first(table, "LUTData") is not None else None


def _entries(table: Dataset, dataset: Dataset) -> NDArray[np.float64]:
    entries = table.LUTData
    if isinstance(entries, bytes):
        order = "<" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">"
        in_bytes = (
            len(entries) < 2 * (table.LUTDescriptor[0] or 65536) and table.LUTDescriptor[2] <= 8
        )
        entries = np.frombuffer(entries, "u1" if in_bytes else f"{order}u2")
    return np.atleast_1d(entries).astype(np.float64)


def _look_up(x: NDArray[Any], table: Dataset, entries: NDArray[np.float64]) -> NDArray[np.float64]:
    return entries[np.clip(np.rint(x) - table.LUTDescriptor[1], 0, len(entries) - 1).astype(int)]
