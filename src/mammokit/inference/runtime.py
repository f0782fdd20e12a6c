"""Where and how `encode` runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray

from mammokit.core.errors import unknown
from mammokit.core.heap import keep_heap
from mammokit.core.runner import count_workers
from mammokit.models.network import Network

PRECISIONS = ("auto", "float32", "bfloat16")
# The most that bfloat16 may move any probability on the trial images, if it is to be used unasked.
AGREEMENT = 0.003


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def threads(workers: int | None) -> Iterator[None]:
    keep_heap()
    before = torch.get_num_threads()
    torch.set_num_threads(count_workers(workers))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def place(network: Network) -> torch.device:
    device = best_device()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return device


def encode(network: Network, pixels: NDArray[np.float16], precision: str) -> NDArray[np.float32]:
    device = next(network.parameters()).device
    # A processor is fastest while a batch's maps fit its cache.
    step = max(1, (600_000 if device.type == "cpu" else 16_000_000) // pixels[0].size)
    with (
        torch.inference_mode(),
        torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16"),
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
    ):
        parts = torch.from_numpy(pixels).split(step)
        features = [network.encode(part.to(device).float()).float() for part in parts]
    return torch.cat(features).cpu().numpy()


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)


def bfloat16_agrees(network: Network, pixels: NDArray[np.float16]) -> bool:
    device = network.last_layer.weight.device
    with torch.inference_mode():
        exact, fast = (
            network.last_layer(torch.from_numpy(encode(network, pixels, each)).to(device)).softmax(
                1
            )
            for each in ("float32", "bfloat16")
        )
    return bool((exact - fast).abs().max() <= AGREEMENT)
