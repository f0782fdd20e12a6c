"""Stored values, from every transfer syntax and from files that misdescribe themselves."""

import subprocess

import imagecodecs
import numpy as np
import pydicom
import pytest
from conftest import program
from dicom_files import LOSSLESS, breast, rewrite, write_dicom
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame

from mammokit import api
from mammokit.core.errors import MammokitError, UnusableError
from mammokit.dicom.dataset import open_dicom
from mammokit.dicom.decoders import decode
from mammokit.dicom.wavelet import reduce
from mammokit.imaging.files import read_frame

WINDOW = {"WindowCenter": 1800, "WindowWidth": 2400}
STORED = breast(size=(161, 131))
EXACT = [*LOSSLESS, uid.JPEGLossless, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K]
LOSSY = [uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000]


def decoded(path, at_least=None):
    with open_dicom(path) as dataset:
        return decode(dataset, at_least=at_least)[0].astype(int)


def assert_holds(path, stored, tolerance=0):
    """At full resolution and at a quarter, where the wavelet may overshoot the stored range."""
    assert np.abs(decoded(path) - stored).mean() <= tolerance
    ours, expected = decoded(path, (32, 32)), reduce(stored, 2)
    error = ours.clip(stored.min(), stored.max()) - expected.clip(stored.min(), stored.max())
    assert np.abs(error).mean() <= 4 * tolerance


@pytest.mark.parametrize("syntax", EXACT + LOSSY, ids=lambda syntax: syntax.keyword)
def test_every_syntax_gives_the_stored_values(tmp_path, syntax):
    stored, bits = (np.uint8(STORED >> 4), 8) if syntax == uid.JPEGBaseline8Bit else (STORED, 12)
    path = write_dicom(tmp_path / "a.dcm", stored, syntax, bits)
    assert_holds(path, stored, 2**bits / 400 if syntax in LOSSY else 0)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    "command",
    [
        *(f"dcmcjpeg +el +sv {predictor}" for predictor in range(1, 8)),
        *("dcmcjpeg +e1 +fs 1 -ot", "dcmcjpls", "dcmcrle"),
        *("dcmconv +tb", "dcmconv +td", "dcmconv +ti -e +g", "dcmconv -F +te", "dcmconv -F +tb"),
        "dcmconv -F +ti",
    ],
)
def test_files_encoded_by_dcmtk_give_the_stored_values(tmp_path, command, signed):
    stored = STORED.astype(np.int16) - 2048 if signed else STORED
    name, *options = command.split()
    source = write_dicom(tmp_path / "a.dcm", stored)
    subprocess.run([program(name), *options, source, tmp_path / "b"], check=True)
    assert_holds(tmp_path / "b", stored)


@pytest.mark.parametrize(
    ("actual", "declared"),
    [
        (uid.JPEG2000Lossless, uid.JPEGLosslessSV1),
        (uid.JPEGLosslessSV1, uid.JPEGLSLossless),
        (uid.JPEGLSLossless, uid.RLELossless),
        (uid.RLELossless, uid.JPEG2000),
        (uid.JPEGLosslessSV1, uid.ExplicitVRLittleEndian),
        (uid.ExplicitVRLittleEndian, uid.JPEGLosslessSV1),
        (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian),
        (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian),
        (uid.ExplicitVRLittleEndian, "1.2.3.4"),
    ],
)
def test_a_wrongly_declared_syntax_does_no_harm(tmp_path, actual, declared):
    path = rewrite(write_dicom(tmp_path / "a.dcm", STORED, actual), declared=declared)
    assert pydicom.filereader.read_file_meta_info(path).TransferSyntaxUID == declared
    assert_holds(path, STORED)


def test_a_wrongly_declared_byte_order_is_refused(tmp_path):
    for actual, declared in (LOSSLESS[1:3], LOSSLESS[2:0:-1]):
        with pytest.raises(UnusableError):
            decoded(rewrite(write_dicom(tmp_path / "a.dcm", STORED, actual), declared=declared))


