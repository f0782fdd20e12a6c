import cv2
import numpy as np
import pandas as pd
import pytest
from dicom_files import breast, item, write_dicom
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mammokit.core.errors import UnusableError
from mammokit.imaging.breast import air_is_bright, find_breast
from mammokit.imaging.files import read_frame
from mammokit.imaging.frame import Frame
from mammokit.imaging.preprocessing import STEPS, Preprocessing

EVERY_STEP = Preprocessing(size=(160, 128), working_size=(256, 256), steps=tuple(STEPS))


def picture(side="L", view="CC"):
    return (breast(side, view, (400, 320)) / 4095).astype(np.float32)


@pytest.mark.parametrize("view", ["CC", "MLO"])
def test_negatives_and_mirror_images_come_out_the_same(view):
    pixels = picture("L", view)
    expected = EVERY_STEP.apply(Frame(pixels)).pixels
    for twin in (1 - pixels, pixels[:, ::-1].copy()):
        assert np.abs(EVERY_STEP.apply(Frame(twin)).pixels - expected).mean() < 0.002


@pytest.mark.parametrize("side", ["L", "R"])
def test_coordinates_map_back_to_the_file(side):
    pixels, spot = picture(side) * 0.5, (210, 90 if side == "L" else 230)
    pixels[spot[0] - 3 : spot[0] + 3, spot[1] - 3 : spot[1] + 3] = 1
    frame = EVERY_STEP.apply(Frame(pixels))
    found = np.argwhere(frame.pixels > 0.85).mean(axis=0) + 0.5
    assert frame.transform.to_source(found) == pytest.approx(spot, abs=1)
    assert frame.transform.from_source(spot) == pytest.approx(found, abs=0.7)


@pytest.mark.parametrize("turns", [(), (0,), (1,), (0, 1)])
def test_boxes_follow_every_reduction_crop_and_flip(tmp_path, turns):
    stored = breast(size=(1030, 770)) // 2
    stored[380:440, 100:190] = 4095
    x, y = 770 - 190 if 1 in turns else 100, 1030 - 440 if 0 in turns else 380
    letters = ["AP"[1 in turns], "RL"[0 in turns]]
    path = write_dicom(tmp_path / "a.dcm", np.flip(stored, turns), PatientOrientation=letters)
    steps = EVERY_STEP.override({"decode_margin": 1})
    frame = steps.load(path)
    seen = cv2.boundingRect(np.uint8(frame.pixels > 0.85))
    assert frame.transform.boxes_from_source([x, y, 90, 60]) == pytest.approx(seen, abs=2)
    back = frame.transform.boxes_to_source([seen, seen])
    assert back == pytest.approx(np.array([[x, y, 90, 60]] * 2), abs=7)
    usual = steps.load(write_dicom(tmp_path / "b.dcm", stored))
    assert np.abs(frame.pixels - usual.pixels).mean() < 0.004


def cosines(*down):
    plane = [item(ImageOrientationPatient=[0, -1, 0, *down])]
    return {"SharedFunctionalGroupsSequence": [item(PlaneOrientationSequence=plane)]}


@pytest.mark.parametrize(
    ("side", "attributes", "upside_down"),
    [
        ("L", {"PatientOrientation": "A\\R"}, False),
        ("R", {"PatientOrientation": "P\\L"}, False),
        ("L", {"PatientOrientation": "A\\FR"}, False),
        ("L", {"PatientOrientation": "A\\RH"}, False),
        ("L", {"PatientOrientation": "P\\L"}, True),
        ("R", {"PatientOrientation": "A\\HR"}, True),
        (None, {"PatientOrientation": "A\\R", "Laterality": "R"}, True),
        (None, {"PatientOrientation": "A\\R"}, False),
        (None, {"PatientOrientation": ""}, False),
        ("L", {"FieldOfViewHorizontalFlip": "YES", "FieldOfViewRotation": 180}, False),
        ("L", cosines(-1, 0, 0), False),
        ("L", cosines(1, 0, 0) | {"PatientOrientation": "\\"}, True),
        ("R", cosines(0.6, 0, -0.8), False),
        ("R", cosines(-0.6, 0, 0.8), True),
    ],
)
def test_the_header_tells_which_way_is_up(tmp_path, side, attributes, upside_down):
    path = write_dicom(tmp_path / "a.dcm", ImageLaterality=side, **attributes)
    assert read_frame(path).upside_down == upside_down


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()


