"""The simulator's files and pixels. Its tables and oracles are in test_phantom_truth.py."""

import subprocess
from dataclasses import fields, replace
from itertools import pairwise, product

import numpy as np
import pandas as pd
import pydicom
import pytest
from conftest import program
from scipy import ndimage
from sklearn.metrics import roc_auc_score
from test_phantom_truth import SCENARIOS, assert_label_finds_the_truth, labelled, programme_of

from mammokit import api
from mammokit.imaging.files import read_frame
from mammokit.phantom.acquisition import acquire
from mammokit.phantom.exposure import Exposure
from mammokit.phantom.images import list_images
from mammokit.phantom.population import women_of
from mammokit.phantom.writing import write_mammogram

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::FutureWarning")
BOX = ["x", "y", "width", "height"]
VIEW = ["patient_id", "side", "view"]
# By scenario: six images' mean, SD and response to a diagonal wave.
PIXELS = {
    "screening": [20.24, 22.84, -1.25],
    "lesion": [14.54, 19.18, -0.75],
    "asymmetry": [20.65, 23.29, -1.3],
    "change": [20.55, 23.16, -1.27],
    "mixed": [16.44, 19.6, -1.33],
    "no-signal": [16.44, 19.6, -1.33],
}


@pytest.fixture(scope="module")
def lesions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lesions") / "phantom"
    return api.simulate(folder, women=40, scenario="lesion", visits=3, workers=1)


@pytest.fixture(scope="module")
def imported(lesions):
    return api.import_dataset("embed", lesions, out=lesions.parent / "cohort", workers=1)


def files_of(folder):
    """Each file, with its screen's truth and its own breast's signs."""
    files = pd.read_csv(folder / "truth-images.csv").merge(pd.read_csv(folder / "truth.csv"))
    for sign in ("lesion", "change"):
        files[sign] = files[f"{sign}_left"].where(files["side"] == "L", files[f"{sign}_right"])
    return files


def chest_left(folder, file):
    pixels = read_frame(folder / file.path).pixels
    return pixels[:, ::-1] if file.side == "R" else pixels


def shown(file, rows, columns, size):
    """Where these pixels lie in the resting breast, by the formula in docs/phantoms.md."""
    r, c = (rows + 0.5) / size[0] - 0.5, (columns + 0.5) / size[1]
    terms = {"1": 1, "r": r, "c": c, "rr": r * r, "rc": r * c, "cc": c * c}
    down, across = (
        sum(getattr(file, f"{axis}_{name}") * term for name, term in terms.items())
        for axis in ("row", "column")
    )
    return np.array([rows + down * size[0], columns + across * size[1]])


def at_rest(folder, file):
    pixels = chest_left(folder, file)
    wanted = source = np.indices(pixels.shape).astype(float)
    for _ in range(4):
        source = source + wanted - shown(file, *source, pixels.shape)
    return ndimage.map_coordinates(pixels, source, order=1)


def successive(files):
    """Each well placed image after its prior."""
    for _, view in files[~files["rejected"]].groupby(VIEW):
        visits = list(view.itertuples())
        yield from pairwise(visits)


def exposure_of(image):
    values = {each.name: getattr(image, each.name) for each in fields(Exposure)}
    return Exposure(**values)


def assert_valid(path):
    verdict = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True).stderr
    assert "MammographyImageForPresentation" in verdict
    assert [line for line in verdict.splitlines() if line.startswith("Error")] == []


def test_every_vendors_files_are_valid_dicom(archive):
    files = pd.read_csv(archive / "tables/EMBED_OpenData_metadata.csv")
    chosen = files.groupby(["Manufacturer", "FinalImageType"]).sample(2, random_state=0)
    polarities = {}
    for file in chosen.itertuples():
        assert_valid(archive / file.anon_dicom_path)
        header = pydicom.dcmread(archive / file.anon_dicom_path)
        polarities[header.Manufacturer] = header.PhotometricInterpretation[-1]
    assert polarities == {"Phantom N": "2", "Phantom S": "1", "Phantom V": "2"}


