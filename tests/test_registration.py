"""Fields, MammoRegNet and `register`. No image is square, so swapped axes fail."""

import json
from itertools import product

import numpy as np
import pytest
import torch
from dicom_files import breast, write_dicom
from PIL import Image
from scipy import ndimage

from mammokit import api
from mammokit.core.errors import MammokitError
from mammokit.imaging.frame import Frame
from mammokit.imaging.preprocessing import Preprocessing
from mammokit.models.batch import Batch
from mammokit.models.model import Provenance
from mammokit.models.registration import fields
from mammokit.models.registration.mammoregnet import MammoRegNet, RegistrationSettings
from mammokit.models.registration.swin import SwinLayer
from mammokit.training.recipe import load_recipe
from mammokit.training.starting import untrained

SIZE = (12, 20)
PLACES = torch.tensor(np.indices(SIZE), dtype=torch.float32)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def linear_field(matrix):
    return torch.einsum("ab,brc->arc", torch.tensor(matrix), PLACES)[None]


def steady(down, across):
    """In place of a registration's `forward`."""

    def forward(fixed, moving):
        field = torch.tensor([down, across]).view(1, 2, 1, 1) * torch.ones_like(fixed)
        return field, field

    return forward


def test_mammoregnet_has_the_published_number_of_weights():
    with torch.device("meta"):
        network = load_recipe("mammoregnet").build(for_training=False)
    assert sum(each.numel() for each in network.parameters()) == 4_836_136


def test_a_warp_is_scipys():
    image, field = torch.rand(1, 1, *SIZE), 3 * torch.randn(1, 2, *SIZE)
    expected = ndimage.map_coordinates(
        image[0, 0], PLACES + field[0], order=1, mode="grid-constant"
    )
    np.testing.assert_allclose(fields.warp(image, field)[0, 0], expected, atol=1e-5)


def test_a_resized_field_is_scaled_along_each_axis():
    field = torch.randn(1, 2, *SIZE)
    expected = [ndimage.zoom(field[0, n], (2, 0.25), order=1) * k for n, k in enumerate((2, 0.25))]
    np.testing.assert_allclose(fields.resized(field, (24, 5))[0], expected, atol=1e-5)


def test_an_affine_field_is_about_the_centre():
    change = torch.tensor([[[0.1, 0.0, 0.2], [0.3, 0.0, 0.0]]])
    down, across = fields.from_affine(change, SIZE)[0]
    np.testing.assert_allclose(down, 0.1 * (PLACES[0] - 5.5) + 0.2 * 5.5, atol=1e-5)
    np.testing.assert_allclose(across, 0.3 * (PLACES[0] - 5.5) * 9.5 / 5.5, atol=1e-5)


@pytest.mark.parametrize("matrix", [[[0.5, 0.2], [-0.1, 0.3]], [[-1.5, 0.0], [0.4, 0.1]]])
def test_the_jacobian_and_roughness_of_a_linear_field(matrix):
    field = linear_field(matrix)
    expected = np.linalg.det(np.eye(2) + matrix)
    np.testing.assert_allclose(fields.determinant(field), expected, atol=1e-4)
    assert fields.roughness(field).item() == pytest.approx(np.square(matrix).mean())


def test_each_pair_has_its_own_correlation():
    one, other = torch.rand(2, 3, 1, *SIZE) + torch.arange(3).view(3, 1, 1, 1)
    expected = [np.corrcoef(one[n].ravel(), other[n].ravel())[0, 1] for n in range(3)]
    np.testing.assert_allclose(fields.correlation(one, other), expected, atol=1e-5)


