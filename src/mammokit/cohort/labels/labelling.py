"""The `labels` table, from a cohort's clinical tables and a set of rules."""

import numpy as np
import pandas as pd

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.labels import brown_mulry, outcomes
from mammokit.cohort.labels.follow_up import time_columns
from mammokit.cohort.labels.history import History, read_history
from mammokit.cohort.labels.reading import reading_columns
from mammokit.cohort.labels.settings import DAYS_IN_YEAR, LabelSettings
from mammokit.cohort.labels.timeline import NEVER
from mammokit.cohort.labels.verdict import outcome_columns
from mammokit.cohort.schema import conform
from mammokit.core.errors import MammokitError

_JUDGES = {"default": outcomes.judge, "brown-mulry": brown_mulry.judge}
# Gaps between screens, in months, that a yearly programme's median does not pass.
_YEARLY = (8, 18)


def has_records(cohort: Cohort) -> bool:
    return "purpose" in cohort.exams and not (
        cohort.is_current("labels") and "settings" not in cohort.tables["labels"].attrs
    )


def label_cohort(cohort: Cohort, settings: LabelSettings) -> Cohort:
    if not has_records(cohort):
        return _with_own_labels(cohort, settings)
    if not cohort.tables.keys() & {"procedures", "diagnoses"}:
        raise MammokitError(
            f"{cohort.name} has neither pathology nor registry records, so no cancer could be "
            "found. Add `procedures` or `diagnoses` to its mapping file, and import it again."
        )
    stated = settings.model_dump(exclude_none=True)
    resolved = LabelSettings.parse(cohort.coverage.model_dump() | stated, cohort.name)
    if resolved.registry_complete and "diagnoses" not in cohort.tables:
        raise MammokitError(f"registry_complete needs a registry, and {cohort.name} has none.")
    history = read_history(cohort, resolved)
    if settings.round_months is None:
        _check_round(history)
    parts = [
        cohort.exams[["patient_id", "exam_id"]].reset_index(drop=True),
        outcome_columns(_JUDGES[settings.rules](history, resolved), history.exams),
        reading_columns(history, resolved),
        time_columns(history, resolved),
    ]
    labels = conform("labels", pd.concat(parts, axis=1))
    labels.attrs = {"settings": resolved.model_dump(mode="json"), "records": cohort.records}
    return cohort.with_table("labels", labels)


def _with_own_labels(cohort: Cohort, settings: LabelSettings) -> Cohort:
    if not cohort.is_current("labels") or "settings" in cohort.tables["labels"].attrs:
        raise MammokitError(
            f"{cohort.name} has no clinical records to label. Import them with "
            "`mammokit import tables MAPPING --images COHORT`."
        )
    if settings != LabelSettings():
        raise MammokitError(
            f"The labels of {cohort.name} came with its dataset, which has no dated records "
            "for other rules or settings to work on."
        )
    cohort.tables["labels"].attrs["notes"] = list(cohort.notes)
    return cohort


def _check_round(history: History) -> None:
    """Stop where a sign test shows that the median gap between screens is not about a year."""
    exams = history.exams
    screens = exams.loc[exams["is_screen"] & (exams["day"] < NEVER), ["woman", "day"]]
    steps = screens.drop_duplicates().sort_values(["woman", "day"]).diff()
    months = steps.loc[steps["woman"] == 0, "day"] * 12 / DAYS_IN_YEAR
    outside = max((months < _YEARLY[0]).sum(), (months > _YEARLY[1]).sum())
    if outside > len(months) / 2 + np.sqrt(len(months)):
        median = months.median()
        nearest = 12 * round(median / 12) if median > 12 else max(1, round(median))
        raise MammokitError(
            f"The median gap between a woman's screens is {median:.0f} months, and labels assume "
            f"12. Say how long the programme's round is, as in --round-months {nearest}."
        )
