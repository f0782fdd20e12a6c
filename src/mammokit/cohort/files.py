"""The `images` table: files described by their headers and by a table, then chosen among."""

from pathlib import Path

import pandas as pd

from mammokit.cohort import identity
from mammokit.cohort.archive import read_headers
from mammokit.cohort.selection import select
from mammokit.cohort.volumes import join_slices
from mammokit.dicom import kinds
from mammokit.dicom.header import Header

IMAGE_COLUMNS = ["path", "image_id", "patient_id", "exam_id", "side", "view", "kind"]
EXAM_COLUMNS = ["accession", "date", "age", "manufacturer", "device"]
# What a table may say in a header's place. Its other columns must not take these names.
_OURS = ("file_mark", "rank", "selected", "slice", "tiled", "mixed_manufacturers")
RESERVED = {*Header._fields, *_OURS} - {*IMAGE_COLUMNS, *EXAM_COLUMNS}
_FIRST = [*IMAGE_COLUMNS, "selected", "reason", "rank", "slice"]
_WORKING = ["instance", "depth_mm", "birth_mark", "name_mark"]


def describe(
    root: Path, given: pd.DataFrame, workers: int | None, listed: pd.Series | None = None
) -> pd.DataFrame:
    """The files at `given`'s paths. Its values, in the rows that a table `listed`, come first."""
    listed = pd.Series(True, given.index) if listed is None else listed
    files = read_headers(root, given["path"], listed, workers)
    files["patient_id"], shared = identity.header_patient_ids(files)
    if "patient_id" in given:
        shared &= given["patient_id"].isna()
    files["warning"] = files["warning"].mask(shared, identity.SHARED_ID)
    if "kind" in given:
        _settle_kinds(files, given["kind"])
    for name, values in given.items():
        is_blank = name not in files or files[name].isna().all()
        files[name] = values if is_blank else values.fillna(files[name])
    for name in ("exam_id", "image_id"):
        if name not in files:
            files[name] = pd.Series(dtype="string")
    # A picture has no header to tell its kind.
    files["kind"] = files["kind"].mask(files["kind"].isna() & listed, "ffdm").fillna("other")
    return files


def _settle_kinds(files: pd.DataFrame, given: pd.Series) -> None:
    """A stated kind ends a header's doubt, and scanned film is stored as secondary capture."""
    stated = given.notna() & files["kind"].notna()
    is_film = (given == "film") & (files["reason"] == kinds.SECONDARY_CAPTURE)
    lifted = stated & (is_film | (files["reason"] == kinds.UNCERTAIN))
    files["reason"] = files["reason"].mask(lifted.fillna(False))
    files["kind_rule"] = files["kind_rule"].mask(stated, "given in a table")


def choose(files: pd.DataFrame) -> pd.DataFrame:
    """Name the images and volumes of files that know their exams, and select among them."""
    files["image_id"] = identity.image_ids(files)
    files = select(join_slices(files))
    return files[_FIRST + [name for name in files if name not in _FIRST + _WORKING]]


def no_images() -> pd.DataFrame:
    files = describe(Path(), pd.DataFrame({"path": pd.Series(dtype="string")}), None)
    return choose(files).drop(columns=EXAM_COLUMNS)
