"""Content hashes of files and fingerprints of settings."""

import hashlib
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

DIGITS = 32


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_file(path: Path) -> str:
    return sha256_of(path)[:DIGITS]


def hash_bytes(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGITS]


def fingerprint(*values: object) -> str:
    return hash_bytes(json.dumps(values, sort_keys=True, default=str).encode())


def short_hashes(texts: "pd.Series") -> "pd.Series":
    """Sixteen hexadecimal digits for each text."""
    import pandas as pd

    def of(part: "pd.Series") -> "pd.Series":
        digests = pd.util.hash_array(part.to_numpy(object), categorize=False).astype(">u8")
        return pd.Series(digests.tobytes().hex(" ", 8).split(), part.index, dtype="string")

    step = 100_000  # Python's strings take several times the memory of Arrow's.
    return pd.concat(of(texts.iloc[at : at + step]) for at in range(0, len(texts) or 1, step))


def file_state(path: str | Path) -> str:
    """Changes whenever the file does, without reading it."""
    try:
        stat = os.stat(path)  # noqa: PTH116 (making a Path takes longer)
    except OSError:
        return f"{path} missing"
    return f"{path} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
