"""Phantoms as Digital Mammography (for presentation) and Breast Tomosynthesis objects."""

import struct
from collections.abc import Iterable
from functools import lru_cache
from math import prod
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
# The directions of the letters above, and of the slices' normal.
_COSINES = {
    "LCC": ("0\\-1\\0\\-1\\0\\0", (0, 0, 1)),
    "RCC": ("0\\1\\0\\1\\0\\0", (0, 0, 1)),
    "LMLO": ("0\\-1\\0\\-0.6\\0\\-0.8", (-0.8, 0, 0.6)),
    "RMLO": ("0\\1\\0\\0.6\\0\\-0.8", (0.8, 0, 0.6)),
}
_FIELD_HEIGHT_MM, _THICKNESS_MM = 290, 60
_PREAMBLE = bytes(128) + b"DICM"
_PIXEL_DATA = b"\xe0\x7f\x10\x00OW\0\0"
_BREAST = ("CodeValue", "76752008"), ("CodingSchemeDesignator", "SCT"), ("CodeMeaning", "Breast")
_RESCALE = {"RescaleIntercept": 0, "RescaleSlope": 1, "RescaleType": "US"}
_VOLUME_TYPE = "DERIVED\\PRIMARY\\TOMOSYNTHESIS\\NONE"
_VOLUME_PROPERTIES = {
    "PixelPresentation": "MONOCHROME",
    "VolumetricProperties": "VOLUME",
    "VolumeBasedCalculationTechnique": "TOMOSYNTHESIS",
}
# A sequence is a tuple of items, and an item a tuple of (keyword, value).
Item = tuple[tuple[str, Any], ...]


def write_mammogram(path: Path, pixels: Pixels, exposure: Exposure, scenario: int) -> None:
    """`scenario` keeps apart the UIDs of one seed's women in different worlds."""
    is_ffdm, inverted = exposure.kind == "ffdm", VENDORS[exposure.vendor].inverted
    bits = 12 if is_ffdm else 10
    sop_class = uid.DigitalMammographyXRayImageStorageForPresentation
    header = _header(sop_class, exposure, scenario, pixels.shape, bits) | dict(
        PresentationIntentType="FOR PRESENTATION",
        # Value 3 stays empty: dciodvfy rejects TOMOSYNTHESIS there in a 2D object.
        ImageType="DERIVED\\PRIMARY\\" + ("" if is_ffdm else "\\GENERATED_2D"),
        ImageLaterality=exposure.side,
        PatientOrientation=_ORIENTATION[exposure.side + exposure.view],
        ViewPosition=exposure.view,
        AnatomicRegionSequence=(_BREAST,),
        OrganExposed="BREAST",
        PositionerType="MAMMOGRAPHIC",
        DetectorType="DIRECT",
        ImagerPixelSpacing=_spacing(len(pixels)),
        PixelIntensityRelationship="LOG",
        PixelIntensityRelationshipSign=1 if inverted else -1,
        PresentationLUTShape="INVERSE" if inverted else "IDENTITY",
        PhotometricInterpretation="MONOCHROME1" if inverted else "MONOCHROME2",
        **_RESCALE,
        **_window(bits),
    )
    _write_file(path, header, [1 - pixels if inverted else pixels], pixels.size)


def write_volume(
    path: Path, slices: Iterable[Pixels], shape: tuple[int, ...], exposure: Exposure, scenario: int
) -> None:
    """`slices` are written as they come."""
    cosines, normal = _COSINES[exposure.side + exposure.view]
    step, day = round(_THICKNESS_MM / shape[0], 3), exposure.date.strftime("%Y%m%d")
    header = _header(uid.BreastTomosynthesisImageStorage, exposure, scenario, shape[1:], 10)
    shared = _item(
        PixelMeasuresSequence=(_item(PixelSpacing=_spacing(shape[1]), SliceThickness=str(step)),),
        PlaneOrientationSequence=(_item(ImageOrientationPatient=cosines),),
        FrameAnatomySequence=(
            _item(AnatomicRegionSequence=(_BREAST,), FrameLaterality=exposure.side),
        ),
        PixelValueTransformationSequence=(_item(**_RESCALE),),
        FrameVOILUTSequence=(_item(**_window(10)),),
    )
    header |= dict(
        ImageType=_VOLUME_TYPE,
        FrameOfReferenceUID=header["SOPInstanceUID"] + "0",
        PositionReferenceIndicator="",
        DeviceSerialNumber="1",
        SoftwareVersions="1",
        ContentDate=day,
        ContentTime=header["AcquisitionTime"],
        ContentQualification="RESEARCH",
        BreastImplantPresent="NO",
        NumberOfFrames=shape[0],
        SharedFunctionalGroupsSequence=(shared,),
        PerFrameFunctionalGroupsSequence=_frames(shape[0], step, normal),
        PresentationLUTShape="IDENTITY",
        PhotometricInterpretation="MONOCHROME2",
        **_VOLUME_PROPERTIES,
    )
    del header["AcquisitionDate"], header["AcquisitionTime"]
    _write_file(path, header, slices, prod(shape))


