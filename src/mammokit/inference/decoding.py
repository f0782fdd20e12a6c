"""Scans as a stream of preprocessed slices, which workers decode while the caller computes."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

from numpy.typing import NDArray

from mammokit.core.runner import run
from mammokit.dicom.slices import MAX_FRAMES
from mammokit.imaging.preprocessing import Preprocessing
from mammokit.imaging.scans import Scan

_PIXELS_PER_PART = 4_000_000
_FEWEST_SLICES = 8  # Each part decodes the middle slice too.


class Part(NamedTuple):
    """Consecutive slices of a scan. A part with a `reason` is its scan's last."""

    scan: int
    pixels: NDArray[Any] | None  # [slice, row, column]
    is_last: bool
    reason: str | None = None


def stream_slices(
    scans: Sequence[Scan], preprocessing: Preprocessing, workers: int | None
) -> Iterator[Part]:
    parts = [
        (at, places)
        for at, scan in enumerate(scans)
        for places in _split(scan.frames, preprocessing.size)
    ]
    longest = max((len(places) for _, places in parts), default=1)
    results = run(
        preprocessing.slices,
        [(scans[at], places) for at, places in parts],
        label=None,
        workers=workers,
        batch_size=min(8, _PIXELS_PER_PART // (prod(preprocessing.size) * longest)),
    )
    failed = None
    for (at, places), result in zip(parts, results, strict=True):
        if at != failed:
            failed = at if result.reason else None
            is_last = at == failed or places.stop == scans[at].frames
            yield Part(at, result.value, is_last, result.reason)


def split_stored(pixels: NDArray[Any]) -> Iterator[Part]:
    """An image or a volume that is decoded already, as the parts that it would have come in."""
    slices = pixels.reshape(-1, *pixels.shape[-2:])
    for places in _split(len(slices), slices.shape[1:]):
        yield Part(0, slices[places.start : places.stop], places.stop == len(slices))


def _step(size: Sequence[int]) -> int:
    return max(_FEWEST_SLICES, _PIXELS_PER_PART // prod(size))


def _split(slices: int, size: Sequence[int]) -> list[range]:
    if slices > MAX_FRAMES:  # It is refused at the first look.
        return [range(1)]
    return [range(slices)[start : start + _step(size)] for start in range(0, slices, _step(size))]
