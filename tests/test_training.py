import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import timm
import torch
from conftest import TINY
from dicom_files import breast

from mammokit import api
from mammokit.core.errors import MammokitError
from mammokit.core.settings import parse_assignments
from mammokit.inference import runtime
from mammokit.models.batch import Batch
from mammokit.models.model import load_model
from mammokit.training.augmentation import Augmentation
from mammokit.training.recipe import Recipe, load_recipe, recipe_names
from mammokit.training.sampling import draw, draw_epoch, oversampling
from mammokit.training.trainer import Trainer

BRIEF = TINY | {"epochs": 3, "samples_per_epoch": 64, "recalibrate": False}


def size(module):
    return sum(weight.numel() for weight in module.parameters())


def weights(folder):
    return safetensors.torch.load_file(folder / "weights.safetensors")


def test_the_papers_network_is_a_preactivation_resnet34():
    network = load_recipe("density").build(for_training=True)
    assert size(network) == size(timm.create_model("resnetv2_34", in_chans=1, num_classes=4))
    assert size(network.last_layer) == 2052


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_builds_in_its_small_preset(name):
    recipe = load_recipe(name, {"preset": "small"})
    network = recipe.build(for_training=False).eval()
    inputs = recipe.inputs
    index = torch.full((2, 1 + inputs.priors, 2, 2), -1)
    sides, views = {"image": (1, 1), "breast": (1, 2), "exam": (2, 2)}[inputs.unit]
    index[..., :sides, :views] = torch.arange(2 * inputs.most_images).view(2, -1, sides, views)
    pixels = torch.rand(2 * inputs.most_images, *recipe.preprocessing.size)
    covariates = torch.ones(2, len(inputs.covariates))
    batch = Batch(pixels, index, torch.ones(index.shape[:2]), covariates)
    with torch.no_grad():
        outputs = network.head(network.encode(pixels), batch)
    assert outputs and all(len(each) == 2 and each.isfinite().all() for each in outputs.values())
    assert outputs.get("logits", torch.empty(2, 0)).shape == (2, recipe.task.outputs)


def test_the_built_in_model_was_made_by_the_recipe_of_its_name():
    stored = Recipe.parse(load_model("density-base").description.recipe, "density-base")
    assert stored == load_recipe("density-base")


def test_settings_come_from_file_then_preset_then_command_line(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: density\ntraining: {seed: 5, epochs: 2}\n")
    changes = parse_assignments(
        ["preset=small", "learning_rate=1e-2", "preprocessing.size=[64, 48]"]
    )
    recipe = load_recipe(tmp_path / "mine.yaml", changes)
    assert (recipe.training.seed, recipe.training.learning_rate) == (5, 0.01)
    assert (recipe.architecture.width, recipe.preprocessing.size) == (8, (64, 48))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 1}, r"Did you mean training\.epochs"),
        ({"epochs": 0}, r"training\.epochs: Input should be greater than 0"),
        ({"name": "x"}, "could mean"),
        ({"preset": "huge"}, "Choose from: small"),
        ({"steps": ["sharpen"]}, "choose from dark-air"),
        ({"backbone": "resnet81"}, "Did you mean"),
        ({"backbone": "hf-hub:timm/resnet18.a1_in1k"}, "nor a timm name"),
        ({"frozen": True}, "Name a timm backbone"),
        ({"backbone": "inception_v3", "pretrained": False}, "cannot take images of 48"),
        ({"kinds": ["film"]}, "not among the model's"),
    ],
)
def test_a_wrong_setting_is_named(cohort, tmp_path, settings, message):
    with pytest.raises(MammokitError, match=message):
        api.train("density", cohort, out=tmp_path / "model", settings=BRIEF | settings)


def test_classes_are_drawn_in_their_shares():
    strata = np.repeat(np.arange(4), [500, 100, 300, 20])
    drawn = strata[draw_epoch(strata, 50_000, (1, 4, 4, 1), np.random.default_rng(0))]
    assert np.bincount(drawn) / 50_000 == pytest.approx([0.1, 0.4, 0.4, 0.1], abs=0.01)


