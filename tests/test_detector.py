"""The detector: its size, its maxima, its boxes, and where it says that it looked."""

import numpy as np
import pandas as pd
import pytest
import torch
from dicom_files import write_dicom, write_volume
from PIL import Image
from sklearn.metrics import roc_auc_score

from mammokit import api
from mammokit.cohort.cohort import open_cohort
from mammokit.cohort.samples import build_samples
from mammokit.cohort.schema import BOX
from mammokit.core.errors import MammokitError
from mammokit.models.batch import Batch, make_batch
from mammokit.models.model import Description, Model, Provenance, load_model
from mammokit.training.augmentation import Augmentation
from mammokit.training.boxes import draw_boxes, place_boxes
from mammokit.training.recipe import load_recipe

SIZE, SLICES = (200, 160), 9
STORED_ORDER = [4, 8, 0, 6, 2, 7, 1, 5, 3]
WINDOW = {"WindowCenter": 2048, "WindowWidth": 4096}
# Each file's side and view, and its spot's slice, row and column.
SPOTS = {
    "volume": ("L", "CC", 6, 70, 50),
    "mirrored": ("R", "CC", 1, 135, 115),
    "series": ("R", "MLO", 7, 85, 100),
    "flat": ("R", "CC", 0, 120, 125),
}


def planted(side, spot=None, level=4000):
    """Half an ellipse against the chest wall, with a disc that is sharpest on one slice."""
    depth, rows, columns = np.ogrid[:SLICES, : SIZE[0], : SIZE[1]]
    from_wall = columns if side == "L" else SIZE[1] - 1 - columns
    stack = np.where(((rows - 105) / 75) ** 2 + (from_wall / 100) ** 2 < 1, 1600, 0) + 0 * depth
    if spot:
        disc = (rows - spot[1]) ** 2 + (columns - spot[2]) ** 2 <= 16
        stack = stack + disc * (level - 1600) * 0.7 ** np.abs(depth - spot[0])
    return stack.astype(np.uint16)


def write_planted(path, stack, side, view, **attributes):
    options = {"side": side, "view": view, **WINDOW, **attributes}
    return write_volume(path, stack[STORED_ORDER], STORED_ORDER, **options)


@pytest.fixture(scope="module")
def spotter():
    """A detector with the recipe's own steps, whose weights are set to find what is bright."""
    small = {"backbone": "mirai-resnet18", "stages": [], "width": 4, "depth": 1, "hidden": 1}
    sizes = {"working_size": [160, 128], "size": [160, 96], "pretrained": False}
    recipe = load_recipe("detector", small | sizes)
    network = recipe.build(for_training=True).eval().requires_grad_(False)
    for weight in network.parameters():
        weight.zero_()
    first = network.encoder.backbone
    first.conv1.weight[0], first.bn1.weight[0], first.bn1.bias[0] = 1 / 49, 1, -2.6
    network.neck[2].weight[0, 0] = network.neck[4].weight[0, 0, 1, 1] = 1
    network.suspicion.weight[0] = 8
    network.last_layer.weight[0, 0], network.last_layer.bias[0] = 0.5, -5
    blueprint = {n: getattr(recipe, n) for n in ("task", "architecture", "inputs", "preprocessing")}
    return Model(Description(**blueprint, recipe={}, trained_on=Provenance()), (network,))


def exam(number):
    return {"StudyInstanceUID": f"1.2.{number}", "PatientID": f"woman-{number}"}


@pytest.fixture(scope="module")
def spotted(tmp_path_factory):
    """An exam for each of SPOTS, with a box about its spot, and one with no spot."""
    folder = tmp_path_factory.mktemp("spots")
    for number, (name, (side, view, *spot)) in enumerate(SPOTS.items()):
        path, stack = folder / "archive" / name, planted(side, spot)
        if name == "flat":
            write_dicom(path, stack[0], ImageLaterality=side, **WINDOW, **exam(number))
        else:
            write_planted(path, stack, side, view, series=name == "series", **exam(number))
    write_planted(folder / "archive/healthy", planted("L"), "L", "CC", **exam(9))
    cohort = api.index(folder / "archive", out=folder / "cohort", workers=1)
    images = cohort.images.set_index(cohort.images["path"].str.split("/").str[0])
    findings = images.loc[~images.index.duplicated(), ["patient_id", "exam_id", "image_id"]]
    boxes = {name: (x - 4, y - 4, 9, 9) for name, (*_, y, x) in SPOTS.items()}
    findings = pd.DataFrame(boxes, BOX).T.join(findings).reset_index(drop=True)
    return cohort.with_table("findings", findings)


