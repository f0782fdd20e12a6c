"""Women's clinical records, by day number, written out as a hospital's tables."""

import csv
import random
from dataclasses import dataclass, field
from datetime import date, timedelta

import pandas as pd
import yaml

from mammokit import api

DAY_0 = date(2012, 1, 1)


@dataclass
class Exam:
    day: int | None
    findings: list  # of (side, category)
    purpose: str | None = "screening"
    modality: str = "mammography"
    side: str = "B"
    results: list = field(default_factory=list)  # those that its rows carry
    id: str = ""


@dataclass
class Result:
    day: int | None
    side: str | None
    pathology: str
    subtype: str | None = None
    is_registry: bool = False


@dataclass
class Woman:
    exams: list
    results: list = field(default_factory=list)  # those that no exam carries
    death: int | None = None
    moved_away: int | None = None
    earlier_cancer: bool = False
    sex: str = "female"


def woman(*records, **facts):
    exams = [record for record in records if isinstance(record, Exam)]
    return Woman(exams, [record for record in records if isinstance(record, Result)], **facts)


def screen(day, findings="B1", *results, **more):
    """`findings` as in "L0 R2"."""
    return Exam(day, [tuple(each) for each in findings.split()], results=list(results), **more)


def workup(day, findings, *results, **more):
    return screen(day, findings, *results, **{"purpose": "diagnostic"} | more)


def ultrasound(day, findings, *results, **more):
    return workup(day, findings, *results, modality="ultrasound", **more)


def biopsy(day, side, pathology="invasive", subtype=None):
    return Result(day, side, pathology, subtype)


def registry(day, side, pathology="invasive", subtype=None):
    return Result(day, side, pathology, subtype, is_registry=True)


def on(day):
    return None if day is None else str(DAY_0 + timedelta(day))


_HEADERS = {
    "exams": "patient_id accession date purpose modality side",
    "findings": "accession side assessment",
    "procedures": "patient_id accession date side pathology subtype",
    "diagnoses": "patient_id date side invasive subtype",
    "patients": "patient_id death moved_away earlier_cancer sex",
}


def _rows(name, her):
    def carried(exam_id, results):
        for each in results:
            if each.is_registry:
                invasive = {"invasive": 1, "in_situ": 0, "malignant": None}[each.pathology]
                yield "diagnoses", (name, on(each.day), each.side, invasive, each.subtype)
            else:
                found = (on(each.day), each.side, each.pathology, each.subtype)
                yield "procedures", (name, exam_id, *found)

    yield "patients", (name, on(her.death), on(her.moved_away), int(her.earlier_cancer), her.sex)
    yield from carried(None, her.results)
    for number, exam in enumerate(her.exams):
        exam.id = f"{name}-{number}"
        yield "exams", (name, exam.id, on(exam.day), exam.purpose, exam.modality, exam.side)
        yield from (("findings", (exam.id, *finding)) for finding in exam.findings)
        yield from carried(exam.id, exam.results)


def import_women(folder, women, shuffle=None):
    """A cohort of `women`, by name, with no known end. Exams get the ids NAME-0, NAME-1..."""
    folder.mkdir(exist_ok=True)
    tables, mapping = {}, {"data_end": "unknown"}
    for name, her in women.items():
        for table, row in _rows(name, her):
            tables.setdefault(table, []).append(row)
    for table, rows in tables.items():
        if shuffle is not None:
            random.Random(shuffle).shuffle(rows)
        header = _HEADERS[table].split()
        with (folder / f"{table}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        mapping[table] = {"file": f"{table}.csv", "columns": {name: name for name in header}}
    if "diagnoses" in tables:
        mapping["registry_complete"] = "unknown"
    (folder / "mapping.yaml").write_text(yaml.safe_dump(mapping))
    return api.import_dataset("tables", folder / "mapping.yaml", out=folder / "cohort")


def label(cohort, round_months=12, **settings):
    """Each exam's label as plain values, by its id. Dates go in and come out as day numbers."""
    for name in {"data_end", "registry_complete"} & set(settings):
        settings[name] = on(settings[name])
    labels = api.label(cohort, round_months=round_months, settings=settings).set_index("exam_id")
    for name in ("window_end", "follow_up_end"):
        labels[name] = (labels[name] - pd.Timestamp(DAY_0)).dt.days
    for suffix in ("", "_left", "_right"):
        labels[f"days{suffix}"] = (labels.pop(f"time_years{suffix}") * 365.25).round(2)
    return labels.astype(object).where(labels.notna(), None).to_dict("index")
