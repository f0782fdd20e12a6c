"""The records and the rule behind one exam's label."""

import pandas as pd

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.labels.flow import describe_origin
from mammokit.cohort.schema import BREASTS, conform
from mammokit.core.errors import MammokitError
from mammokit.core.vocabulary import DESCRIPTORS

_SIDES = {"L": "left", "R": "right", "B": "both sides"}


def explain(cohort: Cohort, exam: str) -> str:
    """`exam` is an exam id or an accession number."""
    exams = cohort.exams
    found = exams[exams["exam_id"] == exam]
    found = found if len(found) else exams[(exams["accession"] == exam).fillna(False)]
    if len(found) != 1:
        choices = f" Choose from: {', '.join(found['exam_id'][:10])}." if len(found) else ""
        raise MammokitError(f"No single exam of {cohort.name} has the id {exam!r}.{choices}")
    row, labels = found.iloc[0], cohort.table("labels")
    label = labels[labels["exam_id"] == row["exam_id"]].iloc[0]
    lines = [f"Exam {row['exam_id']} of woman {row['patient_id']}", *_verdict(label), ""]
    lines += [*describe_origin(labels), ""]
    lines.append("Her records, with days from this exam. * marks those in its window.")
    for date, text in _records(cohort.of_women([row["patient_id"]])):
        inside = row["date"] <= date <= label.get("window_end", pd.NaT)
        offset = (date - row["date"]).days
        when = "no date" if pd.isna(date) else f"{date:%Y-%m-%d}"
        lines.append(
            f"{'*' if inside else ' '} {when:<10} {'' if pd.isna(offset) else offset:>6}  {text}"
        )
    return "\n".join(lines)


def _words(*parts: object) -> str:
    return ", ".join(part for part in parts if isinstance(part, str) and part)


def _day(prefix: str, date: pd.Timestamp | None) -> str:
    return "" if pd.isna(date) else f"{prefix} {date:%Y-%m-%d}"


def _verdict(label: pd.Series) -> list[str]:
    flag = "" if pd.isna(label["cancer"]) else f"cancer = {label['cancer']}"
    outcome = _words(label["outcome"], label.get("pathology"), label.get("subtype")) or flag
    lines = [f"Outcome: {outcome or 'unknown'}"]
    if rule := _words(
        label.get("rule", label["reason"]),
    ):
        lines.append(f"Rule: {rule}")
    lines += filter(None, [_day("Its window ends on", label.get("window_end"))])
    if pd.isna(label["event"]):
        return [*lines, f"Time to cancer: {_words('none', label['time_reason'])}"]
    for suffix, whose in {
        "": "Time to cancer",
        **{s: f"  {_SIDES[b]} breast" for s, b in BREASTS.items()},
    }.items():
        event, years = label[f"event{suffix}"], label[f"time_years{suffix}"]
        said = (
            "unknown"
            if pd.isna(event)
            else f"{'cancer' if event else 'censored'} at {years:.2f} years"
        )
        lines.append(f"{whose}: {said}")
    return [*lines, *filter(None, [_day("Follow-up ends on", label.get("follow_up_end"))])]


def _records(woman: Cohort) -> list[tuple[pd.Timestamp, str]]:
    findings, procedures, diagnoses = (
        conform(name, woman.tables.get(name)) for name in ("findings", "procedures", "diagnoses")
    )
    records = []
    for _, exam in woman.exams.iterrows():
        own = findings[(findings["exam_id"] == exam["exam_id"]) & findings["assessment"].notna()]
        read = "; ".join(
            _words(
                f"{_SIDES.get(each['side'], 'both sides')} BI-RADS {each['assessment']}",
                *each[list(DESCRIPTORS)],
            )
            for _, each in own.iterrows()
        )
        what = _words(exam.get("purpose"), exam.get("modality"), _SIDES.get(exam.get("side")))
        records.append(
            (
                exam["date"],
                f"exam {exam['exam_id']} ({what or 'no details'}){': ' * bool(read)}{read}",
            )
        )
    for _, each in procedures.iterrows():
        carrier = "" if pd.isna(each["exam_id"]) else f"recorded on exam {each['exam_id']}"
        result = _words(
            _SIDES.get(each["side"], "side unknown"), each["pathology"], each["subtype"], carrier
        )
        records.append((each["date"], f"{_words(each['type']) or 'procedure'}: {result}"))
    for _, each in diagnoses.iterrows():
        kind = "" if pd.isna(each["invasive"]) else "invasive" if each["invasive"] else "in situ"
        result = _words(_SIDES.get(each["side"], "side unknown"), kind, each["subtype"])
        records.append((each["date"], f"registered cancer: {result}"))
    patient = woman.tables["patients"].iloc[0]
    for column, event in (("death", "died"), ("moved_away", "moved away")):
        if pd.notna(patient.get(column)):
            records.append((patient[column], event))
    if pd.notna(patient.get("earlier_cancer")) and patient["earlier_cancer"]:
        records.append((pd.NaT, "had breast cancer before her first exam"))
    return sorted(records, key=lambda each: pd.Timestamp.max if pd.isna(each[0]) else each[0])