@pytest.mark.parametrize(
    ("scenario", "height", "size"),
    [
        ("screening", None, (320, 256)),
        ("change", None, (128, 102)),
        ("mixed", 64, (64, 51)),
        ("mixed", 1001, (1001, 800)),
    ],
)
def test_one_woman_is_imaged_at_any_size(tmp_path, scenario, height, size):
    api.simulate(tmp_path, women=1, visits=1, scenario=scenario, height=height, workers=1)
    paths = sorted(tmp_path.rglob("*.dcm"))
    assert [path.relative_to(tmp_path).as_posix() for path in paths] == [
        f"images/PH0-000000/1/ffdm-{view}.dcm" for view in ("L-CC", "L-MLO", "R-CC", "R-MLO")
    ]
    assert_valid(paths[-1])
    assert pydicom.dcmread(paths[-1]).pixel_array.shape == size


def test_identifiers_fit_and_differ_at_the_largest_seed_and_woman(tmp_path):
    programme = programme_of("screening", women=1, seed=9_999_999)
    first = exposure_of(next(list_images(programme, ["ffdm"]).itertuples()))
    number = int(women_of("south", 500_000, 0).women[-1])  # Drawing her would take seconds.
    last = replace(first, woman=number, exam_id=first.exam_id.replace("000000", str(number)))
    views = product(("ffdm", "synthetic"), "LR", ("CC", "MLO"), (False, True))
    files = [(5, 7, *view) for view in views]
    files += [(*exam, "ffdm", "L", "CC", False) for exam in product(range(6), range(7))]
    uids = set()
    for scenario, visit, kind, side, view, rejected in files:
        exposure = replace(last, visit=visit, kind=kind, side=side, view=view, rejected=rejected)
        write_mammogram(tmp_path / "a.dcm", np.zeros((8, 8)), exposure, scenario)
        header = pydicom.dcmread(tmp_path / "a.dcm")
        uids |= {header.StudyInstanceUID, header.SeriesInstanceUID, header.SOPInstanceUID}
    assert len(uids) == (1 + 2 + 16) + 3 * 6 * 7 and max(map(len, uids)) <= 64
    assert header.AccessionNumber == "9999999-999999-1"
    assert_valid(tmp_path / "a.dcm")


def test_the_headers_say_what_the_manifest_says(lesions, tmp_path):
    cohort = api.index(lesions / "images", out=tmp_path / "cohort", workers=1)
    found = cohort.images.merge(cohort.exams, on=["patient_id", "exam_id"], suffixes=("", "_exam"))
    found = found.assign(path="images/" + found["path"]).sort_values("path")
    manifest = pd.read_csv(lesions / "manifest.csv", parse_dates=["date"]).sort_values("path")
    columns = ["path", "patient_id", "side", "view", "kind", "date", "age"]
    assert found[columns].to_numpy().tolist() == manifest[columns].to_numpy().tolist()
    assert found["accession"].tolist() == manifest["exam_id"].tolist()
    assert found["phantom"].all() and found["sop_uid"].is_unique
    assert found["selected"].tolist() == (~found["path"].str.contains("-first")).tolist()


def test_label_finds_the_truth_beside_images(lesions, imported):
    assert_label_finds_the_truth(labelled(lesions, lesions.parent / "cohort"))


def test_the_later_of_a_retaken_view_is_chosen(lesions, imported):
    files = pd.read_csv(lesions / "truth-images.csv").merge(imported.images, on="path")
    assert files["rejected"].sum() >= 3
    assert files["selected"].tolist() == (~files["rejected"]).tolist()


def test_names_and_headers_are_the_same_whatever_becomes_of_her(tmp_path):
    """One seed gives the same women and dates in every scenario, but other cancers."""
    headers, outcomes = [], []
    for scenario in ("screening", "no-signal"):
        folder = tmp_path / scenario
        api.simulate(folder, women=16, visits=1, seed=2, scenario=scenario, height=64, workers=1)
        outcomes.append(pd.read_csv(folder / "truth.csv")["event"].tolist())
        headers.append({})
        for path in folder.rglob("*.dcm"):
            header = pydicom.dcmread(path, stop_before_pixels=True)
            for uid in (each for each in header if each.keyword.endswith("InstanceUID")):
                stem, _, ending = uid.value.rpartition(".")
                uid.value = f"{stem}.9{ending[1:]}"  # That digit is the scenario's.
            headers[-1][path.relative_to(folder)] = header.to_json_dict(), path.stat().st_size
    assert outcomes[0] != outcomes[1] and headers[0] == headers[1]


