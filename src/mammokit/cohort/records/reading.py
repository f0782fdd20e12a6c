"""From a mapping and its files to a cohort without images."""

from collections.abc import Callable
from datetime import date
from pathlib import Path

import pandas as pd

from mammokit.cohort.cohort import SIMULATED, Cohort, Coverage
from mammokit.cohort.files import no_images
from mammokit.cohort.records import matching
from mammokit.cohort.records.attaching import ATTACH, Attached, of_woman
from mammokit.cohort.records.exams import add_women, build_exams
from mammokit.cohort.records.files import MappedFiles
from mammokit.cohort.records.mapping import Mapping
from mammokit.cohort.schema import conform
from mammokit.core.columns import Table
from mammokit.core.conventions import Conventions
from mammokit.core.errors import MammokitError
from mammokit.core.wording import count


def read_records(mapping: Mapping, folder: Path, source: str, conventions: Conventions) -> Cohort:
    """Files are relative to `folder`. Rows that belong to no exam or woman go to `unmatched`."""
    files = MappedFiles(mapping, folder, conventions)
    exams = build_exams(pd.concat(map(_checked_exams, files.rows("exams"))))
    left: list[pd.DataFrame] = []

    def gather(name: str, attach: Callable[[Table, pd.DataFrame], Attached]) -> pd.DataFrame:
        parts = []
        for rows in files.rows(name):
            frame, ids, reason = attach(rows, exams)
            if len(reason) and reason.notna().all():
                raise MammokitError(
                    f"No {ids.name} in {rows.name} is among those of the exams. Its first is "
                    f"{ids.iloc[0]!r}. Check that the mapping names the same kind of id in both."
                )
            where = Path(rows.name).name
            left.append(
                matching.unmatched(where, ids[reason.notna()], f"a row of {name} " + reason)
            )
            parts.append(frame[reason.isna()])
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    tables = {"images": no_images()}
    for name, attach in ATTACH.items():
        if mapping.sections(name):
            table = conform(name, gather(name, attach)).drop_duplicates()
            tables[name] = table.sort_values(list(table.columns), ignore_index=True)
    women = gather("patients", of_woman)
    tables["exams"], tables["patients"] = add_women(exams.drop(columns="own_id"), women)
    tables["unmatched"] = pd.concat([conform("unmatched"), *left], ignore_index=True)

    notes = [
        f"Skipped as the mapping says: {count(rows, 'row')} of {name}."
        for name, rows in files.skipped.items()
        if rows
    ]
    if undated := tables.get("procedures", conform("procedures"))["date"].isna().sum():
        notes.append(f"With no date, and so dated by their exam: {count(undated, 'procedure')}.")
    notes += [SIMULATED] * mapping.simulated
    ends = {name: getattr(mapping, name) for name in Coverage.model_fields}
    coverage = Coverage(**{name: end for name, end in ends.items() if isinstance(end, date)})
    return Cohort(folder.resolve(), source, tables, coverage=coverage, notes=tuple(notes))


def _checked_exams(rows: Table) -> pd.DataFrame:
    frame = rows.frame
    rows.refuse(frame["patient_id"].isna(), "patient_id", "Every exam needs its woman.")
    ids = frame.filter(["accession", "exam_id"])
    rows.refuse(ids.isna().all(axis=1), ids.columns[0], "Every exam needs its id.")
    return frame
