"""Which way up a mammogram is stored (PS3.3 C.7.6.1.1.1)."""

import numpy as np
from pydicom import Dataset

from mammokit.dicom.dataset import functional_group, text, values

# The ends of the patient's x, y and z axes: negative, then positive.
_LETTERS = ("RL", "AP", "FH")


def side_of(dataset: Dataset, frame: int) -> str:
    anatomy = functional_group(dataset, "FrameAnatomySequence", frame)
    side = text(dataset, "ImageLaterality") or text(anatomy, "FrameLaterality")
    return side or text(dataset, "Laterality")


def is_upside_down(dataset: Dataset, frame: int) -> bool:
    """Upright, the rows run towards her feet or, in a CC view, towards her other breast."""
    return _downwards(dataset, frame) in ("H", side_of(dataset, frame))


def _downwards(dataset: Dataset, frame: int) -> str | None:
    """The letter of the main direction of rising row number."""
    _, _, letters = text(dataset, "PatientOrientation").partition("\\")
    if letters:
        return letters[0]
    plane = functional_group(dataset, "PlaneOrientationSequence", frame)
    cosines = [float(each or 0) for each in values(plane, "ImageOrientationPatient")[3:]]
    if len(cosines) != 3 or not any(cosines):
        return None
    axis = np.abs(cosines).argmax()
    return _LETTERS[axis][cosines[axis] > 0]
