"""A screen's outcome as the code of Brown-Mulry et al. (2025) assigns it, gaps included."""

import numpy as np
import pandas as pd

from mammokit.cohort.labels import timeline, verdict
from mammokit.cohort.labels.cancers import is_malignant
from mammokit.cohort.labels.history import NO_PATHOLOGY, History, is_graded
from mammokit.cohort.labels.settings import LabelSettings
from mammokit.cohort.labels.timeline import BOTH, LEFT, RIGHT, Integers, Mask, Timeline
from mammokit.cohort.labels.verdict import (
    BENIGN,
    CLEARED,
    DETECTED,
    EXCLUDED,
    INTERVAL,
    NEGATIVE,
    Rule,
    Verdict,
)
from mammokit.core.vocabulary import PATHOLOGIES

_OTHER = PATHOLOGIES.index("other")


def judge(history: History, settings: LabelSettings) -> Verdict:
    """Only exams' dates count. Pathology belongs to whichever exam's rows carry it."""
    exams, findings, size = history.exams, history.findings, len(history.exams)
    assessed = findings[findings["assessment"].notna()]
    results = _on_assessed_rows(history.procedures, findings, assessed)

    def rated(categories: str) -> Mask:
        return timeline.any_of(size, assessed.loc[is_graded(assessed["grade"], categories), "exam"])

    exams = exams.assign(
        row=np.arange(size),
        severity=timeline.least(size, results["exam"], results["severity"], NO_PATHOLOGY),
        suspicious=rated("456"),
        cleared=rated("123") & ~rated("456"),
    )
    is_mammogram = exams["modality"] == "mammography"
    is_diagnostic = is_mammogram & (exams["purpose"] == "diagnostic")
    is_ultrasound = exams["modality"] == "ultrasound"
    listed = timeline.any_of(size, assessed["exam"])
    day, recalled = exams["day"].to_numpy(), rated("0")
    end = day + np.where(recalled, settings.workup, settings.window)
    follow_up = _follow_up(exams, listed & is_diagnostic, listed & is_ultrasound, end)

    followed = pd.DataFrame({"at": np.arange(size), "exam": follow_up}).merge(results, on="exam")
    evidence = pd.concat([results.assign(at=results["exam"]), followed], ignore_index=True)
    severity = timeline.least(size, evidence["at"], evidence["severity"], NO_PATHOLOGY)
    side = exams["side"].to_numpy()[followed["at"]]
    is_same_side = (side == BOTH) | (followed["side"] & side > 0)
    missed = followed[is_malignant(followed) & is_same_side & ~recalled[followed["at"]]]
    found = evidence[is_malignant(evidence) & recalled[evidence["at"]]]
    any_exam = Timeline(exams[listed & (exams["is_screen"] | is_diagnostic | is_ultrasound)])
    seen_later = any_exam.has(exams["woman"], day + settings.window + 1, day + settings.confirm)
    cleared = recalled & np.append(exams["cleared"], False)[follow_up]

    def has(records: pd.DataFrame) -> Mask:
        return timeline.any_of(size, records["at"])

    rules = [
        *(Rule(holds, EXCLUDED, reason) for reason, holds in verdict.unlabelled(exams).items()),
        Rule(exams["grade"] < 0, EXCLUDED, verdict.NO_ASSESSMENT),
        Rule(rated("3456"), EXCLUDED, "BI-RADS 3 to 6 at screening"),
        Rule(has(found), DETECTED, "recalled, with cancer on its rows or its first follow-up's"),
        Rule(recalled & (severity < _OTHER), BENIGN, "recalled, with a benign biopsy"),
        Rule(recalled & (severity == _OTHER), EXCLUDED, verdict.OTHER_CANCER),
        Rule(cleared, CLEARED, "recalled, and the first follow-up was BI-RADS 1, 2 or 3"),
        Rule(recalled, EXCLUDED, verdict.UNRESOLVED),
        Rule(has(missed), INTERVAL, "negative, with cancer on the first follow-up"),
        Rule(seen_later, NEGATIVE, verdict.CONFIRMED),
        Rule(True, EXCLUDED, verdict.UNCONFIRMED),
    ]
    cancers = pd.concat([found, missed])
    return Verdict(rules, end, {DETECTED: found, INTERVAL: missed, BENIGN: evidence}, cancers)


def _on_assessed_rows(
    procedures: pd.DataFrame, findings: pd.DataFrame, assessed: pd.DataFrame
) -> pd.DataFrame:
    """The authors drop each row that has no assessment, and its pathology goes with it."""
    results = procedures[procedures["exam"].isin(assessed["exam"])]
    theirs, every, kept = (
        pd.MultiIndex.from_frame(each.loc[each["exam"].isin(results["exam"]), ["exam", "finding"]])
        for each in (results, findings, assessed)
    )
    return results[theirs.isin(kept) | ~theirs.isin(every)]


def _follow_up(exams: pd.DataFrame, diagnostic: Mask, ultrasound: Mask, end: Integers) -> Integers:
    """The earliest diagnostic mammogram, or the earliest ultrasound, or -1.

    The ultrasound counts if there is no mammogram, or if both have pathology and its own is worse.
    """
    first, second = _earliest(exams, diagnostic, end), _earliest(exams, ultrasound, end)
    severity = np.append(exams["severity"], NO_PATHOLOGY)
    is_worse = (severity[first] < NO_PATHOLOGY) & (severity[second] < severity[first])
    return np.where((first < 0) | is_worse, second, first)


def _earliest(exams: pd.DataFrame, candidates: Mask, end: Integers) -> Integers:
    # Between exams of one day the authors' row order decides; here the worst does.
    ranked = exams[candidates].sort_values(
        ["severity", "suspicious", "cleared", "id_order"], ascending=[True, False, False, True]
    )
    found = np.full(len(exams), -1)
    for side in (LEFT, RIGHT, BOTH):
        own = (exams["is_screen"] & (exams["side"] == side)).to_numpy()
        compatible = Timeline(ranked[ranked["side"] & side > 0])
        found[own] = compatible.earliest(
            "row", exams["woman"][own], exams["day"][own], end[own], -1
        )
    return found
