"""A cohort's clinical tables as numbers, which is what the rules work on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.labels import timeline
from mammokit.cohort.labels.cancers import find_cancers, is_malignant
from mammokit.cohort.labels.settings import LabelSettings
from mammokit.cohort.labels.timeline import (
    BOTH,
    BREASTS,
    NEVER,
    SIDE_BITS,
    UNKNOWN,
    Integers,
    Mask,
    Timeline,
)
from mammokit.cohort.records.matching import places
from mammokit.cohort.schema import conform
from mammokit.core.vocabulary import PATHOLOGIES

# A grade is a place in this order of BI-RADS categories, from least to most worrying.
GRADES, UNGRADED = "1230456", -1
# A severity is a place in PATHOLOGIES, so lower is worse.
NO_PATHOLOGY = len(PATHOLOGIES)


def is_graded(grades: pd.Series | Integers, categories: str) -> Mask:
    return np.isin(grades, [GRADES.index(category) for category in categories])


@dataclass(frozen=True)
class History:
    # One row for each of the cohort's, in its order: woman, id_order, day, is_screen, modality,
    # purpose, is_male, side, imaged, grade, grade_left, grade_right, and is_repeat.
    exams: pd.DataFrame
    findings: pd.DataFrame  # the cohort's, with exam, breasts and grade
    procedures: pd.DataFrame  # woman, exam, finding, day, is_dated, side, severity, subtype
    cancers: pd.DataFrame  # cancer, woman, day, last_day, side, severity, subtype
    women: pd.DataFrame  # left_on, had_cancer, has_undated_cancer


def read_history(cohort: Cohort, settings: LabelSettings) -> History:
    patients = cohort.tables["patients"].reindex(
        columns=["patient_id", "death", "moved_away", "earlier_cancer"]
    )
    ends = [timeline.days(pd.to_datetime(patients[name])) for name in ("death", "moved_away")]
    had_cancer = patients["earlier_cancer"].astype("boolean").fillna(False).to_numpy(bool)
    women = pd.DataFrame({"left_on": np.minimum(*ends), "had_cancer": had_cancer})

    def table(name: str) -> pd.DataFrame:
        rows = conform(name, cohort.tables.get(name))
        return rows.assign(woman=places(rows["patient_id"], patients["patient_id"]))

    stored = table("exams")
    exams = _exams(stored)
    findings = table("findings")
    findings = findings.assign(exam=places(findings["exam_id"], stored["exam_id"]))
    findings = findings[findings["exam"] >= 0].reset_index(drop=True)
    _grade(exams, findings)
    exams["is_repeat"] = _repeats(exams)
    procedures = _procedures(table("procedures"), stored["exam_id"], exams["day"])
    cancers = find_cancers(procedures, _diagnoses(table("diagnoses")), settings.same_cancer_days)
    women["has_undated_cancer"] = _has_undated_cancer(len(women), exams, procedures, cancers)
    return History(exams, findings, procedures, cancers, women)


def unrecorded_cancers(history: History, settings: LabelSettings) -> pd.DataFrame:
    """Exams that show a known cancer which no recent diagnosis explains."""
    known = history.exams[is_graded(history.exams["grade"], "6")]
    since = known["day"] - settings.same_cancer_days
    return known[~Timeline(history.cancers).has(known["woman"], since, known["day"])]


def _numbers(values: pd.Series, codes: dict[str, int], blank: int) -> Integers:
    return np.array([*codes.values(), blank])[places(values, pd.Series(list(codes)))]


def _exams(stored: pd.DataFrame) -> pd.DataFrame:
    names = ["purpose", "modality", "side", "sex"]
    text = stored.reindex(columns=names).astype("string").fillna("")
    exams = text[["purpose", "modality"]].astype("category")
    return exams.assign(
        woman=stored["woman"],
        id_order=stored["exam_id"].rank().to_numpy(np.int64),
        day=timeline.days(stored["date"]),
        is_screen=(exams["purpose"] == "screening") & exams["modality"].isin(["mammography", ""]),
        is_male=(text["sex"] == "male").to_numpy(bool),
        side=_numbers(text["side"], SIDE_BITS, BOTH),
    )


def _grade(exams: pd.DataFrame, findings: pd.DataFrame) -> None:
    """Each breast's worst category. An imaged breast that no finding mentions is BI-RADS 1."""
    at, size = findings["exam"].to_numpy(), len(exams)
    side = _numbers(findings["side"], SIDE_BITS, BOTH)
    findings["breasts"] = np.where(side == BOTH, exams["side"].to_numpy()[at], side)
    grades = {category: grade for grade, category in enumerate(GRADES)}
    findings["grade"] = _numbers(findings["assessment"], grades, UNGRADED)
    exams["grade"] = timeline.greatest(size, at, findings["grade"])
    exams["imaged"] = exams["side"]
    # A box drawn on an image is no part of the report.
    is_reported = (findings["grade"] >= 0) | findings["image_id"].isna()
    for suffix, breast in BREASTS.items():
        own = findings.loc[is_reported & (findings["breasts"] & breast > 0), ["exam", "grade"]]
        stated = timeline.greatest(size, own["exam"], own["grade"])
        exams["imaged"] |= breast * (stated >= 0)
        is_read = (exams["side"] & breast > 0) & (exams["grade"] >= 0)
        is_implied = is_read & ~timeline.any_of(size, own["exam"])
        exams[f"grade{suffix}"] = np.where(is_implied, GRADES.index("1"), stated)


