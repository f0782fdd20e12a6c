"""INbreast (Moreira et al., 2012): BI-RADS readings, whose women only the file names tell."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from mammokit.cohort.assembly import from_manifest
from mammokit.cohort.boxes import owners_of
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.identity import UNIDENTIFIED
from mammokit.cohort.manifest import parse_manifest
from mammokit.cohort.schema import conform
from mammokit.core.columns import Table
from mammokit.core.conventions import Conventions
from mammokit.core.tables import find_table, read_table
from mammokit.core.vocabulary import ASSESSMENT_SPELLINGS
from mammokit.core.wording import count

_COLUMNS = ("Laterality", "View", "Acquisition date", "File Name", "ACR", "Bi-Rads")
_MARKS = {
    "mass": "Mass",
    "calcification": "Micros",
    "distortion": "Distortion",
    "asymmetry": "Asymmetry",
}
_NO_PATHOLOGY = "INbreast has no pathology, so it gets no cancer labels; `findings` has BI-RADS."


def read(source: Path, workers: int | None, conventions: Conventions) -> Cohort:
    # The workbook has the kinds of finding, which the CSV lacks.
    books = sorted(source.glob("INbreast.xls*")) if source.is_dir() else []
    path = books[0] if books else find_table(source, "INbreast")
    table = read_table(path, _COLUMNS, conventions)
    table.require(_COLUMNS)
    # The workbook ends with a row of totals.
    table = table.where(table.text("File Name").notna() | table.text("View").notna())
    number, period = table.identifier("File Name"), table.text("Acquisition date")
    table.refuse(number.isna(), "File Name", "Every image needs its file.")

    files = {file.name.partition("_")[0]: file for file in sorted(path.parent.rglob("*_*.dcm"))}
    woman = number.map({key: file.name.split("_")[1] for key, file in files.items()}).astype(
        "string"
    )
    found = number.map(
        {key: file.relative_to(path.parent).as_posix() for key, file in files.items()}
    )
    rows = pd.DataFrame(
        {
            "path": found.astype("string").fillna("AllDICOMs/" + number + ".dcm"),
            "patient_id": woman.fillna(UNIDENTIFIED + number),
            "image_id": number,
            "side": table.text("Laterality"),
            "view": table.text("View"),  # In the file names, ML stands for MLO.
            "density": table.text("ACR"),
            "period": period,
            "kind": "ffdm",
        }
    )
    rows["exam_id"] = (rows["patient_id"] + "/" + period).fillna(rows["patient_id"])
    manifest = parse_manifest(Table(rows, table.name))
    cohort = from_manifest(path.parent, manifest, "inbreast", workers, captures_are_images=True)

    marks = {kind: table.text(name).notna() for kind, name in _MARKS.items() if name in table}
    findings = owners_of(cohort.images, number)
    findings = findings.assign(assessment=table.code("Bi-Rads", ASSESSMENT_SPELLINGS), **marks)
    notes = [_NO_PATHOLOGY]
    if absent := woman.isna().sum():
        notes.append(
            f"With no file to name its woman, each counts as one: {count(absent, 'image')}."
        )
    return replace(cohort, notes=tuple(notes)).with_table("findings", conform("findings", findings))
