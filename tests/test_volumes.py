"""Reading tomosynthesis volumes, and the phantoms' own."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pydicom
import pytest
from conftest import program
from dicom_files import LOSSLESS, breast, item, write_volume
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames

from mammokit import api
from mammokit.cohort.samples import Inputs
from mammokit.core.errors import UnusableError
from mammokit.dicom.slices import MAX_FRAMES
from mammokit.imaging.preprocessing import Preprocessing
from mammokit.imaging.scans import Scan, read_slices
from mammokit.inference import decoding
from mammokit.inference.images import PixelSource, hash_images

STORED_ORDER = [3, 0, 4, 1, 2]
FULL = [(2048, 4096)] * 5  # a window that shows a stored value as itself over 4095
VOLUMES = Inputs(kinds=("tomosynthesis",))
SIZE = (60, 48)
AS_IT_IS = Preprocessing(size=SIZE, storage="uint16")


def noise(slices=5, size=(40, 32), seed=0):
    return np.random.default_rng(seed).integers(0, 4096, (slices, *size), dtype=np.uint16)


def stack_of(slices=5, side="L"):
    return np.stack([breast(side, size=SIZE, number=number) for number in range(slices)])


def shown(scan, **options):
    _, *frames = read_slices(scan, range(scan.frames), **options)
    return np.stack([frame.pixels for frame in frames])


def restream(path, change=list, **options):
    """Write a compressed volume's frames again, changed."""
    dataset = pydicom.dcmread(path)
    streams = list(generate_frames(dataset.PixelData, number_of_frames=dataset.NumberOfFrames))
    dataset.PixelData = encapsulate(change(streams), **options)
    dataset.save_as(path)


def indexed(folder):
    return api.index(folder / "archive", out=folder / "cohort", workers=1)


def only_scan(folder):
    cohort = indexed(folder)
    return cohort.scans(cohort.images)[0]


@pytest.mark.parametrize("series", [False, True])
@pytest.mark.parametrize(
    "cosines",
    [
        (0, -1, 0, -1, 0, 0),  # CC
        (0, 1, 0, -1, 0, 0),  # The same, mirrored: its normal points the other way.
        (0, 1, 0, 0.6, 0, -0.8),  # MLO
        (0, 1, 0, 0, 0, -1),  # lateral, both ways
        (0, -1, 0, 0, 0, -1),
    ],
)
def test_slices_come_by_position_and_not_as_stored(tmp_path, series, cosines):
    stack, options = noise(), {"cosines": cosines, "windows": FULL, "series": series}
    write_volume(tmp_path / "archive/v", stack[STORED_ORDER], STORED_ORDER, **options)
    np.testing.assert_allclose(shown(only_scan(tmp_path)), stack / 4095, atol=1e-6)


@pytest.mark.parametrize("series", [False, True])
def test_slices_without_positions_stay_as_stored_or_numbered(tmp_path, series):
    files = write_volume(tmp_path / "archive/v", noise(), [None] * 5, windows=FULL, series=series)
    files[0].rename(files[0].with_name("last.dcm"))
    np.testing.assert_allclose(shown(only_scan(tmp_path)), noise() / 4095, atol=1e-6)


@pytest.mark.parametrize("series", [False, True])
def test_each_slice_has_its_own_window(tmp_path, series):
    stack, windows = noise(), np.array([(1000 + 300 * n, 800 + 200 * n) for n in range(5)])
    options = {"windows": windows[STORED_ORDER].tolist(), "series": series}
    write_volume(tmp_path / "archive/v", stack[STORED_ORDER], STORED_ORDER, **options)
    centre, width = windows.T[..., None, None]
    expected = ((stack - (centre - 0.5)) / (width - 1) + 0.5).clip(0, 1)  # PS3.3 C.11.2.1.2
    np.testing.assert_allclose(shown(only_scan(tmp_path)), expected, atol=1e-6)


def test_a_shared_window_serves_every_slice(tmp_path):
    shared = item(FrameVOILUTSequence=[item(WindowCenter=1000.5, WindowWidth=2001)])
    files = write_volume(tmp_path / "v", noise(), SharedFunctionalGroupsSequence=[shared])
    np.testing.assert_allclose(shown(Scan(tuple(files), 5)), (noise() / 2000).clip(0, 1), atol=1e-6)


