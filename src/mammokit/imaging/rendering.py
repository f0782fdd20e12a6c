"""One DICOM image as the standard displays it."""

from pathlib import Path

from mammokit.core.errors import UnusableError
from mammokit.core.progress import log
from mammokit.dicom.dataset import is_dicom
from mammokit.dicom.elements import read_elements
from mammokit.dicom.header import count_frames, polarity_conflict
from mammokit.imaging.breast import BLANK, air_is_bright
from mammokit.imaging.files import read_frame
from mammokit.imaging.frame import Pixels


def frames_in(path: Path) -> int:
    return count_frames(read_elements(path)) if is_dicom(path) else 1


def render(path: Path, frame: int | None) -> Pixels:
    """`frame` counts from 1, as viewers do. A volume shows its middle frame unless one is asked."""
    frames = frames_in(path)
    if frame is None:
        frame = frames // 2 + 1
        if frames > 1:
            log.info("This is frame %d of %d. Choose another with --frame.", frame, frames)
    if not 1 <= frame <= frames:
        raise UnusableError(f"--frame must be from 1 to {frames}")
    pixels = read_frame(path, frame=frame - 1).pixels
    if pixels.min() == pixels.max():
        raise UnusableError(BLANK)
    if conflict := is_dicom(path) and polarity_conflict(read_elements(path)):
        air = (
            "bright, so this may be a negative"
            if air_is_bright(pixels)
            else "dark, as it should be"
        )
        log.warning("%s. The air comes out %s.", conflict, air)
    return pixels
