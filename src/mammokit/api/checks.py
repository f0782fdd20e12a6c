"""What this installation can do, each failure with its remedy."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from mammokit.core.errors import MammokitError, how_to_install, require_models
from mammokit.core.wording import count


class Check(NamedTuple):
    name: str
    passed: bool
    detail: str  # what was found and, after a failure, the remedy
    required: bool = True


def doctor() -> list[Check]:
    """Try each decoder, the cache, the worker processes and the model runtime."""
    reinstall = "Run: pip install --force-reinstall "
    probes: list[tuple[str, Callable[[], str], str]] = [
        *((name, partial(_decodes, name), reinstall + "imagecodecs") for name in _CODECS),
        ("JPEG 2000 at reduced resolution", _decodes_reduced, reinstall + "pillow"),
        ("Cache", _cache, "Set MAMMOKIT_CACHE to a folder that you can write to."),
        ("Worker processes", _workers, "Check the limits on processes and shared memory."),
    ]
    checks = [_run(*probe) for probe in probes]
    try:
        require_models()
    except MammokitError as error:
        return [*checks, Check("Models", False, str(error), required=False)]
    return [
        *checks,
        _run("Models", _models, how_to_install("models")),
        _run("Accelerator", _accelerator, "Install the PyTorch build that suits your driver."),
    ]


def _run(name: str, probe: Callable[[], str], remedy: str) -> Check:
    try:
        return Check(name, True, probe())
    except Exception as error:  # Whatever is broken, the doctor must live to say so.
        return Check(name, False, f"{str(error).rstrip('.')}. {remedy}")


# Transfer syntax, imagecodecs' encoder and its options.
_CODECS: dict[str, tuple[str, str, dict[str, object]]] = {
    "JPEG Lossless": ("1.2.840.10008.1.2.4.70", "jpeg8", {"lossless": True, "bitspersample": 12}),
    "JPEG Extended": ("1.2.840.10008.1.2.4.51", "jpeg8", {"level": 100, "bitspersample": 12}),
    "JPEG-LS": ("1.2.840.10008.1.2.4.80", "jpegls", {}),
    "JPEG 2000": ("1.2.840.10008.1.2.4.90", "jpeg2k", {"codecformat": "j2k", "bitspersample": 12}),
}


def _decodes(name: str, at_least: tuple[int, int] | None = None) -> str:
    import imagecodecs
    import numpy as np
    from pydicom import Dataset, FileMetaDataset
    from pydicom.encaps import encapsulate

    from mammokit.dicom.decoders import decode

    syntax, codec, options = _CODECS[name]
    ramp = np.add.outer(np.arange(256), np.arange(256)).astype(np.uint16) * 8
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.add_new("TransferSyntaxUID", "UI", syntax)
    dataset.Rows = dataset.Columns = len(ramp)
    dataset.BitsStored = 12
    dataset.PixelData = encapsulate(
        [bytes(getattr(imagecodecs, f"{codec}_encode")(ramp, **options))]
    )
    stored, step = decode(dataset, at_least=at_least)
    if np.abs(stored - ramp[::step, ::step].astype(int)).max() > 8:
        raise ValueError("A test image decoded wrongly")
    return "decodes a test image"


def _decodes_reduced() -> str:
    return _decodes("JPEG 2000", at_least=(128, 128))


def _cache() -> str:
    import shutil

    from mammokit.core.cache import Journal, cache_folder

    Journal("doctor").put({"written": True})
    return f"{cache_folder()}, {shutil.disk_usage(cache_folder()).free / 1e9:.0f} GB free"


def _workers() -> str:
    from mammokit.core.runner import count_workers, run

    (result,) = run(abs, [-1], label=None)
    if result.reason:
        raise RuntimeError(result.reason)
    return count(count_workers(None), "core")


def _models() -> str:
    import timm
    import torch

    from mammokit.inference.compiled import import_openvino
    from mammokit.models.model import load_model

    load_model("density-base")
    openvino = import_openvino().__version__.partition("-")[0]
    return (
        f"PyTorch {torch.__version__}, timm {timm.__version__}, OpenVINO {openvino}; "
        "density-base loads"
    )


def _accelerator() -> str:
    import shutil

    import torch

    from mammokit.inference.runtime import best_device, has_bfloat16

    device = best_device()
    torch.ones(2, device=device).sum().item()
    found = "none, so the processor is used" if device.type == "cpu" else str(device)
    if device.type == "cpu" and shutil.which("nvidia-smi"):
        found += " (NVIDIA's tools are here: if a GPU is too, install a CUDA build of PyTorch)"
    return f"{found}; bfloat16 {'available' if has_bfloat16(device) else 'not available'}"
