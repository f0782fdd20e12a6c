"""`import-mirai`, on files shaped like the release."""

import datetime
import hashlib
import json
import pickle
from collections import Counter, defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from dicom_files import breast, write_dicom, write_exam
from mirai_files import (
    CALIBRATOR,
    ENCODER,
    TRANSFORMER,
    VIEWS,
    expecting_narrowed,
    ge_table,
    made_up,
    narrowed,
    published_risks,
    read_parity,
    save_calibrator,
    save_encoder,
    save_transformer,
    transformer_settings,
    weights_of,
)
from pydicom import dcmread, uid
from scipy.special import expit, softmax
from torch import nn
from torch.nn.backends.thnn import _get_thnn_function_backend

from mammokit import api
from mammokit.core.errors import MammokitError
from mammokit.inference.runtime import threads
from mammokit.models.batch import Batch
from mammokit.models.model import load_model
from mammokit.models.survival.heads import Additive
from mammokit.training.mirai import pickles, release

LAYER = "transformer.transformer_layer_0."
HAZARD, BASE = "prob_of_failure_layer.hazard_fc", "prob_of_failure_layer.base_hazard_fc"
PYDICOM_ROW = 0.73081607, [0.031362, 0.050513, 0.071124, 0.093458, 0.105154]
DCMTK_ROW = 0.68648523, [0.029850, 0.048341, 0.068405, 0.090014, 0.101608]


@pytest.fixture(scope="module", autouse=True)
def _narrow():
    """For speed. The parity tests import the full width."""
    with expecting_narrowed(), threads(1):
        yield


@pytest.fixture(scope="module")
def encoder(data):
    return weights_of(narrowed(read_parity(data)), "encoder")


@pytest.fixture(scope="module")
def transformer(data):
    return weights_of(narrowed(read_parity(data)), "transformer")


@pytest.fixture(scope="module")
def original(tmp_path_factory, encoder, transformer):
    folder = tmp_path_factory.mktemp("release")
    save_encoder(folder, encoder)
    save_transformer(folder, transformer, transformer_settings(transformer))
    return folder


@pytest.fixture(scope="module")
def imported(original):
    return release.read_release(original, allow_unknown=True)


@pytest.fixture
def folder(original, tmp_path):
    """A release whose files a test may replace."""
    (tmp_path / "snapshots").mkdir()
    for name in (ENCODER, TRANSFORMER):
        (tmp_path / "snapshots" / name).symlink_to(original / name)
    return tmp_path / "snapshots"


@pytest.fixture
def refused(mammokit, folder, tmp_path):
    """The one message with which the folder is refused."""

    def run(*options, allow_unknown=True):
        options += ("--allow-unknown",) * allow_unknown
        status, output = mammokit("import-mirai", folder, "--out", tmp_path / "model", *options)
        assert status == 2 and "Traceback" not in output
        (message,) = (line for line in output.splitlines() if line.startswith("Error: "))
        assert not list(tmp_path.glob("*model*"))
        return message

    return run


@pytest.fixture
def as_released(monkeypatch, folder):
    """Take the folder's files, as they then are, for the released ones."""

    def run():
        names = {"ENCODER": ENCODER, "TRANSFORMER": TRANSFORMER, "CALIBRATOR": CALIBRATOR}
        for role, name in names.items():
            if (folder / name).exists():
                found = hashlib.sha256((folder / name).read_bytes()).hexdigest()
                monkeypatch.setattr(release, role, getattr(release, role)._replace(sha256=found))

    return run


def replace(path, content):
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(content)


def changed(weights, changes):
    """A change is a tensor, a shape, or None to remove the weight."""
    new = {key: made_up(key, to) if isinstance(to, list) else to for key, to in changes.items()}
    return {key: tensor for key, tensor in (weights | new).items() if tensor is not None}


def assert_same_weights(model, other):
    torch.testing.assert_close(
        model.network.state_dict(), other.network.state_dict(), rtol=0, atol=0
    )


