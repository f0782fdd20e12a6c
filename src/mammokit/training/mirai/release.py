"""From the three files of Mirai's release to a model."""

import hashlib
import re
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mammokit.core.errors import MammokitError
from mammokit.core.progress import log
from mammokit.models.model import Blueprint, Description, Model, Provenance
from mammokit.models.survival.recalibration import Curve
from mammokit.models.survival.targets import YEARS
from mammokit.training.mirai import pickles
from mammokit.training.mirai.pickles import Inert, SurpriseError, attributes
from mammokit.training.recipe import load_recipe

Weights = dict[str, Tensor]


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
# Weights that only training used.
_UNUSED_IN_ENCODER = r"(pool|fc|prob_of_failure_layer)\."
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
        settings, weights = attributes(attributes(saved)["args"]), pickles.state_dict(saved)
        blueprint = _blueprint(settings, weights)
        network = blueprint.build(for_training=False).eval()
        head = _head_weights(settings, weights)
        _load(network, head | network.encoder.state_dict(prefix="encoder."))
    with pickles.reading(encoder_path):
        saved = _unwrapped(pickles.read_saved(encoder_path, any_name=known[ENCODER]))
        _load(network.encoder.get_submodule("backbone"), _trunk_weights(saved))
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
    with path.open("rb") as opened:
        found = hashlib.file_digest(opened, "sha256").hexdigest()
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


def _blueprint(settings: dict[str, Any], weights: Weights) -> Blueprint:
    """The recipe's, with what the file says of itself. Nothing is assumed."""
    for name in ("num_heads", "num_layers", "pool_name", "risk_factor_keys"):
        if name not in settings:
            raise SurpriseError(f"its settings lack {name}")
    if settings["pool_name"] not in _POOLS:
        raise SurpriseError(f"it pools by {settings['pool_name']!r}, not {' or '.join(_POOLS)}")
    factors = [_peek(weights, f"pool.{name}_fc.bias") for name in settings["risk_factor_keys"]]
    stated = {
        "heads": settings["num_heads"],
        "layers": settings["num_layers"],
        "pooling": _POOLS[settings["pool_name"]],
        "risk_factors": [len(bias) for bias in factors],
        "hidden": len(_peek(weights, "projection_layer.bias")),
    }
    try:
        return load_recipe("mirai", stated | {"pretrained": False, "kinds": ["ffdm"]})
    except MammokitError as error:
        raise SurpriseError(str(error).removeprefix("--set: ").rstrip(".")) from None


def _peek(weights: Weights, name: str) -> Tensor:
    if name not in weights:
        raise SurpriseError(f"it lacks {name}, which its settings call for")
    return weights[name]


def _head_weights(settings: dict[str, Any], weights: Weights) -> Weights:
    """Under our names. Where several of theirs make one of ours, they are stacked."""
    layers = {
        "projection": ["projection_layer"],
        "scale": ["transformer.embed_scale_fc"],
        "shift": ["transformer.embed_add_fc"],
        "last_layer": [f"prob_of_failure_layer.{n}_fc" for n in ("base_hazard", "hazard")],
    }
    if _POOLS[settings["pool_name"]] == "attention":
        layers["attention"] = ["pool.internal_pool.attention_fc"]
    for at, name in enumerate(settings["risk_factor_keys"]):
        layers[f"risk_factors.{at}"] = [f"pool.{name}_fc"]
    for at in range(settings["num_layers"]):
        layer = f"transformer.transformer_layer_{at}"
        layers |= {f"layers.{at}.{ours}": [f"{layer}.{theirs}"] for ours, theirs in _LAYER.items()}
        projections = (f"{layer}.multihead_attention.{n}" for n in ("query", "key", "value"))
        layers[f"layers.{at}.self_attn.in_proj"] = list(projections)
    sources = {
        f"{ours}.{part}".replace("in_proj.", "in_proj_"): [f"{each}.{part}" for each in theirs]
        for ours, theirs in layers.items()
        for part in ("weight", "bias")
    }
    sources |= {f"{n}.weight": [f"transformer.{n}_embed.weight"] for n in ("view", "time", "side")}

    used = {"mask_embedding.weight", *(name for names in sources.values() for name in names)}
    if spare := sorted(name for name in weights.keys() - used if not re.match(_UNUSED, name)):
        raise SurpriseError(f"it holds {spare[0]}, for which its settings leave no place")
    if _peek(weights, "mask_embedding.weight")[1].any():
        raise SurpriseError("the row of mask_embedding that is added to every image is not zero")
    return {ours: torch.cat([_peek(weights, n) for n in names]) for ours, names in sources.items()}


def _trunk_weights(saved: Inert) -> Weights:
    trunk = {}
    for name, tensor in pickles.state_dict(saved).items():
        name = name.removeprefix("_model.")
        if not re.match(_UNUSED_IN_ENCODER, name):
            trunk[re.sub(r"^(layer\d)_", r"\1.", name).removeprefix("downsampler.")] = tensor
    # Its three channels are given the same image, so one channel with their sum does the same.
    trunk["conv1.weight"] = _peek(trunk, "conv1.weight").float().sum(dim=1, keepdim=True)
    return trunk


def _load(module: nn.Module, weights: Weights) -> None:
    wanted = {name: t for name, t in module.state_dict().items() if t.is_floating_point()}
    weights = {name: t for name, t in weights.items() if not name.endswith("num_batches_tracked")}
    for name in sorted(wanted.keys() | weights.keys()):
        if name not in wanted or name not in weights:
            raise SurpriseError(f"it {'lacks' if name in wanted else 'holds an unknown'} {name}")
        if weights[name].shape != wanted[name].shape:
            shapes = list(weights[name].shape), list(wanted[name].shape)
            raise SurpriseError("its {} has the shape {}, not {}".format(name, *shapes))
        if not weights[name].isfinite().all():
            raise SurpriseError(f"its {name} holds values that are not numbers")
    module.load_state_dict(weights, strict=False)


def _calibrator(saved: Any) -> Curve:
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
    return Curve(method="published", slopes=slopes, intercepts=intercepts)
