"""What a cohort keeps of a DICOM header. Names and birth dates are not among it."""

import re
from datetime import date
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from mammokit.core.errors import UnusableError
from mammokit.core.vocabulary import PHANTOM_UID_ROOT, STANDARD_VIEWS
from mammokit.dicom.elements import ENDS_WITH_HEADER, TRUNCATED, Elements, read_elements
from mammokit.dicom.kinds import Kind, image_type, read_kind
from mammokit.dicom.planes import depth
from mammokit.dicom.views import (
    IMPLANT_DISPLACED,
    SPECIMEN,
    SUPPLEMENTARY,
    magnification,
    read_position,
)

# Raised whenever `read_header` would answer differently, so that saved headers are read again.
HEADER_VERSION = 5
_LOSSY_SYNTAXES = tuple(f"1.2.840.10008.1.2.4.{suffix}" for suffix in (50, 51, 81))


class Header(NamedTuple):
    reason: str | None = None
    patient_id: str | None = None
    study_uid: str | None = None
    series_uid: str | None = None
    sop_uid: str | None = None
    accession: str | None = None
    date: str | None = None
    acquired: str | None = None
    age: int | None = None
    side: str | None = None
    view: str | None = None
    kind: str | None = None
    kind_rule: str | None = None
    warning: str | None = None
    implant: bool = False
    implant_displaced: bool = False
    supplementary: bool = False
    partial: bool = False
    slab: bool = False
    lossy: bool = False
    phantom: bool = False
    rows: int | None = None
    columns: int | None = None
    frames: int | None = None
    row_spacing_mm: float | None = None
    column_spacing_mm: float | None = None
    manufacturer: str | None = None
    device: str | None = None
    instance: float | None = None
    depth_mm: float | None = None
    # Keyed hashes, to notice two women under one id. They never reach the cohort.
    birth_mark: int | None = None
    name_mark: int | None = None


def read_header(path: str | Path, key: bytes | None = None) -> Header:
    """A file that is not DICOM, or is damaged, has only a reason. The marks need a `key`."""
    try:
        return _describe(read_elements(path), key)
    except UnusableError as error:
        return Header(reason=str(error))


def count_frames(elements: Elements) -> int:
    return max(1, int(_number(elements, "NumberOfFrames") or 1))


def polarity_conflict(elements: Elements) -> str | None:
    photometric, shape = elements["PhotometricInterpretation"], elements["PresentationLUTShape"]
    if shape and (shape == "INVERSE") != (photometric == "MONOCHROME1"):
        return f"{photometric} is trusted over PresentationLUTShape {shape}, which contradicts it"
    return None


def _describe(elements: Elements, key: bytes | None) -> Header:
    side, view, modifiers, disagreement = read_position(elements)
    frames = count_frames(elements)
    kind = read_kind(elements, frames, view in STANDARD_VIEWS)
    if view == SPECIMEN:
        view, kind = None, kind if kind.name == "other" else Kind("other", SPECIMEN, SPECIMEN)
    day = _date(elements["StudyDate"]) or _date(elements["AcquisitionDate"])
    born, types = _date(elements["PatientBirthDate"]), image_type(elements)
    row_spacing, column_spacing = _spacing(elements)
    return Header(
        reason=kind.reason or _why_unusable(elements, modifiers),
        patient_id=elements.get("PatientID"),
        study_uid=elements.get("StudyInstanceUID"),
        series_uid=elements.get("SeriesInstanceUID"),
        sop_uid=elements.get("SOPInstanceUID"),
        accession=elements.get("AccessionNumber"),
        date=day.isoformat() if day else None,
        acquired=_acquired(elements),
        age=_age(elements["PatientAge"], born, day),
        side=side,
        view=view,
        kind=kind.name,
        kind_rule=kind.rule,
        warning=disagreement or polarity_conflict(elements),
        implant=elements["BreastImplantPresent"] == "YES",
        implant_displaced=IMPLANT_DISPLACED in modifiers,
        supplementary=SUPPLEMENTARY in modifiers,
        partial=_is_tile(elements),
        slab=kind.name == "tomosynthesis" and ("MAXIMUM" in types or "MEAN" in types),
        lossy=elements["LossyImageCompression"] == "01"
        or elements["TransferSyntaxUID"] in _LOSSY_SYNTAXES,
        phantom=elements["SOPInstanceUID"].startswith(PHANTOM_UID_ROOT + "."),
        rows=elements.get("Rows"),
        columns=elements.get("Columns"),
        frames=frames,
        row_spacing_mm=row_spacing,
        column_spacing_mm=column_spacing,
        manufacturer=elements.get("Manufacturer"),
        device=elements.get("ManufacturerModelName"),
        instance=_number(elements, "InstanceNumber"),
        depth_mm=_depth(elements),
        birth_mark=_mark(born.isoformat() if born else "", elements["PatientID"], key),
        name_mark=_mark(_telling_name(elements["PatientName"], born), elements["PatientID"], key),
    )


