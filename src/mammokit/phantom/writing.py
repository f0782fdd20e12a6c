"""A phantom image as a Digital Mammography X-Ray Image object, for presentation."""

from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from mammokit.core.vocabulary import KINDS, PHANTOM_UID_ROOT, SIDES, STANDARD_VIEWS
from mammokit.dicom.views import view_code
from mammokit.imaging.frame import Pixels
from mammokit.phantom.population import Woman

_MEANINGS = {"CC": "cranio-caudal", "MLO": "medio-lateral oblique"}
_ORIENTATION = {"LCC": "A\\R", "RCC": "P\\L", "LMLO": "A\\FR", "RMLO": "P\\FL"}
_FIELD_HEIGHT_MM = 290


def write_mammogram(
    path: Path, pixels: Pixels, woman: Woman, side: str, view: str, kind: str
) -> None:
    bits = 12 if kind == "ffdm" else 10
    study = f"{PHANTOM_UID_ROOT}.{woman.seed}.{woman.number}"
    series = f"{study}.{KINDS.index(kind)}"
    instance = 1 + 2 * SIDES.index(side) + STANDARD_VIEWS.index(view)
    spacing = f"{_FIELD_HEIGHT_MM / len(pixels):.4f}"
    inverted = woman.site.inverted
    # Value 3 stays empty: dciodvfy rejects TOMOSYNTHESIS there in a 2D object.
    derivation = "\\" if kind == "ffdm" else "\\\\GENERATED_2D"

    attributes = {
        "SOPClassUID": uid.DigitalMammographyXRayImageStorageForPresentation,
        "SOPInstanceUID": f"{series}.{instance}",
        "StudyInstanceUID": study,
        "SeriesInstanceUID": series,
        "PatientID": woman.patient_id,
        "PatientName": "Phantom^",
        "PatientBirthDate": "",
        "PatientSex": "F",
        "PatientAge": f"{woman.age:03d}Y",
        "AccessionNumber": woman.accession,
        "StudyID": "1",
        "StudyDate": woman.day.strftime("%Y%m%d"),
        "StudyTime": "090000",
        "ReferringPhysicianName": "",
        "SeriesNumber": 1 + KINDS.index(kind),
        "InstanceNumber": instance,
        "Modality": "MG",
        "Manufacturer": "mammokit",
        "ManufacturerModelName": woman.site.device,
        "InstitutionName": woman.site.name,
        "PresentationIntentType": "FOR PRESENTATION",
        "ImageType": "DERIVED\\PRIMARY" + derivation,
        "ImageLaterality": side,
        "PatientOrientation": _ORIENTATION[side + view],
        "ViewPosition": view,
        "ViewCodeSequence": [_code(view_code(view), _MEANINGS[view])],
        "AnatomicRegionSequence": [_code("76752008", "Breast")],
        "BodyPartExamined": "BREAST",
        "OrganExposed": "BREAST",
        "PositionerType": "MAMMOGRAPHIC",
        "DetectorType": "DIRECT",
        "AcquisitionContextSequence": [],
        "ImagerPixelSpacing": [spacing, spacing],
        "PixelIntensityRelationship": "LOG",
        "PixelIntensityRelationshipSign": 1 if inverted else -1,
        "RescaleIntercept": 0,
        "RescaleSlope": 1,
        "RescaleType": "US",
        "WindowCenter": 2 ** (bits - 1),
        "WindowWidth": 2**bits,
        "PresentationLUTShape": "INVERSE" if inverted else "IDENTITY",
        "LossyImageCompression": "00",
        "BurnedInAnnotation": "NO",
    }
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    dataset.ViewCodeSequence[0].ViewModifierCodeSequence = []
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    stored = np.rint((1 - pixels if inverted else pixels) * (2**bits - 1)).astype(np.uint16)
    polarity = "MONOCHROME1" if inverted else "MONOCHROME2"
    dataset.set_pixel_data(stored, polarity, bits, generate_instance_uid=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)


def _code(value: str, meaning: str) -> Dataset:
    item = Dataset()
    item.CodeValue, item.CodingSchemeDesignator, item.CodeMeaning = value, "SCT", meaning
    return item