def test_undoing_the_sampling_restores_the_datas_class_shares():
    recipe = load_recipe("density", {"preset": "small"})
    network, shares = recipe.build(for_training=False), (1, 4, 4, 1)
    network.last_layer.bias.data = torch.tensor(shares).log()  # What learning nothing else gives.
    strata = np.repeat(np.arange(4), [9, 52, 35, 4])
    recipe.task.undo_sampling(network, oversampling(strata, shares))
    assert network.last_layer.bias.softmax(0).tolist() == pytest.approx([0.09, 0.52, 0.35, 0.04])


def test_losing_an_image_changes_a_draw_by_that_image():
    samples = pd.DataFrame(
        {"exam_id": [str(n // 4) for n in range(400)], "view": list("abcd") * 100}
    )
    first = set(samples.index[draw(samples, 50, seed=0)])
    fewer = samples.drop(min(first))
    assert len(first & set(fewer.index[draw(fewer, 50, seed=0)])) == 49
    assert len(first & set(draw(samples, 50, seed=1))) < 15


def test_augmentation_changes_tissue_and_leaves_air():
    torch.manual_seed(0)
    pixels = torch.tensor(breast() / 4095, dtype=torch.float32).expand(8, -1, -1)
    changed = Augmentation(exposure=True, vendor_processing=0.5).apply(pixels)
    assert (changed[pixels == 0] == 0).all() and 0 <= changed.min() <= changed.max() <= 1
    assert changed.mean(dim=(1, 2)).std() > 0.01
    assert torch.equal(Augmentation().apply(pixels), pixels)


def test_a_trained_model_reads_the_true_density_of_unseen_phantoms(model, cohort, archive):
    found = api.predict(model, cohort, split="test").merge(
        pd.read_csv(archive / "truth.csv"), on="exam_id"
    )
    assert found["density_score"].corr(found["dense_share"], method="spearman") > 0.8
    assert not found["seen_in_training"].any()


def test_a_model_folder_records_its_past_but_no_patient(model, cohort):
    text = (model / "model.json").read_text()
    trained_on = json.loads(text)["trained_on"]
    images = api.export(cohort, "images").merge(api.export(cohort, "splits"))
    used = images.query("selected and kind == 'ffdm' and split != 'test'")
    assert (trained_on["data"], trained_on["kinds"]) == ("phantom", ["ffdm"])
    assert len(trained_on["image_hashes"]) == len(used)
    assert "PH0" not in text


def test_an_interrupted_run_resumes_to_the_same_weights(cohort, tmp_path, empty_cache, monkeypatch):
    api.train("density", cohort, out=tmp_path / "unbroken", settings=BRIEF)
    shutil.rmtree(empty_cache / "checkpoints")
    epochs, train_epoch = [], Trainer._train_epoch

    def interrupted_once(self, epoch):
        epochs.append(epoch)
        if epochs == [1, 2]:
            raise KeyboardInterrupt
        return train_epoch(self, epoch)

    monkeypatch.setattr(Trainer, "_train_epoch", interrupted_once)
    # The images are decoded already.
    monkeypatch.setattr("mammokit.imaging.preprocessing.Preprocessing.slices", None)
    with pytest.raises(KeyboardInterrupt):
        api.train("density", cohort, out=tmp_path / "resumed", settings=BRIEF)
    api.train("density", cohort, out=tmp_path / "resumed", settings=BRIEF)
    assert epochs == [1, 2, 2, 3]
    torch.testing.assert_close(
        weights(tmp_path / "resumed"), weights(tmp_path / "unbroken"), rtol=0, atol=0
    )


def test_mixed_precision_trains_close_to_float32(cohort, tmp_path, monkeypatch):
    for mixed in (False, True):
        monkeypatch.setenv("MAMMOKIT_CACHE", str(tmp_path / f"cache-{mixed}"))
        monkeypatch.setattr(runtime, "has_bfloat16", lambda _, mixed=mixed: mixed)
        api.train("density", cohort, out=tmp_path / str(mixed), settings=BRIEF | {"epochs": 1})
    exact, fast = (weights(tmp_path / name)["last_layer.weight"] for name in ("False", "True"))
    assert 0 < (fast - exact).abs().mean() < 5e-4


def test_a_batch_in_parts_trains_as_it_would_whole(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "has_bfloat16", lambda _: False)
    still = BRIEF | {"epochs": 1, "horizontal_flip": False, "vertical_flip": False}
    for parts in (32, 7):
        api.train(
            "density",
            cohort,
            out=tmp_path / str(parts),
            settings=still | {"samples_at_once": parts},
        )
    whole, in_parts = (weights(tmp_path / name)["last_layer.weight"] for name in ("32", "7"))
    torch.testing.assert_close(in_parts, whole, atol=3e-4, rtol=0.05)


@pytest.mark.parametrize(
    ("backbone", "frozen", "flips"),
    [("test_resnet", True, False), ("test_resnet", True, True), ("test_vit", False, True)],
)
def test_a_timm_backbone_trains_frozen_or_not_from_a_local_folder(
    cohort, tmp_path, backbone, frozen, flips
):
    start = timm.create_model(backbone).state_dict()
    safetensors.torch.save_file(start, tmp_path / "model.safetensors")
    settings = {
        "backbone": backbone,
        "frozen": frozen,
        "pretrained": str(tmp_path),
        "size": [48, 32],
    }
    settings |= {"horizontal_flip": flips, "vertical_flip": flips}
    api.train("density", cohort, out=tmp_path / "model", settings=BRIEF | settings)
    (tmp_path / "model.safetensors").unlink()  # The model's folder stands alone.
    network = load_model(tmp_path / "model").network
    after = network.encoder.backbone.state_dict()
    kept = [
        torch.equal(after[name], start[name])
        for name in after
        if after[name].shape == start[name].shape
    ]
    assert all(kept) == frozen and network.last_layer.weight.any()


def test_validation_women_are_drawn_from_train_when_there_are_none(cohort, tmp_path):
    shutil.copytree(cohort, tmp_path / "cohort")
    api.split(tmp_path / "cohort", validation=0, test=0.5)
    model = api.train("density", tmp_path / "cohort", out=tmp_path / "model", settings=BRIEF)
    assert model.description.validation["women"] == 8
    assert not api.predict(model, tmp_path / "cohort", split="test")["seen_in_training"].any()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("weights.safetensors", "junk", "damaged"),
        ("model.json", "{", "damaged"),
        ("model.json", '{"format_version": 2}', "Upgrade mammokit"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(model, tmp_path, file, content, message):
    shutil.copytree(model, tmp_path / "model")
    (tmp_path / "model" / file).write_text(content)
    with pytest.raises(MammokitError, match=message):
        load_model(tmp_path / "model")


def test_narrow_strided_layers_train_without_corrupting_memory():
    """As plain convolutions, these end the process under AVX-512."""
    script = """
import itertools, torch
from mammokit.models.backbones import BackboneSettings, Encoder
from mammokit.models.convolutions import convolution
timms = Encoder(BackboneSettings(backbone="repvgg_a0"), (32, 32), for_training=False)
layers = [convolution(8, 16, 1, 2), timms.backbone.stem.conv_1x1.conv]
for layer, rows, columns in itertools.product(layers, (8, 26, 64), (6, 13, 52)):
    layer.to(memory_format=torch.channels_last).zero_grad()
    x = torch.randn(16, layer.in_channels, rows, columns).to(memory_format=torch.channels_last)
    y = layer(x.requires_grad_())
    y.backward(slope := torch.randn_like(y))
    expected = torch.einsum("nohw,nchw->oc", slope, x[:, :, ::2, ::2])
    torch.testing.assert_close(layer.weight.grad[:, :, 0, 0], expected, atol=0.01, rtol=0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_setting_given_twice_is_refused():
    with pytest.raises(MammokitError, match="preset is given twice"):
        parse_assignments(["preset=frozen", "preset=small"])
