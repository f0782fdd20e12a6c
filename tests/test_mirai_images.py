"""What Mirai is shown of an exam, and its trunk in tiles."""

import numpy as np
import pytest
import torch
from dicom_files import LOSSLESS, breast, item, view_code, write_dicom, write_exam
from mirai_files import (
    SMALL_SIZE,
    VIEWS,
    expecting_narrowed,
    ge_table,
    made_up,
    narrowed,
    read_parity,
    write_release,
)
from PIL import Image
from pydicom import uid

from mammokit import api
from mammokit.imaging.files import read_frame
from mammokit.imaging.scans import Scan
from mammokit.inference.runtime import threads
from mammokit.inference.tiles import TiledResNet, fits
from mammokit.models.resnet18 import ResNet18
from mammokit.training.mirai.release import read_release
from mammokit.training.recipe import load_recipe

STORED = np.random.default_rng(0).integers(300, 3500, (40, 30)).astype(np.uint16)
CURVE = np.rint(4095 * np.linspace(0, 1, 2000) ** 2)


# From stored values to 16 bits


@pytest.fixture
def words(tmp_path):
    def read(stored=STORED, **attributes):
        path = write_dicom(tmp_path / "image.dcm", stored, **attributes)
        return np.rint(read_frame(path, window="mirai").pixels.astype(float) * 65535)

    return read


def min_max(x):
    x = x.astype(np.int64)
    return (x - x.min()) * 65535 // np.ptp(x)


def looked_up(x, entries=CURVE, start=1000):
    return entries[(x.astype(int) - start).clip(0, len(entries) - 1)]


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("order", "<>")
def test_ges_first_table_is_widened_to_16_bits(words, bits, order):
    entries = np.rint(CURVE / 4095 * (2**bits - 1))
    syntax = uid.ExplicitVRBigEndian if order == ">" else uid.ImplicitVRLittleEndian
    found = words(syntax=syntax, **ge_table(entries, 1000, bits, order))
    assert (found == looked_up(STORED, entries) * 2 ** (16 - bits)).all()


def test_a_big_endian_table_of_numbers_comes_before_the_sigmoid(words):
    numbers = item(LUTDescriptor=("US", [2000, 1000, 12]), LUTData=("US", list(map(int, CURVE))))
    tags = {"VOILUTSequence": [numbers], "VOILUTFunction": "SIGMOID", "Manufacturer": "GE"}
    assert (words(syntax=uid.ExplicitVRBigEndian, **tags) == 16 * looked_up(STORED)).all()


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"WindowCenter": 1000, "WindowWidth": 500},
        {"RescaleSlope": 2, "RescaleIntercept": -1000},
        {"Manufacturer": "GE MEDICAL SYSTEMS"},
        ge_table(CURVE, 1000, 12) | {"Manufacturer": "HOLOGIC, Inc."},
    ],
)
def test_otherwise_the_range_is_the_images_own(words, attributes):
    assert (words(**attributes) == min_max(STORED)).all()


@pytest.mark.parametrize("shift", [-2000, -4000])
def test_signed_values(words, shift):
    assert (words(STORED.astype(np.int16) + shift, bits=14) == min_max(STORED)).all()


def test_a_sigmoid_spans_the_images_range(words):
    low, high = float(STORED.min()), float(STORED.max())
    expected = 65535 / (1 + np.exp(-4 * (STORED - (low + high + 1) / 2) / (high - low + 1)))
    found = words(VOILUTFunction="SIGMOID", WindowCenter=100, WindowWidth=50)
    assert (found == np.floor(expected)).all()


def test_the_modality_table_comes_first(words):
    tags = {"ModalityLUTSequence": ge_table(CURVE, 1000, 12)["VOILUTSequence"][:1]}
    assert (words(**tags) == min_max(looked_up(STORED))).all()
    both = words(**tags, **ge_table(CURVE, 1000, 12))
    assert (both == 16 * looked_up(looked_up(STORED))).all()


def padded(values):
    stored = STORED.copy()
    stored[:, :10] = values
    return stored