@pytest.mark.parametrize("syntax", LOSSLESS[-3:], ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize(("depth", "stated"), [(16, 12), (12, 16), (12, 10)])
def test_a_stream_may_be_deeper_or_shallower_than_bits_stored(tmp_path, syntax, depth, stated):
    path = write_dicom(tmp_path / "a.dcm", STORED, syntax, depth)
    assert_holds(rewrite(path, BitsStored=stated, HighBit=stated - 1), STORED)


@pytest.mark.parametrize(
    "options", [{"codecformat": "jp2"}, {"resolutions": 1}, {"resolutions": 2}], ids=str
)
def test_jpeg_2000_in_boxes_or_with_few_levels(tmp_path, options):
    options = {"codecformat": "j2k", "bitspersample": 12, "reversible": True} | options
    path = write_dicom(tmp_path / "a.dcm", STORED, uid.JPEG2000Lossless)
    assert_holds(rewrite(path, imagecodecs.jpeg2k_encode(STORED, **options)), STORED)


@pytest.mark.parametrize("shift", [0, 4])
def test_a_high_bit_of_15_is_believed_if_the_values_lie_there(tmp_path, shift):
    path = write_dicom(tmp_path / "a.dcm", STORED << shift, bits=16)
    assert_holds(rewrite(path, BitsStored=12, HighBit=15), STORED)


@pytest.mark.parametrize("syntax", LOSSLESS[1::2], ids=lambda syntax: syntax.keyword)
def test_overlays_are_never_drawn(tmp_path, syntax):
    marked = STORED.copy()
    marked[40:60, 20:50] |= 1 << 12
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", marked, syntax, bits=16))
    dataset.BitsStored, dataset.HighBit = 12, 11
    for group, allocated, position in ((0x6000, 1, 0), (0x6002, 16, 12)):
        for element, value in ((0x10, 161), (0x11, 131), (0x100, allocated), (0x102, position)):
            dataset.add_new((group, element), "US", value)
    dataset.add_new(0x60003000, "OW", b"\xff" * 2638)
    dataset.save_as(tmp_path / "a.dcm")
    assert_holds(tmp_path / "a.dcm", STORED)


def jpeg_file(folder, predictor=1, bits=12):
    """A file, its lossless stream, and where the stream's scan begins."""
    stream = imagecodecs.jpeg8_encode(
        STORED, lossless=True, predictor=predictor, bitspersample=bits
    )
    path = write_dicom(folder / "a.dcm", STORED, uid.JPEGLossless)
    return path, bytearray(stream), stream.index(b"\xff\xda")


@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("predictor", range(1, 8))
def test_slips_that_libjpeg_turbo_refuses_are_still_decoded(tmp_path, predictor, bits):
    # The component's number, its Huffman table's, and the end of a spectrum that it does not have.
    for offset, value in ((5, 9), (6, 0x10), (8, 63)):
        path, stream, scan = jpeg_file(tmp_path, predictor, bits)
        stream[scan + offset] = value
        with pytest.raises(imagecodecs.Jpeg8Error):
            imagecodecs.jpeg8_decode(stream)
        assert_holds(rewrite(path, stream), STORED)


def test_a_damaged_scan_is_not_handed_to_the_lenient_decoder(tmp_path):
    for offset, damage in ((7, b"\x09"), (3000, b"\xff\xc5")):
        path, stream, scan = jpeg_file(tmp_path)
        stream[scan + offset : scan + offset + len(damage)] = damage
        with pytest.raises(UnusableError, match="damaged"):
            decoded(rewrite(path, stream))


@pytest.mark.parametrize(
    "syntax", [*LOSSLESS[-3:], uid.JPEGExtended12Bit, uid.HTJ2K], ids=lambda syntax: syntax.keyword
)
@pytest.mark.parametrize("at_least", [None, (32, 32)])
def test_a_stream_that_is_cut_and_then_closed_is_refused(tmp_path, syntax, at_least):
    path = write_dicom(tmp_path / "a.dcm", STORED, syntax)
    stream = get_frame(pydicom.dcmread(path).PixelData, 0, number_of_frames=1)
    with pytest.raises(UnusableError, match=r"truncated|damaged"):
        decoded(rewrite(path, stream[: len(stream) // 2] + b"\xff\xd9"), at_least)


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
