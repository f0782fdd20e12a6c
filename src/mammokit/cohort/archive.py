"""The files of an archive, each with its header or the reason why it has none."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from mammokit.core.cache import Journal
from mammokit.core.errors import MammokitError
from mammokit.core.hashing import file_state
from mammokit.core.output import INVENTORY
from mammokit.core.runner import run
from mammokit.dicom.header import HEADER_VERSION, Header, read_header

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
ABSENT = "file not found when the cohort was made"
UNREACHABLE = "a broken link, or a file name that is not UTF-8"
_FLAGS = ("implant", "implant_displaced", "partial", "lossy", "phantom")
_TYPES = (
    dict.fromkeys(Header.__annotations__, "string")
    | dict.fromkeys(_FLAGS, "boolean")
    | dict.fromkeys(("rows", "columns", "frames"), "Int64")
    | {"age": "float64", "date": "datetime64[ns]"}
)


def list_files(root: Path) -> list[str]:
    """Every file below `root`, through links too, relative to it."""
    if not root.is_dir():
        raise MammokitError(
            f"{root} is not a folder. Give the folder that holds the DICOM files; "
            "for a table of images, run `mammokit import manifest`."
        )

    def refuse(error: OSError) -> None:
        raise MammokitError(f"{error.filename} cannot be listed: {error.strerror}.")

    files: list[str] = []
    visited = set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        real = Path(folder).resolve()
        if real in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(INVENTORY))
        relative = Path(folder).relative_to(root)
        files += [(relative / name).as_posix() for name in names if not name.startswith(INVENTORY)]
    return sorted(name.encode(errors="backslashreplace").decode() for name in files)


def read_headers(
    root: Path, paths: Sequence[str], listed: Collection[str], workers: int | None
) -> pd.DataFrame:
    """One row per path. A PNG or JPEG is an image only if a manifest `listed` it."""
    rows: dict[str, object] = {}
    for path in paths:
        if not (root / path).is_file():
            rows[path] = {"reason": ABSENT if path in listed else UNREACHABLE}
        elif path in listed and path.lower().endswith(PICTURE_SUFFIXES):
            rows[path] = {}
    others = [path for path in paths if path not in rows]
    results = run(
        read_header,
        [root / path for path in others],
        label="Reading headers",
        workers=workers,
        batch_size=128,
        resume=(Journal(f"headers-{HEADER_VERSION}"), file_state),
    )
    for path, result in zip(others, results, strict=True):
        rows[path] = result.value or {"reason": result.reason}
    headers = pd.DataFrame([rows[path] for path in paths], list(paths), list(_TYPES))
    return headers.astype(_TYPES).fillna(dict.fromkeys(_FLAGS, False))
