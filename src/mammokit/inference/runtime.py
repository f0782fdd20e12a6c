"""Where and how `encode` runs."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from mammokit.core.errors import unknown
from mammokit.core.heap import keep_heap
from mammokit.core.runner import count_workers
from mammokit.imaging.frame import Size
from mammokit.inference import tiles, transformers
from mammokit.models.batch import as_floats, to_device
from mammokit.models.network import Network
from mammokit.models.resnet18 import ResNet18

PRECISIONS = ("auto", "float32", "bfloat16")
_CARD_BYTES_PER_PIXEL = 1000
_LARGE = 100_000  # pixels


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


def seed(value: int, device: torch.device) -> None:
    """Cheap enough for every step, which `torch.manual_seed` is not."""
    torch.default_generator.manual_seed(value)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(value)


def place(network: Network) -> torch.device:
    device = best_device()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return device


def pixels_at_once(device: torch.device) -> int:
    """A processor is fastest while a batch's maps fit its cache. A card goes by its memory."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory // _CARD_BYTES_PER_PIXEL
    return 600_000 if device.type == "cpu" else 8_000_000


def is_tiled(network: Network, size: Size) -> bool:
    """Whether float32 runs in tiles, which pay on a processor once images are large."""
    backbone = getattr(network.encoder, "backbone", None)
    return best_device().type == "cpu" and isinstance(backbone, ResNet18) and tiles.fits(size)


class Encoding:
    """A network's `encode`, from stored pixels, by the fastest way at this precision."""

    def __init__(self, network: Network, size: Size, precision: str) -> None:
        self._device, self._network = place(network.eval()), network
        self._mixed = precision == "bfloat16"
        self._faster: Callable[[Any], torch.nn.Module] | None = None
        if not self._mixed and is_tiled(network, size):
            self._faster = tiles.TiledResNet
        elif self._mixed and self._device.type == "cpu" and prod(size) > _LARGE:
            is_fit = transformers.fits(getattr(network.encoder, "backbone", None))
            self._faster = transformers.streamlined if is_fit else None

    def __call__(self, pixels: NDArray[Any]) -> NDArray[np.float32]:
        if self._faster:
            return self._image_by_image(pixels)
        step = max(1, pixels_at_once(self._device) // pixels[0].size)
        parts = np.split(pixels, range(step, len(pixels), step))
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return torch.cat([self._encode(self._network, part) for part in parts]).cpu().numpy()

    def _encode(self, network: Network, pixels: NDArray[Any]) -> torch.Tensor:
        with torch.inference_mode(), torch.autocast(self._device.type, torch.bfloat16, self._mixed):
            return network.encode(as_floats(to_device(pixels, self._device))).float()

    @cached_property
    def _rebuilt(self) -> Network:
        network: Any = deepcopy(self._network)
        network.encoder.backbone = self._faster and self._faster(network.encoder.backbone)
        return network

    def _image_by_image(self, pixels: NDArray[Any]) -> NDArray[np.float32]:
        """A tile's steps, or a head's, are too small to share out, so each core takes an image."""
        cores, encode = torch.get_num_threads(), partial(self._encode, self._rebuilt)
        with (
            threads(1),
            ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,)) as pool,
        ):
            return torch.cat(list(pool.map(encode, pixels[:, None]))).numpy()


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
