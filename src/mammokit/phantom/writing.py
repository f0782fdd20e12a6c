"""A phantom image as a Digital Mammography X-Ray Image object, for presentation."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import DataElement, Dataset, uid
from pydicom.datadict import dictionary_VR
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element

from mammokit.core.vocabulary import KINDS, PHANTOM_UID_ROOT
from mammokit.dicom.views import view_code
from mammokit.imaging.frame import Pixels
from mammokit.phantom.exposure import Exposure
from mammokit.phantom.population import VENDORS

_MEANINGS = {"CC": "cranio-caudal", "MLO": "medio-lateral oblique"}
_ORIENTATION = {"LCC": "A\\R", "RCC": "P\\L", "LMLO": "A\\FR", "RMLO": "P\\FL"}
_FIELD_HEIGHT_MM = 290
_PREAMBLE = bytes(128) + b"DICM"
# A sequence is a tuple of items, and an item a tuple of (keyword, value).
Item = tuple[tuple[str, Any], ...]


def write_mammogram(path: Path, pixels: Pixels, exposure: Exposure, scenario: int) -> None:
    """`scenario` keeps apart the UIDs of one seed's women in different worlds."""
    side, view, kind = exposure.side, exposure.view, exposure.kind
    bits, inverted = 12 if kind == "ffdm" else 10, VENDORS[exposure.vendor].inverted
    study = f"{PHANTOM_UID_ROOT}.{exposure.seed}.{exposure.woman}.{scenario + 1}{exposure.visit}"
    series = f"{study}{KINDS.index(kind)}"
    instance = 4 * exposure.place[0] + 2 * exposure.place[1] + 2 - exposure.rejected
    spacing, day = f"{_FIELD_HEIGHT_MM / len(pixels):.4f}", exposure.date.strftime("%Y%m%d")
    # Value 3 stays empty: dciodvfy rejects TOMOSYNTHESIS there in a 2D object.
    derivation = "\\" if kind == "ffdm" else "\\\\GENERATED_2D"
    sop_class = uid.DigitalMammographyXRayImageStorageForPresentation

    meta = _encode(
        FileMetaInformationVersion=b"\0\1",
        MediaStorageSOPClassUID=sop_class,
        MediaStorageSOPInstanceUID=f"{series}{instance}",
        TransferSyntaxUID=uid.ExplicitVRLittleEndian,
        ImplementationClassUID=PHANTOM_UID_ROOT,
    )
    header = _encode(
        SOPClassUID=sop_class,
        SOPInstanceUID=f"{series}{instance}",
        StudyInstanceUID=study,
        SeriesInstanceUID=series,
        PatientID=exposure.patient_id,
        PatientName="Phantom^",
        PatientBirthDate="",
        PatientSex="F",
        PatientAge=f"{exposure.age:03d}Y",
        AccessionNumber=exposure.exam_id,
        StudyID="1",
        StudyDate=day,
        StudyTime="090000",
        AcquisitionDate=day,
        AcquisitionTime=f"090{instance}00",
        ReferringPhysicianName="",
        SeriesNumber=1 + KINDS.index(kind),
        InstanceNumber=instance,
        Modality="MG",
        Manufacturer=exposure.vendor,
        ManufacturerModelName=exposure.vendor,
        InstitutionName=exposure.site,
        PresentationIntentType="FOR PRESENTATION",
        ImageType="DERIVED\\PRIMARY" + derivation,
        ImageLaterality=side,
        PatientOrientation=_ORIENTATION[side + view],
        ViewPosition=view,
        ViewCodeSequence=(
            (*_code(view_code(view), _MEANINGS[view]), ("ViewModifierCodeSequence", ())),
        ),
        AnatomicRegionSequence=(_code("76752008", "Breast"),),
        BodyPartExamined="BREAST",
        OrganExposed="BREAST",
        PositionerType="MAMMOGRAPHIC",
        DetectorType="DIRECT",
        AcquisitionContextSequence=(),
        ImagerPixelSpacing=f"{spacing}\\{spacing}",
        PixelIntensityRelationship="LOG",
        PixelIntensityRelationshipSign=1 if inverted else -1,
        RescaleIntercept=0,
        RescaleSlope=1,
        RescaleType="US",
        WindowCenter=2 ** (bits - 1),
        WindowWidth=2**bits,
        PresentationLUTShape="INVERSE" if inverted else "IDENTITY",
        LossyImageCompression="00",
        BurnedInAnnotation="NO",
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME1" if inverted else "MONOCHROME2",
        Rows=pixels.shape[0],
        Columns=pixels.shape[1],
        BitsAllocated=16,
        BitsStored=bits,
        HighBit=bits - 1,
        PixelRepresentation=0,
    )
    stored = np.rint((1 - pixels if inverted else pixels) * (2**bits - 1)).astype("<u2")
    data = _write(DataElement("PixelData", "OW", stored.tobytes()))
    path.parent.mkdir(parents=True, exist_ok=True)
    length = _encode(FileMetaInformationGroupLength=len(meta))
    path.write_bytes(b"".join([_PREAMBLE, length, meta, header, data]))


def _code(value: str, meaning: str) -> Item:
    return ("CodeValue", value), ("CodingSchemeDesignator", "SCT"), ("CodeMeaning", meaning)


def _encode(**attributes: Any) -> bytes:
    return b"".join(encoded for _, encoded in sorted(map(_element, attributes.items())))


@lru_cache(maxsize=1024)  # Most elements repeat, and encoding them takes longer than the image.
def _element(attribute: tuple[str, Any]) -> tuple[int, bytes]:
    element = _as_element(*attribute)
    return int(element.tag), _write(element)


def _as_element(keyword: str, value: Any) -> DataElement:
    if isinstance(value, tuple):
        items = ([_as_element(*attribute) for attribute in item] for item in value)
        value = [Dataset({each.tag: each for each in item}) for item in items]
    return DataElement(keyword, dictionary_VR(keyword), value)


def _write(element: DataElement) -> bytes:
    buffer = DicomBytesIO()
    buffer.is_little_endian, buffer.is_implicit_VR = True, False
    write_data_element(buffer, element)
    return buffer.getvalue()
