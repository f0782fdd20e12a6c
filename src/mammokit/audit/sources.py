"""The audited table beside its cohort: where each column is, and which rows cannot count."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mammokit.audit.settings import AuditSettings
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.records.matching import check_spelling, places
from mammokit.core.columns import Table
from mammokit.core.errors import MammokitError
from mammokit.core.progress import log
from mammokit.core.vocabulary import SIDE_SPELLINGS

UNSCORED = "not scored by the model"
REPEATED = "exam repeated with different values"
EXAM_COLUMNS = ("exam_id", "accession", "patient_exam_id")
LABEL_REASON = "label_reason"


@dataclass
class Sources:
    table: Table
    cohort: Table | None  # each row's exam in the cohort, numbered as in `table`
    patients: pd.Series | None = None
    exams: pd.Series | None = None  # each row's id, as the table writes it
    unlisted: Table | None = None  # the cohort's screens that have no row
    has_patients: bool = False  # else `patients` may only keep an exam's breasts together
    partly_scored: pd.Series | None = None  # whether only some of the merged rows had a score
    is_of_exam: Callable[[str], bool] = lambda _: False  # a column that both breasts' rows copy
    left_out: pd.Series = field(init=False)  # each row's first reason, or blank

    def __post_init__(self) -> None:
        self.left_out = pd.Series(index=self.table.frame.index, dtype="string")

    def __contains__(self, column: str) -> bool:
        holder = self.holder(column)
        return column in holder and bool(holder.cells(column).notna().any())

    @property
    def kept(self) -> pd.Series:
        return self.left_out.isna()

    def holder(self, column: str) -> Table:
        """The cohort comes first: there `density` is the radiologist's, not the model's."""
        if self.cohort is None:
            return self.table
        is_filled = column in self.cohort and self.cohort.cells(column).notna().any()
        return self.table if column in self.table and not is_filled else self.cohort

    def truth(
        self, named: str | None, usual: str, parse: Callable[[Table, str], pd.Series]
    ) -> pd.Series:
        """A column that the user named must not differ between the table and the cohort."""
        column = named or usual
        holder = self.holder(column)
        values = parse(holder, column)
        if named and holder is not self.table and column in self.table:
            theirs = parse(self.table, column)
            self.table.refuse(
                theirs.notna() & values.notna() & (theirs != values).fillna(False).astype(bool),
                column,
                f"{holder.name} says otherwise. Drop the option that names this column to use the "
                "cohort's, or rename the column.",
            )
        return values

    def leave_out(self, rows: pd.Series, reason: str | pd.Series) -> None:
        self.left_out = self.left_out.mask(self.kept & rows.to_numpy(bool, na_value=False), reason)


def exam_column(table: Table, settings: AuditSettings) -> str | None:
    usual = filter(None, (*EXAM_COLUMNS, settings.unit))
    return settings.exam or next((name for name in usual if name in table), None)


def unit_columns(table: Table, settings: AuditSettings) -> list[str]:
    unit = settings.unit
    return [] if not unit else [unit] if unit in table else unit.split(":")


def join(
    table: Table, cohort: Cohort | None, settings: AuditSettings, with_labels: bool
) -> Sources:
    column = exam_column(table, settings)
    sources = Sources(table, None, exams=table.identifier(column) if column else None)
    if column == EXAM_COLUMNS[-1] and sources.exams is not None:  # Mirai joins the two with a tab.
        sources.patients = sources.exams.str.replace("\t.*", "", regex=True)
        sources.exams, sources.has_patients = sources.exams.str.replace("\t", "/"), True
    for name in unit_columns(table, settings):
        sources.leave_out(table.identifier(name).isna(), f"no {name}")
    if cohort is not None:
        if sources.exams is None:
            raise MammokitError(
                f"{table.name} has no exam_id column. Name its exam ids or accessions with --exam."
            )
        known = _exams_of(cohort, with_labels)
        at = _match(sources.exams, known, table, cohort.name)
        sources.cohort = Table(known.reindex(at).set_axis(table.frame.index), cohort.name)
        sources.leave_out(pd.Series(at < 0), "matches no single exam in the cohort")
        is_screen = known["purpose"].isin(["screening"]) if "purpose" in known else True
        sources.unlisted = Table(known[~known.index.isin(at) & is_screen], cohort.name)

    patient = settings.patient or "patient_id"
    if settings.patient or patient in sources.holder(patient):
        sources.patients = sources.holder(patient).identifier(patient)
        sources.has_patients = True
        sources.leave_out(sources.patients.isna(), "no patient id")
    if sources.cohort is not None and "patient_id" in table and not settings.patient:
        _check_same_women(table, sources.cohort)
    # Merged rows are distinct by their unit, unless a cohort says that they are one exam.
    if cohort is not None or not settings.unit:
        _leave_out_repeats(sources, by_side=settings.per == "breast")
    if "seen_in_training" in table:
        sources.leave_out(table.flag("seen_in_training"), "woman seen in training")
    return sources


def _exams_of(cohort: Cohort, with_labels: bool) -> pd.DataFrame:
    exams = cohort.exams.reset_index(drop=True)
    if not with_labels or "labels" not in cohort.tables:
        return exams
    labels = cohort.table("labels").rename(columns={"reason": LABEL_REASON})
    labels = labels.reset_index(drop=True).reindex(places(exams["exam_id"], labels["exam_id"]))
    labels = labels.drop(columns=["patient_id", "exam_id"]).dropna(axis=1, how="all")
    return exams.assign(**labels.set_axis(exams.index))


def _match(ids: pd.Series, exams: pd.DataFrame, table: Table, name: str) -> np.ndarray:
    """By exam id or by accession number, whichever finds more."""
    keys = [exams[key].mask(exams[key].duplicated(keep=False)) for key in ("exam_id", "accession")]
    found = [places(ids, key) for key in keys]
    best = int(np.argmax([(at >= 0).sum() for at in found]))
    check_spelling(Table(ids.to_frame(), table.name), str(ids.name), keys[best], name)
    if (found[best] < 0).all():
        raise MammokitError(
            f"No {ids.name} in {table.name} is an exam id or accession number of {name}. "
            "Check --cohort and --exam."
        )
    return found[best]


def _leave_out_repeats(sources: Sources, by_side: bool) -> None:
    table, exams = sources.table, sources.exams
    if exams is None:
        if sources.patients is not None and (twins := table.frame.duplicated().sum()):
            log.warning(
                "%d rows equal an earlier one. If they are repeats, name the exams with --exam.",
                twins,
            )
        return
    side = side_column(table) if by_side else None
    # Women may share an exam id, unless a cohort says whose it is.
    women = sources.patients if sources.cohort is None else None
    sides = side and table.code(side, SIDE_SPELLINGS)
    key = pd.DataFrame({"exam": exams, "patient": women, "side": sides})
    key = key[exams.notna() & key.duplicated(keep=False)]
    is_copy = table.frame.loc[key.index].astype("string").duplicated()
    sources.leave_out(is_copy.reindex(exams.index, fill_value=False), "copy of another row")
    repeated = key[~is_copy].duplicated(keep=False)
    sources.leave_out(repeated.reindex(exams.index, fill_value=False), REPEATED)


def side_column(table: Table) -> str | None:
    return next((name for name in ("side", "laterality") if name in table), None)


def _check_same_women(table: Table, cohort: Table) -> None:
    """Short exam ids can match by accident in the wrong cohort."""
    table.refuse(
        table.identifier("patient_id") != cohort.text("patient_id"),
        "patient_id",
        f"In {cohort.name} this exam is another woman's. Check --cohort; if the two only "
        "number their patients differently, add --patient patient_id.",
    )
