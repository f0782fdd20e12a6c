"""bfloat16 on a processor: it agrees with PyTorch's float32, or it is not used."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
import torch
from dicom_files import breast

from mammokit.inference import compiled, runtime
from mammokit.training.recipe import load_recipe

SIZE = (96, 64)
PIXELS = np.stack([breast(size=SIZE, number=number) * 16 for number in range(3)])
SMALL = {
    "density": {"width": 8},
    "mirai": {"width": 8},
    "longimam-backbone": {"width": 4},
    "dbt-risk": {"backbone": "test_vit"},
    "detector": {"backbone": "test_convnext", "stages": [1, 2]},
}
DEVICE = runtime.best_device()
pytestmark = pytest.mark.skipif(
    DEVICE.type != "cpu" or not runtime.has_bfloat16(DEVICE), reason="for a processor with bfloat16"
)


def network_of(recipe):
    torch.manual_seed(0)
    settings = SMALL[recipe] | {"size": SIZE, "pretrained": False}
    return load_recipe(recipe, settings).build(for_training=True).eval()


def plain(network):
    with torch.no_grad():
        return network.encode(torch.tensor(PIXELS / 65535, dtype=torch.float32)).numpy()


def relative_error(found, expected):
    return (np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()


@pytest.mark.parametrize("recipe", SMALL)
def test_each_kind_of_encoder_compiles_agrees_and_is_left_as_it_was(recipe, monkeypatch):
    monkeypatch.setattr(compiled, "_LARGE_BYTES", 0)
    network = network_of(recipe)
    expected, before = plain(network), deepcopy(network.state_dict())
    with runtime.threads(None):
        encode = runtime.Encoding(network, SIZE, "bfloat16")
        assert relative_error(encode(PIXELS), expected) < 0.04
    assert encode._faster_maps
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)


def test_changed_weights_are_compiled_again():
    network = network_of("longimam-backbone")
    first = runtime.Encoding(network, SIZE, "bfloat16")(PIXELS)
    next(network.encoder.parameters()).data.neg_()
    second = runtime.Encoding(network, SIZE, "bfloat16")(PIXELS)
    assert relative_error(second, plain(network)) < 0.04 < relative_error(first, plain(network))


def test_threads_that_ask_at_once_share_one_compilation():
    encoder = network_of("longimam-backbone").encoder
    with ThreadPoolExecutor(4) as pool:
        found = set(pool.map(lambda _: compiled.compile_maps(encoder, SIZE, 1), range(4)))
    assert len(found) == 1 and None not in found


def mistranslate(encoder, *_):
    return lambda image: encoder.maps(image).flip(1)


def refuse(*_):
    raise RuntimeError("No conversion rule")


@pytest.mark.parametrize("compiler", [mistranslate, refuse])
def test_pytorch_takes_over_what_is_compiled_wrongly_or_not_at_all(monkeypatch, compiler):
    monkeypatch.setattr(compiled, "_Compiled", compiler)
    network = network_of("mirai")
    found = runtime.Encoding(network, SIZE, "bfloat16")(PIXELS)
    assert relative_error(found, plain(network)) < 0.04


ONE_LAYER = """
from mammokit.inference.compiled import compile_maps
from mammokit.models.backbones import BackboneSettings, Encoder
settings = BackboneSettings(backbone="longimam-cnn", width=4, depth=1)
assert compile_maps(Encoder(settings, (8, 8), for_training=False).eval(), (8, 8), 1)
"""


def test_a_signal_is_handled_after_a_compiled_encoder_is_gone():
    script = """
import gc, signal, sys, threading
(thread := threading.Thread(target=gc.collect)).start()
thread.join()
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
signal.raise_signal(signal.SIGTERM)
"""
    held = "import gc; gc.disable()" + ONE_LAYER
    assert subprocess.run([sys.executable, "-c", held + script]).returncode == 7


def test_openvino_reports_to_nobody(tmp_path):
    """Its telemetry is on unless CI is set. The hook stops any attempt before it is made."""
    script = """
import os, sys
events = ("socket.connect", "socket.getaddrinfo", "os.fork", "urllib.Request")
sys.addaudithook(lambda event, _: event in events and os._exit(3))
"""
    script += ONE_LAYER + 'assert not sys.modules.get("openvino_telemetry")'
    environment = {name: value for name, value in os.environ.items() if name != "CI"}
    subprocess.run(
        [sys.executable, "-c", script], env=environment | {"HOME": str(tmp_path)}, check=True
    )
    assert not (tmp_path / "intel").exists()
