"""Files shaped like Mirai's release, with made-up weights, and the made-up exam that pins them."""

import json
import sys
from argparse import Namespace
from contextlib import contextmanager
from types import ModuleType
from unittest.mock import patch
from zlib import crc32

import numpy as np
import torch
from dicom_files import write_dicom
from torch import nn

ENCODER = "mgh_mammo_MIRAI_Base_May20_2019.p"
TRANSFORMER = "mgh_mammo_cancer_MIRAI_Transformer_Jan13_2020.p"
VIEWS = ("RCC", "LCC", "RMLO", "LMLO")


def read_parity(data):
    return json.loads((data.parent / "reference/mirai-parity.json").read_text())


def made_up(key, shape):
    if key.endswith("num_batches_tracked"):
        return torch.tensor(0)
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


@contextmanager
def onconet(name):
    """A class under Mirai's package, which exists only while a file is being written."""
    path, _, kind = f"onconet.models.{name}".rpartition(".")
    made = type(kind, (nn.Module,), {"__module__": path})
    modules = {each: ModuleType(each) for each in ("onconet", "onconet.models", path)}
    setattr(modules[path], kind, made)
    with patch.dict(sys.modules, modules), patch("warnings.warn"):
        yield made


def save_network(path, name, weights, args, wrap=lambda network: network):
    with onconet(name) as kind:
        network = kind()
        network.args = args
        for key, tensor in weights.items():
            *parents, leaf = key.split(".")
            owner = network
            for parent in parents:
                if not hasattr(owner, parent):
                    owner.add_module(parent, nn.Module())
                owner = getattr(owner, parent)
            if leaf in ("weight", "bias"):
                owner.register_parameter(leaf, nn.Parameter(tensor))
            else:
                owner.register_buffer(leaf, tensor)
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(wrap(network), path, _use_new_zipfile_serialization=False)


def transformer_settings(weights, **changes):
    factors = [key[5:-8] for key in weights if key.count(".") == 2 and key.startswith("pool.")
               and key.endswith("_fc.bias")]  # fmt: skip
    settings = {"num_heads": 8, "num_layers": 1, "pool_name": "Simple_AttentionPool"}
    settings |= {"risk_factor_keys": factors, "img_mean": np.array([7047.99])}
    return Namespace(**settings | changes)


def write_release(folder, parity, **changes):
    encoder, transformer = (weights_of(parity, part) for part in ("encoder", "transformer"))
    save_network(folder / ENCODER, "custom_resnet.CustomResnet", encoder, Namespace())
    settings = transformer_settings(transformer, **changes)
    name = "hiddens_transfomer.AllImageTransformer"
    save_network(folder / TRANSFORMER, name, transformer, settings)
    return folder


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
