"""A cohort's images as pixels. Each is decoded once, and kept in the store."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from math import prod
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mammokit.cohort.archive import REPLACED, find_replaced
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import Inputs, Samples, build_samples
from mammokit.core import pools
from mammokit.core.cache import Journal
from mammokit.core.errors import MammokitError
from mammokit.core.hashing import file_state, fingerprint, hash_file
from mammokit.core.mapped import mapped
from mammokit.core.progress import progress
from mammokit.core.runner import count_workers, run
from mammokit.core.store import Memory, Store
from mammokit.imaging.preprocessing import Preprocessing
from mammokit.imaging.scans import Scan
from mammokit.inference.decoding import Part, split_stored, stream_slices
from mammokit.models.batch import Fetch

# Raised whenever the same file and settings would give other pixels, so that none is stale.
PIXELS_VERSION = 1
# The network takes this many pixels in a turn, while the workers decode a little way ahead.
_PIXELS_PER_CORE = 4_000_000
# Finished images are stored once they are this many bytes, or have waited this many seconds.
_SHARD_BYTES, _SHARD_SECONDS = 40_000_000, 20
CHANGED_MEANWHILE = "the file changed during the run: run the command again"


@dataclass(frozen=True)
class Loaded:
    """Samples whose images are all in `store`."""

    samples: Samples
    store: Store | Memory
    hashes: dict[str, str]  # by image id
    unusable: dict[str, str]  # reasons, by image id
    matrix: NDArray[Any] | None = field(default=None, repr=False)  # once they are `packed`

    def fetcher(self) -> Fetch:
        if self.matrix is not None:
            return self.matrix.__getitem__
        keys = [self.hashes[image] for image in self.samples.images["image_id"].tolist()]

        return lambda row: _stored(self.store, keys[row])

    def packed(self) -> "Loaded":
        """For many passes: checked once, and mapped from one file, which memory may cache."""
        fetch, rows = self.fetcher(), len(self.samples.images)
        matrix = np.frombuffer(mapped(map(fetch, range(rows))), fetch(0).dtype)
        return replace(self, matrix=matrix.reshape(rows, *fetch(0).shape))


def _stored(store: Store | Memory, key: str) -> NDArray[Any]:
    if (array := store.get(key)) is None:
        raise MammokitError("The cache was changed during the run. Run the command again.")
    return array


def hash_images(
    cohort: Cohort,
    images: pd.DataFrame,
    workers: int | None,
    state: Callable[[str], str] | None = None,
) -> tuple[dict[str, str], dict[str, str]]:
    """Content hashes, and the reasons of the images that have none, by image id."""
    scans = dict(zip(images["image_id"].tolist(), cohort.scans(images), strict=True))
    paths = [path for scan in scans.values() for path in scan.paths]
    state = state or cache(file_state)
    resume = Journal("hashes"), lambda path: state(str(path))
    results = run(hash_file, paths, label="Hashing", workers=workers, batch_size=64, resume=resume)
    hashes, failed = {}, {}
    for image, scan in scans.items():
        own = [next(results) for _ in scan.paths]
        if reasons := [each.reason for each in own if each.reason]:
            failed[image] = reasons[0]
        else:
            digests = [str(each.value) for each in own]
            hashes[image] = digests[0] if len(own) == 1 else fingerprint(digests)
    results.close()

    # Under the same path there may now be another woman's image.
    files = cohort.images[cohort.images["image_id"].isin(list(hashes))]
    files = files.reindex(columns=["path", "file_mark"]).dropna()
    marks = dict(zip(map(str, cohort.paths(files)), files["file_mark"].tolist(), strict=True))
    replaced = find_replaced(marks, workers, state)
    for image in [each for each in hashes if replaced.intersection(map(str, scans[each].paths))]:
        failed[image] = REPLACED
        del hashes[image]
    return hashes, failed


class PixelSource:
    """It keeps a 2D image as [row, column], and a volume as [slice, row, column]."""

    label = "Decoding"

    def __init__(self, preprocessing: Preprocessing, workers: int | None) -> None:
        self.preprocessing, self.workers = preprocessing, workers
        steps = preprocessing.model_dump(mode="json")
        self.made_by = {"version": PIXELS_VERSION, "preprocessing": steps}
        self.pixels: Store | Memory = Memory()
        if not isinstance(pools.chosen.get(), pools.ThisThread):  # A cluster's worker keeps none.
            self.pixels = Store("pixels", **self.made_by)
        self.store = self.pixels

    def load(
        self, cohort: Cohort, inputs: Inputs, choose: Callable[[Samples], Samples] | None = None
    ) -> Loaded:
        """Build samples, and again whenever an image fails, so that a retake can stand in."""
        hashes: dict[str, str] = {}
        unusable = self.refused(cohort)
        while True:
            samples = build_samples(cohort, inputs, unusable)
            samples = choose(samples) if choose else samples
            new = samples.images[~samples.images["image_id"].isin(list(hashes))]
            found, failed = self.fill(cohort, new)
            hashes |= found
            unusable |= failed
            if not failed:
                return Loaded(samples, self.store, hashes, unusable)

    def fill(self, cohort: Cohort, images: pd.DataFrame) -> tuple[dict[str, str], dict[str, str]]:
        """Store the absent ones. Returns hashes, and the failures' reasons, by image id."""
        when_hashed = cache(file_state)
        hashes, failed = hash_images(cohort, images, self.workers, when_hashed)
        absent = [image for image, key in hashes.items() if self.store.get(key) is None]
        todo = images[images["image_id"].isin(absent)]
        scans = dict(
            zip(map(hashes.__getitem__, todo["image_id"]), cohort.scans(todo), strict=True)
        )
        reasons: dict[str, str] = {}
        waiting: dict[str, NDArray[Any]] = {}
        size, since = 0, monotonic()
        try:
            for key, array in self._compute(scans, reasons):
                if any(file_state(path) != when_hashed(str(path)) for path in scans[key].paths):
                    reasons[key] = CHANGED_MEANWHILE  # Stored, it would answer for the old content.
                    continue
                waiting[key], size = array, size + array.nbytes
                if size > _SHARD_BYTES or monotonic() - since > _SHARD_SECONDS:
                    self.store.put(waiting)
                    waiting, size, since = {}, 0, monotonic()
        finally:
            self.store.put(waiting)
        return hashes, failed | {i: reasons[key] for i, key in hashes.items() if key in reasons}

    def stored(self, key: str) -> NDArray[Any]:
        return _stored(self.store, key)

    def refused(self, cohort: Cohort) -> dict[str, str]:
        """The reasons, by image id, of those that it will not take."""
        return {}

    def _convert(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """Something for each slice."""
        return pixels

    def _join(self, so_far: NDArray[Any] | None, slices: int, more: NDArray[Any]) -> NDArray[Any]:
        """What is kept of a scan whose first `slices` gave `so_far`, and its next gave `more`."""
        if so_far is None:
            return more[0] if len(more) == 1 else more
        return np.concatenate([so_far, more])

    def _compute(
        self, scans: Mapping[str, Scan], reasons: dict[str, str]
    ) -> Iterator[tuple[str, NDArray[Any]]]:
        so_far, slices = None, 0
        with progress(self.label, len(scans)) as advance:
            for key, part in self._converted(self._parts(scans)):
                if part.pixels is None:
                    reasons[key] = str(part.reason)
                else:
                    so_far = self._join(so_far, slices, part.pixels)
                    slices += len(part.pixels)
                    if part.is_last:
                        yield key, so_far
                if part.is_last:
                    so_far, slices = None, 0
                    advance(1)

    def _converted(self, parts: Iterator[tuple[str, Part]]) -> Iterator[tuple[str, Part]]:
        cores = count_workers(self.workers)
        most = cores * max(2, _PIXELS_PER_CORE // prod(self.preprocessing.size))
        while turn := list(_taking(parts, most)):
            arrays = [part.pixels for _, part in turn if part.pixels is not None]
            if arrays:
                ends = np.cumsum([len(array) for array in arrays])
                converted = iter(np.split(self._convert(np.concatenate(arrays)), ends))
            for key, part in turn:
                yield key, part if part.pixels is None else part._replace(pixels=next(converted))

    def _parts(self, scans: Mapping[str, Scan]) -> Iterator[tuple[str, Part]]:
        """From stored pixels where there are any."""
        keys = []
        for key in scans:
            if (stored := self.pixels.get(key)) is None:
                keys.append(key)
            else:
                yield from ((key, part) for part in split_stored(stored))
        for part in stream_slices([scans[key] for key in keys], self.preprocessing, self.workers):
            yield keys[part.scan], part


def _taking(parts: Iterator[tuple[str, Part]], slices: int) -> Iterator[tuple[str, Part]]:
    for key, part in parts:
        yield key, part
        slices -= 0 if part.pixels is None else len(part.pixels)
        if slices <= 0:
            return
