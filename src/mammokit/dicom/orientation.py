"""Which way up a mammogram is stored (PS3.3 C.7.6.1.1.1)."""

import numpy as np
from pydicom import Dataset

from mammokit.dicom.dataset import functional_group, text, values

# The ends of the patient's x, y and z axes: negative, then positive.
_LETTERS = ("RL", "AP", "FH")


def is_upside_down(dataset: Dataset, frame: int) -> bool:
    """Upright, the rows run towards her feet or, in a CC view, towards her other breast."""
    down = _downwards(dataset, frame)
    if "H" in down or "F" in down:
        return "H" in down
    anatomy = functional_group(dataset, "FrameAnatomySequence", frame)
    side = text(dataset, "ImageLaterality") or text(anatomy, "FrameLaterality")
    return down[:1] == (side or text(dataset, "Laterality") or None)


def _downwards(dataset: Dataset, frame: int) -> str:
    """The letters of the direction of rising row number, or nothing."""
    letters = values(dataset, "PatientOrientation")
    if len(letters) == 2:
        return str(letters[1]).strip()
    plane = functional_group(dataset, "PlaneOrientationSequence", frame)
    cosines = np.array(values(plane, "ImageOrientationPatient")[3:6], float)
    axes = np.argsort(-np.abs(cosines))
    return "".join(
        _LETTERS[axis][int(cosines[axis] > 0)] for axis in axes if abs(cosines[axis]) > 0.3
    )