def save_flat(folder, transformer, logit):
    """A transformer whose logits are the same for every exam and year."""
    flat = {f"{layer}.weight": 0 * transformer[f"{layer}.weight"] for layer in (HAZARD, BASE)}
    flat |= {f"{HAZARD}.bias": -torch.ones(5), f"{BASE}.bias": torch.tensor([logit])}
    save_transformer(folder, transformer | flat, transformer_settings(transformer))


def risks_of(model, exam):
    return api.predict(model, exam).filter(like="risk_").to_numpy()[0]


@pytest.fixture(scope="module")
def exam(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exam")
    write_exam(folder, "007")
    return folder


# Hashes


@pytest.mark.parametrize("name", [ENCODER, TRANSFORMER, CALIBRATOR])
def test_a_file_that_is_not_the_released_one_is_refused(folder, refused, as_released, name):
    replace(folder / CALIBRATOR, b"as released")
    as_released()
    replace(folder / name, b"something else")
    message = refused(allow_unknown=False)
    assert name in message and "--allow-unknown" in message
    assert hashlib.sha256(b"something else").hexdigest() in message


def test_the_released_files_need_no_flag(mammokit, folder, as_released, imported, tmp_path):
    as_released()
    status, output = mammokit("import-mirai", folder.parent, "--out", tmp_path / "model")
    assert status == 0 and "not the released" not in output
    model = load_model(tmp_path / "model")
    assert model.description.recipe["released"]
    assert_same_weights(model, imported)


def test_other_weights_are_marked_as_such(mammokit, folder, tmp_path):
    status, output = mammokit("import-mirai", folder, "--out", tmp_path / "m", "--allow-unknown")
    assert status == 0 and "not the released weights" in output
    assert not json.loads((tmp_path / "m/model.json").read_text())["recipe"]["released"]


@pytest.mark.parametrize("name", [ENCODER, TRANSFORMER])
def test_a_missing_or_repeated_file_is_named(folder, refused, name):
    replace(folder / "copy" / name, b"")
    assert f"{name} twice" in refused()
    for path in folder.rglob(name):
        path.unlink()
    assert f"has no {name}" in refused()


# How PyTorch may have laid the files out


class OldBackend:
    def __reduce__(self):
        return _get_thnn_function_backend, ()


def as_in_2019(network):
    for module in network.modules():
        module._backend = OldBackend()
    network.layers = np.array_split(["downsampler", "layer1_0"], 1)
    network.counts = defaultdict(list, a=[np.float64(1)]), Counter("aab"), {1}, range(2)
    wrapper = nn.DataParallel(network)
    wrapper.src_device_obj = torch.device("cuda:0")
    return {"model": wrapper, "adversary": nn.Linear(2, 2)}


def in_one_storage(weights):
    """The same values, transposed in memory and with gaps between them."""
    floats = {key: tensor for key, tensor in weights.items() if tensor.is_floating_point()}
    sizes = [1 + tensor.numel() for tensor in floats.values()]
    views = {}
    for (key, tensor), part in zip(
        floats.items(), torch.ones(sum(sizes)).split(sizes), strict=True
    ):
        backwards = list(reversed(range(tensor.ndim)))
        views[key] = part[1:].view(tensor.shape[::-1]).permute(backwards).copy_(tensor)
    return weights | views


def test_wrapped_networks_saved_from_a_gpu_by_old_pytorch(folder, encoder, transformer, imported):
    def old_parameter(self, _):
        return nn.Parameter, (self.data, self.requires_grad)

    with (
        patch("torch.serialization.location_tag", return_value="cuda:3"),
        patch.object(nn.Parameter, "__reduce_ex__", old_parameter),
    ):
        uncounted = {key: each for key, each in encoder.items() if "num_batches" not in key}
        save_encoder(folder, uncounted, wrap=as_in_2019)
        save_transformer(folder, transformer, transformer_settings(transformer), wrap=as_in_2019)
    saved = (folder / TRANSFORMER).read_bytes()
    assert b"cuda:3" in saved and b"thnn" in saved and b"class DataParallel" in saved
    assert_same_weights(release.read_release(folder, allow_unknown=True), imported)


def test_shared_storages_and_strided_tensors(folder, encoder, transformer, imported):
    save_encoder(folder, in_one_storage(encoder), wrap=nn.DataParallel)
    save_transformer(folder, in_one_storage(transformer), transformer_settings(transformer))
    assert_same_weights(release.read_release(folder, allow_unknown=True), imported)
    read = pickles.state_dict(pickles.read_saved(folder / TRANSFORMER, any_name=False))
    assert len({tensor.untyped_storage().data_ptr() for tensor in read.values()}) == 1


def test_heads_that_only_training_used_are_left_out(folder, encoder, imported):
    heads = {"_model.region_fc.weight": [1, 64, 5, 5], "_model.birads_fc.bias": [2]}
    save_encoder(folder, changed(encoder, heads))
    assert_same_weights(release.read_release(folder, allow_unknown=True), imported)


class MadeByAMethod:
    def __reduce__(self):
        return datetime.date.fromordinal, (737000,)


def test_the_released_files_may_hold_any_names(folder, transformer, imported, refused, as_released):
    extras = {"when": datetime.date(2020, 1, 13), "where": Path("x"), "how": MadeByAMethod()}
    save_transformer(folder, transformer, transformer_settings(transformer, **extras))
    assert "'datetime.date', which is not on the allow-list" in refused()
    as_released()
    assert_same_weights(release.read_release(folder, allow_unknown=False), imported)


# What the stored settings decide


def plain_logits(weights, settings, features):
    """From the features of right CC, left CC, right MLO and left MLO."""
    w = {key: tensor.double().numpy() for key, tensor in weights.items()}

    def linear(name, x):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def normalised(name, x):
        z = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return z * w[f"{name}.weight"] + w[f"{name}.bias"]

    codes = {"view": [0, 0, 1, 1], "time": [0, 0, 0, 0], "side": [0, 1, 0, 1]}
    place = np.hstack([w[f"transformer.{name}_embed.weight"][at] for name, at in codes.items()])
    x = linear("projection_layer", features) * linear("transformer.embed_scale_fc", place)
    x += linear("transformer.embed_add_fc", place)
    for number in range(settings.num_layers):
        layer = f"transformer.transformer_layer_{number}"
        roles = (linear(f"{layer}.multihead_attention.{n}", x) for n in ("query", "key", "value"))
        heads = zip(*(np.hsplit(each, settings.num_heads) for each in roles), strict=True)
        mixed = np.hstack([softmax(q @ k.T / np.sqrt(q.shape[1]), 1) @ v for q, k, v in heads])
        x += linear(f"{layer}.multihead_attention.aggregate_fc", mixed)
        x = normalised(f"{layer}.layernorm_attn", x)
        x += linear(f"{layer}.fc2", linear(f"{layer}.fc1", x).clip(0))
        x = normalised(f"{layer}.layernorm_fc", x)
    if settings.pool_name == "Simple_AttentionPool":
        exam = softmax(linear("pool.internal_pool.attention_fc", x)[:, 0]) @ x
    else:
        exam = x.max(0) if settings.pool_name == "GlobalMaxPool" else x.mean(0)
    guesses = [linear(f"pool.{name}_fc", exam) for name in settings.risk_factor_keys]
    hidden = np.hstack([exam, *(softmax(g) if len(g) > 1 else expit(g) for g in guesses)]).clip(0)
    return linear(BASE, hidden) + linear(HAZARD, hidden).clip(0).cumsum()


@pytest.mark.parametrize(
    ("heads", "layers", "pool", "order"),
    [
        (16, 1, "Simple_AttentionPool", 1),
        (4, 2, "Simple_AttentionPool", -1),
        (8, 2, "GlobalMaxPool", 1),
        (1, 1, "GlobalAvgPool", -1),
    ],
)
def test_the_settings_shape_the_network(folder, transformer, tmp_path, heads, layers, pool, order):
    changes = {}
    for key, tensor in transformer.items():
        if layers == 2 and key.startswith(LAYER):
            changes[key.replace("layer_0", "layer_1")] = list(tensor.shape)
        if "Global" in pool and "attention_fc" in key:
            changes[key] = None
    weights = changed(transformer, changes)
    settings = transformer_settings(weights, num_heads=heads, num_layers=layers, pool_name=pool)
    settings.risk_factor_keys = settings.risk_factor_keys[::order]
    save_transformer(folder, weights, settings)
    api.import_mirai(folder, out=tmp_path / "model", allow_unknown=True)

    features = np.random.default_rng(0).gamma(2, size=(4, 64)).astype(np.float32)
    slots = torch.tensor([[VIEWS.index(side + view) for view in ("CC", "MLO")] for side in "LR"])
    batch = Batch(torch.tensor(features), slots[None, None], torch.zeros(1, 1), torch.zeros(1, 0))
    outputs = load_model(tmp_path / "model").network.head(batch.images, batch)
    expected = plain_logits(weights, settings, features)
    assert Additive().log_odds(outputs["logits"])[0].tolist() == pytest.approx(expected, abs=1e-4)


# Surprises


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({LAYER + "fc1.bias": None}, f"lacks {LAYER}fc1.bias"),
        ({"pool.age_fc.bias": None}, "lacks pool.age_fc.bias"),
        ({"pool.deep.weight": [4, 4]}, "holds pool.deep.weight"),
        ({"transformer.transformer_layer_1.fc1.bias": [32]}, "holds transformer.transformer_l"),
        ({LAYER + "multihead_attention.key.weight": [32, 8]}, "key.weight has the shape [32, 8]"),
        # Stacked, these would have the right shape.
        ({f"{BASE}.bias": [2], f"{HAZARD}.bias": [4]}, f"{BASE}.bias has the shape [2], not [1]"),
        ({LAYER + "fc2.bias": torch.full([32], torch.nan)}, f"{LAYER}fc2.bias holds values"),
        ({"mask_embedding.weight": torch.ones(2, 64)}, "mask_embedding"),
    ],
)
def test_a_surprising_weight_of_the_transformer(folder, transformer, refused, changes, said):
    save_transformer(folder, changed(transformer, changes), transformer_settings(transformer))
    message = refused()
    assert TRANSFORMER in message and said in message


