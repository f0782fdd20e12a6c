"""Time from each screen to cancer or to the end of follow-up, per woman and per breast."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mammokit.cohort.labels import timeline, verdict
from mammokit.cohort.labels.history import History, is_graded, unrecorded_cancers
from mammokit.cohort.labels.settings import DAYS_IN_YEAR, LabelSettings
from mammokit.cohort.labels.timeline import BREASTS, NEVER, UNKNOWN, Integers
from mammokit.core.choices import first_text


def time_columns(history: History, settings: LabelSettings) -> pd.DataFrame:
    exams, cancers = history.exams, history.cancers
    woman, day = exams["woman"].to_numpy(), exams["day"].to_numpy()

    def first(records: pd.DataFrame) -> Integers:
        return timeline.least(len(history.women), records["woman"], records["day"])[woman]

    end = _end_of_follow_up(history, settings)[woman]
    # The papers count a cancer however long after her last exam it came.
    latest = end if settings.follow_up == "one-rule" else np.full(len(exams), NEVER - 1)
    diagnosis, known = first(cancers), first(exams[is_graded(exams["grade"], "6")])
    had_cancer = history.women["had_cancer"].to_numpy()[woman] | (diagnosis < day) | (known <= day)
    reasons = verdict.unlabelled(exams) | {
        verdict.REPEAT: exams["is_repeat"],
        "earlier breast cancer": had_cancer,
        verdict.UNDATED: history.women["has_undated_cancer"].to_numpy()[woman],
        "after the end of follow-up": day > latest,
        verdict.UNRECORDED: (first(unrecorded_cancers(history, settings)) <= latest)
        & (diagnosis > latest),
    }
    labels = pd.DataFrame({"time_reason": first_text(reasons, exams.index)})
    eligible = labels["time_reason"].isna().to_numpy()

    def add(suffix: str, diagnosed: Integers, is_known: timeline.Mask) -> None:
        event = diagnosed <= latest
        labels[f"event{suffix}"] = pd.Series(event, dtype="Int64").where(is_known)
        years = (np.where(event, diagnosed, end) - day) / DAYS_IN_YEAR
        labels[f"time_years{suffix}"] = np.where(is_known, years, np.nan)

    add("", diagnosis, eligible)
    unplaced = first(cancers[cancers["side"] == UNKNOWN])
    for suffix, breast in BREASTS.items():
        own = first(cancers[cancers["side"] == breast])
        in_doubt = (unplaced <= latest) & (unplaced < own)
        add(suffix, own, eligible & (exams["imaged"].to_numpy() & breast > 0) & ~in_doubt)
    labels["follow_up_end"] = timeline.dates(np.where(eligible, end, NEVER))
    return labels


def _end_of_follow_up(history: History, settings: LabelSettings) -> NDArray[np.float64]:
    """For each woman, by a rule that does not ask whether she had cancer."""
    dated, women = history.exams[history.exams["day"] < NEVER], history.women
    if settings.follow_up == "last-exam":
        return timeline.greatest(len(women), dated["woman"], dated["day"]).astype(np.float64)
    end = np.full(len(women), float(timeline.day(settings.registry_complete)))
    if not settings.registry_complete:
        screens = dated[dated["is_screen"]]
        last_screen = timeline.greatest(len(women), screens["woman"], screens["day"])
        end = np.minimum(last_screen + settings.round_days, timeline.day(settings.data_end))
    return np.minimum(end, women["left_on"].to_numpy())