@pytest.mark.parametrize("shifted", [False, True])
@torch.no_grad()
def test_window_attention_is_a_plain_loop(shifted):
    layer, x = SwinLayer(32, shifted), torch.randn(1, 7, 11, 32)
    layer.position_bias.normal_()
    padded = torch.zeros(10, 15, 32)
    padded[:7, :11] = layer.norm(x[0])
    query, key, value = layer.inward(padded).view(10, 15, 3, 2, 16).unbind(2)
    bias, places = layer.position_bias.view(2, 9, 9), np.argwhere(np.ones((10, 15)))
    windows, expected = (places - 2 * shifted) // 5, x[0].clone()
    for row, column in product(range(7), range(11)):
        rows, columns = places[(windows == windows[15 * row + column]).all(axis=1)].T
        scores = torch.einsum("hc,phc->hp", query[row, column], key[rows, columns]) / 4
        weights = (scores + bias[:, row - rows + 4, column - columns + 4]).softmax(dim=1)
        mixed = torch.einsum("hp,phc->hc", weights, value[rows, columns])
        expected[row, column] += layer.outward(mixed.flatten())
    np.testing.assert_allclose(layer(x)[0], expected + layer.feed_forward(expected), atol=1e-5)


@pytest.mark.parametrize("width", [4, 7])
@torch.no_grad()
def test_an_untrained_network_moves_nothing(width):
    network = MammoRegNet(RegistrationSettings(width=width, swin_layers=2), (48, 32))
    for field in network(*torch.rand(2, 1, 1, 48, 32)):
        assert field.shape == (1, 2, 48, 32) and field.abs().max() < 0.05


def test_a_size_that_cannot_be_halved_is_refused():
    with pytest.raises(MammokitError, match="multiples of 16"):
        MammoRegNet(RegistrationSettings(), (48, 40))


def test_the_loss_moves_the_prior_onto_the_current_image(model):
    current = torch.zeros(32, 48)
    current[8:20, 10:30] = torch.rand(12, 20)
    index = torch.full((1, 2, 2, 2), -1)
    index[0, :, 1, 0] = torch.tensor([1, 0])
    pixels = torch.stack([current.roll((3, -2), (0, 1)), current])
    batch, losses = Batch(pixels, index, torch.zeros(1, 2), torch.zeros(1, 0)), []
    for move in ((3.0, -2.0), (-2.0, 3.0), (-3.0, 2.0)):
        model.registration.forward = steady(*move)
        losses.append(model.description.task.loss(model.network.head(pixels, batch), None).item())
    assert losses[0] == pytest.approx(0, abs=1e-4) and min(losses[1:]) > 0.5


@pytest.mark.parametrize(
    ("shape", "size", "scale", "tissue"),
    [
        ("fit", (64, 40), 3, (53, 40)),
        ("fit", (40, 64), 4, (40, 30)),
        ("fit-height", (80, 32), 2, (80, 32)),
        ("fit-height", (40, 64), 4, (40, 30)),
    ],
)
@pytest.mark.parametrize(("side", "steps"), list(product("LR", [(), ("chest-wall-left",)])))
def test_fitting_keeps_the_aspect_and_the_chest_wall(shape, size, scale, tissue, side, steps):
    pixels = ndimage.gaussian_filter(breast(side, size=(160, 120)) / np.float32(4095), 3)
    frame = Preprocessing(size=size, shape=shape, steps=steps).apply(Frame(pixels))
    assert frame.size == size
    np.testing.assert_allclose(np.abs(frame.transform.scale), scale, rtol=0.01)

    wall = size[1] if side == "R" and not steps else 0
    np.testing.assert_allclose(
        frame.transform.to_source([0, wall]), [0, 120 * (side == "R")], atol=1e-3
    )
    points = np.indices(size).transpose(1, 2, 0) + 0.5
    sources = frame.transform.to_source(points)
    np.testing.assert_allclose(frame.transform.from_source(sources), points, atol=1e-3)
    inside = ((sources > 0) & (sources < (160, 120))).all(axis=2)
    assert inside.sum() == np.prod(tissue) and not frame.pixels[~inside].any()
    expected = ndimage.map_coordinates(pixels, sources[inside].T - 0.5, order=1)
    np.testing.assert_allclose(frame.pixels[inside], expected, atol=0.02)


def test_a_cropped_breast_cannot_also_be_fitted():
    with pytest.raises(MammokitError, match="needs shape=stretch"):
        load_recipe("longimam-backbone", {"steps": ["crop-to-breast"]})