@pytest.fixture(scope="module")
def explained(spotter, spotted):
    folder = spotted.folder.parent / "maps"
    api.predict(spotter, spotted, explain=folder, workers=1)
    maps = pd.read_csv(folder / "maps.csv")
    return folder, maps.set_index(maps["path"].str.split("/").str[0])


def warmth(path):
    colours = np.asarray(Image.open(path), float)
    return colours[..., 0] - colours[..., 2]


@pytest.mark.parametrize("name", SPOTS)
def test_the_peak_and_the_best_slice_are_the_spots_in_the_files_own_terms(explained, name):
    (*_, depth, y, x), row = SPOTS[name], explained[1].loc[name]
    assert abs(row["peak_x"] - x) <= 2 and abs(row["peak_y"] - y) <= 2
    assert row["peak_in_box"] and row["density_in_box"] > 20
    stored = STORED_ORDER.index(depth)
    assert row["path"] == (f"series/{stored:03}.dcm" if name == "series" else name)
    assert pd.isna(row["frame"]) if name in ("series", "flat") else row["frame"] == stored + 1


@pytest.mark.parametrize("name", SPOTS)
def test_the_overlay_is_the_best_slice_with_colour_on_the_spot(explained, name):
    (side, _, *spot), path = SPOTS[name], explained[0] / explained[1].loc[name, "overlay"]
    is_warm = warmth(path) > 0.5 * warmth(path).max()
    assert is_warm.shape == SIZE
    assert np.abs(np.argwhere(is_warm).mean(axis=0) - spot[1:]).max() <= 2
    is_grey = np.ptp(np.asarray(Image.open(path)), axis=2) == 0
    shown = np.asarray(Image.open(path))[..., 0], planted(side, spot)[spot[0]] / 4095 * 255
    assert is_grey.mean() > 0.9 and np.abs(shown[0] - shown[1])[is_grey].max() < 2


def test_a_sheet_is_faint_where_the_score_is_low(explained):
    folder, maps = explained
    warmest = {name: warmth(folder / row["picture"]).max() for name, row in maps.iterrows()}
    assert warmest.pop("healthy") < 5 and min(warmest.values()) > 30


def test_boxes_are_placed_on_their_spots_after_flips_and_crops(spotter, spotted):
    description = spotter.description
    samples, preprocessing = build_samples(spotted, description.inputs), description.preprocessing
    scans = spotted.scans(samples.images)
    brightest = [preprocessing.slices((each, range(each.frames))).max(axis=0) for each in scans]
    batch = make_batch(samples, np.arange(len(samples)), brightest.__getitem__, torch.device("cpu"))
    boxes = place_boxes(spotted, samples.images, preprocessing, 1)
    drawn, is_spot = draw_boxes(boxes, batch, preprocessing.size) > 0, batch.images > 0.9
    assert is_spot.any(dim=(1, 2)).sum() == len(boxes) == 4
    assert drawn[is_spot].all() and drawn.sum() < 4 * is_spot.sum()


def test_a_breasts_score_is_its_highest_images_and_the_exams_the_higher_breasts(spotter, tmp_path):
    levels = {("L", "CC"): 3000, ("L", "MLO"): 3600, ("R", "CC"): 3300, ("R", "MLO"): 2700}
    for number, ((side, view), level) in enumerate(levels.items()):
        stack = planted(side, (3, 100, 80), level)
        write_planted(tmp_path / f"all/{number}", stack, side, view)
        write_planted(tmp_path / f"each/{number}", stack, side, view, **exam(number))
    alone = api.predict(spotter, tmp_path / "each", workers=1).sort_values("patient_id")["score"]
    (together,) = api.predict(spotter, tmp_path / "all", workers=1).itertuples()
    assert alone.argsort().tolist() == [3, 0, 2, 1]
    found = together.score_left, together.score_right, together.score
    assert found == pytest.approx(alone.iloc[[1, 2, 1]].tolist(), rel=1e-5)


def test_a_2d_image_scores_as_a_volume_of_that_one_slice(spotter, tmp_path):
    image = planted("L", (0, 100, 40), 3400)[0]
    write_dicom(tmp_path / "flat", image, **WINDOW, **exam(1))
    write_volume(tmp_path / "volume", [image] * 3, **WINDOW, **exam(2))
    flat, volume = api.predict(spotter, tmp_path, workers=1)["score"]
    assert 0.05 < flat < 0.95 and volume == pytest.approx(flat, rel=1e-5)


def batch_of(pixels, slices, boxes=None):
    return Batch(pixels, torch.empty(0), torch.empty(0), torch.empty(0), None, slices, boxes)


