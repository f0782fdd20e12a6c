"""A scan's slices, one at a time and in anatomical order. A 2D image is a scan of one slice."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mammokit.core.errors import UnusableError
from mammokit.dicom.slices import check_frames, frame_order
from mammokit.imaging.files import open_image, read_frame, show
from mammokit.imaging.frame import Frame, Size

CHANGED = "its number of frames has changed since it was indexed"


class Scan(NamedTuple):
    paths: tuple[Path, ...]  # one file, or one for each slice in order
    frames: int = 1


def read_slices(
    scan: Scan, places: Sequence[int], at_least: Size | None = None, window: str = "header"
) -> Iterator[Frame]:
    """The middle slice, and then those at `places`.

    Where there is no window, the middle slice's range serves for all, so that they compare.
    """
    middle = scan.frames // 2
    check_frames(scan.frames)
    if scan.frames == 1:
        yield from [read_frame(scan.paths[0], at_least, window=window)] * (1 + len(places))
        return
    with open_image(scan.paths[len(scan.paths) // 2]) as dataset:
        order = frame_order(dataset)
        if len(order) * len(scan.paths) != scan.frames:
            raise UnusableError(CHANGED)
        guide, like = show(dataset, order[len(order) // 2], at_least, window)
        yield guide
        for place in places:
            if place == middle:
                yield guide
            elif len(scan.paths) == 1:
                yield show(dataset, order[place], at_least, window, like)[0]
            else:
                with open_image(scan.paths[place]) as own:
                    yield show(own, 0, at_least, window, like)[0]