@pytest.mark.parametrize(
    ("key", "to", "said"),
    [
        ("layer3_0.downsample.1.running_var", None, "lacks {}"),
        ("layer4_2.conv1.weight", [1], "holds {}"),
        (
            "downsampler.conv1.weight",
            [8, 4, 7, 7],
            "{} has the shape [8, 4, 7, 7], not [8, 3, 7, 7]",
        ),
    ],
)
def test_a_surprising_weight_of_the_encoder(folder, encoder, refused, key, to, said):
    save_encoder(folder, changed(encoder, {f"_model.{key}": to}))
    message = refused()
    assert ENCODER in message and said.format(key) in message


def test_an_encoder_that_pools_otherwise(folder, encoder, refused):
    save_encoder(folder, encoder, pool="average_pool.GlobalAvgPool")
    assert "pools each image by GlobalAvgPool" in refused()


@pytest.mark.parametrize("name", ["num_heads", "num_layers", "pool_name", "risk_factor_keys"])
def test_a_missing_setting_is_never_guessed(folder, transformer, refused, name):
    settings = transformer_settings(transformer)
    delattr(settings, name)
    save_transformer(folder, transformer, settings)
    assert f"its settings lack {name}" in refused()


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"num_heads": 7}, "7 heads do not divide"),
        ({"num_layers": 2}, "lacks transformer.transformer_layer_1"),
        ({"pool_name": "AttentionPool2d"}, "pools by 'AttentionPool2d'"),
        ({"pool_name": "GlobalMaxPool"}, "holds pool.internal_pool.attention_fc"),
        ({"make_probs_indep": True}, "make_probs_indep"),
        (None, "lacks args"),
    ],
)
def test_surprising_settings(folder, transformer, refused, changes, said):
    save_transformer(folder, transformer, changes and transformer_settings(transformer, **changes))
    assert said in refused()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"zipped": True}, "zip file"),
        ({"wrap": nn.Module.state_dict}, "bare weights"),
        ({"wrap": lambda network: {"model": network.state_dict()}}, "bare weights"),
        ({"wrap": lambda network: [network]}, "holds list"),
    ],
)
def test_a_network_saved_in_another_way(folder, transformer, refused, options, said):
    save_transformer(folder, transformer, transformer_settings(transformer), **options)
    message = refused()
    assert TRANSFORMER in message and said in message