@pytest.mark.parametrize("series", [False, True])
def test_without_a_window_the_middle_slices_range_serves(tmp_path, series):
    stack = noise() // np.uint16([8, 1, 2, 4, 3])[:, None, None]
    stack[2] += 300
    write_volume(tmp_path / "archive/v", stack[STORED_ORDER], STORED_ORDER, series=series)
    expected = ((stack - float(stack[2].min())) / np.ptp(stack[2])).clip(0, 1)
    np.testing.assert_allclose(shown(only_scan(tmp_path)), expected, atol=1e-6)


@pytest.mark.parametrize("series", [False, True])
@pytest.mark.parametrize("window", ["header", "mirai"])
def test_without_a_window_slices_compare_after_their_own_rescales(tmp_path, series, window):
    stack, rescales = noise(), np.array([(0.5, 0), (1, -900), (2, 100), (3, -2000), (1, 4000)])
    files = write_volume(tmp_path / "v", stack, series=series)
    for at, (slope, intercept) in enumerate(rescales.tolist()):
        dataset = pydicom.dcmread(path := files[at * series])
        groups = dataset.PerFrameFunctionalGroupsSequence[0 if series else at]
        groups.PixelValueTransformationSequence = [
            item(RescaleSlope=slope, RescaleIntercept=intercept)
        ]
        dataset.save_as(path)
    slope, intercept = rescales.T[..., None, None]
    values = stack * slope + intercept
    expected = ((values - values[2].min()) / np.ptp(values[2])).clip(0, 1)
    np.testing.assert_allclose(shown(Scan(tuple(files), 5), window=window), expected, atol=2e-5)


@pytest.mark.parametrize("syntax", [*LOSSLESS, uid.HTJ2KLossless], ids=lambda each: each.keyword)
@pytest.mark.parametrize("is_large", [False, True])
def test_every_lossless_syntax_gives_the_same_slices(tmp_path, monkeypatch, syntax, is_large):
    if is_large:  # Its frames are then read from the file, one at a time.
        monkeypatch.setattr("mammokit.dicom.dataset._LARGEST_READ", 2000)
    stack = noise(size=(41, 33))
    options = {"windows": FULL, "syntax": syntax}
    files = write_volume(tmp_path / "v", stack[STORED_ORDER], STORED_ORDER, **options)
    np.testing.assert_allclose(shown(Scan(tuple(files), 5)), stack / 4095, atol=1e-6)


@pytest.mark.parametrize(("fragments", "has_table"), [(1, False), (3, True), (3, False)])
def test_frames_are_found_however_they_are_fragmented(tmp_path, fragments, has_table):
    stack = noise(size=(400, 400))
    (path,) = write_volume(tmp_path / "v", stack, windows=FULL, syntax=uid.JPEGLosslessSV1)
    restream(path, fragments_per_frame=fragments, has_bot=has_table)
    assert path.stat().st_size > 2**20
    np.testing.assert_allclose(shown(Scan((path,), 5)), stack / 4095, atol=1e-6)


def test_the_middle_slice_decides_for_all(tmp_path):
    """The first slice would be left as it is by itself, and the last would be cropped wider."""
    stack = np.stack([breast("R", size=(80, 64))] * 5)
    stack[0], stack[4] = stack[0, :, ::-1], 3000
    scan = Scan(tuple(write_volume(tmp_path / "v", stack, side="R", windows=FULL)), 5)
    mirror = Preprocessing(size=(80, 64), steps=("chest-wall-left",))
    np.testing.assert_allclose(mirror.slices((scan, range(5))), stack[..., ::-1] / 4095, atol=1e-3)
    steps = ("mask-breast", "chest-wall-left", "crop-to-breast", "even-brightness")
    frames = list(Preprocessing(size=(48, 32), steps=steps).frames(scan, range(5)))
    assert len({frame.transform for frame in frames}) == 1
    np.testing.assert_array_equal(frames[1].pixels, frames[2].pixels)
    assert (frames[4].pixels[frames[2].pixels == 0] == 0).all()


@pytest.mark.parametrize("side", ["L", "R"])
@pytest.mark.parametrize("flipped", [(), (1,), (2,), (1, 2)])
def test_a_volume_is_hung_alike_however_it_is_stored(tmp_path, side, flipped):
    hung, cosines = stack_of(side=side), np.array([0, -1, 0, -1, 0, 0]) * (1 if side == "L" else -1)
    cosines *= np.repeat([-1 if 2 in flipped else 1, -1 if 1 in flipped else 1], 3)
    options = {"side": side, "cosines": cosines.tolist(), "windows": FULL}
    files = write_volume(tmp_path / "v", np.flip(hung, flipped), **options)
    preprocessing = AS_IT_IS.override({"steps": ["upright", "hung"]})
    found = preprocessing.slices((Scan(tuple(files), 5), range(5)))
    np.testing.assert_allclose(found / 65535, hung / 4095, atol=1e-4)


