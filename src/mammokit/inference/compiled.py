"""An encoder's maps in bfloat16 on a processor, through OpenVINO, which fuses their layers."""

import sys
from collections.abc import Callable
from functools import cache
from threading import Lock, local
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from mammokit.core.heap import release_heap
from mammokit.core.mapped import page_out, set_aside
from mammokit.core.progress import log
from mammokit.imaging.frame import Size
from mammokit.models.backbones import Encoder
from mammokit.models.model import fingerprint_of

Maps = Callable[[Tensor], Tensor]
# Rounding stays well under this. A layer that was translated wrongly does not.
_MOST_RELATIVE_ERROR = 0.2
_LARGE_BYTES = 50_000_000
# Compiling takes seconds, and a trial of precision comes before the run itself.
_KEPT: WeakKeyDictionary[Encoder, tuple[object, Maps | None]] = WeakKeyDictionary()
_COMPILING = Lock()  # The exporter swaps an encoder's weights for stand-ins while it traces.


def import_openvino() -> ModuleType:
    # With this module at hand, the import alone reports to Intel. Without it there is a stub.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


@cache
def _core() -> Any:
    """Kept for good: it gives the thread a new stack for signals, and frees that if it goes."""
    return import_openvino().Core()


def compile_maps(encoder: Encoder, size: Size, cores: int) -> Maps | None:
    """For one image at a time on each core. None if OpenVINO cannot do what PyTorch does."""
    with _COMPILING:
        made_for = fingerprint_of(encoder), size, cores
        if encoder not in _KEPT or _KEPT[encoder][0] != made_for:
            _set_weights_aside(encoder)
            _KEPT[encoder] = made_for, _checked(encoder, size, cores)
            page_out()
            release_heap()
        return _KEPT[encoder][1]


def _set_weights_aside(encoder: Encoder) -> None:
    """OpenVINO makes weights of its own, so a large encoder's can wait on disk."""
    weights = [w for w in encoder.parameters() if w.is_contiguous() and w.dtype == torch.float32]
    if sum(each.nbytes for each in weights) > _LARGE_BYTES:
        memory = set_aside(each.detach().numpy() for each in weights)
        parts = torch.frombuffer(memory, dtype=torch.float32).split([w.numel() for w in weights])
        for weight, values in zip(weights, parts, strict=True):
            weight.data = values.view(weight.shape)


def _checked(encoder: Encoder, size: Size, cores: int) -> Maps | None:
    noise = torch.rand(1, *size, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        expected = encoder.maps(noise)
        release_heap()
        try:
            maps = _Compiled(encoder, noise, cores)
            found = maps(noise)
            is_close = (found - expected).norm() <= _MOST_RELATIVE_ERROR * expected.norm()
            if is_close and found.shape == expected.shape:
                return maps
        except Exception:  # The exporter and OpenVINO each have errors of their own.
            log.debug("Compiling failed.", exc_info=True)
    log.info("OpenVINO cannot run this encoder, so PyTorch will, more slowly.")
    return None


class _MapsOnly(nn.Module):
    """What follows the maps takes no time, and is kept in float32."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, pixels: Tensor) -> Tensor:
        return self.encoder.maps(pixels)


class _Compiled:
    def __init__(self, encoder: Encoder, image: Tensor, cores: int) -> None:
        openvino = import_openvino()
        graph = openvino.convert_model(torch.export.export(_MapsOnly(encoder), (image,)))
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16",
            "INFERENCE_NUM_THREADS": cores,
            "NUM_STREAMS": cores,
            "ENABLE_CPU_PINNING": False,  # Two runs would be pinned to the same cores.
        }
        self._model = _core().compile_model(graph, "CPU", settings)
        self._of_thread: Any = local()

    def __call__(self, image: Tensor) -> Tensor:
        if not hasattr(self._of_thread, "request"):
            self._of_thread.request = self._model.create_infer_request()
        return torch.from_numpy(self._of_thread.request.infer(image.numpy())[0])
