"""The metadata table that Mirai's own code reads (Yala et al., 2021)."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mammokit.cohort.assembly import from_manifest
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.manifest import parse_manifest
from mammokit.cohort.schema import conform
from mammokit.core.choices import first_text
from mammokit.core.columns import Table
from mammokit.core.conventions import Conventions
from mammokit.core.hashing import short_hashes
from mammokit.core.tables import find_table, read_table

_YEARS = ["years_to_cancer", "years_to_last_followup"]
_COLUMNS = ("patient_id", "exam_id", "laterality", "view", "file_path", *_YEARS)
_NO_CANCER = 100
_NOTE = (
    "Mirai's table has whole years. A cancer is put in the middle of its year, and follow-up "
    "without one ends after its last whole year. The table counts every cancer but follows the "
    "healthy only to their last exam, which overstates risk."
)


def read(source: Path, workers: int | None, conventions: Conventions) -> Cohort:
    path = find_table(source, "metadata", "*metadata*")
    table = read_table(path, _COLUMNS, conventions)
    table.require(_COLUMNS)
    woman, exam = table.identifier("patient_id"), table.identifier("exam_id")
    table.refuse(exam.isna(), "exam_id", "Every image needs its exam.")
    names = {"path": "file_path", "side": "laterality", "view": "view", "split": "split_group"}
    rows = pd.DataFrame(
        {ours: table.text(theirs) for ours, theirs in names.items() if theirs in table}
    )
    # Exam ids are unique only within a woman.
    rows = rows.assign(patient_id=woman, exam_id=woman + "/" + exam)
    # Mirai's own example gives every exam the same four files.
    rows["image_id"] = short_hashes(rows["exam_id"].fillna("") + " " + rows["path"].fillna(""))
    manifest = parse_manifest(Table(rows, table.name), shared_files=True)
    cohort = replace(from_manifest(path.parent, manifest, "mirai", workers), notes=(_NOTE,))

    years = pd.DataFrame({name: np.floor(table.number(name)) for name in _YEARS})
    for name, values in years.groupby(rows["exam_id"]).transform("first").items():
        differs = years[name].notna() & (years[name] != values)
        table.refuse(differs, name, "An earlier row of this exam has another value.")
    years = years.groupby(rows["exam_id"]).first().reindex(cohort.exams["exam_id"])
    return cohort.with_table("labels", _labels(cohort.exams, years.set_axis(cohort.exams.index)))


def _labels(exams: pd.DataFrame, years: pd.DataFrame) -> pd.DataFrame:
    to_cancer, followed = (years[name] for name in _YEARS)
    event = to_cancer < _NO_CANCER
    time = (to_cancer + 0.5).where(event, followed)
    problems = {
        "earlier breast cancer": to_cancer < 0,
        "no follow-up in the table": ~(time >= 0),
    }
    reason = first_text(problems, exams.index)
    known = reason.isna()
    labels = exams[["patient_id", "exam_id"]].assign(
        cancer=(to_cancer == 0).astype("Int64").where(known & (event | (followed >= 1))),
        event=event.astype("Int64").where(known),
        time_years=time.where(known),
        time_reason=reason,
    )
    return conform("labels", labels)
