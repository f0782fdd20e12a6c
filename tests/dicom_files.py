"""Mammograms made for tests, in any transfer syntax."""

import highdicom
import imagecodecs
import numpy as np
from pydicom import Dataset, FileMetaDataset, dcmread, dcmwrite, uid
from pydicom.encaps import encapsulate

from mammokit.phantom.acquisition import acquire
from mammokit.phantom.exposure import Exposure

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
DOT = np.ones((2, 2), np.uint16)  # For files whose pixels no test reads.
# The syntaxes that pydicom cannot write: an encoder and its options.
_ENCODERS = {
    uid.JPEGBaseline8Bit: (imagecodecs.jpeg8_encode, {"level": 98}),
    uid.JPEGExtended12Bit: (imagecodecs.jpeg8_encode, {"level": 98}),
    uid.JPEGLossless: (imagecodecs.jpeg8_encode, {"lossless": True, "predictor": 6}),
    uid.JPEGLosslessSV1: (imagecodecs.jpeg8_encode, {"lossless": True}),
    uid.JPEGLSNearLossless: (lambda a, bitspersample: imagecodecs.jpegls_encode(a, level=2), {}),
    uid.JPEG2000: (
        imagecodecs.jpeg2k_encode,
        {"codecformat": "j2k", "level": 70, "reversible": False},
    ),
    **dict.fromkeys(
        (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K),
        (lambda a, bitspersample: imagecodecs.htj2k_encode(a, reversible=True), {}),
    ),
}


def breast(side="L", view="CC", size=(160, 128), number=0):
    """12-bit stored values."""
    pixels = acquire(Exposure(9, number, side, view), size).pixels
    return np.rint(pixels * 4095).astype(np.uint16)


def item(**attributes):
    """An attribute may be given as a pair: its VR and its value."""
    dataset = Dataset()
    for keyword, value in attributes.items():
        if isinstance(value, tuple) and value[0] in ("US", "SS", "OW"):
            dataset.add_new(keyword, *value)
        else:
            setattr(dataset, keyword, value)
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
    if syntax in _ENCODERS:
        encode, options = _ENCODERS[syntax]
        frames = stored.reshape(-1, *stored.shape[-2:])
        streams = [bytes(encode(frame, bitspersample=bits, **options)) for frame in frames]
        dataset.PixelData = encapsulate(streams)
        dataset["PixelData"].VR = "OB"
    elif syntax.is_compressed:
        dataset.compress(syntax, generate_instance_uid=False)
    elif syntax == uid.ExplicitVRBigEndian:
        dataset.PixelData = stored.astype(stored.dtype.newbyteorder(">")).tobytes()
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


def rewrite(path, stream=None, declared=None, **attributes):
    """Change what a file says, or its compressed stream, and encode nothing again."""
    dataset = dcmread(path)
    dataset.update(item(**attributes))
    if stream:
        dataset.PixelData = encapsulate([bytes(stream)])
    dataset.save_as(path)
    if declared:
        old, new = (
            b"\2\0\x10\0UI" + len(text).to_bytes(2, "little") + text
            for each in (dataset.file_meta.TransferSyntaxUID, declared)
            for text in [each.encode() + b"\0" * (len(each) % 2)]
        )
        path.write_bytes(path.read_bytes().replace(old, new))
    return path


def view_code(value, *modifiers):
    codes = [item(CodeValue=modifier) for modifier in modifiers]
    return {"ViewCodeSequence": [item(CodeValue=value, ViewModifierCodeSequence=codes)]}


def tomosynthesis(image_type, frames=3, side="R", **shared):
    """The attributes of a Breast Tomosynthesis object: an MLO view, with functional groups."""
    groups = item(
        FrameAnatomySequence=[item(FrameLaterality=side)],
        PixelMeasuresSequence=highdicom.PixelMeasuresSequence([0.1, 0.11], 1),
        PlaneOrientationSequence=highdicom.PlaneOrientationSequence("PATIENT", [0, 1, 0, 0, 0, -1]),
        **shared,
    )
    places = [highdicom.PlanePositionSequence("PATIENT", [at, 0, 0]) for at in range(frames)]
    return view_code("399368009") | {
        "stored": np.stack([DOT] * frames) if frames > 1 else DOT,
        "SOPClassUID": uid.BreastTomosynthesisImageStorage,
        "ImageType": image_type,
        "ImageLaterality": None,
        "ViewPosition": None,
        "VolumetricProperties": "VOLUME",
        "SharedFunctionalGroupsSequence": [groups],
        "PerFrameFunctionalGroupsSequence": [item(PlanePositionSequence=each) for each in places],
    }


def write_volume(
    path,
    stack,
    depths=None,
    side="L",
    view="CC",
    cosines=(0, -1, 0, -1, 0, 0),
    windows=None,
    series=False,
    **attributes,
):
    """`stack` in the order of storage, each slice `depths` mm up, with its (centre, width).

    A `series` is a folder of one file for each slice. Returns the files.
    """
    depths = range(len(stack)) if depths is None else depths
    normal = np.abs(np.cross(cosines[:3], cosines[3:]))
    own = [Dataset() for _ in depths]
    for at, (groups, depth) in enumerate(zip(own, depths, strict=True)):
        if depth is not None:
            position = (depth * normal + [7, 8, 9]).round(4).tolist()
            groups.PlanePositionSequence = [item(ImagePositionPatient=position)]
        if windows:
            centre, width = windows[at]
            groups.FrameVOILUTSequence = [item(WindowCenter=centre, WindowWidth=width)]
    shared = item(
        FrameAnatomySequence=[item(FrameLaterality=side)],
        PlaneOrientationSequence=[item(ImageOrientationPatient=list(cosines))],
    )
    common = tomosynthesis("DERIVED\\PRIMARY\\TOMOSYNTHESIS\\NONE", frames=1) | {
        **view_code({"CC": "399162004", "MLO": "399368009"}[view]),
        "SeriesInstanceUID": uid.generate_uid(entropy_srcs=[str(path)]),
        "SharedFunctionalGroupsSequence": [shared],
    }

    def write(file, stored, groups, number):
        frames = {"stored": stored, "PerFrameFunctionalGroupsSequence": groups}
        return write_dicom(file, **common | frames | attributes, InstanceNumber=number)

    if not series:
        return [write(path, np.asarray(stack), own, 1)]
    return [write(path / f"{n:03}.dcm", each, [own[n]], n + 1) for n, each in enumerate(stack)]


def write_hologic_container(path, group=0x7E01, size=64, **attributes):
    attributes |= {"SOPClassUID": uid.SecondaryCaptureImageStorage}
    dataset = dcmread(write_dicom(path, **attributes))
    frames = Dataset()
    frames.private_block(group, "HOLOGIC, Inc.", create=True).add_new(0x12, "OB", bytes(size))
    dataset.private_block(group, "HOLOGIC, Inc.", create=True).add_new(0x10, "SQ", [frames])
    dataset.save_as(path)
    return path
