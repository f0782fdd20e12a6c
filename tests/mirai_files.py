"""Files shaped like Mirai's release, with made-up weights, and the made-up exam that pins them."""

import json
import pickle
import sys
from argparse import Namespace
from contextlib import contextmanager
from types import ModuleType
from unittest.mock import patch
from zlib import crc32

import numpy as np
import torch
from dicom_files import item, write_dicom
from scipy.special import expit
from torch import nn

from mammokit.training.recipe import load_recipe

ENCODER = "mgh_mammo_MIRAI_Base_May20_2019.p"
TRANSFORMER = "mgh_mammo_cancer_MIRAI_Transformer_Jan13_2020.p"
CALIBRATOR = "calibrators/Mirai_calibrator_mar12_2022.p"
SMALL_SIZE = (64, 48)
VIEWS = ("RCC", "LCC", "RMLO", "LMLO")
SLOPES = np.array([5.2022045775, 4.7190617803, 4.2761774602, 4.2183603819, 3.9043840403])
INTERCEPTS = np.array([-6.9417088115, -6.1189816714, -5.4558979486, -5.1194480916, -4.7766217070])


def read_parity(data):
    return json.loads((data.parent / "reference/mirai-parity.json").read_text())


def made_up(key, shape):
    if key.endswith("num_batches_tracked"):
        return torch.tensor(0)
    if key.endswith(("kept_images_vec", "upper_triagular_mask")):
        return torch.ones(shape).triu() if key.endswith("mask") else torch.ones(shape)
    z = np.random.RandomState(crc32(key.encode())).standard_normal(shape)
    if key.endswith("running_var"):
        z = 1 + 0.1 * abs(z)
    elif len(shape) > 1:
        z /= np.sqrt(np.prod(shape[1:]))
    else:
        z = 0.1 * z + key.endswith("weight")
    if key == "mask_embedding.weight":
        z[1] = 0
    return torch.tensor(z, dtype=torch.float32)


def weights_of(parity, part):
    return {key: made_up(key, shape) for key, shape in parity["weights"][part].items()}


def narrowed(parity):
    """The same keys, for a trunk of width 8 and a transformer of width 32."""
    trunk, head = {64: 8, 128: 16, 256: 32, 512: 64, 612: 164}, {512: 32, 612: 132}
    shapes = {
        part: {key: [to.get(n, n) for n in shape] for key, shape in parity["weights"][part].items()}
        for part, to in (("encoder", trunk), ("transformer", head))
    }
    shapes["transformer"] |= {"projection_layer.weight": [32, 64], "mask_embedding.weight": [2, 64]}
    return {"weights": shapes}


def expecting_narrowed():
    """Within it, the importer takes narrowed weights, and its models take small images."""
    return patch(
        "mammokit.training.mirai.release.load_recipe",
        lambda name, stated: load_recipe(name, stated | {"width": 8, "size": SMALL_SIZE}),
    )


@contextmanager
def onconet():
    """Makes classes under Mirai's package, which exists only while a file is being written."""

    def make(name, base=nn.Module):
        path, _, kind = f"onconet.models.{name}".rpartition(".")
        for each in ("onconet", path):
            sys.modules.setdefault(each, ModuleType(each))
        return vars(sys.modules[path]).setdefault(kind, type(kind, (base,), {"__module__": path}))

    try:
        with patch("warnings.warn"):
            yield make
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "onconet"]:
            del sys.modules[name]


def save_network(path, classes, weights, args, wrap=lambda network: network, zipped=False):
    """`classes` gives Mirai's class for each module that has one, by its prefix."""
    with onconet() as make:
        network = make(classes[""])()

        def module(names):
            owner = network
            for depth, name in enumerate(names, start=1):
                if not hasattr(owner, name):
                    kind = classes.get(".".join(names[:depth]))
                    owner.add_module(name, make(kind)() if kind else nn.Module())
                owner = getattr(owner, name)
            return owner

        for key, tensor in weights.items():
            *parents, leaf = key.split(".")
            if leaf.startswith(("running_", "num_batches")):
                module(parents).register_buffer(leaf, tensor)
            else:
                module(parents).register_parameter(leaf, nn.Parameter(tensor))
        for prefix in filter(None, classes):
            module(prefix.split("."))
        if args is not None:
            getattr(network, "_model", network).args = args
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # It may be a link to a file that other tests share.
        torch.save(wrap(network), path, _use_new_zipfile_serialization=zipped)


