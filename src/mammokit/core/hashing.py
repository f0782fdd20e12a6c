"""Content hashes of files and fingerprints of settings."""

import hashlib
import json
from pathlib import Path

DIGITS = 32


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGITS]


def hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGITS]


def fingerprint(*values: object) -> str:
    return hash_bytes(json.dumps(values, sort_keys=True, default=str).encode())


def file_state(path: Path) -> str:
    """Changes whenever the file does, without reading it."""
    try:
        stat = path.stat()
    except OSError:
        return f"{path} missing"
    return f"{path} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
