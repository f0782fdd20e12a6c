"""Pixels and features in memory-mappable shards, keyed by the image's content hash."""

import json
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any
from uuid import uuid4
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from mammokit.core.cache import cache_folder
from mammokit.core.hashing import fingerprint
from mammokit.core.output import PARTIAL, atomic, write_json


class Store:
    """`made_by` is everything but the image that decides the arrays' values.

    Shards are never changed once written, so any number of runs can share a store.
    """

    def __init__(self, output: str, **made_by: object) -> None:
        self._folder = cache_folder(output, fingerprint(made_by))
        self._places: dict[str, list[tuple[Path, int, int]]] = {}
        for listing in self._folder.glob("*.json"):
            if not listing.name.startswith(PARTIAL):
                try:
                    self._list(listing.with_suffix(".npy"), json.loads(listing.read_bytes()))
                except ValueError:
                    continue

    def get(self, key: str) -> NDArray[Any] | None:
        """The array, or None if it is absent or damaged and must be made again."""
        for shard, row, checksum in self._places.get(key, ()):
            try:
                array = np.array(_open(shard)[row])
            except (OSError, ValueError, EOFError, IndexError):
                continue
            if crc32(array.data) == checksum:
                return array
        return None

    def put(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for shape in {array.shape for array in arrays.values()}:
            self._write({key: array for key, array in arrays.items() if array.shape == shape})

    def _write(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        shard, stacked = self._folder / f"{uuid4().hex}.npy", np.stack(list(arrays.values()))
        checksums = {key: crc32(row.data) for key, row in zip(arrays, stacked, strict=True)}
        with atomic(shard) as partial:
            np.save(partial, stacked)
        write_json(shard.with_suffix(".json"), checksums)
        self._list(shard, checksums)

    def _list(self, shard: Path, checksums: Mapping[str, int]) -> None:
        for row, (key, checksum) in enumerate(checksums.items()):
            self._places.setdefault(key, []).append((shard, row, checksum))


class Memory(dict[str, NDArray[Any]]):
    """In a store's place, for arrays that are not worth keeping."""

    put = dict.update


@lru_cache(maxsize=128)  # Each map holds a file descriptor.
def _open(shard: Path) -> NDArray[Any]:
    return np.load(shard, mmap_mode="r")