@pytest.mark.parametrize("length", [0, 10, 5000, -5000, -1])
def test_a_truncated_file(folder, refused, length):
    replace(folder / TRANSFORMER, (folder / TRANSFORMER).read_bytes()[:length])
    assert f"{TRANSFORMER} is damaged" in refused()


@pytest.mark.parametrize(
    ("content", "said"), [(b"<html>Not found", "damaged"), (pickle.dumps({}), "old format")]
)
def test_another_kind_of_file(folder, refused, content, said):
    replace(folder / TRANSFORMER, content)
    assert said in refused()


# Nothing in a file is run


class Marking:
    """Unpickled in the ordinary way, it makes a file."""

    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return exec, (f"open({str(self.marker)!r}, 'w').close()",)


@pytest.mark.parametrize("name", [ENCODER, TRANSFORMER, CALIBRATOR])
def test_a_pickle_runs_nothing(folder, encoder, transformer, refused, as_released, tmp_path, name):
    marker = tmp_path / "marker"
    pickle.loads(pickle.dumps(Marking(marker)))
    marker.unlink()  # So it does work.

    def wrap(network):
        network.extra = Marking(marker)
        return network

    if name == ENCODER:
        save_encoder(folder, encoder, wrap=wrap)
    elif name == TRANSFORMER:
        save_transformer(folder, transformer, transformer_settings(transformer), wrap=wrap)
    else:
        save_calibrator(folder, [{"extra": Marking(marker)}] * 5)
    message = refused()
    assert name in message and "exec', which is not on the allow-list" in message
    as_released()
    release.read_release(folder, allow_unknown=False)
    assert not marker.exists()


