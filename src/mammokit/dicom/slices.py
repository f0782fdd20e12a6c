"""The order of a volume's slices, and what makes a stack of them unusable."""

import numpy as np
from pydicom import Dataset

from mammokit.core.errors import UnusableError
from mammokit.dicom.dataset import count_frames, functional_group, values
from mammokit.dicom.planes import LEAST_STEP, LONGEST_STEP, MISSING, REPEATED, UNPLACED, depth

MAX_FRAMES = 500


def check_frames(frames: int) -> None:
    if frames > MAX_FRAMES:
        raise UnusableError(f"a volume of over {MAX_FRAMES} slices")


def frame_order(dataset: Dataset) -> list[int]:
    """A file's frames by depth, or as they are stored if it gives no positions."""
    frames = count_frames(dataset)
    check_frames(frames)
    described = len(values(dataset, "PerFrameFunctionalGroupsSequence"))
    if frames > 1 and described not in (0, frames):
        raise UnusableError(f"broken volume: it has {frames} frames, and describes {described}")
    depths = [_depth_of(dataset, frame) for frame in range(frames)]
    if len(set(depths)) == 1:
        return list(range(frames))
    if None in depths:
        raise UnusableError(UNPLACED)
    steps = np.diff(np.sort(np.array(depths)))
    if steps.min() < LEAST_STEP:
        raise UnusableError(REPEATED)
    if steps.max() > LONGEST_STEP * steps.min():
        raise UnusableError(MISSING)
    return np.argsort(np.array(depths)).tolist()


def _depth_of(dataset: Dataset, frame: int) -> float | None:
    def numbers(group: str, keyword: str) -> list[float]:
        return [float(n or 0) for n in values(functional_group(dataset, group, frame), keyword)]

    return depth(
        numbers("PlanePositionSequence", "ImagePositionPatient"),
        numbers("PlaneOrientationSequence", "ImageOrientationPatient"),
    )