def test_bright_padding_is_air(words):
    stored, padding = padded(4095), {"PixelPaddingValue": ("US", 4095)}
    assert (words(stored, **padding) == min_max(padded(STORED[:, 10:].min()))).all()
    assert (
        words(stored, **padding, **ge_table(CURVE, 1000, 12)) == 16 * looked_up(padded(0))
    ).all()


def test_dark_padding_is_left_as_mirai_leaves_it(words):
    stored = padded(np.arange(0, 300, 30))
    padding = {"PixelPaddingValue": ("US", 0), "PixelPaddingRangeLimit": ("US", 290)}
    assert (words(stored, **padding) == min_max(stored)).all()
    found = words(stored, **padding, **ge_table(CURVE, 0, 12))
    assert (found == 16 * looked_up(stored, start=0)).all()


def test_an_image_of_one_value_is_black(words):
    for tags in ({}, {"PixelPaddingValue": ("US", 7)}):
        assert not words(np.full_like(STORED, 7), **tags).any()


# From 16 bits to the network's input


@pytest.fixture
def shown(tmp_path):
    preprocessing = load_recipe("mirai", {"size": SMALL_SIZE}).preprocessing

    def show(stored, **tags):
        scan = Scan((write_dicom(tmp_path / "a", stored, **tags),))
        return preprocessing.slices((scan, [0]))[0]

    return show


@pytest.mark.parametrize("side", "LR")
def test_the_chest_wall_goes_right_whatever_the_header_says(shown, side):
    stored = breast(side)
    image = Image.fromarray(min_max(stored).astype(np.int32))
    expected = np.asarray(image.resize(SMALL_SIZE[::-1], Image.Resampling.BILINEAR))
    assert (shown(stored) == (expected[:, ::-1] if side == "L" else expected)).all()


@pytest.mark.parametrize("function", [None, "SIGMOID"])
def test_monochrome1_is_shown_as_its_twin(shown, function):
    stored, tags = breast(), {"VOILUTFunction": function}
    negative = shown(4095 - stored, PhotometricInterpretation="MONOCHROME1", **tags)
    assert (negative == shown(stored, **tags)).all()


def test_monochrome1_with_a_table_is_shown_as_its_twin(shown):
    stored, entries = breast(), np.rint(4095 * np.linspace(0, 1, 4096) ** 1.3)
    tags = ge_table(4095 - entries[::-1], 0, 12) | {"PhotometricInterpretation": "MONOCHROME1"}
    assert (shown(4095 - stored, **tags) == shown(stored, **ge_table(entries, 0, 12))).all()


def test_an_undeclared_negative_is_shown_as_its_twin(shown):
    assert shown(4095 - breast()) == pytest.approx(shown(breast()).astype(float), abs=2)


# Exams


@pytest.fixture(scope="module")
def answers(data, tmp_path_factory):
    """One woman for each way in which the same exam may arrive, and some whose exams differ."""
    root = tmp_path_factory.mktemp("exams")
    with expecting_narrowed():
        model = read_release(write_release(root / "release", narrowed(read_parity(data))), True)
    archive, first, second = root / "archive", "090000", "090500"

    def write(patient, name, file=None, number=0, gain=1, **tags):
        ids = {"PatientID": patient, "StudyInstanceUID": uid.generate_uid(entropy_srcs=[patient])}
        position = {"ImageLaterality": name[0], "ViewPosition": name[1:]}
        when = {"AcquisitionDate": "20200101", "AcquisitionTime": first}
        stored = gain * breast(name[0], name[1:], number=number)
        write_dicom(archive / patient / (file or name), stored, **ids | position | when | tags)

    def all_but_left_mlo(patient):
        for name in VIEWS[:3]:
            write(patient, name)

    for patient in ("plain", "other", "missing", "ml", "coded-ml", "spare-ml", "damaged"):
        all_but_left_mlo(patient)
    write("plain", "LMLO")
    write("other", "LMLO", number=1)
    write("ml", "LMLO", ViewPosition="ML")
    write("coded-ml", "LMLO", ViewPosition=None, **view_code("399260004"))
    write("spare-ml", "LMLO")
    write("spare-ml", "LMLO", "A", number=1, ViewPosition="ML", AcquisitionTime=second)
    for patient, files in (("retake-first", "AB"), ("retake-last", "BA")):
        all_but_left_mlo(patient)
        write(patient, "LMLO", files[0], AcquisitionTime=second)
        write(patient, "LMLO", files[1], number=1)
    write("damaged", "LMLO")
    write("damaged", "LMLO", "blank", gain=0, AcquisitionTime=second)
    for at, syntax in enumerate(LOSSLESS):
        for name, file in zip(VIEWS, np.random.default_rng(at).permutation(VIEWS), strict=True):
            write(syntax.keyword, name, file, syntax=syntax)
    write_exam(archive / "synthetic", "synthetic", SeriesDescription="C-View")
    return api.predict(model, archive).set_index("patient_id")