@pytest.mark.parametrize("gap", [3, 20])
@pytest.mark.parametrize("plate", [False, True])
def test_the_mask_leaves_out_a_label_even_beside_the_breast(gap, plate):
    clean = picture()
    tissue = clean > 0.1
    tissue[:50] = False  # The phantom's own label.
    left = np.flatnonzero(tissue[185:215].any(axis=0)).max() + gap
    label = np.zeros(clean.shape, np.uint8)
    cv2.putText(label, "L CC", (int(left), 210), cv2.FONT_HERSHEY_SIMPLEX, 1, 1, 2)
    label[185:215, left : left + 70] |= plate
    mask = find_breast(np.maximum(clean, label))[0] > 0.5
    assert overlap(mask, find_breast(clean)[0] > 0.5) > 0.99 and overlap(mask, tissue) > 0.95
    assert not mask[label > 0].any()


@given(
    widths=st.lists(st.just(0) | st.integers(1, 130), min_size=4, max_size=4),
    side=st.sampled_from("LR"),
    view=st.sampled_from(["CC", "MLO"]),
)
def test_a_white_frame_of_any_width_on_any_sides_is_ignored(widths, side, view):
    clean, widths = picture(side, view), np.reshape(widths, (2, 2))
    frame = Frame(np.pad(clean, widths, constant_values=1))
    steps = ("dark-air", "mask-breast", "chest-wall-left")
    for step in steps:
        frame = STEPS[step](frame, frame.size)(frame)
    assert (frame.transform.scale[1] < 0) == (side == "R")
    mask = frame.breast[:, :: -1 if side == "R" else 1] > 0.5
    assert overlap(mask, np.pad(find_breast(clean)[0] > 0.5, widths)) > 0.88


@pytest.mark.parametrize("level", [0, 0.5, 1])
def test_a_blank_image_is_refused(level):
    with pytest.raises(UnusableError, match="blank"):
        EVERY_STEP.apply(Frame(np.full((100, 80), level, np.float32)))


@pytest.mark.parametrize("steps", [("dark-air",), tuple(STEPS)])
def test_noise_and_a_lone_label_are_not_breasts(steps):
    label = np.zeros((400, 320), np.float32)
    label[20:40, 230:300:3] = 1
    noise = np.random.default_rng(0).random((400, 320), np.float32)
    for pixels in (label, noise):
        with pytest.raises(UnusableError, match=r"blank|no breast"):
            EVERY_STEP.override({"steps": steps}).apply(Frame(pixels))


def test_silhouettes_thumbnails_and_colour_pictures_are_refused(tmp_path):
    with pytest.raises(UnusableError, match="saturated"):
        EVERY_STEP.apply(Frame((picture() * 16).clip(0, 1)))
    with pytest.raises(UnusableError, match="48 pixels"):
        EVERY_STEP.apply(Frame(picture()[::10, ::10]))
    Image.fromarray(np.uint8(picture()[..., None] * [255, 60, 0])).save(tmp_path / "a.png")
    with pytest.raises(UnusableError, match="grey"):
        EVERY_STEP.load(tmp_path / "a.png")


def test_a_deep_pictures_scale_survives_a_marker_and_inversion(tmp_path):
    stored = breast()
    marked = stored.copy()
    marked[:4, :8] = 65535
    for twin, expected in ((marked, stored / 4095), (65535 - stored, 1 - stored / 4095)):
        Image.fromarray(twin).save(tmp_path / "a.png")
        assert np.abs(read_frame(tmp_path / "a.png").pixels - expected)[4:].max() < 1e-6


def test_pictures_of_any_depth_and_colour_mode_read_alike(tmp_path):
    stored = breast()
    eight = Image.fromarray((stored >> 4).astype(np.uint8))
    twins = [Image.fromarray(stored), Image.fromarray(stored << 4), eight, eight.convert("RGB")]
    for number, twin in enumerate(twins):
        twin.save(tmp_path / f"{number}.png")
        assert np.abs(read_frame(tmp_path / f"{number}.png").pixels - stored / 4095).max() < 0.005


def test_white_backgrounds_are_found_on_real_images(data):
    manifest = pd.read_csv(data / "rsna-640/manifest.csv").query("split == 'train'")
    manifest = manifest[manifest["patient_id"] != 822].groupby("machine").head(25)
    found = [
        air_is_bright(read_frame(data / "rsna-640" / path).pixels) for path in manifest["path"]
    ]
    assert found == manifest["machine"].isin([29, 210]).tolist()
    # An overexposed film, whose breast is as flat and as large as its air.
    overexposed = read_frame(data / "cbis-ddsm-mass/images/P_01039_LEFT_CC.jpg").pixels
    assert not air_is_bright(overexposed)
