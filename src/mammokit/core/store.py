"""Pixels and features in memory-mappable shards, keyed by the image's content hash."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any
from uuid import uuid4
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from mammokit.core.cache import cache_folder
from mammokit.core.hashing import fingerprint
from mammokit.core.output import atomic, sweep, write_json


class Store:
    """`made_by` is everything but the image that decides the arrays' values.

    Shards are never changed once written, so any number of runs can share a store.
    """

    def __init__(self, output: str, **made_by: object) -> None:
        self._folder = cache_folder(output, fingerprint(made_by))
        self._places: dict[str, list[tuple[Path, int, int]]] = {}
        unlisted = []
        for shard in self._folder.glob("*.npy"):
            try:
                self._list(shard, dict(json.loads(shard.with_suffix(".json").read_bytes())))
            except (FileNotFoundError, ValueError, TypeError):
                unlisted.append(shard)
        sweep(self._folder, unlisted)

    def get(self, key: str) -> NDArray[Any] | None:
        """The array, or None if it is absent or damaged and must be made again."""
        for shard, row, checksum in self._places.get(key, ()):
            with suppress(Exception):  # NumPy raises many kinds for a damaged header.
                if _checksum(array := np.array(_open(shard)[row])) == checksum:
                    return array
        return None

    def put(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for shape in {array.shape for array in arrays.values()}:
            self._write({key: array for key, array in arrays.items() if array.shape == shape})

    def _write(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        shard, stacked = self._folder / f"{uuid4().hex}.npy", np.stack(list(arrays.values()))
        checksums = {key: _checksum(row) for key, row in zip(arrays, stacked, strict=True)}
        np.save(buffer := BytesIO(), stacked)  # Given a file, it hides why a write failed.
        with atomic(shard) as partial:
            partial.write_bytes(buffer.getbuffer())
        write_json(shard.with_suffix(".json"), checksums)
        self._list(shard, checksums)

    def _list(self, shard: Path, checksums: Mapping[str, int]) -> None:
        for row, (key, checksum) in enumerate(checksums.items()):
            self._places.setdefault(key, []).append((shard, row, checksum))


class Memory(dict[str, NDArray[Any]]):
    """In a store's place, for arrays that are not worth keeping."""

    put = dict.update


def _checksum(array: NDArray[Any]) -> int:
    """With its type and shape, since a damaged header gives the same bytes another meaning."""
    return crc32(array.data, crc32(f"{array.dtype.str}{array.shape}".encode()))


@lru_cache(maxsize=128)  # Each map holds a file descriptor.
def _open(shard: Path) -> NDArray[Any]:
    return np.load(shard, mmap_mode="r")