def test_training_takes_each_features_maximum_through_the_slices(monkeypatch):
    monkeypatch.setattr("mammokit.models.network._PIXELS_AT_ONCE", 2 * 32 * 32)
    torch.manual_seed(0)
    recipe = load_recipe("detector", {"preset": "small", "size": [32, 32]})
    network, pixels = recipe.build(for_training=True).eval(), torch.rand(5, 32, 32)
    plain = network.encode(pixels)
    found = (
        network.encode_batch(batch_of(pixels, [1, 4])),
        torch.stack([plain[0], plain[1:].amax(0)]),
    )
    torch.testing.assert_close(*found)
    weight = network.encoder.backbone.conv1.weight
    gradients = (torch.autograd.grad(each.square().mean(), weight) for each in found)
    torch.testing.assert_close(*gradients)


def test_the_full_detector_has_the_papers_size():
    network = load_recipe("detector").build(for_training=False)
    assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(23.4e6, rel=0.01)


@pytest.mark.parametrize(
    "changes",
    [
        {"vertical_flip": True, "positioning": True, "exposure": True, "slice_step": 2},
        {"horizontal_flip": True, "rotation": 20, "shift": 0.1, "zoom": 0.2, "brightness": 0.1},
        {"one_of": True, "per": "breast", "vertical_flip": True, "rotation": 20, "shift": 0.1},
    ],
)
def test_boxes_and_slices_move_with_their_image(changes):
    slices, boxes = [4, 1, 3, 2], torch.zeros(4, 64, 48)
    for image in range(4):
        boxes[image, 16 + 4 * image : 24 + 4 * image, 16:24] = 1
    pixels = 0.9 * boxes.repeat_interleave(torch.tensor(slices), dim=0)
    torch.manual_seed(0)
    moved = Augmentation(**changes).apply_to(batch_of(pixels, slices, boxes), torch.arange(4) // 2)

    def centre(plane):
        return (plane > 0.5 * plane.max()).nonzero().float().mean(dim=0)

    assert sum(moved.slices) == len(moved.images) <= (7 if "slice_step" in changes else 10)
    assert max((centre(a) - centre(b)).norm() for a, b in zip(boxes, moved.boxes, strict=True)) > 3
    for box, volume in zip(moved.boxes, moved.images.split(moved.slices), strict=True):
        assert box.max() == pytest.approx(1, abs=1e-4)
        assert max((centre(each) - centre(box)).norm() for each in volume) < 0.75


def test_the_box_loss_is_lowest_for_a_box_where_the_attention_is(spotter):
    pixels, boxes = torch.zeros(3, 160, 96), torch.zeros(3, 160, 96)
    pixels[:, 60:69, 28:37] = boxes[0, 60:69, 28:37] = boxes[1, 100:109, 28:37] = 1
    batch = Batch(pixels, torch.arange(3).view(3, 1, 1, 1), None, None, boxes=boxes)
    on, off, none = spotter.network.head(spotter.network.encode(pixels), batch)["penalty"]
    assert none == 0 < on < off


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    options = {"scenario": "lesion", "visits": 3, "height": 64, "slices": 4, "imaged": 2}
    api.simulate(folder / "archive", women=40, kinds=["tomosynthesis"], workers=1, **options)
    api.label(api.import_dataset("embed", folder / "archive", out=folder / "cohort", workers=1))
    api.split(folder / "cohort", validation=0.25, test=0.4)
    settings = {"preset": "small", "size": [48, 40], "epochs": 1, "kinds": ["tomosynthesis"]}
    api.train("detector", folder / "cohort", out=folder / "model", settings=settings, workers=1)
    return load_model(folder / "model"), open_cohort(folder / "cohort")


@pytest.mark.parametrize("endings", [[""], ["_left", "_right"]])
def test_its_scores_go_straight_into_an_audit(trained, tmp_path, endings):
    model, cohort = trained
    scores = api.predict(model, cohort, out=tmp_path / "scores.csv", workers=1)
    options = {"cohort": cohort, "resamples": 50, "per": "breast" if endings[0] else None}
    api.audit(tmp_path / "scores.csv", out=tmp_path / "report", workers=1, **options)
    rows = scores.query("not seen_in_training").merge(cohort.table("labels"), on="exam_id")
    pairs = np.concatenate([rows[[f"cancer{e}", f"score{e}"]].dropna() for e in endings])
    metrics = pd.read_csv(tmp_path / "report/metrics.csv")
    (auc,) = metrics.query("metric == 'auc' and factor == 'overall'").itertuples()
    assert (auc.estimate, auc.n) == pytest.approx(
        (roc_auc_score(*pairs.T.astype(float)), len(pairs))
    )


def test_a_model_of_volumes_is_not_given_2d_images(trained):
    for command in (api.predict, api.embed):
        with pytest.raises(MammokitError, match="learned only from tomosynthesis"):
            command(*trained, kinds=["synthetic"], workers=1)
