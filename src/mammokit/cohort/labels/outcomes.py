"""The default rules for a screen's outcome."""

import numpy as np
import pandas as pd

from mammokit.cohort.labels import timeline, verdict
from mammokit.cohort.labels.history import History, is_graded, unrecorded_cancers
from mammokit.cohort.labels.reading import recalled_breasts
from mammokit.cohort.labels.settings import LabelSettings
from mammokit.cohort.labels.timeline import BREASTS, NEVER, UNKNOWN, Integers, Mask, Timeline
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
from mammokit.core import vocabulary


def judge(history: History, settings: LabelSettings) -> Verdict:
    exams, size = history.exams, len(history.exams)
    woman, day = exams["woman"].to_numpy(), exams["day"].to_numpy()
    screens = Timeline(exams.loc[exams["is_screen"], ["woman", "day"]])
    next_screen = screens.earliest("day", woman, day + 1, NEVER, 2 * NEVER)
    # A cancer found on the day of her next screen is that screen's.
    end = np.minimum(day + settings.window, next_screen - 1)
    last = np.where(exams["is_screen"] & ~exams["is_repeat"], end, -1)
    recalled = recalled_breasts(history, settings)

    cancers = Timeline(history.cancers).during(woman, day, last)
    seen = _once_each(_in_breasts(cancers, exams["imaged"].to_numpy()), exams, recalled)
    detected = _in_breasts(seen, recalled)
    results = Timeline(history.procedures).during(woman, day, last)
    kind = np.array(vocabulary.PATHOLOGIES)[results["severity"]]
    benign = _in_breasts(results[np.isin(kind, vocabulary.BENIGN)], recalled)
    cleared, suspicious = _work_ups(exams, recalled, np.minimum(last, day + settings.workup))

    registry_end = timeline.day(settings.registry_complete)
    data_end = min(registry_end, timeline.day(settings.data_end))
    # The whole window, even if she came back early: coming back depends on the outcome.
    runs_past_end = day + settings.window > data_end
    in_registry = (registry_end < NEVER) & (end <= history.women["left_on"].to_numpy()[woman])
    any_exam = Timeline(exams[["woman", "day"]])
    seen_later = any_exam.has(woman, day + settings.window + 1, day + settings.confirm)
    unrecorded = Timeline(unrecorded_cancers(history, settings)).has(woman, day, last)
    is_recalled = recalled > 0
    is_unwanted_3 = is_graded(exams["grade"], "3") & (settings.birads_3 == "exclude")

    def has(records: pd.DataFrame) -> Mask:
        return timeline.any_of(size, records["at"])

    rules = [
        *(Rule(holds, EXCLUDED, reason) for reason, holds in verdict.unlabelled(exams).items()),
        Rule(exams["is_repeat"], EXCLUDED, verdict.REPEAT),
        Rule(runs_past_end, EXCLUDED, "its window runs past the end of the data"),
        Rule(exams["grade"] < 0, EXCLUDED, verdict.NO_ASSESSMENT),
        Rule(is_graded(exams["grade"], "6"), EXCLUDED, "known cancer (BI-RADS 6)"),
        Rule(_is_under_treatment(history, settings), EXCLUDED, "cancer diagnosed shortly before"),
        Rule(history.women["has_undated_cancer"].to_numpy()[woman], EXCLUDED, verdict.UNDATED),
        Rule(is_unwanted_3, EXCLUDED, "BI-RADS 3 at screening"),
        Rule(has(detected), DETECTED, "cancer in a recalled breast, within the window"),
        Rule(has(seen), INTERVAL, "cancer within the window, in a breast that was not recalled"),
        Rule(has(cancers), EXCLUDED, "cancer in the breast that this screen did not image"),
        Rule(unrecorded, EXCLUDED, verdict.UNRECORDED),
        Rule(has(results[kind == "other"]), EXCLUDED, verdict.OTHER_CANCER),
        Rule(has(benign), BENIGN, "recalled, and no biopsy within the window found cancer"),
        Rule(cleared, CLEARED, "recalled, and the last work-up was BI-RADS 1, 2 or 3"),
        Rule(is_recalled & in_registry, CLEARED, "recalled, and the registry has no cancer"),
        Rule(suspicious, EXCLUDED, "suspicious work-up with no pathology"),
        Rule(is_recalled, EXCLUDED, verdict.UNRESOLVED),
        Rule(next_screen < NEVER, NEGATIVE, "not recalled, and no cancer before her next screen"),
        Rule(seen_later, NEGATIVE, verdict.CONFIRMED),
        Rule(in_registry, NEGATIVE, "not recalled, and the registry has no cancer"),
        Rule(True, EXCLUDED, verdict.UNCONFIRMED),
    ]
    return Verdict(rules, end, {DETECTED: detected, INTERVAL: seen, BENIGN: benign}, seen)


def _in_breasts(records: pd.DataFrame, breasts: Integers) -> pd.DataFrame:
    """A record with no side may be of any breast."""
    wanted = breasts[records["at"]]
    return records[(records["side"] & wanted > 0) | ((records["side"] == UNKNOWN) & (wanted > 0))]


def _once_each(cancers: pd.DataFrame, exams: pd.DataFrame, recalled: Integers) -> pd.DataFrame:
    """One with no side fits both of a day's one-sided screens. A recalled one has first claim."""
    at = cancers["at"].to_numpy()
    claims = np.lexsort([exams["id_order"].to_numpy()[at], recalled[at] == 0])
    return cancers.iloc[claims].drop_duplicates("cancer")


def _is_under_treatment(history: History, settings: LabelSettings) -> Mask:
    """Screens after a diagnosis, while the cancer may still be in the breast."""
    cancers, exams = history.cancers, history.exams
    until = np.maximum(cancers["last_day"], cancers["day"] + settings.known_cancer_days)
    rows = Timeline(exams[["woman", "day"]].assign(row=range(len(exams))))
    treated = rows.during(cancers["woman"], cancers["day"] + 1, until)
    return timeline.any_of(len(exams), treated["row"])


def _work_ups(exams: pd.DataFrame, recalled: Integers, last: Integers) -> tuple[Mask, Mask]:
    """Whether the work-ups cleared her, and whether they left a breast suspicious.

    In each recalled breast, the last day with a final category counts, by its worst one.
    """
    size = len(exams)
    later = Timeline(exams.loc[~exams["is_screen"], ["woman", "day", "grade_left", "grade_right"]])
    work_ups = later.during(exams["woman"], exams["day"], np.where(recalled > 0, last, -1))
    cleared, suspicious, unfinished = np.zeros((3, size), bool)
    for suffix, breast in BREASTS.items():
        own = work_ups.assign(grade=work_ups[f"grade{suffix}"])
        own = own[(recalled[own["at"]] & breast > 0) & (own["grade"] >= 0)]
        final = own[~is_graded(own["grade"], "0")].sort_values(["day", "grade"])
        final = final.drop_duplicates("at", keep="last")
        grade = timeline.greatest(size, final["at"], final["grade"])
        cleared |= is_graded(grade, "123")
        suspicious |= is_graded(grade, "456")
        unfinished |= timeline.any_of(size, own["at"]) & (grade < 0)
    return cleared & ~suspicious & ~unfinished, suspicious
