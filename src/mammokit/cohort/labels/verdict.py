"""What a set of rules decides, and how that becomes label columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from mammokit.cohort.labels import timeline
from mammokit.cohort.labels.cancers import worst
from mammokit.cohort.labels.timeline import BREASTS, NEVER, UNKNOWN, Integers
from mammokit.core.choices import Test, first_that_holds, texts
from mammokit.core.vocabulary import OUTCOMES, PATHOLOGIES

NEGATIVE, CLEARED, BENIGN, DETECTED, INTERVAL, EXCLUDED = OUTCOMES
NO_ASSESSMENT, OTHER_CANCER = "no BI-RADS assessment", "a cancer other than breast cancer"
REPEAT = "another screen of this breast on the same day"
UNDATED = "a cancer with no date, on an exam with none"
UNRECORDED = "BI-RADS 6 on a later exam, with no record of the cancer's diagnosis"
UNRESOLVED = "recalled, with no conclusive work-up"
UNCONFIRMED = "negative screen with no follow-up"
CONFIRMED = "not recalled, and confirmed by a later exam"


class Rule(NamedTuple):
    holds: Test
    outcome: str
    says: str


@dataclass(frozen=True)
class Verdict:
    rules: Sequence[Rule]  # the first that holds decides
    window_end: Integers
    # The pathology behind each outcome: at (the exam), side, severity and subtype.
    evidence: dict[str, pd.DataFrame]
    cancers: pd.DataFrame  # at and side, for every cancer that counts for an exam


def unlabelled(exams: pd.DataFrame) -> dict[str, Test]:
    """The exams that get no label under any rules, by reason."""
    return {
        "purpose of the exam unknown": exams["purpose"] == "",
        "not a screening mammogram": ~exams["is_screen"],
        "no exam date": exams["day"] == NEVER,
        "male patient": exams["is_male"],
    }


def outcome_columns(verdict: Verdict, exams: pd.DataFrame) -> pd.DataFrame:
    size, rules = len(exams), verdict.rules
    at = first_that_holds([rule.holds for rule in rules], size)
    labels = pd.DataFrame({"outcome": texts([rule.outcome for rule in rules], at)})
    labels["rule"] = texts([rule.says for rule in rules], at)
    outcome = np.array([OUTCOMES.index(rule.outcome) for rule in rules])[at]
    is_out = outcome == OUTCOMES.index(EXCLUDED)
    has_cancer = np.isin(outcome, [OUTCOMES.index(DETECTED), OUTCOMES.index(INTERVAL)])
    labels["reason"] = labels["rule"].where(is_out)
    labels["cancer"] = pd.Series(has_cancer, dtype="Int64").mask(is_out)

    cancers = verdict.cancers[has_cancer[verdict.cancers["at"]]]
    unplaced = timeline.any_of(size, cancers.loc[cancers["side"] == UNKNOWN, "at"])
    for suffix, breast in BREASTS.items():
        there = timeline.any_of(size, cancers.loc[cancers["side"] & breast > 0, "at"])
        unknown = is_out | (exams["imaged"] & breast == 0) | (unplaced & ~there)
        labels[f"cancer{suffix}"] = pd.Series(there, dtype="Int64").mask(unknown)

    decisive = [
        records.loc[outcome[records["at"]] == OUTCOMES.index(name), ["at", "severity", "subtype"]]
        for name, records in verdict.evidence.items()
    ]
    pathology = worst(pd.concat(decisive, ignore_index=True), "at").reindex(labels.index)
    labels["pathology"] = texts(PATHOLOGIES, pathology["severity"].fillna(-1).to_numpy(np.int64))
    labels["subtype"] = pathology["subtype"].astype("string")
    labels["window_end"] = timeline.dates(np.where(exams["is_screen"], verdict.window_end, NEVER))
    return labels