def test_a_series_and_a_multi_frame_file_are_stored_alike_in_any_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "_PIXELS_PER_PART", 1)  # parts of 8, 8 and 1 slices
    stack, order = stack_of(17), np.random.default_rng(0).permutation(17)
    options = {"depths": order, "windows": FULL[:1] * 17}
    write_volume(tmp_path / "archive/one", stack[order], **options)
    write_volume(tmp_path / "archive/many", stack[order], view="MLO", series=True, **options)
    loaded = PixelSource(AS_IT_IS, 1).load(indexed(tmp_path), VOLUMES)
    assert len(loaded.samples) == 2
    for row in range(2):
        np.testing.assert_allclose(loaded.fetcher()(row) / 65535, stack / 4095, atol=1e-4)


@pytest.mark.parametrize("name", ["0.dcm", "z.dcm"])
def test_a_copy_of_a_slice_changes_neither_the_hash_nor_what_is_embedded(tmp_path, name):
    files = write_volume(tmp_path / "archive/v", stack_of(), series=True)
    cohort = indexed(tmp_path)
    before = hash_images(cohort, cohort.images, 1)
    shutil.copy(files[0], tmp_path / "archive/v" / name)
    cohort = indexed(tmp_path)
    for rows in (cohort.images, cohort.images[::-1]):
        assert hash_images(cohort, rows, 1) == before
    cohort.tables["images"] = cohort.images.sort_values("selected")
    table = api.embed("test_vit", cohort, settings={"pretrained": False, "size": [32, 32]})
    assert table["reason"].isna().tolist() == [True]


def cut_short(path):
    write_volume(path, stack_of())
    path.write_bytes(path.read_bytes()[:-100])


def with_streams(change):
    def write(path):
        write_volume(path, stack_of(), syntax=uid.JPEGLosslessSV1)
        restream(path, change)

    return write


def at(depths, **options):
    return lambda path: write_volume(path, stack_of(), depths, **options)


BROKEN = {
    "gap": (at([0, 1, 2, 4, 5]), "slices are missing"),
    "gap in a series": (at([0, 1, 2, 4, 5], series=True), "slices are missing"),
    "repeat": (at([0, 1, 1, 2, 3]), "two slices are in one place"),
    "repeat in a series": (at([0, 1, 1, 2, 3], series=True), "two slices are in one place"),
    "unplaced": (at([0, 1, None, 3, 4]), "no position"),
    "miscounted": (at([0, 1, 2, 3]), "it has 5 frames, and describes 4"),
    "cut": (cut_short, "truncated"),
    "cut frame": (with_streams(lambda each: [*each[:4], each[4][:600]]), "truncated"),
    "lost frame": (with_streams(lambda each: each[:4]), "damaged"),
    "deep": (
        lambda path: write_volume(path, noise(MAX_FRAMES + 1, (4, 4))),
        "a volume of over 500 slices",
    ),
}


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    """Each exam's reason, where each has one broken volume and lies between two sound ones."""
    folder = tmp_path_factory.mktemp("damaged")
    writers = {"a sound": at(None), **{n: w for n, (w, _) in BROKEN.items()}, "z sound": at(None)}
    for number, (name, write) in enumerate(writers.items()):
        write(place := folder / "archive" / name / "v")
        for file in sorted(place.glob("*")) if place.is_dir() else [place]:
            file.write_bytes(file.read_bytes().replace(b"1.2.3\0", b"1.2.%d" % (10 + number)))
    cohort = indexed(folder)
    loaded = PixelSource(AS_IT_IS, 1).load(cohort, VOLUMES)
    names = cohort.images.groupby("exam_id")["path"].first().str.split("/").str[0]
    return loaded, loaded.samples.reasons.rename(names)


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_volume_gets_a_reason(damaged, name):
    assert BROKEN[name][1] in damaged[1][name]


def test_the_run_goes_on_past_broken_volumes(damaged):
    loaded, _ = damaged
    assert sorted(loaded.samples.images["path"]) == ["a sound/v", "z sound/v"]
    assert loaded.fetcher()(0).shape == (5, *SIZE)
    np.testing.assert_array_equal(loaded.fetcher()(0), loaded.fetcher()(1))