def test_a_pickle_in_the_place_of_the_header_runs_nothing(folder, refused, as_released, tmp_path):
    replace(folder / TRANSFORMER, pickle.dumps(Marking(tmp_path / "marker")))
    assert "allow-list" in refused()
    as_released()
    assert "old format" in refused(allow_unknown=False)
    assert not (tmp_path / "marker").exists()


# The calibrator


def calibrator_year(base_slope, base_offset, slope, offset):
    base = {"base_estimator_slope": base_slope, "base_estimator_offset": base_offset}
    return base | {"calibrator_slope": slope, "calibrator_offset": offset}


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_calibrator_of_ones_own(folder, transformer, exam, protocol):
    kinds = [float, np.float64, np.float32, lambda x: np.array([x]), lambda x: np.array(x, ">f8")]
    values = np.array([[2.5, -1.5, -2, 3 - year / 4] for year in range(5)])
    years = [calibrator_year(*map(kind, row)) for kind, row in zip(kinds, values, strict=True)]
    save_calibrator(folder, years, protocol)
    save_flat(folder, transformer, 0.5)
    base_slope, base_offset, slope, offset = values.T
    expected = 1 / (1 + np.exp(slope * (base_slope * expit(0.5) + base_offset) + offset))
    assert risks_of(release.read_release(folder, True), exam) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(
    ("years", "said"),
    [
        ([calibrator_year(1, 0, -1, 0)] * 4, "each of 5 years"),
        ([calibrator_year(1, 0, 1, 0)] * 5, "do not rise"),
        ([calibrator_year(1, np.nan, -1, 0)] * 5, "do not rise"),
        ([{"slope": 1}] * 5, "base_estimator_slope"),
    ],
)
def test_a_surprising_calibrator(folder, refused, years, said):
    save_calibrator(folder, years)
    message = refused()
    assert CALIBRATOR in message and said in message