def _frames(count: int, step: float, normal: tuple[float, ...]) -> tuple[Item, ...]:
    def position(at: int) -> str:
        return "\\".join(f"{at * step * each:z.4f}" for each in normal)

    return tuple(
        _item(
            FrameContentSequence=(_item(StackID="1", InStackPositionNumber=at + 1),),
            PlanePositionSequence=(_item(ImagePositionPatient=position(at)),),
            XRay3DFrameTypeSequence=(_item(FrameType=_VOLUME_TYPE, **_VOLUME_PROPERTIES),),
        )
        for at in range(count)
    )


def _header(
    sop_class: str, exposure: Exposure, scenario: int, size: tuple[int, ...], bits: int
) -> dict[str, Any]:
    """What both kinds of object have."""
    study = f"{PHANTOM_UID_ROOT}.{exposure.seed}.{exposure.woman}.{scenario + 1}{exposure.visit}"
    series, view = f"{study}{KINDS.index(exposure.kind)}", exposure.view
    instance = 4 * exposure.place[0] + 2 * exposure.place[1] + 2 - exposure.rejected
    day = exposure.date.strftime("%Y%m%d")
    return {
        "SOPClassUID": sop_class,
        "SOPInstanceUID": f"{series}{instance}",
        "StudyInstanceUID": study,
        "SeriesInstanceUID": series,
        "PatientID": exposure.patient_id,
        "PatientName": "Phantom^",
        "PatientBirthDate": "",
        "PatientSex": "F",
        "PatientAge": f"{exposure.age:03d}Y",
        "AccessionNumber": exposure.exam_id,
        "StudyID": "1",
        "StudyDate": day,
        "StudyTime": "090000",
        "AcquisitionDate": day,
        "AcquisitionTime": f"090{instance}00",
        "ReferringPhysicianName": "",
        "SeriesNumber": 1 + KINDS.index(exposure.kind),
        "InstanceNumber": instance,
        "Modality": "MG",
        "Manufacturer": exposure.vendor,
        "ManufacturerModelName": exposure.vendor,
        "InstitutionName": exposure.site,
        "ViewCodeSequence": (
            (*_code(view_code(view), _MEANINGS[view]), ("ViewModifierCodeSequence", ())),
        ),
        "BodyPartExamined": "BREAST",
        "AcquisitionContextSequence": (),
        "LossyImageCompression": "00",
        "BurnedInAnnotation": "NO",
        "SamplesPerPixel": 1,
        "Rows": size[0],
        "Columns": size[1],
        "BitsAllocated": 16,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": 0,
    }


def _write_file(path: Path, header: dict[str, Any], frames: Iterable[Pixels], pixels: int) -> None:
    meta = _encode(
        FileMetaInformationVersion=b"\0\1",
        MediaStorageSOPClassUID=header["SOPClassUID"],
        MediaStorageSOPInstanceUID=header["SOPInstanceUID"],
        TransferSyntaxUID=uid.ExplicitVRLittleEndian,
        ImplementationClassUID=PHANTOM_UID_ROOT,
    )
    length = _encode(FileMetaInformationGroupLength=len(meta))
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines([_PREAMBLE, length, meta, _encode(**header)])
        file.write(_PIXEL_DATA + struct.pack("<I", 2 * pixels))
        for frame in frames:
            file.write(np.rint(frame * (2 ** header["BitsStored"] - 1)).astype("<u2").tobytes())


def _spacing(rows: int) -> str:
    return "\\".join([f"{_FIELD_HEIGHT_MM / rows:.4f}"] * 2)


def _window(bits: int) -> dict[str, int]:
    return {"WindowCenter": 2 ** (bits - 1), "WindowWidth": 2**bits}


def _item(**attributes: Any) -> Item:
    return tuple(attributes.items())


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
