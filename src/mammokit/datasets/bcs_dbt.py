"""Duke's Breast Cancer Screening DBT (Buda et al., 2021): volumes, labelled by view."""

import re
from pathlib import Path

import pandas as pd

from mammokit.cohort.assembly import from_manifest
from mammokit.cohort.boxes import owners_of
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.manifest import locate, parse_manifest
from mammokit.cohort.schema import BOX, conform
from mammokit.core.columns import Table
from mammokit.core.conventions import Conventions
from mammokit.core.tables import find_every_table, find_tables, read_table

_KEY = ("PatientID", "StudyUID", "View")
_GROUPS = ("normal", "actionable", "benign", "cancer")  # from best to worst


def read(source: Path, workers: int | None, conventions: Conventions) -> Cohort:
    """A folder gives all of its splits."""
    paths = find_every_table(source, "BCS-DBT*labels*")
    folder = paths[0].parent

    def tables(kind: str) -> list[Table]:
        return [
            read_table(path, _KEY, conventions) for path in find_tables(folder, f"BCS-DBT*{kind}*")
        ]

    rows = pd.concat(
        (_views(read_table(path, _KEY, conventions)) for path in paths), ignore_index=True
    )
    rows["path"] = rows["image_id"] + ".dcm"  # Without the table of files, their names are unknown.
    for table in tables("file-paths"):
        # Unlike the descriptive paths, these are the same in every download.
        listed = locate(folder, table.text("classic_path"), parts=2).set_axis(_image_ids(table))
        rows["path"] = rows["image_id"].map(listed).astype("string").fillna(rows["path"])
    worst = rows["view_group"].map(_GROUPS.index).groupby(rows["exam_id"]).transform("max")
    manifest = parse_manifest(Table(rows.assign(group=worst.map(_GROUPS.__getitem__)), str(source)))
    cohort = from_manifest(folder, manifest, "bcs-dbt", workers, per_image=["view_group"])
    labels = cohort.table("labels").assign(
        recalled=(cohort.exams["group"] != "normal").astype("Int64")
    )
    cohort = cohort.with_table("labels", labels)
    boxes = [_boxes(table, cohort.images) for table in tables("boxes")]
    return cohort.with_table("findings", pd.concat(boxes, ignore_index=True)) if boxes else cohort


def _image_ids(table: Table) -> pd.Series:
    table.require(_KEY)
    return table.identifier("StudyUID") + "/" + table.text("View").str.lower()


def _views(table: Table) -> pd.DataFrame:
    """The side is the table's, since the headers' is unreliable. A digit marks a repeated view."""
    flags = pd.DataFrame({group: table.flag(group.title()) for group in _GROUPS}).fillna(False)
    table.refuse(
        flags.sum(axis=1) != 1, "Normal", "Set one of Normal, Actionable, Benign and Cancer."
    )
    view = table.text("View").str.lower().str.extract(r"^([lr])(cc|mlo)\d*$")
    table.refuse(view[0].isna(), "View", "Use lcc, lmlo, rcc or rmlo, with or without a digit.")
    split = re.search("train|validation|test", Path(table.name).name.lower())
    return pd.DataFrame(
        {
            "patient_id": table.identifier("PatientID"),
            "exam_id": table.identifier("StudyUID"),
            "image_id": _image_ids(table),
            "side": view[0],
            "view": view[1],
            "kind": "tomosynthesis",
            "cancer": flags["cancer"],
            "view_group": flags.astype(bool).idxmax(axis=1),
            "split": split[0] if split else None,
        }
    )


def _boxes(table: Table, images: pd.DataFrame) -> pd.DataFrame:
    findings = owners_of(images, _image_ids(table))
    is_distortion = table.flag("AD")
    findings = findings.assign(
        mass=~is_distortion,
        distortion=is_distortion,
        slice=table.number("Slice"),
        pathology=table.code("Class", {"benign": (), "malignant": ("cancer",)}),
        **{name: table.number(name.title()) for name in BOX},
    )
    return conform("findings", findings.dropna(subset="exam_id"))