def _why_unusable(elements: Elements, modifiers: list[str]) -> str | None:
    if elements[ENDS_WITH_HEADER]:
        return TRUNCATED
    special = (each for each in modifiers if each not in (IMPLANT_DISPLACED, SUPPLEMENTARY))
    return next((f"{each} view" for each in special), None)


def _telling_name(name: str, born: date | None) -> str:
    """Names change, so a birth date tells women apart better. Anonymisers favour 1 January."""
    if born and (born.month, born.day) != (1, 1):
        return ""
    return re.sub(r"[\W_]+", "", name.casefold())


def _mark(text: str, patient_id: str, key: bytes | None) -> int | None:
    """The id is hashed too, so that one woman's known date does not give away another's."""
    if not (text and key):
        return None
    hashed = blake2b(f"{patient_id} {text}".encode(errors="replace"), key=key, digest_size=7)
    return int.from_bytes(hashed.digest())


def _number(elements: Elements, keyword: str) -> float | None:
    return next((each for each in elements.numbers(keyword) if abs(each) < 2**31), None)


@lru_cache(4096)
def _date(text: str) -> date | None:
    try:
        day = date.fromisoformat(text.replace(".", ""))
    except ValueError:
        return None
    return day if 1900 < day.year < 2200 else None  # Anonymisers write 00010101 or 19000101.


def _acquired(elements: Elements) -> str | None:
    """As YYYYMMDDHHMMSS, so that text order is the order in time."""
    for prefix in ("Acquisition", "Content"):
        if time := elements[f"{prefix}Time"]:
            day = elements[f"{prefix}Date"] or elements["StudyDate"]
            return day.replace(".", "").zfill(8) + time.replace(":", "").ljust(6, "0")
        if moment := elements[f"{prefix}DateTime"]:
            return moment
    return None


def _age(text: str, born: date | None, day: date | None) -> int | None:
    if years := re.fullmatch(r"(\d{1,3})Y?", text, re.ASCII):
        return int(years[1]) or None
    if not (born and day):
        return None
    age = day.year - born.year - ((day.month, day.day) < (born.month, born.day))
    return age if age > 0 else None


def _is_tile(elements: Elements) -> bool:
    described = elements["PartialViewDescription"] or elements["PartialViewCodeSequence"]
    return elements["PartialView"] == "YES" or (elements["PartialView"] != "NO" and bool(described))


def _spacing(elements: Elements) -> tuple[float | None, float | None]:
    """In the breast (PS3.3 10.7.1): a PixelSpacing equal to the detector's is not yet corrected."""
    detector = _pair(elements, "ImagerPixelSpacing")
    stated = _pair(elements.of_frame("PixelMeasuresSequence"), "PixelSpacing")
    if detector and stated in (None, detector):
        factor = magnification(elements)
        return detector[0] / factor, detector[1] / factor
    return stated or _pair(elements, "NominalScannedPixelSpacing") or (None, None)


def _pair(elements: Elements, keyword: str) -> tuple[float, float] | None:
    lengths = elements.numbers(keyword)
    return (lengths[0], lengths[1]) if len(lengths) == 2 and min(lengths) > 0 else None


def _depth(elements: Elements) -> float | None:
    position = elements.of_frame("PlanePositionSequence").numbers("ImagePositionPatient")
    cosines = elements.of_frame("PlaneOrientationSequence").numbers("ImageOrientationPatient")
    return depth(position, cosines)