def risks(answers, patient):
    return answers.filter(like="risk_").loc[patient].to_numpy(float)


def test_another_image_changes_the_risks(answers):
    assert risks(answers, "other") != pytest.approx(risks(answers, "plain"), 1e-4)


@pytest.mark.parametrize("syntax", LOSSLESS)
def test_any_lossless_syntax_name_and_order_give_the_same_risks(answers, syntax):
    assert risks(answers, syntax.keyword) == pytest.approx(risks(answers, "plain"), 1e-5)


@pytest.mark.parametrize("patient", ["retake-first", "retake-last", "spare-ml", "damaged"])
def test_the_latest_usable_image_of_a_view_is_taken(answers, patient):
    assert risks(answers, patient) == pytest.approx(risks(answers, "plain"), 1e-5)


@pytest.mark.parametrize("patient", ["missing", "ml", "coded-ml"])
def test_a_missing_view_is_named_and_ml_never_stands_in(answers, patient):
    assert answers.loc[patient, "reason"] == "lacks a required view: L-MLO"
    assert np.isnan(risks(answers, patient)).all()


def test_synthetic_images_are_not_scored_unasked(answers):
    assert "synthetic" in answers.loc["synthetic", "reason"]


# Tiles


@pytest.fixture(scope="module")
def trunk():
    network = ResNet18(8).eval()
    network.load_state_dict({key: made_up(key, t.shape) for key, t in network.state_dict().items()})
    return network


def scene(size, air, side, labels):
    rows, columns = np.ogrid[: size[0], : size[1]]
    tissue = np.random.default_rng(1).normal(1, 1, size)
    is_breast = np.hypot(rows - size[0] / 2, columns) < 203
    image = tissue if air is None else np.where(is_breast, tissue, air)
    if labels:
        image[:9, -30:], image[-1, -1], image[0, 0], image[-21:-3, 2:7] = 4, 5, 3, 4
    return torch.tensor((image if side == "L" else image[:, ::-1]).copy(), dtype=torch.float32)


def assert_same_map(trunk, image):
    assert fits(image.shape)
    with torch.inference_mode(), threads(1):
        tiled, plain = (network(image[None, None]) for network in (TiledResNet(trunk), trunk))
    torch.testing.assert_close(tiled, plain, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("size", "air", "side", "labels"),
    [
        ((512, 512), 0, "L", False),  # Air is then like the convolutions' padding.
        ((512, 640), -0.587, "R", False),
        ((512, 640), -0.587, "L", True),
        ((640, 512), 0, "R", True),
        ((512, 512), 2, "R", True),
        ((512, 512), None, "L", False),
    ],
)
def test_tiles_give_the_plain_trunks_map(trunk, size, air, side, labels):
    assert_same_map(trunk, scene(size, air, side, labels))


def test_tiles_that_repeat_within_tissue(trunk):
    assert_same_map(trunk, scene((64, 128), None, "L", False).repeat(8, 4))


def test_only_large_images_of_whole_tiles_fit():
    assert fits((2048, 1664)) and not fits((2048, 1632)) and not fits((256, 256))
