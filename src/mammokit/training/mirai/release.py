"""From the three files of Mirai's release to a model."""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mammokit.core.errors import MammokitError
from mammokit.core.hashing import sha256_of
from mammokit.core.progress import log
from mammokit.models.model import Blueprint, Description, Model, Provenance
from mammokit.models.survival.recalibration import Curve
from mammokit.models.survival.targets import YEARS
from mammokit.training.mirai import pickles
from mammokit.training.mirai.pickles import Inert, SurpriseError, attributes
from mammokit.training.recipe import load_recipe

Weights = dict[str, Tensor]
Places = list[tuple[str, Tensor]]  # a weight's name in Mirai, and the part of our network it fills


class Released(NamedTuple):
    name: str
    sha256: str


ENCODER = Released(
    "mgh_mammo_MIRAI_Base_May20_2019.p",
    "e66261f434474686462e5c7035de37452f47e4e7cc8831086be19397383e8af3",
)
TRANSFORMER = Released(
    "mgh_mammo_cancer_MIRAI_Transformer_Jan13_2020.p",
    "cb4ef50459d747d38edfb846b3cd29869ccad9b7e291eb5f2fe66559d914e610",
)
CALIBRATOR = Released(
    "Mirai_calibrator_mar12_2022.p",
    "822092d81272c97883d54a4bde0bc1cdcebadb861dea8467cb93201fedb73efa",
)
PUBLISHED = Curve(
    method="published",
    slopes=(5.2022045775, 4.7190617803, 4.2761774602, 4.2183603819, 3.9043840403),
    intercepts=(-6.9417088115, -6.1189816714, -5.4558979486, -5.1194480916, -4.7766217070),
)
_POOLS = {"Simple_AttentionPool": "attention", "GlobalMaxPool": "max", "GlobalAvgPool": "mean"}
_ENCODER_POOLS = ("GlobalMaxPool", "RiskFactorPool")  # The second wraps the first.
_CODES = ("view", "time", "side")
# Weights that only training used.
_UNUSED_IN_ENCODER = (
    r"(pool|fc|region_fc|birads_fc|prob_of_failure_layer)\.|.*\.num_batches_tracked"
)
_UNUSED = r"kept_images_vec|(pred_masked_img_fc|fc)\.|prob_of_failure_layer\.upper_triagular_mask"
_LAYER = {
    "self_attn.out_proj": "multihead_attention.aggregate_fc",
    "norm1": "layernorm_attn",
    "linear1": "fc1",
    "linear2": "fc2",
    "norm2": "layernorm_fc",
}


def read_release(folder: Path, allow_unknown: bool) -> Model:
    paths = {each: _find(folder, each) for each in (ENCODER, TRANSFORMER, CALIBRATOR)}
    known = {each: _is_released(paths[each], each, allow_unknown) for each in paths}
    encoder_path, transformer_path, calibrator_path = paths.values()
    if encoder_path is None or transformer_path is None:
        raise MammokitError(
            f"{folder} has no {(TRANSFORMER if encoder_path else ENCODER).name}. Give the folder "
            "into which snapshots.zip, of Mirai's release v0.8.0, was unpacked."
        )

    # The released files are trusted to be what they are, whatever names they hold.
    with pickles.reading(transformer_path):
        saved = _unwrapped(pickles.read_saved(transformer_path, any_name=known[TRANSFORMER]))
        settings, weights = _settings(saved), pickles.state_dict(saved)
        blueprint = _blueprint(settings, weights)
        network = blueprint.build(for_training=False).eval()
        _load_head(network, settings, weights)
    with pickles.reading(encoder_path):
        saved = _unwrapped(pickles.read_saved(encoder_path, any_name=known[ENCODER]))
        _load_trunk(network.encoder.get_submodule("backbone"), saved)
    calibrator = PUBLISHED
    if calibrator_path and not known[CALIBRATOR]:
        with pickles.reading(calibrator_path):
            calibrator = _calibrator(pickles.read_pickle(calibrator_path, any_name=False))
    if not (known[ENCODER] and known[TRANSFORMER]):
        log.warning("These are not the released weights. Check their calibration, or `adapt` them.")

    description = Description(
        **{name: getattr(blueprint, name) for name in Blueprint.model_fields},
        calibration=(calibrator.model_dump(),),
        recipe={"imported": "mirai", "released": known[ENCODER] and known[TRANSFORMER]},
        trained_on=Provenance(kinds=("ffdm",)),
    )
    return Model(description, (network,))


def _find(folder: Path, file: Released) -> Path | None:
    found = sorted(folder.rglob(file.name))
    if len(found) > 1:
        raise MammokitError(f"{folder} holds {file.name} twice. Give the folder of one release.")
    return found[0] if found else None


def _is_released(path: Path | None, file: Released, allow_unknown: bool) -> bool:
    if path is None:
        return False
    found = sha256_of(path)
    if found != file.sha256 and not allow_unknown:
        raise MammokitError(
            f"{path} is not the released file: its SHA-256 is {found}, not {file.sha256}. "
            "Download it again or, for weights of your own, add --allow-unknown."
        )
    return found == file.sha256


def _unwrapped(saved: Any) -> Inert:
    saved = saved["model"] if isinstance(saved, dict) and "model" in saved else saved
    if isinstance(saved, dict):
        raise SurpriseError("it holds bare weights, where Mirai's files hold a whole network")
    children = attributes(saved)["_modules"]
    return children["module"] if saved.name.endswith(".DataParallel") else saved


