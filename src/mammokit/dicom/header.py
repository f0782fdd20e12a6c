"""What a cohort keeps of a DICOM header. Names and birth dates are not among it."""

import re
from datetime import date
from pathlib import Path
from typing import TypedDict

from pydicom import Dataset

from mammokit.core.vocabulary import PHANTOM_UID_ROOT
from mammokit.dicom.dataset import count_frames, first, open_dicom, text
from mammokit.dicom.kinds import read_kind
from mammokit.dicom.views import IMPLANT_DISPLACED, SPECIMEN, read_modifiers, read_side, read_view

# Raised whenever `read_header` would answer differently, so that saved headers are read again.
HEADER_VERSION = 1


class Header(TypedDict):
    patient_id: str | None
    study_uid: str | None
    series_uid: str | None
    sop_uid: str | None
    accession: str | None
    date: str | None
    acquired: str | None
    age: int | None
    side: str | None
    view: str | None
    kind: str
    reason: str | None
    implant: bool
    implant_displaced: bool
    partial: bool
    lossy: bool
    phantom: bool
    rows: int | None
    columns: int | None
    frames: int
    manufacturer: str | None
    device: str | None


def read_header(path: Path) -> Header:
    with open_dicom(path, pixels=False) as dataset:
        kind, reason = read_kind(dataset)
        view, modifiers = read_view(dataset), read_modifiers(dataset)
        special = [modifier for modifier in modifiers if modifier != IMPLANT_DISPLACED]
        if view == SPECIMEN:
            view, kind, reason = None, "other", SPECIMEN
        elif special and not reason:
            reason = f"{special[0]} view"
        day = _date(dataset, "StudyDate") or _date(dataset, "AcquisitionDate")
        return Header(
            patient_id=text(dataset, "PatientID") or None,
            study_uid=text(dataset, "StudyInstanceUID") or None,
            series_uid=text(dataset, "SeriesInstanceUID") or None,
            sop_uid=text(dataset, "SOPInstanceUID") or None,
            accession=text(dataset, "AccessionNumber") or None,
            date=day.isoformat() if day else None,
            acquired=_moment(dataset, "Acquisition") or _moment(dataset, "Content"),
            age=_age(dataset, day),
            side=read_side(dataset),
            view=view,
            kind=kind,
            reason=reason,
            implant=text(dataset, "BreastImplantPresent") == "YES",
            implant_displaced=IMPLANT_DISPLACED in modifiers,
            partial=text(dataset, "PartialView") == "YES",
            lossy=text(dataset, "LossyImageCompression") == "01",
            phantom=text(dataset, "SOPInstanceUID").startswith(PHANTOM_UID_ROOT + "."),
            rows=first(dataset, "Rows"),
            columns=first(dataset, "Columns"),
            frames=count_frames(dataset),
            manufacturer=text(dataset, "Manufacturer") or None,
            device=text(dataset, "ManufacturerModelName") or None,
        )


def _date(dataset: Dataset, keyword: str) -> date | None:
    try:
        day = date.fromisoformat(text(dataset, keyword).replace(".", ""))
    except ValueError:
        return None
    return day if 1900 < day.year < 2200 else None  # Anonymisers write 00010101 or 19000101.


def _moment(dataset: Dataset, prefix: str) -> str | None:
    time = text(dataset, f"{prefix}Time")
    return text(dataset, f"{prefix}Date") + time if time else None


def _age(dataset: Dataset, day: date | None) -> int | None:
    if years := re.fullmatch(r"(\d{1,3})Y?", text(dataset, "PatientAge")):
        return int(years[1]) or None
    born = _date(dataset, "PatientBirthDate")
    if not (born and day):
        return None
    age = day.year - born.year - ((day.month, day.day) < (born.month, born.day))
    return age if age > 0 else None
