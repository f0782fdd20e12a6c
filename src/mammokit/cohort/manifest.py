"""The manifest: one row per image file, with what its header cannot say."""

import posixpath
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from mammokit.core import vocabulary
from mammokit.core.columns import Table, is_private, plain
from mammokit.core.progress import log
from mammokit.core.tables import read_table

REQUIRED = ("path", "patient_id", "side", "view")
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
    **dict.fromkeys(("site", "manufacturer", "device"), Table.category),
}


def read_manifest(path: Path, required: Sequence[str] = REQUIRED) -> pd.DataFrame:
    table = read_table(path, ("path", *PARSERS))
    table.require(required)
    return parse_manifest(table, required)


def parse_manifest(table: Table, required: Sequence[str] = REQUIRED) -> pd.DataFrame:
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
    table.refuse(manifest["path"].duplicated(), "path", "An earlier row describes it differently.")
    if {"patient_id", "split"} <= set(manifest):
        earlier = manifest.groupby("patient_id")["split"].transform("first")
        table.refuse(
            manifest["split"] != earlier,
            "split",
            "An earlier row puts this woman in another split. A woman belongs to one split.",
        )
    return manifest.set_index("path")
