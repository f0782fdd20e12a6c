import subprocess

import numpy as np
import pydicom
import pytest
from conftest import program
from dicom_files import (
    DOT,
    LOSSLESS,
    breast,
    item,
    rewrite,
    tomosynthesis,
    write_dicom,
    write_hologic_container,
)
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid

from mammokit import api
from mammokit.core.errors import MammokitError, UnusableError
from mammokit.imaging.files import read_frame

WINDOW = {"WindowCenter": 1800, "WindowWidth": 2400}
GAMMA_TABLE = item(LUTDescriptor=[2048, 1000, 14])
GAMMA_TABLE.add_new(
    "LUTData", "OW", (np.linspace(0, 1, 2048) ** 0.6 * 16383).astype("<u2").tobytes()
)


def rendered(path):
    with Image.open(api.render(path, out=path.with_suffix(".png"))) as picture:
        assert picture.mode == "I;16"
        return np.asarray(picture).astype(int)


@pytest.mark.parametrize("polarity", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(
    ("attributes", "flags"),
    [
        (WINDOW, ["+Wi", "1"]),
        ({"WindowCenter": [1800, 10], "WindowWidth": [2400, 20]}, ["+Wi", "1"]),
        (WINDOW | {"VOILUTFunction": "SIGMOID"}, ["+Wi", "1"]),
        (WINDOW | {"RescaleSlope": 2, "RescaleIntercept": -500}, ["+Wi", "1"]),
        (WINDOW | {"VOILUTSequence": [GAMMA_TABLE]}, ["+Wl", "1"]),
        ({"WindowCenter": "", "WindowWidth": ""}, ["+Wm"]),
    ],
)
def test_rendering_agrees_with_dcmtk(tmp_path, attributes, flags, polarity):
    path = write_dicom(tmp_path / "a.dcm", PhotometricInterpretation=polarity, **attributes)
    subprocess.run([program("dcm2pnm"), "+on2", *flags, path, tmp_path / "dcmtk.png"], check=True)
    with Image.open(tmp_path / "dcmtk.png") as theirs:
        assert np.abs(rendered(path) - np.asarray(theirs)).max() <= 5


def test_padding_is_black_and_stays_out_of_the_range(tmp_path):
    stored = np.array([[100, 200], [300, 4095]], np.uint16)
    path = write_dicom(tmp_path / "a.dcm", stored)
    dataset = pydicom.dcmread(path)
    dataset.add_new("PixelPaddingValue", "US", 4095)
    dataset.save_as(path)
    assert rendered(path).tolist() == [[0, 32768], [65535, 0]]


def test_white_padding_leaves_no_glow_at_reduced_resolution(tmp_path):
    stored = np.full((200, 200), 1000, np.uint16)
    stored[:, 101:] = 4095
    dataset = pydicom.dcmread(
        write_dicom(tmp_path / "a.dcm", stored, uid.JPEG2000Lossless, **WINDOW)
    )
    dataset.add_new("PixelPaddingValue", "US", 4095)
    dataset.save_as(tmp_path / "a.dcm")
    assert read_frame(tmp_path / "a.dcm", (32, 32)).pixels.max() < 0.17


def test_padding_spans_its_range_whichever_end_comes_first(tmp_path):
    stored = np.array([[100, 200, 300], [3999, 4000, 4095]], np.uint16)
    ends = {"PixelPaddingValue": ("US", 4095), "PixelPaddingRangeLimit": ("US", 4000)}
    path = write_dicom(tmp_path / "a.dcm", stored, WindowCenter=200, WindowWidth=1, **ends)
    assert rendered(path).tolist() == [[0, 65535, 65535], [65535, 0, 0]]


@pytest.mark.parametrize("written", [("SS", -2000), ("US", 63536)])
def test_signed_padding_stays_out_of_the_range_at_any_resolution(tmp_path, written):
    stored = np.full((128, 128), -2000, np.int16)
    stored[:, :61] = np.arange(1000, 1128)[:, None]
    path = write_dicom(tmp_path / "a.dcm", stored, bits=16, PixelPaddingValue=written)
    for at_least in (None, (32, 32)):
        column = read_frame(path, at_least).pixels[:, 0]
        assert column == pytest.approx(np.linspace(0, 1, len(column)), abs=0.03)


def table(descriptor, data, vr="OW"):
    data = np.asarray(data, "<u2").tobytes() if vr == "OW" and isinstance(data, list) else data
    return [item(LUTDescriptor=("US", descriptor), LUTData=(vr, data))]


STORED = np.array([[0, 10, 11, 12, 4095]], np.uint16)
STEPS = [0, 0, 0.2, 1, 1]
VOI = {
    "clamped at both ends": ({"VOILUTSequence": table([3, 10, 12], [0, 819, 4095])}, STEPS),
    "a list": ({"VOILUTSequence": table([3, 10, 12], [0, 819, 4095], "US")}, STEPS),
    "8 bits in words": ({"VOILUTSequence": table([3, 10, 8], [0, 51, 255])}, STEPS),
    "8 bits, padded": ({"VOILUTSequence": table([3, 10, 8], bytes([0, 51, 255, 0]))}, STEPS),
    "deeper than stated": ({"VOILUTSequence": table([3, 10, 10], [0, 819, 4095])}, STEPS),
    "short of white": ({"VOILUTSequence": table([2, 11, 16], [0, 13107])}, [0, 0, 0, 0.2, 0.2]),
    "65,536 entries": ({"VOILUTSequence": table([0, 0, 16], list(range(2**16)))}, STORED / 65535),
    "starting below zero": (
        {"RescaleIntercept": -1010, "VOILUTSequence": table([3, 64536, 12], [0, 819, 4095])},
        STEPS,
    ),
    "a modality table": (
        {"ModalityLUTSequence": table([3, 10, 16], [100, 120, 200])},
        STEPS,
    ),
    "an empty table": ({"VOILUTSequence": [item(LUTData=("OW", b""))]}, STORED / 4095),
    "empty rescale": ({"RescaleSlope": "", "RescaleIntercept": ""}, STORED / 4095),
    "no width": ({"WindowCenter": 11, "WindowWidth": 0}, STORED / 4095),
    "a threshold": ({"WindowCenter": 11.5, "WindowWidth": 1}, [0, 0, 0, 1, 1]),
    "exact": (
        {"WindowCenter": 11, "WindowWidth": 4, "VOILUTFunction": "LINEAR_EXACT"},
        [0, 0.25, 0.5, 0.75, 1],
    ),
    "an empty group": (
        {"WindowCenter": 11.5, "WindowWidth": 3}
        | {"SharedFunctionalGroupsSequence": [item(FrameVOILUTSequence=[item(WindowCenter="")])]},
        [0, 0, 0.5, 1, 1],
    ),
}


@pytest.mark.parametrize("syntax", LOSSLESS[:2], ids=["implicit", "explicit"])
@pytest.mark.parametrize("case", VOI)
def test_tables_and_windows_at_their_limits(tmp_path, case, syntax):
    attributes, expected = VOI[case]
    path = write_dicom(tmp_path / "a.dcm", STORED, syntax, **attributes)
    assert read_frame(path).pixels.ravel() == pytest.approx(np.ravel(expected), abs=1e-6)


@given(
    syntax=st.sampled_from([*LOSSLESS, uid.JPEGLossless, uid.HTJ2KLossless]),
    negative=st.booleans(),
    bits=st.sampled_from([8, 10, 12, 14, 16]),
    slope=st.sampled_from([1, 2]),
    intercept=st.sampled_from([0, 300]),
    as_table=st.booleans(),
    place=st.sampled_from([None, "Shared", "PerFrame"]),
)
def test_any_encoding_of_one_picture_renders_alike(
    tmp_path_factory, syntax, negative, bits, slope, intercept, as_table, place
):
    picture, gain = breast(size=(64, 48)) >> 5, 2 ** (bits - 8)
    stored = (127 - picture if negative else picture) * gain
    span = 127 * gain * slope
    voi = {"WindowCenter": intercept + span / 2 + 0.5, "WindowWidth": span + 1}
    if as_table:
        order = ">" if syntax == uid.ExplicitVRBigEndian else "<"
        ramp = np.rint(np.linspace(0, 65535, span + 1)).astype(f"{order}u2")
        voi = {"VOILUTSequence": table([span + 1, intercept, 16], ramp.tobytes())}
    rescale = {"RescaleSlope": slope, "RescaleIntercept": intercept}
    groups = item(
        FrameVOILUTSequence=[item(**voi)], PixelValueTransformationSequence=[item(**rescale)]
    )
    path = write_dicom(
        tmp_path_factory.mktemp("alike") / "a.dcm",
        stored.astype(np.uint8 if bits == 8 else np.uint16),
        syntax,
        bits,
        PhotometricInterpretation="MONOCHROME1" if negative else "MONOCHROME2",
        PresentationLUTShape="INVERSE" if negative else "IDENTITY",
        **({f"{place}FunctionalGroupsSequence": [groups]} if place else voi | rescale),
    )
    assert np.abs(read_frame(path).pixels - picture / 127).max() < 1e-4


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless, uid.JPEG2000Lossless]
)
def test_each_frame_of_a_volume_has_its_own_window(tmp_path, mammokit, syntax):
    stored = np.stack([breast(number=number) for number in range(3)])
    windows = [item(WindowCenter=centre, WindowWidth=2000) for centre in (1000, 1500, 2000)]
    attributes = tomosynthesis("DERIVED\\PRIMARY", FrameVOILUTSequence=[item(**WINDOW)])
    for groups, window in zip(attributes["PerFrameFunctionalGroupsSequence"], windows, strict=True):
        groups.FrameVOILUTSequence = [window]
    path = write_dicom(tmp_path / "a.dcm", syntax=syntax, **attributes | {"stored": stored})
    for at, options in enumerate([("--frame", 1), (), ("--frame", 3)]):
        _, printed = mammokit("render", path, "--out", tmp_path / f"{at}.png", *options)
        assert ("frame 2 of 3" in printed) == (not options)
        expected = ((stored[at] - float(windows[at].WindowCenter) + 0.5) / 1999 + 0.5).clip(0, 1)
        with Image.open(tmp_path / f"{at}.png") as picture:
            assert np.abs(np.asarray(picture) / 65535 - expected).max() < 1e-4
    for frame in (0, 4):
        with pytest.raises(MammokitError, match="from 1 to 3"):
            api.render(path, out=tmp_path / "a.png", frame=frame)
    with pytest.raises(UnusableError, match="volume of 3 frames"):
        read_frame(path)