def save_encoder(folder, weights, pool="max_pool.GlobalMaxPool", **options):
    classes = {
        "": "custom_resnet.CustomResnet",
        "_model": "resnet_base.ResNet",
        "_model.downsampler": "resnet_base.Downsampler",
        "_model.pool": "pools.risk_factor_pool.RiskFactorPool",
        "_model.pool.internal_pool": f"pools.{pool}",
    }
    args = Namespace(pool_name=pool.partition(".")[2])
    save_network(folder / ENCODER, classes, weights, args, **options)


def save_transformer(folder, weights, args, **options):
    classes = {
        "": "hiddens_transfomer.AllImageTransformer",
        "transformer": "hiddens_transfomer.Transformer",
        "pool": "pools.risk_factor_pool.RiskFactorPool",
    }
    save_network(folder / TRANSFORMER, classes, weights, args, **options)


def save_calibrator(folder, years, protocol=4):
    """Each year is a dict of its attributes."""
    with onconet() as make:
        saved = {year: make("calibrator.MiraiCalibrator", object)() for year in range(len(years))}
        for calibrator, values in zip(saved.values(), years, strict=True):
            vars(calibrator).update(values)
        (folder / CALIBRATOR).parent.mkdir(exist_ok=True)
        (folder / CALIBRATOR).write_bytes(pickle.dumps(saved, protocol))


def transformer_settings(weights, **changes):
    factors = [key[5:-8] for key in weights if key.count(".") == 2 and key.startswith("pool.")
               and key.endswith("_fc.bias")]  # fmt: skip
    settings = {"num_heads": 8, "num_layers": 1, "pool_name": "Simple_AttentionPool"}
    settings |= {"risk_factor_keys": factors, "img_mean": np.array([7047.99])}
    return Namespace(**settings | changes)


def write_release(folder, parity, **changes):
    encoder, transformer = (weights_of(parity, part) for part in ("encoder", "transformer"))
    save_encoder(folder, encoder)
    save_transformer(folder, transformer, transformer_settings(transformer, **changes))
    return folder


def published_risks(logits):
    return expit(SLOPES * expit(logits) + INTERCEPTS)


def ge_table(entries, start, bits, order="<"):
    """The attributes of a GE image, whose tables are normal, harder and softer."""
    tables = [
        item(
            LUTDescriptor=("US", [len(each), start, bits]),
            LUTData=("OW", each.astype(f"{order}u2").tobytes()),
        )
        for each in (entries, entries // 2, entries // 3)
    ]
    return {"Manufacturer": "GE MEDICAL SYSTEMS", "VOILUTSequence": tables}


def parity_image(i):
    r, c = np.ogrid[:3328, :2560]
    inside = (c * 1000 // (1400 + 200 * i)) ** 2 + ((r - 1664) * 1000 // (1300 + 100 * i)) ** 2
    checks = (r // (64 + 16 * i) + c // 96) % 2 * (300 + 500 * i)
    pixels = (600 + (r * (3 + i) + c * (5 - i)) % 1500 + checks) * (inside < 1000**2)
    return (pixels[:, ::-1] if VIEWS[i][0] == "R" else pixels).astype(np.uint16)


def write_parity_exam(folder):
    folder.mkdir()
    for i, name in enumerate(VIEWS):
        tags = {"ImageLaterality": name[0], "ViewPosition": name[1:]}
        no_window = {"WindowCenter": None, "WindowWidth": None}
        write_dicom(folder / f"{name}.dcm", parity_image(i), **tags, **no_window)
    return folder