@pytest.fixture
def model():
    """It sees a file of 160 × 128 at half that, with air beside it, and then at 32 × 48."""
    settings = {"preset": "small", "working_size": [80, 72], "size": [32, 48]}
    return untrained(load_recipe("mammoregnet", settings), {}, None)


def mammogram(path, side="L", stored=None, **attributes):
    stored = breast(side) if stored is None else stored
    return write_dicom(path, stored, ImageLaterality=side, **attributes)


def picture(path):
    return np.asarray(Image.open(path)) / 65535


@pytest.mark.parametrize("side", "LR")
def test_an_untrained_model_leaves_the_prior_where_it_is(model, tmp_path, side):
    file, out = mammogram(tmp_path / "image.dcm", side), tmp_path / "out"
    figures = api.register(model, file, file, out=out)
    assert figures == pytest.approx(
        {"correlation_before": 1, "correlation": 1, "folded": 0}, abs=1e-3
    )
    assert json.loads((out / "registration.json").read_text()) == pytest.approx(figures)
    np.testing.assert_allclose(np.load(out / "sources.npy"), np.indices((160, 128)), atol=0.1)
    assert (
        np.corrcoef(picture(out / "aligned-prior.png").ravel(), breast(side).ravel())[0, 1] > 0.99
    )
    np.testing.assert_allclose(picture(out / "difference.png"), 0.5, atol=0.03)
    assert Image.open(out / "overview.png").width > 5 * 300


@pytest.mark.parametrize(("side", "across"), [("R", -3), ("L", 3)])
def test_a_known_field_is_given_in_the_files_pixels(model, tmp_path, side, across):
    """The network sees a left breast mirrored."""
    stored = breast(side)
    moved = ndimage.shift(stored, (5, across), order=0, mode="nearest")
    prior, current = mammogram(tmp_path / "a", side, moved), mammogram(tmp_path / "b", side, stored)
    model.registration.forward = steady(1.0, -1.0)
    api.register(model, prior, current, out=tmp_path / "out")
    expected = np.indices((160, 128)) + np.reshape([5, across], (2, 1, 1))
    np.testing.assert_allclose(np.load(tmp_path / "out/sources.npy"), expected, atol=0.01)
    difference = picture(tmp_path / "out/difference.png")[:-5, 3:-3]
    np.testing.assert_allclose(difference, 0.5, atol=0.02)


@pytest.mark.parametrize("side", "LR")
def test_a_prior_of_another_size_meets_it_at_the_chest_wall(model, tmp_path, side):
    air = (0, 16) if side == "L" else (16, 0)
    larger = np.pad(breast(side).repeat(2, axis=0).repeat(2, axis=1), [(0, 0), air], "edge")
    prior, current = mammogram(tmp_path / "a", side, larger), mammogram(tmp_path / "b", side)
    api.register(model, prior, current, out=tmp_path / "out")
    expected = 2 * np.indices((160, 128)) + 0.5 + np.reshape([0, air[0]], (2, 1, 1))
    np.testing.assert_allclose(np.load(tmp_path / "out/sources.npy"), expected, atol=0.2)
    assert picture(tmp_path / "out/aligned-prior.png").shape == (160, 128)


def test_what_cannot_be_registered_is_refused(model, tmp_path):
    current, notes = mammogram(tmp_path / "current.dcm"), tmp_path / "notes.txt"
    notes.write_text("no image")
    of_phantoms = model.described(trained_on=Provenance(data="phantom"))
    other = untrained(load_recipe("longimam-backbone", {"preset": "small"}), {}, None)
    for given, prior, message in (
        (model, mammogram(tmp_path / "right.dcm", "R"), "side is R, and the current image's L"),
        (model, mammogram(tmp_path / "mlo.dcm", ViewPosition="MLO"), "view is MLO"),
        (model, tmp_path / "absent.dcm", "absent.dcm is not a file"),
        (model, tmp_path, "is not a file"),
        (of_phantoms, notes, "notes.txt cannot be used"),
        (of_phantoms, current, "trained on phantoms"),
        (other, current, "does not align images"),
    ):
        with pytest.raises(MammokitError, match=message):
            api.register(given, prior, current, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
