"""Mammograms made for tests, in any transfer syntax."""

import imagecodecs
import numpy as np
from pydicom import Dataset, FileMetaDataset, dcmwrite, uid
from pydicom.encaps import encapsulate

from mammokit.phantom.acquisition import acquire
from mammokit.phantom.population import draw_woman

LOSSLESS = [
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
]


def breast(side="L", view="CC", size=(160, 128), number=0):
    """12-bit stored values."""
    pixels = acquire(draw_woman(9, number), side, view, "ffdm", size)
    return np.rint(pixels * 4095).astype(np.uint16)


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def write_dicom(path, stored=None, syntax=uid.ExplicitVRLittleEndian, bits=12, **attributes):
    """An attribute given as None is left out."""
    stored = breast() if stored is None else stored
    values = {
        "SOPClassUID": uid.DigitalMammographyXRayImageStorageForPresentation,
        "SOPInstanceUID": uid.generate_uid(entropy_srcs=[str(path)]),
        "StudyInstanceUID": "1.2.3",
        "PatientID": "007",
        "Modality": "MG",
        "ImageLaterality": "L",
        "ViewPosition": "CC",
        "PhotometricInterpretation": "MONOCHROME2",
    } | attributes
    dataset = item(**{name: value for name, value in values.items() if value is not None})
    dataset.file_meta = FileMetaDataset()
    dataset.set_pixel_data(
        stored, dataset.PhotometricInterpretation, bits, generate_instance_uid=False
    )
    if syntax in (uid.JPEGLosslessSV1, uid.JPEGExtended12Bit):
        options = {"lossless": True} if syntax == uid.JPEGLosslessSV1 else {"level": 98}
        stream = imagecodecs.jpeg8_encode(stored, bitspersample=bits, **options)
        dataset.PixelData = encapsulate([bytes(stream)])
        dataset["PixelData"].VR = "OB"
    elif syntax.is_compressed:
        dataset.compress(syntax, generate_instance_uid=False)
    elif syntax == uid.ExplicitVRBigEndian:
        dataset.PixelData = stored.astype(">u2").tobytes()
    dataset.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(parents=True, exist_ok=True)
    dcmwrite(path, dataset, enforce_file_format=True)
    return path


def write_exam(folder, patient, views=("LCC", "LMLO", "RCC", "RMLO"), number=0, **attributes):
    study = uid.generate_uid(entropy_srcs=[str(folder)])
    for name in views:
        side, view = name[0], name[1:]
        identity = {"PatientID": patient, "StudyInstanceUID": study}
        position = {"ImageLaterality": side, "ViewPosition": view}
        stored = breast(side, view, number=number)
        write_dicom(folder / f"{name}.dcm", stored, **(identity | position | attributes))
