"""FFDM, synthetic 2D, tomosynthesis, or something that no screening model should see."""

import re

from pydicom import Dataset, uid

from mammokit.dicom.dataset import count_frames, text

_RAW = (
    uid.DigitalMammographyXRayImageStorageForProcessing,
    uid.DigitalXRayImageStorageForProcessing,
    uid.BreastProjectionXRayImageStorageForProcessing,
)
_MAMMOGRAPHY = (
    uid.DigitalMammographyXRayImageStorageForPresentation,
    uid.BreastTomosynthesisImageStorage,
)
_BIOPSY = re.compile("STEREO_|TOMO_SCOUT|PREFIRE|POSTFIRE|POSTBIOPSY|POSTMARKER")
_SYNTHETIC_PRODUCTS = re.compile(r"\b(C-?VIEW|V-?PREVIEW|S-?VIEW|INTELLIGENT 2D|INSIGHT 2D)\b")


def read_kind(dataset: Dataset) -> tuple[str, str | None]:
    """The image's kind and, if that is `other`, what it is instead."""
    if reason := _why_not_screening(dataset):
        return "other", reason
    image_type = text(dataset, "ImageType").upper()
    if "GENERATED_2D" in image_type or "INSIGHT_2D" in image_type:
        return "synthetic", None
    is_slice = text(dataset, "Modality") == "CT" or "TOMO" in image_type.split("\\")
    if count_frames(dataset) > 1 or is_slice:
        return "tomosynthesis", None
    if _SYNTHETIC_PRODUCTS.search(text(dataset, "SeriesDescription").upper()):
        return "synthetic", None
    return "ffdm", None


def _why_not_screening(dataset: Dataset) -> str | None:
    sop_class, image_type = text(dataset, "SOPClassUID"), text(dataset, "ImageType").upper()
    modality = text(dataset, "Modality")
    tests = {
        "no image in the file": "Rows" not in dataset,
        "raw (for processing) image": sop_class in _RAW
        or text(dataset, "PresentationIntentType") == "FOR PROCESSING",
        "secondary capture": sop_class.startswith(uid.SecondaryCaptureImageStorage),
        "not a mammogram": sop_class not in _MAMMOGRAPHY
        and modality not in ("", "MG", "CR", "DX", "CT"),
        "not a grey image": not text(dataset, "PhotometricInterpretation").startswith("MONOCHROME"),
        "quality-control image": text(dataset, "QualityControlImage") == "YES",
        "biopsy image": bool(_BIOPSY.search(image_type)),
        "contrast-enhanced image": "_CONTRAST" in image_type,
        "tomosynthesis projection": "TOMO_PROJ" in image_type
        or sop_class == uid.BreastProjectionXRayImageStorageForPresentation,
        "rotating rendering of a volume": "INSIGHT_3D" in image_type,
    }
    return next((reason for reason, holds in tests.items() if holds), None)
