"""FFDM, synthetic 2D, tomosynthesis, or something that no screening model should see."""

import re
from typing import NamedTuple

from mammokit.dicom.elements import CONTAINER_CREATOR, Elements, is_secondary_capture

NO_IMAGE = "no image in the file"
SECONDARY_CAPTURE = "secondary capture"
HOLOGIC_CONTAINER = (
    "Hologic's private tomosynthesis container (SCO), to be exported again as Breast Tomosynthesis "
    "objects (BTO)"
)
UNCERTAIN = "kind uncertain: TOMO_2D may be a real exposure or synthetic; a manifest can give it"
# The rule for a file that is synthetic if it stands alone, and a slice if it is one of many.
VOLUME_TAGS = "one frame derived from a volume"
# A whole series of slices may bear such a name too.
PRODUCT_NAME = "a product's name in SeriesDescription"

_STORAGE = "1.2.840.10008.5.1.4.1.1"
_RAW = tuple(_STORAGE + suffix for suffix in (".1.2.1", ".1.1.1", ".13.1.5"))
_CT, _TOMOSYNTHESIS, _PROJECTION = (_STORAGE + suffix for suffix in (".2", ".13.1.3", ".13.1.4"))
_MAMMOGRAPHY = (f"{_STORAGE}.1.2", _TOMOSYNTHESIS)
_BIOPSY = re.compile("STEREO_|TOMO_SCOUT|PREFIRE|POSTFIRE|POSTBIOPSY|POSTMARKER")
_CONTRAST = re.compile("_CONTRAST|ADDITION|SUBTRACTION|(?:LOW|HIGH)_ENERGY")
_PRODUCTS = re.compile(
    r"(?<![A-Z])(?:[CS][-_ ]?VIEW|V[-_ ]?PREVIEW|(?:INTELLIGENT|INSIGHT|SYNTHETIC)[-_ ]?2D)"
)


class Kind(NamedTuple):
    name: str
    rule: str  # the test that decided
    reason: str | None = None  # why the image is never selected


_SLICE = Kind("tomosynthesis", "a slice, by ImageType, Modality or SOP class")


def read_kind(elements: Elements, frames: int, has_view: bool) -> Kind:
    """What one file can tell. Only its series can show that it is one slice of many."""
    types, sop_class = image_type(elements), elements["SOPClassUID"]
    if reason := _why_not_screening(elements, types, has_view):
        return Kind("other", "not a screening image", reason)
    if "GENERATED_2D" in types or "INSIGHT_2D" in types:
        return Kind("synthetic", "ImageType")
    if frames > 1:
        parts = elements["InConcatenationTotalNumber"]
        is_part = parts > 1 if parts else elements["ConcatenationUID"]
        return Kind("tomosynthesis", "several frames", "part of a volume" if is_part else None)
    if "TOMO" in types or elements["Modality"] == "CT" or sop_class == _CT:
        return _SLICE
    # Not ProtocolName: a combined protocol's name is on its real exposure too.
    if _PRODUCTS.search(elements["SeriesDescription"].upper()):
        return Kind("synthetic", PRODUCT_NAME)
    if "TOMO_2D" in types:
        return Kind("other", "ImageType", UNCERTAIN)
    if "TOMOSYNTHESIS" in types:
        return _SLICE
    is_of_volume = elements["VolumetricProperties"] == "VOLUME" or elements["ConcatenationUID"]
    if is_of_volume and "DERIVED" in types:
        return Kind("synthetic", VOLUME_TAGS)
    if sop_class == _TOMOSYNTHESIS:
        return _SLICE
    return Kind("ffdm", "no sign of any other kind")


def image_type(elements: Elements) -> list[str]:
    frame_type = elements.of_frame("XRay3DFrameTypeSequence")["FrameType"]
    return f"{elements['ImageType']}\\{frame_type}".upper().replace(" ", "").split("\\")


def is_hologic_container(elements: Elements) -> bool:
    return "HOLOGIC" in elements[CONTAINER_CREATOR].upper()


def _why_not_screening(elements: Elements, types: list[str], has_view: bool) -> str | None:
    sop_class, modality, typed = elements["SOPClassUID"], elements["Modality"], " ".join(types)
    described = f"{elements['StudyDescription']} {elements['SeriesDescription']}".upper()
    part = elements["BodyPartExamined"].upper()
    may_be_breast = "BREAST" in part or "TOMO" in typed or (has_view and not part)
    tests = {
        HOLOGIC_CONTAINER: is_hologic_container(elements),
        NO_IMAGE: not elements["Rows"],
        "raw (for processing) image": sop_class in _RAW
        or elements["PresentationIntentType"] == "FOR PROCESSING",
        SECONDARY_CAPTURE: is_secondary_capture(elements),
        "tomosynthesis projection": "TOMO_PROJ" in types or sop_class == _PROJECTION,
        "not a mammogram": sop_class not in _MAMMOGRAPHY
        and modality not in ("", "MG")
        and not (modality in ("CR", "DX", "CT") and may_be_breast),
        "not a grey image": not elements["PhotometricInterpretation"].startswith("MONOCHROME"),
        "quality-control image": elements["QualityControlImage"] == "YES",
        "specimen": "SPECIMEN" in described,
        "biopsy image": "STEREO" in described or _BIOPSY.search(typed),
        "contrast-enhanced image": _CONTRAST.search(typed),
        "rotating rendering of a volume": "INSIGHT_3D" in types,
    }
    return next((reason for reason, holds in tests.items() if holds), None)
