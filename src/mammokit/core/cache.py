"""Where the cache is, and the journal of small results that it keeps."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from zlib import crc32

from platformdirs import user_cache_path

from mammokit.core.errors import MammokitError

_KEYS_PER_QUERY = 500
_NOT_DAMAGE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_BUSY")


def cache_root() -> Path:
    return Path(os.environ.get("MAMMOKIT_CACHE") or user_cache_path("mammokit")).absolute()


def cache_folder(*parts: str) -> Path:
    root = cache_root()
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
                found |= {
                    os.fsdecode(key): json.loads(value[4:])
                    for key, value in rows
                    if isinstance(value, bytes) and value == _checked(key, value[4:])
                }
        return found

    def put(self, entries: Mapping[str, Any]) -> None:
        encoded = {os.fsencode(key): json.dumps(value).encode() for key, value in entries.items()}
        rows = [(key, _checked(key, value)) for key, value in encoded.items()]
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
            is_whole = getattr(error, "sqlite_errorname", "").startswith(_NOT_DAMAGE)
            remedy = "See that its disk has room and can be written" if is_whole else "Delete it"
            raise MammokitError(
                f"The cache file {self._path} cannot be used ({error}). "
                f"{remedy}, or set MAMMOKIT_CACHE to another folder."
            ) from None


def _checked(key: bytes, value: bytes) -> bytes:
    """SQLite notices damage to its own structure only."""
    return crc32(key + value).to_bytes(4) + value
