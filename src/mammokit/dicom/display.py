"""The grayscale pipeline of PS3.3 C.11: stored values to brightness from 0 to 1, air dark."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from mammokit.dicom.dataset import first, functional_group, text, values


class Stored:
    """A frame's stored values. Every step works on their range; pixels pass through one table."""

    def __init__(self, pixels: NDArray[Any], dataset: Dataset, frame: int) -> None:
        self.dataset, self.frame = dataset, frame
        lowest = min(0, int(pixels.min()))
        levels = np.arange(lowest, int(pixels.max()) + 1)
        self._offsets = pixels if lowest == 0 else pixels.astype(np.int32) - lowest
        low, high = _padding_range(dataset) or (1, 0)
        self.padding = (levels >= low) & (levels <= high)
        self.rescaled = _modality_values(levels, dataset, frame)

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        return np.bincount(self._offsets.ravel()) > 0

    @property
    def tissue(self) -> NDArray[np.bool_]:
        return self.present & ~self.padding

    def through(self, table: NDArray[Any]) -> NDArray[np.float32]:
        return table.astype(np.float32)[self._offsets]


def display(stored: Stored, like: Stored) -> NDArray[np.float32]:
    """Without a window, the range that is shown is that of `like`, after its own rescale."""
    brightness = _values_of_interest(stored.rescaled, stored.dataset, stored.frame)
    if brightness is None:
        shown = like.rescaled[like.tissue]
        low, high = (shown.min(), shown.max()) if shown.size else (0, 0)
        brightness = (stored.rescaled - low) / ((high - low) or 1)
    brightness = brightness.clip(0, 1)
    if _is_inverted(stored.dataset):
        brightness = 1 - brightness
    return stored.through(np.where(stored.padding, 0, brightness))


def display_as_mirai(stored: Stored, like: Stored) -> NDArray[np.float32]:
    """Mirai's 16 bits, from 0 to 1: GE's first table, else the range of `like`.

    Unlike Mirai's code it inverts MONOCHROME1, and takes padding brighter than tissue for air.
    """
    dataset = stored.dataset
    if "GE" in text(dataset, "Manufacturer") and (table := _table(dataset, "VOILUTSequence")):
        shown, bits = _through_table(stored.rescaled, table, dataset)
        words = (2**bits - 1 - shown if _is_inverted(dataset) else shown) * 2.0 ** (16 - bits)
        if stored.padding.any():
            words[_glowing(words, stored.padding, words[stored.tissue])] = words.min()
    else:
        sign = -1 if _is_inverted(dataset) else 1
        x, guide = sign * stored.rescaled, sign * like.rescaled
        low, tissue = guide[like.present].min(), guide[like.tissue]
        high = guide[like.present & ~_glowing(guide, like.padding, tissue)].max()
        x = np.where(_glowing(x, stored.padding, tissue), low, x)
        if first(dataset, "VOILUTFunction") == "SIGMOID":
            words = 65535 * _sigmoid(x, (low + high + 1) / 2, high - low + 1)
        else:
            words = 65535 * (x - low) / ((high - low) or 1)
    return stored.through(words.clip(0, 65535) // 1 / 65535)


def _glowing(
    brightness: NDArray[np.float64], padding: NDArray[np.bool_], tissue: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """The levels of padding that are brighter than the darkest tissue."""
    return padding & (brightness > tissue.min(initial=np.inf))


def must_stay_whole(dataset: Dataset, frame: int) -> bool:
    """Whether padding must be found at full resolution, before it is averaged with tissue.

    Bright padding would leave a glow. Without a window, any padding would enter the image's range.
    """
    if not (ends := _padding_range(dataset)):
        return False
    rescaled = _modality_values(np.array(ends), dataset, frame)
    brightness = _values_of_interest(rescaled, dataset, frame)
    if brightness is None:
        return True
    return bool((1 - brightness if _is_inverted(dataset) else brightness).max() > 0.1)


def _is_inverted(dataset: Dataset) -> bool:
    return text(dataset, "PhotometricInterpretation") == "MONOCHROME1"


def _padding_range(dataset: Dataset) -> list[int]:
    """The lowest and highest stored value that is padding, if any is."""
    value, limit = first(dataset, "PixelPaddingValue"), first(dataset, "PixelPaddingRangeLimit")
    if value is None:
        return []
    is_signed = first(dataset, "PixelRepresentation") == 1
    return sorted(_word(end, is_signed) for end in (value, value if limit is None else limit))


def _word(value: int, is_signed: bool) -> int:
    """Sixteen bits that may have been written, or read, with the wrong sign."""
    return (value + 2**15) % 2**16 - 2**15 if is_signed else value % 2**16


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
        shown, bits = _through_table(x, table, dataset)
        return shown / (2**bits - 1)
    centre, width = first(voi, "WindowCenter"), first(voi, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return None
    centre, width = float(centre), float(width)
    match first(voi, "VOILUTFunction"):
        case "SIGMOID":
            return _sigmoid(x, centre, width)
        case "LINEAR_EXACT":
            return (x - centre) / width + 0.5
        case _ if width <= 1:
            return (x > centre - 0.5).astype(np.float64)
        case _:
            return (x - centre + 0.5) / (width - 1) + 0.5


def _sigmoid(x: NDArray[np.float64], centre: float, width: float) -> NDArray[np.float64]:
    return 0.5 + 0.5 * np.tanh(2 * (x - centre) / width)


def _through_table(
    x: NDArray[np.float64], table: Dataset, dataset: Dataset
) -> tuple[NDArray[np.float64], int]:
    """The values, and how many bits they have."""
    entries = _entries(table, dataset)
    return _look_up(x, table, entries), max(table.LUTDescriptor[2], int(entries.max()).bit_length())


def _table(dataset: Dataset, sequence: str) -> Dataset | None:
    table = first(dataset, sequence)
    is_filled = table and len(values(table, "LUTDescriptor")) == 3 and values(table, "LUTData")
    return table if is_filled else None


def _entries(table: Dataset, dataset: Dataset) -> NDArray[np.float64]:
    count, _, bits = table.LUTDescriptor
    count, words = count % 2**16 or 2**16, table.LUTData
    if isinstance(words, bytes):
        words = np.frombuffer(words, ">u2" if dataset.original_encoding[1] is False else "<u2")
    entries = np.atleast_1d(words).astype("<u2")
    if bits <= 8 and len(entries) < count:  # Two to a word.
        entries = entries.view("u1")
    return entries[:count].astype(np.float64)


def _look_up(x: NDArray[Any], table: Dataset, entries: NDArray[np.float64]) -> NDArray[np.float64]:
    # An implicit-VR file cannot say that the first value is negative, as after a rescale it may be.
    start = table.LUTDescriptor[1]
    if x.min() < 0:
        start = _word(start, is_signed=True)
    return entries[np.clip(np.rint(x) - start, 0, len(entries) - 1).astype(int)]