@pytest.mark.parametrize(("logit", "risks"), [PYDICOM_ROW, DCMTK_ROW])
def test_the_published_calibrator_gives_the_demos_risks(folder, transformer, exam, logit, risks):
    save_flat(folder, transformer, logit)
    assert risks_of(release.read_release(folder, True), exam) == pytest.approx(risks, abs=1e-6)
    assert published_risks(logit) == pytest.approx(risks, abs=1e-6)


# --check


def write_demo(folder, views=VIEWS, **attributes):
    """Big-endian GE files with tables and an overlay, whose ids do not make one exam."""
    table = ge_table(np.arange(4096), 0, 12, ">")
    for number, name in enumerate(views):
        ids = {"PatientID": str(number), "StudyInstanceUID": f"1.2.{number}"}
        tags = {"ImageLaterality": name[0], "ViewPosition": name[1:]} | ids | table | attributes
        stored = breast(name[0], name[1:])
        path = write_dicom(folder / f"{number}.dcm", stored, uid.ExplicitVRBigEndian, **tags)
        dataset = dcmread(path)
        dataset.add_new(0x60003000, "OW", b"\xff" * (stored.size // 8))
        dataset.save_as(path)
    replace(folder / "__MACOSX/._0.dcm", bytes(200))
    return folder


@pytest.mark.parametrize("attributes", [{}, {"SOPClassUID": uid.SecondaryCaptureImageStorage}])
def test_the_check_passes(mammokit, folder, transformer, tmp_path, attributes):
    save_flat(folder, transformer, PYDICOM_ROW[0])
    options = "--allow-unknown", "--check", write_demo(tmp_path / "demo", **attributes)
    status, output = mammokit("import-mirai", folder, "--out", tmp_path / "model", *options)
    assert status == 0 and "0.0314, 0.0505, 0.0711, 0.0935, 0.1052, as published" in output
    assert (tmp_path / "model/model.json").exists()


def test_the_check_fails_on_other_risks(folder, transformer, refused, tmp_path):
    save_flat(folder, transformer, PYDICOM_ROW[0] + 0.005)
    message = refused("--check", write_demo(tmp_path / "demo"))
    assert "check failed" in message and "are 0.0315, " in message and "are 0.0314, " in message


@pytest.mark.parametrize(
    ("views", "said"), [(VIEWS[:3], "holds 3 mammograms"), ((*VIEWS[:3], "RCC"), "L-MLO")]
)
def test_the_check_needs_the_four_views(refused, tmp_path, views, said):
    assert said in refused("--check", write_demo(tmp_path / "demo", views))


def test_the_check_needs_a_folder(folder, tmp_path):
    with pytest.raises(MammokitError, match="nowhere is not a folder"):
        api.import_mirai(folder, out=tmp_path / "m", allow_unknown=True, check=tmp_path / "nowhere")


# Adapting


def test_adapting_recalibrates_on_top_of_the_published_calibrator(imported, tmp_path):
    archive = api.simulate(tmp_path / "archive", women=20, scenario="no-signal", height=64)
    cohort = tmp_path / "cohort"
    api.import_dataset("embed", archive, out=cohort)
    api.label(cohort)
    api.split(cohort, test=0.1)
    api.adapt(imported, cohort, out=tmp_path / "adapted", incidence=0.005)

    adapted = load_model(tmp_path / "adapted")
    published, own = adapted.description.calibration
    assert (published["method"], own["method"]) == ("published", "hazards")
    assert_same_weights(adapted, imported)
    before, after = (api.predict(each, cohort).filter(like="risk_") for each in (imported, adapted))
    before, after = before.dropna().to_numpy(), after.dropna().to_numpy()
    hazards = np.exp(own["intercepts"]) * (-np.log1p(-before)) ** np.array(own["slopes"])
    assert after == pytest.approx(1 - np.exp(-hazards.cumsum(axis=1)), 1e-4)
    # 0.005 a year, where the published calibrator gives these made-up weights far more.
    assert 0.01 < after[:, 4].mean() < 0.05 < before[:, 4].mean()
