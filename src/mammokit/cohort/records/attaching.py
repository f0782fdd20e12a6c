"""Giving each finding, procedure and diagnosis its exam or its woman."""

from dataclasses import replace

import pandas as pd

from mammokit.cohort.records import matching
from mammokit.core.columns import Table
from mammokit.core.vocabulary import BOTH, CANCERS, FINDING_TYPES

_NO_WOMAN = "names a woman with no exam"
# The rows with their ids resolved, the ids as written, and why any row belongs nowhere.
Attached = tuple[pd.DataFrame, pd.Series, pd.Series]


def of_woman(rows: Table, exams: pd.DataFrame) -> Attached:
    ids = rows.frame["patient_id"]
    matching.check_spelling(rows, "patient_id", exams["patient_id"], "the exams")
    is_stranger = matching.places(ids, exams["patient_id"]) < 0
    return rows.frame, ids, pd.Series(index=ids.index, dtype="string").mask(is_stranger, _NO_WOMAN)


def _of_exam(rows: Table, exams: pd.DataFrame) -> Attached:
    at, reason = matching.find_exams(rows, exams)
    found = exams[["patient_id", "exam_id"]].reindex(at).set_axis(at.index)
    ids = rows.frame.filter(["accession", "exam_id"]).iloc[:, 0]
    return rows.frame.drop(columns="accession", errors="ignore").assign(**found), ids, reason


def _findings(rows: Table, exams: pd.DataFrame) -> Attached:
    frame, ids, reason = _of_exam(rows, exams)
    frame["side"] = frame["side"].fillna(BOTH) if "side" in frame else BOTH
    for kind, descriptors in FINDING_TYPES.items():
        # Fat alone does not make a mass: an oil cyst has it too.
        described = frame.filter(descriptors).replace("fat-containing", pd.NA).notna().any(axis=1)
        if kind in frame or frame.columns.isin(descriptors).any():
            frame[kind] = described | (frame[kind].fillna(False) if kind in frame else False)
    return frame, ids, reason


def _procedures(rows: Table, exams: pd.DataFrame) -> Attached:
    frame = rows.frame.reindex(columns=rows.frame.columns.union(["date", "subtype"], sort=False))
    frame = frame.astype({"date": "datetime64[ns]", "subtype": "string"})
    # One operation can find cancers of several kinds. The worst one's subtype counts.
    for kind in CANCERS:
        if f"{kind}_subtype" in frame:
            subtype = frame.pop(f"{kind}_subtype")
            pathology = frame["pathology"].mask(frame["pathology"].isna() & subtype.notna(), kind)
            frame["subtype"] = frame["subtype"].fillna(subtype[pathology.isin([kind])])
            frame["pathology"] = pathology
    rows = replace(rows, frame=frame).where(frame["pathology"].notna() | frame["date"].notna())
    if not rows.frame.columns.isin(["accession", "exam_id"]).any():
        rows.refuse(rows.frame["date"].isna(), "date", "A procedure needs its date.")
        return of_woman(rows, exams)
    frame, ids, reason = _of_exam(rows, exams)
    if "patient_id" in rows.frame:  # A biopsy may have an accession number of its own.
        _, woman, no_woman = of_woman(rows, exams)
        alone = reason.notna() & no_woman.isna()
        rows.refuse(alone & frame["date"].isna(), "date", "With no known exam, it needs a date.")
        frame["patient_id"], reason = frame["patient_id"].fillna(woman), reason.mask(alone)
    return frame, ids, reason


def _diagnoses(rows: Table, exams: pd.DataFrame) -> Attached:
    described = rows.frame.drop(columns="patient_id").notna().any(axis=1)
    rows = rows.where(described)  # An extract may list every woman, with or without cancer.
    rows.refuse(rows.frame["date"].isna(), "date", "A diagnosis needs its date.")
    return of_woman(rows, exams)


ATTACH = {"findings": _findings, "procedures": _procedures, "diagnoses": _diagnoses}
