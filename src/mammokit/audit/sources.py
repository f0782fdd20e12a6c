"""The audited table beside its cohort: where each column is, and which rows cannot count."""

from dataclasses import dataclass, field

import pandas as pd

from mammokit.audit.settings import AuditSettings
from mammokit.cohort.cohort import Cohort
from mammokit.core.columns import Table
from mammokit.core.errors import MammokitError
from mammokit.core.progress import log


@dataclass
class Sources:
    table: Table
    cohort: Table | None  # each row's exam in the cohort, numbered as in `table`
    patients: pd.Series | None = None
    left_out: pd.Series = field(init=False)  # each row's first reason, or blank

    def __post_init__(self) -> None:
        self.left_out = pd.Series(index=self.table.frame.index, dtype="string")

    def holder(self, column: str) -> Table:
        """The cohort comes first: there `density` is the radiologist's, not the model's."""
        if self.cohort is None:
            return self.table
        is_filled = column in self.cohort and self.cohort.text(column).notna().any()
        return self.table if column in self.table and not is_filled else self.cohort

    def leave_out(self, rows: pd.Series, reason: str) -> None:
        self.left_out = self.left_out.mask(self.left_out.isna() & rows.fillna(False), reason)


def join(table: Table, cohort: Cohort | None, settings: AuditSettings) -> Sources:
    exam_column = settings.exam or next((n for n in ("exam_id", "accession") if n in table), None)
    exams = table.identifier(exam_column) if exam_column else None
    if cohort is None:
        sources = Sources(table, None)
    elif exams is None:
        raise MammokitError(
            f"{table.name} has no exam_id column. Name its exam ids or accessions with --exam."
        )
    else:
        matched = _match(exams, cohort, table)
        sources = Sources(table, Table(matched, cohort.name))
        sources.leave_out(matched["exam_id"].isna(), "matches no single exam in the cohort")

    patient_column = settings.patient or "patient_id"
    if settings.patient or patient_column in sources.holder(patient_column):
        sources.patients = sources.holder(patient_column).identifier(patient_column)
        sources.leave_out(sources.patients.isna(), "no patient id")
    if sources.cohort is not None and "patient_id" in table and not settings.patient:
        _check_same_women(table, sources.cohort)
    if exams is not None:
        key = pd.DataFrame({"exam": exams, "patient": sources.patients})
        copies = exams.notna() & table.frame.astype("string").duplicated()
        sources.leave_out(copies, "copy of another row")
        repeated = key[~copies & exams.notna()].duplicated(keep=False)
        sources.leave_out(repeated.reindex(key.index), "exam repeated with different values")
    elif sources.patients is not None and (
        twins := table.frame.astype("string").duplicated().sum()
    ):
        log.warning(
            "%d rows equal an earlier one. If they are repeats, name the exams with --exam.", twins
        )
    if "seen_in_training" in table:
        sources.leave_out(table.flag("seen_in_training"), "woman seen in training")
    return sources


def _match(ids: pd.Series, cohort: Cohort, table: Table) -> pd.DataFrame:
    """By exam id or by accession number, whichever finds more."""
    keyed = (
        cohort.exams.dropna(subset=key).drop_duplicates(key, keep=False).set_index(key, drop=False)
        for key in ("exam_id", "accession")
    )
    exams = max(keyed, key=lambda each: ids.isin(each.index).sum())
    if not ids.isin(exams.index).any():
        raise MammokitError(
            f"No {ids.name} in {table.name} is an exam id or accession number of {cohort.name}. "
            "Check --cohort and --exam."
        )
    return exams.reindex(ids).set_axis(ids.index)


def _check_same_women(table: Table, cohort: Table) -> None:
    """Short exam ids can match by accident in the wrong cohort."""
    table.refuse(
        table.identifier("patient_id") != cohort.text("patient_id"),
        "patient_id",
        f"In {cohort.name} this exam is another woman's. Check --cohort; if the two only "
        "number their patients differently, add --patient patient_id.",
    )
