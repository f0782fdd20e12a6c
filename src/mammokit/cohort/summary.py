"""A few lines on what a cohort holds and what it left out."""

import pandas as pd

from mammokit.cohort.cohort import Cohort
from mammokit.core.wording import count, tally


def summarise(cohort: Cohort) -> str:
    images, exams = cohort.images, cohort.exams
    selected = images[["image_id", "kind"]][images["selected"]].drop_duplicates()
    sizes = [count(len(cohort.tables["patients"]), "woman", "women"), count(len(exams), "exam")]
    sizes += [count(len(images), "file")] if len(images) else []
    sizes += [
        count(len(cohort.tables[name]), *words)
        for name, words in _RECORDS.items()
        if name in cohort.tables
    ]
    lines = [", ".join(sizes) + "."]
    nothing = pd.Series(dtype="string")
    parts = {
        "Exams": exams.get("purpose", nothing).fillna("of unknown purpose"),
        "Selected": selected["kind"],
        "Left out": images["reason"],
        "Warnings": images.get("warning", nothing),
        "Density": exams["density"],
    }
    lines += [
        f"{title}: {tally(values, brief=True)}."
        for title, values in parts.items()
        if values.count()
    ]
    if tiles := exams.get("tiled", nothing).sum():
        lines.append(
            f"Flagged as tiled, since a view shows part of a breast: {count(tiles, 'exam')}."
        )
    if len(unmatched := cohort.tables.get("unmatched", ())):
        lines.append(
            f"Unmatched, and listed in the table `unmatched`: {tally(unmatched['reason'])}."
        )
    if cohort.is_current("splits"):
        lines.append(f"Women by split: {tally(cohort.table('splits')['split'])}.")
    return "\n".join([*lines, *cohort.notes])


_RECORDS = {
    "findings": ("finding",),
    "procedures": ("procedure record",),
    "diagnoses": ("diagnosis", "diagnoses"),
}
