"""Where the cache is, and the journal of small results that it keeps."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from mammokit.core.errors import MammokitError

_KEYS_PER_QUERY = 500


def cache_folder(*parts: str) -> Path:
    root = Path(os.environ.get("MAMMOKIT_CACHE") or user_cache_path("mammokit")).absolute()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds patients' images and ids.
    folder = root.joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


class Journal:
    """JSON values by key, kept between runs and safe to share between them."""

    def __init__(self, name: str) -> None:
        self._path = cache_folder("journals") / f"{name}.sqlite"

    def get(self, keys: Iterable[str]) -> dict[str, Any]:
        encoded = [os.fsencode(key) for key in keys]
        found: dict[str, Any] = {}
        with self._connect() as database:
            for start in range(0, len(encoded), _KEYS_PER_QUERY):
                part = encoded[start : start + _KEYS_PER_QUERY]
                marks = ",".join("?" * len(part))
                rows = database.execute(f"SELECT * FROM entries WHERE key IN ({marks})", part)
                found |= {os.fsdecode(key): json.loads(value) for key, value in rows}
        return found

    def put(self, entries: Mapping[str, Any]) -> None:
        rows = [(os.fsencode(key), json.dumps(value)) for key, value in entries.items()]
        with self._connect() as database:
            database.executemany("REPLACE INTO entries VALUES (?, ?)", rows)

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                database.execute("PRAGMA synchronous = OFF")
                database.execute("CREATE TABLE IF NOT EXISTS entries (key PRIMARY KEY, value)")
                yield database
        except sqlite3.DatabaseError as error:
            raise MammokitError(
                f"The cache file {self._path} cannot be used ({error}). "
                "Delete it, or set MAMMOKIT_CACHE to another folder."
            ) from None