def _settings(saved: Inert) -> dict[str, Any]:
    if "args" not in attributes(saved):
        raise SurpriseError("it lacks args, the settings that Mirai's transformer is saved with")
    settings = attributes(attributes(saved)["args"])
    for name in ("num_heads", "num_layers", "pool_name", "risk_factor_keys"):
        if settings.get(name) is None:
            raise SurpriseError(f"its settings lack {name}")
    # The same weights would then mean something else.
    if settings.get("make_probs_indep"):
        raise SurpriseError("its settings have make_probs_indep, so its hazards do not add up")
    return settings


def _blueprint(settings: dict[str, Any], weights: Weights) -> Blueprint:
    """The recipe's, with what the file says of itself. Nothing is assumed."""
    if settings["pool_name"] not in _POOLS:
        raise SurpriseError(f"it pools by {settings['pool_name']!r}, not {' or '.join(_POOLS)}")
    factors = [_peek(weights, f"pool.{name}_fc.bias") for name in settings["risk_factor_keys"]]
    stated = {
        "heads": settings["num_heads"],
        "layers": settings["num_layers"],
        "pooling": _POOLS[settings["pool_name"]],
        "risk_factors": [bias.numel() for bias in factors],
        "hidden": _peek(weights, "projection_layer.bias").numel(),
    }
    try:
        return load_recipe("mirai", stated | {"pretrained": False, "kinds": ["ffdm"]})
    except MammokitError as error:
        raise SurpriseError(str(error).removeprefix("--set: ").rstrip(".")) from None


def _peek(weights: Weights, name: str) -> Tensor:
    if name not in weights:
        raise SurpriseError(f"it lacks {name}")
    return weights[name]


def _load_head(network: nn.Module, settings: dict[str, Any], weights: Weights) -> None:
    ours = network.state_dict()
    layers = {
        "projection": "projection_layer",
        "scale": "transformer.embed_scale_fc",
        "shift": "transformer.embed_add_fc",
    }
    if "attention.weight" in ours:
        layers["attention"] = "pool.internal_pool.attention_fc"
    for at, name in enumerate(settings["risk_factor_keys"]):
        layers[f"risk_factors.{at}"] = f"pool.{name}_fc"
    blocks = {
        f"layers.{at}": f"transformer.transformer_layer_{at}"
        for at in range(settings["num_layers"])
    }
    for block, theirs in blocks.items():
        layers |= {f"{block}.{name}": f"{theirs}.{other}" for name, other in _LAYER.items()}

    mask = torch.empty(2, ours["projection.weight"].shape[1])
    places = [(f"transformer.{n}_embed.weight", ours[f"{n}.weight"]) for n in _CODES]
    for part in ("weight", "bias"):
        places += [(f"{theirs}.{part}", ours[f"{name}.{part}"]) for name, theirs in layers.items()]
        # Some of our layers are several of theirs, stacked.
        hazards = (f"prob_of_failure_layer.{n}_fc.{part}" for n in ("base_hazard", "hazard"))
        places += zip(hazards, ours[f"last_layer.{part}"].split([1, YEARS]), strict=True)
        for block, theirs in blocks.items():
            roles = (f"{theirs}.multihead_attention.{n}.{part}" for n in ("query", "key", "value"))
            places += zip(roles, ours[f"{block}.self_attn.in_proj_{part}"].chunk(3), strict=True)
    _fill([*places, ("mask_embedding.weight", mask)], weights, _UNUSED)
    if mask[1].any():
        raise SurpriseError("the row of mask_embedding that is added to every image is not zero")


def _load_trunk(trunk: nn.Module, saved: Inert) -> None:
    # A pool without weights shows only in its class.
    for _, module in pickles.modules(saved):
        package, _, kind = module.name.rpartition(".")
        if package.startswith("onconet.models.pools.") and kind not in _ENCODER_POOLS:
            raise SurpriseError(f"it pools each image by {kind}, not GlobalMaxPool")
    ours = {name: t for name, t in trunk.state_dict().items() if t.is_floating_point()}
    grey = ours["conv1.weight"]
    coloured = ours["conv1.weight"] = grey.repeat(1, 3, 1, 1)
    places = [
        (name.replace(".", "_", 1) if name.startswith("layer") else f"downsampler.{name}", tensor)
        for name, tensor in ours.items()
    ]
    weights = {name.removeprefix("_model."): t for name, t in pickles.state_dict(saved).items()}
    _fill(places, weights, _UNUSED_IN_ENCODER)
    # Its three channels are given the same image, so one channel with their sum does the same.
    grey.copy_(coloured.sum(dim=1, keepdim=True))


def _fill(places: Places, weights: Weights, unused: str) -> None:
    for name in sorted(weights.keys() - dict(places).keys()):
        if not re.match(unused, name):
            raise SurpriseError(f"it holds {name}, for which the network has no place")
    for name, place in places:
        found, wanted = list(_peek(weights, name).shape), list(place.shape)
        if found != wanted:
            raise SurpriseError(f"its {name} has the shape {found}, not {wanted}")
        if not place.copy_(weights[name]).isfinite().all():
            raise SurpriseError(f"its {name} holds values that are not numbers")


def _calibrator(saved: Any) -> Curve:
    if not (isinstance(saved, dict) and saved.keys() == set(range(YEARS))):
        raise SurpriseError(f"it does not hold one calibrator for each of {YEARS} years")
    lines = []
    for year in range(YEARS):
        values = attributes(saved[year])
        base_slope, base_offset, slope, offset = (
            pickles.number(values[f"{stage}_{part}"])
            for stage in ("base_estimator", "calibrator")
            for part in ("slope", "offset")
        )
        lines.append((-slope * base_slope, -(slope * base_offset + offset)))
    slopes, intercepts = zip(*lines, strict=True)
    if not (all(map(math.isfinite, slopes + intercepts)) and min(slopes) > 0):
        raise SurpriseError("its risks do not rise with the network's")
    return Curve(method="published", slopes=slopes, intercepts=intercepts)
