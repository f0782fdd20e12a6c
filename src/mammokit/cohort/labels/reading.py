"""What the radiologist said at each screen: the recall, and the findings behind it."""

import numpy as np
import pandas as pd

from mammokit.cohort.labels import timeline
from mammokit.cohort.labels.history import GRADES, History, is_graded
from mammokit.cohort.labels.settings import LabelSettings
from mammokit.cohort.labels.timeline import BREASTS, Integers
from mammokit.cohort.schema import listed
from mammokit.core.choices import texts
from mammokit.core.vocabulary import DESCRIPTORS, FINDING_TYPES


def recalled_breasts(history: History, settings: LabelSettings) -> Integers:
    exams = history.exams
    breasts = [
        breast * is_graded(exams[f"grade{suffix}"], settings.recalls)
        for suffix, breast in BREASTS.items()
    ]
    return np.where(exams["is_screen"], sum(breasts), 0)


def reading_columns(history: History, settings: LabelSettings) -> pd.DataFrame:
    exams, findings, size = history.exams, history.findings, len(history.exams)
    recalled = recalled_breasts(history, settings)
    is_read = exams["is_screen"] & (exams["grade"] >= 0)
    labels = pd.DataFrame({"recalled": pd.Series(recalled > 0, dtype="Int64").where(is_read)})
    for suffix, breast in BREASTS.items():
        own = pd.Series(recalled & breast > 0, dtype="Int64")
        labels[f"recalled{suffix}"] = own.where(is_read & (exams["imaged"] & breast > 0))
    labels["assessment"] = texts(list(GRADES), exams["grade"].to_numpy())

    # A recall is described by the findings that caused it. BI-RADS 1 describes nothing.
    counts = np.where(
        recalled[findings["exam"]] > 0,
        is_graded(findings["grade"], settings.recalls),
        findings["grade"] > 0,
    )
    shown = findings[counts & is_read.to_numpy()[findings["exam"]]]
    for kind in FINDING_TYPES:
        there = timeline.any_of(size, shown.loc[shown[kind].fillna(False), "exam"])
        labels[kind] = pd.Series(there, dtype="Int64").where(is_read & findings[kind].notna().any())
    for name in DESCRIPTORS:
        labels[name] = listed(shown[name].set_axis(shown["exam"]))
    return labels