def _repeats(exams: pd.DataFrame) -> Mask:
    """Of one day's screens of a breast, all but the one with the worst category."""
    screens = exams[exams["is_screen"] & (exams["day"] < NEVER)]
    twins = screens[screens.duplicated(["woman", "day"], keep=False)]
    twins = twins.sort_values(["grade", "imaged", "id_order"], ascending=[False, False, True])
    is_repeat = np.zeros(len(exams), bool)
    for breast in BREASTS.values():
        own = twins[twins["imaged"] & breast > 0]
        is_repeat[own.index[own.duplicated(["woman", "day"])]] = True
    return is_repeat


def _procedures(stored: pd.DataFrame, exam_ids: pd.Series, exam_days: pd.Series) -> pd.DataFrame:
    stored = stored[stored["pathology"].notna()]
    exam, day = places(stored["exam_id"], exam_ids), timeline.days(stored["date"])
    severities = {name: severity for severity, name in enumerate(PATHOLOGIES)}
    return stored[["woman", "finding", "subtype"]].assign(
        exam=exam,
        day=np.where(day < NEVER, day, np.append(exam_days, NEVER)[exam]),
        is_dated=day < NEVER,
        side=_numbers(stored["side"], SIDE_BITS, UNKNOWN),
        severity=_numbers(stored["pathology"], severities, NO_PATHOLOGY),
    )


def _has_undated_cancer(
    women: int, exams: pd.DataFrame, procedures: pd.DataFrame, cancers: pd.DataFrame
) -> Mask:
    """Whether an undated exam shows a cancer that none of her dated ones can be."""
    results = procedures.loc[is_malignant(procedures), ["woman", "day", "side"]]
    known = exams.loc[is_graded(exams["grade"], "6"), ["woman", "day"]].assign(side=UNKNOWN)
    signs = pd.concat([results, known])
    signs = signs[signs["day"] == NEVER]
    dated = timeline.any_side(women, cancers["woman"], cancers["side"].replace(UNKNOWN, BOTH))
    is_new = signs["side"].replace(UNKNOWN, BOTH) & dated[signs["woman"]] == 0
    return timeline.any_of(women, signs.loc[is_new, "woman"])


def _diagnoses(stored: pd.DataFrame) -> pd.DataFrame:
    kinds = stored["invasive"].map({True: "invasive", False: "in_situ"}).fillna("malignant")
    return stored[["woman", "subtype"]].assign(
        day=timeline.days(stored["date"]),
        side=_numbers(stored["side"], SIDE_BITS, UNKNOWN),
        severity=np.array([PATHOLOGIES.index(kind) for kind in kinds], np.int64),
    )
