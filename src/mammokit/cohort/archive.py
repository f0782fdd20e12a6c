"""The files of an archive, each with its header or the reason why it has none."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import get_args, get_type_hints
from zlib import crc32

import numpy as np
import pandas as pd

from mammokit.core.cache import Journal
from mammokit.core.errors import MammokitError
from mammokit.core.hashing import file_state, hash_bytes
from mammokit.core.output import INVENTORY
from mammokit.core.runner import run
from mammokit.core.secret import KEY_BYTES, stored_key
from mammokit.dicom.elements import NOT_DICOM
from mammokit.dicom.header import HEADER_VERSION, Header, read_header

ABSENT = "file not found when the cohort was made"
UNREACHABLE = "a broken link, or a file name that is not UTF-8"
REPLACED = "the file has changed since the cohort was made: index or import it again"
_PICTURE_NAME = r"(?i)\.(?:png|jpe?g)$"
# A name that is not hidden, and has an image's extension, a numeric one or none.
_IMAGE_NAME = r"(?i)(?:^|/)(?:[^./][^/]*\.(?:dcm|dicom|ima|png|jpe?g|\d+)|[^./]+)$"
_DTYPES = {str: "string", int: "Int64", float: "float64", bool: "boolean"}
_TYPES = {
    name: _DTYPES[(*get_args(hint), hint)[0]] for name, hint in get_type_hints(Header).items()
} | {"age": "float64", "date": "datetime64[ns]"}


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
    visited, start = set(), len(str(root / "x")) - 1
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        status = os.stat(folder)  # noqa: PTH116 (making a Path takes longer)
        identity = (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(folder)
        if identity in visited:
            subfolders.clear()
            continue
        visited.add(identity)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(INVENTORY))
        prefix = (folder + os.sep)[start:].replace(os.sep, "/")
        files += [prefix + name for name in names if not name.startswith(INVENTORY)]
    return sorted(name.encode(errors="backslashreplace").decode() for name in files)


def read_headers(
    root: Path, paths: pd.Series, listed: pd.Series, workers: int | None
) -> pd.DataFrame:
    """One row per path. A PNG or JPEG is an image only if a table has `listed` it."""
    there = _find(root, paths)
    is_picture = listed[there.index] & there.str.contains(_PICTURE_NAME)
    dicom = there[~is_picture]
    rows = list(_headers(dicom.tolist(), workers, file_state))
    headers = pd.DataFrame(rows, dicom.index, list(_TYPES), dtype=object).astype(_TYPES)
    # Columns that no file fills share one array, since a dataset may list millions of absent files.
    blanks = {
        dtype: pd.Series(False if dtype == "boolean" else None, paths.index, dtype)
        for dtype in set(_TYPES.values())
    }
    columns = {
        name: values.reindex(paths.index, fill_value=blanks[_TYPES[name]].iloc[0])
        if values.count()
        else blanks[_TYPES[name]]
        for name, values in headers.items()
    }
    why = pd.array([UNREACHABLE, ABSENT, None], "string").take(
        np.where(paths.index.isin(there.index), 2, listed)
    )
    columns["reason"] = pd.Series(why, paths.index).fillna(headers["reason"].dropna())
    marks = [*map(_mark, rows), *map(_size, there[is_picture])]
    marked = pd.Series(marks, dicom.index.append(there.index[is_picture]), "Int64")
    columns["file_mark"] = marked.reindex(paths.index) if marks else blanks["Int64"]
    return pd.DataFrame(columns, copy=False)


def find_replaced(
    marks: dict[str, int], workers: int | None, state: Callable[[str], str]
) -> set[str]:
    """The paths that no longer hold the image that had this `file_mark`."""
    # A DICOM file may have a picture's name, so a length that differs does not settle it.
    others = [path for path, mark in marks.items() if _size(path) != mark]
    headers = zip(others, _headers(others, workers, state), strict=True)
    return {path for path, header in headers if _mark(header) != marks[path]}


def _headers(
    paths: list[str], workers: int | None, state: Callable[[str], str]
) -> Iterator[Header]:
    if not paths:
        return
    key = stored_key()
    resume = (Journal(f"headers-{HEADER_VERSION}-{hash_bytes(key)}"), state) if key else None
    read = partial(read_header, key=key or os.urandom(KEY_BYTES))
    for result in run(
        read, paths, label="Reading headers", workers=workers, batch_size=256, resume=resume
    ):
        yield Header._make(result.value) if result.value else Header(reason=result.reason)


def _mark(header: Header) -> int:
    """Whose image it is. This outlasts copying and recompression."""
    ids = header.patient_id, header.accession, header.date, header.study_uid, header.sop_uid
    return crc32(ascii(ids).encode())


def _size(path: str) -> int | None:
    """A picture names nobody, but another will hardly have its length."""
    with suppress(OSError):
        if re.search(_PICTURE_NAME, path):
            return Path(path).stat().st_size
    return None


def _find(root: Path, paths: pd.Series) -> pd.Series:
    """The full paths of the files that are there."""
    # A dataset's tables often come without its millions of images: one look settles that.
    top = paths.iloc[0].partition("/")[0] + "/" if len(paths) else ""
    if not (root / top).exists():
        paths = paths[~paths.str.startswith(top)]
    full = [os.path.join(root, path) for path in paths.tolist()]  # noqa: PTH118
    is_file = np.fromiter(map(os.path.isfile, full), bool, len(full))
    return pd.Series(full, paths.index, dtype=object)[is_file]


def unreadable_images(images: pd.DataFrame) -> pd.DataFrame:
    """The files that may be images, but are too damaged to name their exam."""
    strays = images[images["exam_id"].isna() & images["rows"].isna()]
    return strays[(strays["reason"] != NOT_DICOM) | strays["path"].str.contains(_IMAGE_NAME)]


def has_dicom(images: pd.DataFrame) -> bool:
    unread = unreadable_images(images)["path"]
    return bool(images["rows"].notna().any() or (~unread.str.contains(_PICTURE_NAME)).any())
