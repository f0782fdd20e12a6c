import subprocess

import numpy as np
import pydicom
import pytest
from conftest import program
from dicom_files import LOSSLESS, breast, item, write_dicom
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame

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


@pytest.mark.parametrize("syntax", LOSSLESS, ids=lambda syntax: syntax.keyword)
def test_every_lossless_syntax_renders_the_stored_values(tmp_path, syntax):
    stored = breast("R")
    path = write_dicom(tmp_path / "a.dcm", stored, syntax, WindowCenter=2048, WindowWidth=4096)
    assert np.abs(rendered(path) - stored / 4095 * 65535).max() <= 0.51


def test_twelve_bit_lossy_jpeg_decodes(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", syntax=uid.JPEGExtended12Bit, **WINDOW)
    assert np.abs(rendered(path) - rendered(write_dicom(tmp_path / "b.dcm", **WINDOW))).mean() < 60


def test_a_file_without_preamble_or_extension_renders(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", syntax=uid.ImplicitVRLittleEndian, **WINDOW)
    dataset = pydicom.Dataset(pydicom.dcmread(path))
    dataset.save_as(tmp_path / "bare", implicit_vr=True, little_endian=True)
    assert b"DICM" not in (tmp_path / "bare").read_bytes()[:200]
    assert np.array_equal(rendered(tmp_path / "bare"), rendered(path))


def test_a_window_in_a_functional_group_is_used(tmp_path):
    groups = [item(FrameVOILUTSequence=[item(**WINDOW)])]
    nested = write_dicom(tmp_path / "a.dcm", SharedFunctionalGroupsSequence=groups)
    assert np.array_equal(rendered(nested), rendered(write_dicom(tmp_path / "b.dcm", **WINDOW)))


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


@given(
    rows=st.integers(130, 300), columns=st.integers(130, 300), bits=st.sampled_from([8, 10, 12, 16])
)
def test_reduced_decoding_keeps_values_and_places(tmp_path_factory, rows, columns, bits):
    # A wavelet leaves a ramp as it is, so each coarse pixel must hold the value at its centre.
    def ramp(row, column):
        return (row + 2 * column) / 1000

    values = ramp(*np.indices((rows, columns))) * (2**bits - 1)
    stored = np.rint(values).astype(np.uint8 if bits == 8 else np.uint16)
    window = {"WindowCenter": 2 ** (bits - 1), "WindowWidth": 2**bits}
    path = tmp_path_factory.mktemp("reduced") / "a.dcm"
    frame = read_frame(write_dicom(path, stored, uid.JPEG2000Lossless, bits, **window), (16, 16))
    assert frame.size[0] <= rows / 2 + 1
    centres = frame.transform.to_source(np.stack(np.indices(frame.size), axis=-1) + 0.5) - 0.5
    error = frame.pixels - ramp(centres[..., 0], centres[..., 1])
    assert np.abs(error[2:-3, 2:-3]).max() < 5 / 2**bits


@given(
    rows=st.integers(130, 200), columns=st.integers(130, 200), least=st.sampled_from([16, 32, 64])
)
def test_other_syntaxes_reduce_to_exactly_what_the_jpeg_2000_codec_gives(
    tmp_path_factory, rows, columns, least
):
    stored, folder = breast(size=(rows, columns)), tmp_path_factory.mktemp("twins")
    theirs, ours = (
        read_frame(write_dicom(folder / syntax.keyword, stored, syntax, **WINDOW), (least, least))
        for syntax in (uid.JPEG2000Lossless, uid.ExplicitVRLittleEndian)
    )
    assert ours.size[0] < rows and np.array_equal(ours.pixels, theirs.pixels)


@pytest.mark.parametrize("syntax", LOSSLESS, ids=lambda syntax: syntax.keyword)
def test_a_truncated_file_is_refused(tmp_path, syntax):
    path = write_dicom(tmp_path / "a.dcm", syntax=syntax)
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(UnusableError, match=r"truncated|damaged"):
        read_frame(path, (32, 32))


@pytest.mark.parametrize("syntax", LOSSLESS[-3:], ids=lambda syntax: syntax.keyword)
def test_a_cut_stream_in_a_whole_file_is_refused(tmp_path, syntax):
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", syntax=syntax))
    dataset.PixelData = encapsulate([get_frame(dataset.PixelData, 0, number_of_frames=1)[:-3000]])
    dataset.save_as(tmp_path / "a.dcm")
    with pytest.raises(UnusableError, match="truncated"):
        read_frame(tmp_path / "a.dcm", (32, 32))


def test_a_header_that_claims_a_huge_image_is_refused_before_decoding(tmp_path):
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", syntax=uid.JPEG2000Lossless))
    dataset.Rows = dataset.Columns = 60_000
    dataset.save_as(tmp_path / "a.dcm")
    with pytest.raises(MammokitError, match="million pixels"):
        api.render(tmp_path / "a.dcm", out=tmp_path / "a.png")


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
