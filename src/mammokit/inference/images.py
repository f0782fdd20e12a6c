"""A cohort's images as pixels or features. Each is computed once, and kept in the store."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import Inputs, Samples, build_samples
from mammokit.core.cache import Journal
from mammokit.core.errors import MammokitError
from mammokit.core.hashing import file_state, hash_file
from mammokit.core.progress import progress
from mammokit.core.runner import run
from mammokit.core.store import Memory, Store
from mammokit.imaging.preprocessing import Preprocessing
from mammokit.inference import runtime
from mammokit.models.model import Model, fingerprint_of

PHANTOM_MODEL = "the model was trained on phantoms, and this is a real image"
# Decoding and the network take turns, each with every core, on this many pixels at a time.
_PIXELS_PER_TURN = 20_000_000
Value = TypeVar("Value")


@dataclass(frozen=True)
class Loaded:
    """Samples whose images are all in `store`."""

    samples: Samples
    store: Store | Memory
    hashes: dict[str, str]  # by image id
    unusable: dict[str, str]  # reasons, by image id

    def fetcher(self) -> Callable[[int], NDArray[Any]]:
        keys = [self.hashes[image] for image in self.samples.images["image_id"]]

        def fetch(row: int) -> NDArray[Any]:
            array = self.store.get(keys[row])
            if array is None:
                raise MammokitError("The cache was changed during the run. Run the command again.")
            return array

        return fetch


def hash_images(
    cohort: Cohort, images: pd.DataFrame, workers: int | None
) -> tuple[dict[str, str], dict[str, str]]:
    """Content hashes, and the reasons of the images that have none, by image id."""
    paths = cohort.paths(images)
    resume = Journal("hashes"), file_state
    results = run(hash_file, paths, label="Hashing", workers=workers, batch_size=64, resume=resume)
    pairs = list(zip(images["image_id"], results, strict=True))
    return {i: r.value for i, r in pairs if r.value}, {i: r.reason for i, r in pairs if r.reason}


class PixelSource:
    label = "Decoding"

    def __init__(self, preprocessing: Preprocessing, workers: int | None) -> None:
        self.preprocessing, self.workers = preprocessing, workers
        self.pixels = Store("pixels", preprocessing=preprocessing.model_dump(mode="json"))
        self.store: Store | Memory = self.pixels

    def load(
        self, cohort: Cohort, inputs: Inputs, choose: Callable[[Samples], Samples] | None = None
    ) -> Loaded:
        """Build samples, and again whenever an image fails, so that a retake can stand in."""
        hashes: dict[str, str] = {}
        unusable = self._refused(cohort)
        while True:
            samples = build_samples(cohort, inputs, unusable)
            samples = choose(samples) if choose else samples
            new = samples.images[~samples.images["image_id"].isin(list(hashes))]
            found, failed = hash_images(cohort, new, self.workers)
            failed |= self._fill(cohort, new[new["image_id"].isin(list(found))], found)
            hashes |= found
            unusable |= failed
            if not failed:
                return Loaded(samples, self.store, hashes, unusable)

    def _refused(self, cohort: Cohort) -> dict[str, str]:
        return {}

    def _convert(self, pixels: NDArray[Any]) -> NDArray[Any]:
        return pixels

    def _fill(self, cohort: Cohort, images: pd.DataFrame, hashes: dict[str, str]) -> dict[str, str]:
        absent = [self.store.get(hashes[image]) is None for image in images["image_id"]]
        todo = images.loc[absent]
        turn = max(8, _PIXELS_PER_TURN // int(np.prod(self.preprocessing.size)))
        failed: dict[str, str] = {}
        with progress(self.label, len(todo)) as advance:
            for start in range(0, len(todo), turn):
                part = todo.iloc[start : start + turn]
                pixels = dict(self._decode(cohort, part, hashes, failed))
                if pixels:
                    converted = self._convert(np.stack(list(pixels.values())))
                    self.store.put(dict(zip(pixels, converted, strict=True)))
                advance(len(part))
        return failed

    def _decode(
        self, cohort: Cohort, images: pd.DataFrame, hashes: dict[str, str], failed: dict[str, str]
    ) -> Iterator[tuple[str, NDArray[Any]]]:
        stored = {image: self.pixels.get(hashes[image]) for image in images["image_id"]}
        yield from ((hashes[image], each) for image, each in stored.items() if each is not None)
        images = images[[each is None for each in stored.values()]]
        results = run(
            self.preprocessing.pixels, cohort.paths(images), label=None, workers=self.workers
        )
        for image, result in zip(images["image_id"], results, strict=True):
            if result.value is None:
                failed[image] = str(result.reason)
            else:
                yield hashes[image], result.value


class FeatureSource(PixelSource):
    """It reads stored pixels but adds none: an archive's would fill the disk."""

    label = "Encoding"

    def __init__(
        self, model: Model, workers: int | None, precision: str = "float32", *, keep: bool = True
    ) -> None:
        super().__init__(model.description.preprocessing, workers)
        self.model = model
        self.encode = runtime.Encoding(model.network, self.preprocessing.size, precision)
        self.store = (
            Memory()
            if not keep
            else Store(
                "features",
                preprocessing=self.preprocessing.model_dump(mode="json"),
                encoder=fingerprint_of(model.network.encoder),
                precision=precision,
            )
        )

    def _refused(self, cohort: Cohort) -> dict[str, str]:
        if self.model.description.trained_on.data != "phantom":
            return {}
        real = cohort.images["rank"].notna() & ~cohort.images["phantom"]
        return dict.fromkeys(cohort.images.loc[real, "image_id"], PHANTOM_MODEL)

    def _convert(self, pixels: NDArray[Any]) -> NDArray[Any]:
        with runtime.threads(self.workers):
            return self.encode(pixels)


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