def test_boxes_hold_the_lesion_in_both_views_of_either_side(lesions):
    files = files_of(lesions).query("not rejected")
    assert files["x"].notna().tolist() == (files["lesion"] > 0).tolist()
    boxed = files[files["lesion"] > 0].astype(dict.fromkeys(BOX, int))
    assert len(boxed.groupby(["side", "view"])) == 4
    for file in boxed.itertuples():
        pixels = read_frame(lesions / file.path).pixels
        inside = np.zeros(pixels.shape, bool)
        inside[file.y : file.y + file.height, file.x : file.x + file.width] = True
        core = ndimage.binary_erosion(inside, iterations=file.width // 4)
        around = ndimage.binary_dilation(inside, iterations=2) & ~inside
        assert pixels[core].mean() > pixels[around].mean() + 0.1, file.path
    widths = boxed.groupby("lesion")["width"].mean()
    assert widths.index.tolist() == [1, 2, 3] and (widths.diff().dropna() > 1).all()


@pytest.mark.parametrize(("side", "view"), list(product("LR", ("CC", "MLO"))))
def test_a_box_is_tight_about_all_that_the_lesion_adds(side, view):
    well = Exposure(seed=3, woman=5, side=side, view=view, denseness=-2)
    pixels, (x, y, width, height) = acquire(replace(well, lesion=2), (320, 256))
    added = pixels - acquire(well, (320, 256)).pixels
    rows, columns = np.nonzero(added > added.max() / 2)
    found = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert found == pytest.approx([x, y, x + width, y + height], abs=1)


def test_embeds_table_boxes_the_lesions_of_screen_detected_cancers(lesions, imported):
    files = files_of(lesions).dropna(subset="x")
    marked = files.query("outcome == 'screen_detected_cancer' and side == cancer_side")
    found = imported.tables["findings"].dropna(subset="x")[["image_id", *BOX]]
    found = found.merge(imported.images[["image_id", "path"]]).sort_values("path")
    assert 0 < len(marked) < len(files)
    expected = marked.sort_values("path")[["path", *BOX]]
    assert found[["path", *BOX]].to_numpy().tolist() == expected.to_numpy().tolist()


def test_texture_lasts_between_visits_and_the_deformation_aligns_it(lesions):
    def likeness(first, second):
        details = [each - ndimage.gaussian_filter(each, 2) for each in (first, second)]
        breast = ndimage.binary_erosion((first > 0.2) & (second > 0.2), iterations=5)
        return np.corrcoef([detail[breast] for detail in details])[0, 1]

    pairs = list(successive(files_of(lesions).query("lesion == 0")))[:24]
    as_taken = [likeness(*(chest_left(lesions, file) for file in pair)) for pair in pairs]
    aligned = [likeness(*(at_rest(lesions, file) for file in pair)) for pair in pairs]
    assert np.median(as_taken) < 0.2 and np.median(aligned) > 0.8 and min(aligned) > 0.6


def test_a_change_shows_against_the_aligned_prior(tmp_path):
    api.simulate(tmp_path, women=16, visits=3, scenario="change", height=64, workers=1)
    changing, differences = [], []
    for pair in successive(files_of(tmp_path)):
        prior, current = (at_rest(tmp_path, file) for file in pair)
        breast = ndimage.binary_erosion((prior > 0.2) & (current > 0.2), iterations=2)
        gain = np.polyfit(prior[breast], current[breast], 1)
        difference = (current - np.polyval(gain, prior)) * breast
        differences.append(np.abs(ndimage.gaussian_filter(difference, 2.5)).max())
        changing.append(pair[1].change)
    assert sum(changing) >= 8 and roc_auc_score(changing, differences) > 0.95


def test_the_chest_wall_and_the_muscle_are_where_they_belong(lesions):
    files = files_of(lesions).query("not rejected")[:80]
    for file in files.itertuples():
        pixels = chest_left(lesions, file)
        assert pixels[55:75, :10].mean() > 0.15 and pixels[55:75, -3:].mean() < 0.05
        assert (pixels[4:10, 1:5].mean() > 0.5) == (file.view == "MLO"), file.path


def test_denser_women_have_brighter_breasts_and_synthetic_images_look_less_dense(archive):
    files = files_of(archive).query("side == 'L' and view == 'CC' and not rejected")
    images = (read_frame(archive / path).pixels for path in files["path"])
    files["brightness"] = [image[image > 0.1].mean() for image in images]
    ffdm, synthetic = (files[files["kind"] == kind] for kind in ("ffdm", "synthetic"))
    assert ffdm["brightness"].corr(ffdm["dense_share"]) > 0.8
    assert synthetic["brightness"].mean() < ffdm["brightness"].mean() - 0.01


def test_a_womans_files_depend_only_on_the_seed(archive, tmp_path):
    name = "images/PH0-000001/1/synthetic-L-CC.dcm"
    options = {"women": 1, "site": "south", "kinds": ["synthetic"], "height": 96, "workers": 1}
    again = api.simulate(tmp_path / "a", **options)
    assert (again / name).read_bytes() == (archive / name).read_bytes()
    other = api.simulate(tmp_path / "b", seed=1, **options)
    assert not np.allclose(
        read_frame(other / name.replace("PH0", "PH1")).pixels, read_frame(again / name).pixels
    )


def test_the_pixels_are_frozen():
    """To a tolerance, since OpenCV's rounding differs between processors."""
    found = {}
    for scenario in SCENARIOS:
        images = list_images(programme_of(scenario, women=12), ["ffdm", "synthetic"])
        chosen = images.sort_values(["lesion", "path"])[-6:].itertuples()
        pixels = np.array([acquire(exposure_of(image), (128, 102)).pixels for image in chosen])
        wave = np.cos(np.indices((128, 102)).sum(axis=0) / 3)
        found[scenario] = [100 * pixels.mean(), 100 * pixels.std(), 1e3 * (pixels * wave).mean()]
    assert found == {name: pytest.approx(values, abs=0.02) for name, values in PIXELS.items()}


def test_a_cohort_with_no_cancer_and_no_box_is_read(tmp_path):
    folder = api.simulate(tmp_path / "phantom", women=1, height=64, workers=1)
    cohort = api.import_dataset("embed", folder, out=tmp_path / "cohort", workers=1)
    assert pd.read_csv(folder / "truth-images.csv")[BOX].isna().all(axis=None)
    screens = labelled(folder, tmp_path / "cohort")
    assert not screens["event"].any() and cohort.images["selected"].any()
    assert_label_finds_the_truth(screens)


def test_a_second_run_replaces_the_first(tmp_path):
    def written(folder):
        paths = (path for path in folder.rglob("*") if path.is_file())
        return {path.relative_to(folder): path.read_bytes() for path in paths}

    api.simulate(tmp_path / "a", women=2, visits=2, height=64, workers=1)
    for name in "ab":
        api.simulate(tmp_path / name, women=1, seed=1, images=False)
    assert written(tmp_path / "a") == written(tmp_path / "b")
    assert sorted(path.name for path in (tmp_path / "b").iterdir()) == [
        ".mammokit",
        "manifest.csv",
        "tables",
        "truth.csv",
        "vendor.csv",
    ]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--women 1 --scenario lesions", "lesion"),
        ("--women 1 --visits 9", "visits"),
        ("--women 1 --visits 0", "visits"),
        ("--women 1 --height 63", "height"),
        ("--women 1 --height 8193", "height"),
        ("--women 1 --site east", "north"),
        ("--women 1 --kind film", "synthetic"),
        ("--women 1 --seed 10000000", "seed"),
        ("--women 500001 --site south --no-images", "women"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(mammokit, tmp_path, options, said):
    status, printed = mammokit("simulate", tmp_path / "out", *options.split())
    assert status == 2 and said in printed and not (tmp_path / "out").exists()
