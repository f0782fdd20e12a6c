"""Where and how `encode` runs."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from mammokit.core.errors import unknown
from mammokit.core.heap import keep_heap, release_heap
from mammokit.core.runner import count_workers
from mammokit.imaging.frame import Size
from mammokit.inference import tiles
from mammokit.inference.compiled import Maps, compile_maps
from mammokit.inference.products import FastProducts
from mammokit.models.backbones import Encoder
from mammokit.models.batch import as_floats, to_device
from mammokit.models.network import Network
from mammokit.models.resnet18 import ResNet18

PRECISIONS = ("auto", "float32", "bfloat16")
_CARD_BYTES_PER_PIXEL = 1000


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


class Encoding:
    """A network's `encode`, from stored pixels, by the fastest way at this precision."""

    def __init__(self, network: Network, size: Size, precision: str) -> None:
        self._device, self._network, self._size = place(network.eval()), network, size
        self._mixed = precision == "bfloat16"

    def __call__(self, pixels: NDArray[Any]) -> NDArray[np.float32]:
        if self._faster_maps:
            return self._image_by_image(self._faster_maps, pixels)
        step = max(1, pixels_at_once(self._device) // pixels[0].size)
        parts = np.split(pixels, range(step, len(pixels), step))
        with (
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
            torch.inference_mode(),
            torch.autocast(self._device.type, torch.bfloat16, self._mixed),
            FastProducts(),
        ):
            floats = (as_floats(to_device(part, self._device)) for part in parts)
            return torch.cat([self._network.encode(each).float() for each in floats]).cpu().numpy()

    @cached_property
    def _faster_maps(self) -> Maps | None:
        encoder, cores = self._network.encoder, torch.get_num_threads()
        if self._device.type != "cpu" or not isinstance(encoder, Encoder):
            return None
        if not self._mixed:
            is_tiled = isinstance(encoder.backbone, ResNet18) and tiles.fits(self._size)
            return tiles.tiled(encoder).maps if is_tiled else None
        return compile_maps(encoder, self._size, cores)

    def _image_by_image(self, maps: Maps, pixels: NDArray[Any]) -> NDArray[np.float32]:
        """Each core takes an image, so none waits for another after every layer."""
        encoder: Any = self._network.encoder

        @torch.inference_mode()
        def encode(stored: NDArray[Any]) -> torch.Tensor:
            image = as_floats(torch.from_numpy(stored))
            return encoder.summarise(maps(image), image)

        cores = torch.get_num_threads()
        with (
            threads(1),
            ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,)) as pool,
        ):
            features = torch.cat(list(pool.map(encode, pixels[:, None])))
        release_heap()  # Each thread had a heap of its own.
        return features.numpy()


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
