"""A cohort's images as an encoder's features, computed here or on a cluster."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

import torch
from numpy.typing import NDArray

from mammokit.cohort.cohort import Cohort
from mammokit.core import pools
from mammokit.core.errors import UnusableError
from mammokit.core.output import scratch_folder
from mammokit.core.runner import run
from mammokit.core.store import Memory, Store
from mammokit.imaging.scans import Scan
from mammokit.inference import runtime
from mammokit.inference.images import PixelSource
from mammokit.models.model import Model, Provenance, fingerprint_of, load_model

PHANTOM_MODEL = "the model was trained on phantoms, and this is a real image"
_LOADING = Lock()
Value = TypeVar("Value")


class FeatureSource(PixelSource):
    """It reads stored pixels but adds none: an archive's would fill the disk."""

    label = "Encoding"

    def __init__(
        self, model: Model, workers: int | None, precision: str = "float32", *, keep: bool = True
    ) -> None:
        super().__init__(model.description.preprocessing, workers)
        self.model, self.precision = model, precision
        self.encode = runtime.Encoding(model.network, self.preprocessing.size, precision)
        self.store = (
            Memory()
            if not keep
            else Store(
                "features",
                **self.made_by,
                encoder=fingerprint_of(model.network.encoder),
                precision=precision,
            )
        )

    def refused(self, cohort: Cohort) -> dict[str, str]:
        if self.model.description.trained_on.data != "phantom":
            return {}
        real = cohort.images["rank"].notna() & ~cohort.images["phantom"]
        return dict.fromkeys(cohort.images.loc[real, "image_id"], PHANTOM_MODEL)

    def _compute(
        self, scans: Mapping[str, Scan], reasons: dict[str, str]
    ) -> Iterator[tuple[str, NDArray[Any]]]:
        if not (scans and isinstance(pools.chosen.get(), pools.Cluster)):
            yield from super()._compute(scans, reasons)
            return
        # The model travels as a path, and loads once in each worker.
        with scratch_folder() as folder:
            self.model.described(members=1, trained_on=Provenance()).save(folder)
            work = partial(_encode_on_worker, folder, self.precision)
            size = 1 if any(scan.frames > 1 for scan in scans.values()) else 16
            results = run(work, list(scans.values()), label=self.label, batch_size=size)
            for key, result in zip(scans, results, strict=True):
                if result.value is None:
                    reasons[key] = str(result.reason)
                else:
                    yield key, result.value

    def _convert(self, pixels: NDArray[Any]) -> NDArray[Any]:
        with runtime.threads(self.workers):
            return self.encode(pixels)

    def _join(self, so_far: NDArray[Any] | None, slices: int, more: NDArray[Any]) -> NDArray[Any]:
        if so_far is None and len(more) == 1:
            return more[0]
        parts, counts = torch.from_numpy(more), [1] * len(more)
        if so_far is not None:
            parts, counts = torch.cat([parts, torch.from_numpy(so_far)[None]]), [*counts, slices]
        return self.model.network.merge(parts, torch.tensor(counts)).numpy()


@lru_cache(maxsize=2)
def _source_on_worker(folder: Path, precision: str) -> FeatureSource:
    return FeatureSource(load_model(folder), 1, precision, keep=False)


def _encode_on_worker(folder: Path, precision: str, scan: Scan) -> NDArray[Any]:
    with _LOADING:
        source = _source_on_worker(folder, precision)
    reasons: dict[str, str] = {}
    features = dict(source._compute({"": scan}, reasons))
    if reasons:
        raise UnusableError(reasons[""])
    return features[""]


def for_each_member(
    model: Model,
    load: Callable[[PixelSource], Value],
    workers: int | None,
    precision: str = "float32",
    *,
    keep: bool = True,
) -> list[Value]:
    """Load each member's features. Members that share an encoder share the work."""
    keys, loaded = [fingerprint_of(member.encoder) for member in model.members], {}
    for key, member in zip(keys, model.members, strict=True):
        runtime.place(member.eval())
        if key not in loaded:
            loaded[key] = load(
                FeatureSource(Model(model.description, (member,)), workers, precision, keep=keep)
            )
    return [loaded[key] for key in keys]
