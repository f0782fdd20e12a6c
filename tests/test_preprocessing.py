import numpy as np
import pandas as pd
import pytest
from dicom_files import breast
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


def test_the_mask_leaves_out_labels_and_a_white_frame():
    clean = picture()
    framed = clean.copy()
    framed[:8], framed[-8:], framed[:, -8:] = 1, 1, 1
    mask = find_breast(framed)[0] > 0.5
    tissue = clean > 0.1
    tissue[:50] = False  # The label.
    assert (mask & tissue).sum() / (mask | tissue).sum() > 0.97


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