@pytest.mark.parametrize(
    ("polarity", "shape", "air"),
    [("MONOCHROME2", "INVERSE", "dark"), ("MONOCHROME1", "IDENTITY", "bright")],
)
def test_a_polarity_conflict_is_reported_with_the_air(tmp_path, caplog, polarity, shape, air):
    stated = {"PhotometricInterpretation": polarity}
    path = write_dicom(tmp_path / "a.dcm", PresentationLUTShape=shape, **stated)
    assert np.array_equal(rendered(path), rendered(write_dicom(tmp_path / "b.dcm", **stated)))
    assert caplog.text.count(f"The air comes out {air}") == 1


def test_what_is_no_mammogram_is_refused_by_name(tmp_path):
    palette = rewrite(write_dicom(tmp_path / "c"), PhotometricInterpretation="PALETTE COLOR")
    for path, reason in (
        (write_hologic_container(tmp_path / "a"), "Hologic.*SCO.*BTO"),
        (write_dicom(tmp_path / "b", DOT, **WINDOW), "blank"),
        (palette, "not a grey image"),
    ):
        with pytest.raises(MammokitError, match=reason):
            rendered(path)
    with pytest.raises(UnusableError, match="SCO"):
        read_frame(tmp_path / "a")


@pytest.mark.parametrize("name", ["10006/462822612", "10011/220375232"])
def test_real_files_render_as_pydicom_windows_them(data, tmp_path, name):
    path = data / "dicom/rsna/train_images" / f"{name}.dcm"
    dataset = pydicom.dcmread(path)
    expected = pydicom.pixels.apply_voi_lut(dataset.pixel_array, dataset) / (
        2**dataset.BitsStored - 1
    )
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        expected = 1 - expected
    expected[dataset.pixel_array == dataset.get("PixelPaddingValue", -1)] = 0
    with Image.open(api.render(path, out=tmp_path / "a.png")) as picture:
        ours = np.asarray(picture) / 65535
    assert np.abs(ours - expected).max() < 1e-4
    assert np.median(ours[:, -200:]) < 0.05  # Air, opposite a left breast's chest wall.
