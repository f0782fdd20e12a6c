"""The manifest: one row per image file, with what its header cannot say."""

import posixpath
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from mammokit.cohort.archive import list_files
from mammokit.cohort.boxes import is_box_list
from mammokit.core import vocabulary
from mammokit.core.columns import Table, is_private, plain
from mammokit.core.conventions import Conventions
from mammokit.core.progress import log
from mammokit.core.tables import read_table

REQUIRED = ("path", "patient_id", "side", "view")
BOXES = "boxes_xywh"


def _boxes(table: Table, column: str) -> pd.Series:
    text = table.text(column)
    table.refuse(~is_box_list(text), column, "Write boxes as [[x, y, width, height], ...].")
    return text


PARSERS: dict[str, Callable[[Table, str], pd.Series]] = {
    **dict.fromkeys(("patient_id", "exam_id", "image_id", "accession"), Table.identifier),
    "side": partial(Table.code, spellings=vocabulary.SIDE_SPELLINGS),
    "view": partial(Table.code, spellings=vocabulary.VIEW_SPELLINGS),
    "kind": partial(Table.code, spellings=vocabulary.KIND_SPELLINGS),
    "density": partial(Table.code, spellings=vocabulary.DENSITY_SPELLINGS),
    "split": partial(Table.code, spellings=vocabulary.SPLIT_SPELLINGS),
    "cancer": Table.flag,
    "date": Table.date,
    "age": Table.age,
    BOXES: _boxes,
    **dict.fromkeys(("site", "manufacturer", "device"), Table.category),
}


def read_manifest(
    path: Path, conventions: Conventions | None, required: Sequence[str] = REQUIRED
) -> pd.DataFrame:
    table = read_table(path, ("path", *PARSERS), conventions)
    table.require(required)
    return parse_manifest(table, required)


def parse_manifest(
    table: Table, required: Sequence[str] = REQUIRED, *, shared_files: bool = False
) -> pd.DataFrame:
    """The manifest's columns with their proper names and types, indexed by path."""
    columns = {name: parse(table, name) for name, parse in PARSERS.items() if name in table}
    taken = {plain(name) for name in ("path", *PARSERS)}
    others = [name for name in map(str, table.frame.columns) if plain(name) not in taken]
    if private := list(filter(is_private, others)):
        log.info("Dropped, as names or birth dates: %s.", ", ".join(private))
    others = [name for name in others if name not in private]
    paths = table.text("path")
    table.refuse(paths.isna(), "path", "Give the image's file, relative to the table.")
    paths = paths.str.replace("\\", "/").map(posixpath.normpath)
    manifest = pd.DataFrame({"path": paths, **columns, **{n: table.category(n) for n in others}})

    if "patient_id" in required:
        table.refuse(manifest["patient_id"].isna(), "patient_id", "Every image needs its woman.")
    manifest = manifest.drop_duplicates()
    if not shared_files:
        repeated = manifest["path"].duplicated()
        table.refuse(repeated, "path", "An earlier row describes it differently.")
    if {"patient_id", "split"} <= set(manifest):
        earlier = manifest.groupby("patient_id")["split"].transform("first")
        table.refuse(
            manifest["split"] != earlier,
            "split",
            "An earlier row puts this woman in another split. A woman belongs to one split.",
        )
    return manifest.set_index("path")


def locate(folder: Path, paths: pd.Series, parts: int = 1) -> pd.Series:
    """Downloads differ in their folders, so find each file by its path's last `parts`."""
    files = pd.Series(list_files(folder), dtype="string")
    ending = rf"((?:[^/]+/){{{parts - 1}}}[^/]+)$"
    files.index = files.str.extract(ending)[0]
    files = files[files.index.notna() & ~files.index.duplicated(keep=False)]
    return paths.str.extract(ending)[0].map(files).astype("string").fillna(paths)
