"""The records and the rule behind one exam's label."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.labels.flow import describe_origin
from mammokit.cohort.schema import BREASTS, conform
from mammokit.core.errors import MammokitError
from mammokit.core.vocabulary import DESCRIPTORS

_SIDES = {"L": "left", "R": "right", "B": "both sides"}
_INVASIVENESS = {True: "invasive", False: "in situ"}


class _Record(NamedTuple):
    date: pd.Timestamp
    text: str


def explain(cohort: Cohort, exam_id: str) -> str:
    """An accession number will do for `exam_id`."""
    exam, labels = _find_exam(cohort, exam_id), cohort.table("labels")
    label = labels[labels["exam_id"] == exam["exam_id"]].iloc[0].dropna()
    her = cohort.of_women([exam["patient_id"]])
    records = [*_exams(her), *_procedures(her), *_diagnoses(her), *_life(her)]
    records.sort(key=lambda record: pd.Timestamp.max if pd.isna(record.date) else record.date)
    lines = [
        f"Exam {exam['exam_id']} of woman {exam['patient_id']}",
        *_outcome(label),
        *_times(label),
        "",
        *describe_origin(labels),
        "",
        "Her records, with days from this exam. * marks those in its window.",
        *(_line(record, exam["date"], label.get("window_end", pd.NaT)) for record in records),
    ]
    return "\n".join(lines)


def _find_exam(cohort: Cohort, exam_id: str) -> pd.Series:
    exams = cohort.exams
    found = exams[exams["exam_id"] == exam_id]
    if found.empty:
        found = exams[exams["accession"].isin([exam_id])]
    if found.empty:
        raise MammokitError(f"No exam of {cohort.name} has the id {exam_id!r}.")
    if len(found) > 1:
        choices = ", ".join(found["exam_id"][:10])
        raise MammokitError(
            f"Several exams have the accession {exam_id!r}. Choose from: {choices}."
        )
    return found.iloc[0]


def _outcome(label: pd.Series) -> Iterator[str]:
    flag = f"cancer = {label['cancer']}" if "cancer" in label else "unknown"
    outcome = _words(label.get("outcome", flag), label.get("pathology"), label.get("subtype"))
    yield f"Outcome: {outcome}"
    if rule := label.get("rule", label.get("reason")):
        yield f"Rule: {rule}"
    if "window_end" in label:
        yield f"Its window ends on {label['window_end']:%Y-%m-%d}"


def _times(label: pd.Series) -> Iterator[str]:
    def time(suffix: str) -> str:
        if f"event{suffix}" not in label:
            return "unknown"
        ending = "cancer" if label[f"event{suffix}"] else "censored"
        return f"{ending} at {label[f'time_years{suffix}']:.2f} years"

    if "event" not in label:
        yield f"Time to cancer: {_words('none', label.get('time_reason'))}"
        return
    yield f"Time to cancer: {time('')}"
    for suffix, side in BREASTS.items():
        yield f"  {_SIDES[side]} breast: {time(suffix)}"
    if "follow_up_end" in label:
        yield f"Follow-up ends on {label['follow_up_end']:%Y-%m-%d}"


def _line(record: _Record, start: pd.Timestamp, end: pd.Timestamp) -> str:
    mark = "*" if start <= record.date <= end else " "
    when = "no date" if pd.isna(record.date) else f"{record.date:%Y-%m-%d}"
    days = (record.date - start).days
    return f"{mark} {when:<10} {'' if pd.isna(days) else days:>6}  {record.text}"


def _exams(her: Cohort) -> Iterator[_Record]:
    findings = [each for each in _rows(her, "findings") if "assessment" in each]
    for exam in _rows(her, "exams"):
        kind = _words(exam.get("purpose"), exam.get("modality"), _SIDES.get(exam.get("side")))
        title = f"exam {exam['exam_id']} ({kind or 'no details'})"
        report = "; ".join(
            _finding(each) for each in findings if each["exam_id"] == exam["exam_id"]
        )
        yield _Record(exam.get("date", pd.NaT), f"{title}: {report}" if report else title)


def _finding(finding: pd.Series) -> str:
    # B also stands for a blank, which on a one-sided exam means that side alone.
    side = {"L": "left ", "R": "right "}.get(finding.get("side"), "")
    return _words(f"{side}BI-RADS {finding['assessment']}", *map(finding.get, DESCRIPTORS))


def _procedures(her: Cohort) -> Iterator[_Record]:
    for row in _rows(her, "procedures"):
        carrier = f"recorded on exam {row['exam_id']}" if "exam_id" in row else None
        result = _words(_side(row), row.get("pathology", "no result"), row.get("subtype"), carrier)
        yield _Record(row.get("date", pd.NaT), f"{row.get('type', 'procedure')}: {result}")


def _diagnoses(her: Cohort) -> Iterator[_Record]:
    for row in _rows(her, "diagnoses"):
        result = _words(_side(row), _INVASIVENESS.get(row.get("invasive")), row.get("subtype"))
        yield _Record(row.get("date", pd.NaT), f"registered cancer: {result}")


def _life(her: Cohort) -> Iterator[_Record]:
    (patient,) = _rows(her, "patients")
    for column, text in {"death": "died", "moved_away": "moved away"}.items():
        if column in patient:
            yield _Record(patient[column], text)
    if patient.get("earlier_cancer"):
        yield _Record(pd.NaT, "had breast cancer before her first exam")


def _rows(her: Cohort, table: str) -> list[pd.Series]:
    """Without their blank cells."""
    return [row.dropna() for _, row in conform(table, her.tables.get(table)).iterrows()]


def _side(row: pd.Series) -> str:
    return _SIDES.get(row.get("side"), "side unknown")


def _words(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))