def test_a_volume_that_fails_late_leaves_nothing_in_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "_PIXELS_PER_PART", 1)
    stack, options = stack_of(20), {"syntax": uid.JPEGLosslessSV1, "windows": FULL[:1] * 20}
    (path,) = write_volume(tmp_path / "archive/a", stack[::-1], **options)
    restream(path, lambda each: [*each[:12], each[12][:600], *each[13:]])
    write_volume(tmp_path / "archive/b", stack, view="MLO", **options)
    loaded = PixelSource(AS_IT_IS, 1).load(indexed(tmp_path), VOLUMES)
    assert len(loaded.unusable) == len(loaded.samples) == 1
    np.testing.assert_allclose(loaded.fetcher()(0) / 65535, stack / 4095, atol=1e-4)


def test_a_retake_stands_in_for_a_broken_volume(tmp_path):
    taken = {"AcquisitionDate": "20200101"}
    write_volume(tmp_path / "archive/first", stack_of(), AcquisitionTime="0900", **taken)
    at([0, 1, 2, 4, 5], AcquisitionTime="0905", **taken)(tmp_path / "archive/second")
    cohort = indexed(tmp_path)
    assert cohort.images.query("selected")["path"].tolist() == ["second"]
    loaded = PixelSource(AS_IT_IS, 1).load(cohort, VOLUMES)
    assert loaded.samples.images["path"].tolist() == ["first"]


def test_a_volume_at_the_limit_is_read_and_one_that_has_changed_is_not(tmp_path):
    stack = noise(MAX_FRAMES, (4, 4))
    files = tuple(write_volume(tmp_path / "v", stack, windows=FULL[:1] * MAX_FRAMES))
    *_, last = read_slices(Scan(files, MAX_FRAMES), [MAX_FRAMES - 1])
    np.testing.assert_allclose(last.pixels, stack[-1] / 4095, atol=1e-6)
    with pytest.raises(UnusableError, match="has changed since it was indexed"):
        shown(Scan(files, 5))


@pytest.fixture(scope="module")
def phantoms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("volumes")
    options = {"scenario": "lesion", "visits": 2, "height": 64, "slices": 12, "workers": 1}
    api.simulate(folder / "archive", women=20, kinds=["tomosynthesis"], **options)
    return folder, pd.read_csv(folder / "archive/truth-images.csv")


def test_phantom_volumes_are_valid_dicom(phantoms):
    folder, truth = phantoms
    chosen = truth.query("kind == 'tomosynthesis'").groupby(["side", "view"])["path"].first()
    assert len(chosen) == 4
    for path in chosen:
        command = [program("dciodvfy"), folder / "archive" / path]
        verdict = subprocess.run(command, capture_output=True, text=True).stderr
        assert "BreastTomosynthesisImage" in verdict
        assert [line for line in verdict.splitlines() if line.startswith("Error")] == []


def test_phantom_volumes_are_indexed_and_read_as_pydicom_reads_them(phantoms):
    folder, truth = phantoms
    cohort = indexed(folder)
    both = cohort.images.merge(truth, on="path", suffixes=("", "_true"))
    assert len(both) == len(truth) and set(both["kind"]) == {"tomosynthesis", "synthetic"}
    for column in ("kind", "side", "view"):
        assert (both[column] == both[f"{column}_true"]).all()
    hung = Preprocessing(size=(64, 51), steps=("upright", "hung"))
    for scan in cohort.scans(both.query("frames == 12").drop_duplicates(["side", "view"])):
        expected = pydicom.dcmread(scan.paths[0]).pixel_array / 1023
        np.testing.assert_allclose(hung.slices((scan, range(12))), expected, atol=1e-3)


def test_a_lesion_is_in_focus_on_its_slice(phantoms):
    folder, truth = phantoms
    misses = []
    for image in truth.dropna(subset="slice").itertuples():
        x, y, width, height = map(int, (image.x, image.y, image.width, image.height))
        stack = pydicom.dcmread(folder / "archive" / image.path).pixel_array
        brightness = stack[:, y : y + height, x : x + width].mean(axis=(1, 2))
        misses.append(brightness.argmax() - image.slice)
    assert len(misses) >= 8 and truth["slice"].nunique() > 2
    assert np.abs(misses).max() <= 1 and np.mean(np.equal(misses, 0)) > 0.7
