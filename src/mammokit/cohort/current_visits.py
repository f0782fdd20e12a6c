"""LongiMam's cases and controls: one current visit for each eligible woman, and her priors."""

from dataclasses import replace

import pandas as pd

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.labels import verdict
from mammokit.cohort.samples import PRIOR_GAP, Inputs, build_samples, is_screen
from mammokit.core.errors import MammokitError

IS_CURRENT = "is_current_visit"
_FIRST_AGES = (40, 75)


def current_visits(cohort: Cohort, fewest: int) -> tuple[Cohort, pd.DataFrame]:
    """The eligible exams, with `IS_CURRENT`; and how many women and exams each rule leaves.

    A case's current visit is the screen that found her cancer. A control's is her last negative
    screen that was followed by another.
    """
    labels = cohort.table("labels").set_index("exam_id")
    if labels["outcome"].isna().all():
        raise MammokitError(
            f"LongiMam's cases and controls need screening outcomes, and {cohort.name} has only "
            "a cancer flag. To learn from every labelled exam, --set fewest_visits=null."
        )
    known = labels[["outcome", "recalled", "cancer", "event", "time_reason"]].add_prefix("label_")
    exams = cohort.exams.join(known, on="exam_id").sort_values(["patient_id", "date", "exam_id"])
    had_cancer = exams[["label_cancer", "label_event"]].fillna(0).max(axis=1) > 0
    exams["ever"] = had_cancer.groupby(exams["patient_id"]).transform("any").astype(bool)
    flow = []

    def keep(rule: str, rows: pd.Series) -> pd.DataFrame:
        left = exams[rows.reindex(exams.index).fillna(False).astype(bool)]
        flow.append({"rule": rule, "women": left["patient_id"].nunique(), "exams": len(left)})
        return left

    def of_woman(values: pd.Series, how: str) -> pd.Series:
        return values.groupby(exams["patient_id"]).transform(how)

    exams = keep("in the cohort", exams["exam_id"].notna())
    exams = keep("a dated screening exam", is_screen(exams) & exams["date"].notna())
    exams["confirmed"] = exams.groupby("patient_id")["label_recalled"].shift(-1).isin([0])
    exams["first_age"] = of_woman(exams["age"], "min")
    complete = build_samples(cohort, Inputs(unit="exam", views=("CC", "MLO"))).table["exam_id"]
    exams = keep("with all four views", exams["exam_id"].isin(complete))
    implants = cohort.images.loc[cohort.images["implant"].isin([True]), "exam_id"]
    exams = keep("without an implant", ~exams["exam_id"].isin(implants))
    mixed = exams.get("mixed_manufacturers", pd.Series(False, exams.index))
    exams = keep("from one manufacturer", ~mixed.isin([True]))
    exams = keep("of known cancer status", exams["label_cancer"].notna())

    # A screen that follows a cancer has no time to cancer, and makes neither case nor control.
    outcome = exams["label_outcome"].where(exams["label_time_reason"].isna())
    is_case = outcome.isin([verdict.DETECTED])
    is_negative = outcome.isin([verdict.NEGATIVE]) & exams["confirmed"]
    found = of_woman(exams["date"].where(is_case), "min")
    day = found.where(exams["ever"], of_woman(exams["date"].where(is_negative), "max"))
    exams[IS_CURRENT] = (exams["date"] == day) & (is_case | is_negative)
    exams[IS_CURRENT] &= ~exams.duplicated(["patient_id", IS_CURRENT])
    is_prior = (exams["date"] < day) & exams["label_cancer"].isin([0])
    exams = keep("up to a current visit, as a case or a control", exams[IS_CURRENT] | is_prior)
    if fewest > 1:
        exams = keep(f"{fewest} or more visits", of_woman(exams["exam_id"], "size") >= fewest)
        latest = exams.groupby("patient_id").cumcount(ascending=False) < fewest
        exams = keep(f"her latest {fewest}", latest)
        is_close = exams.groupby("patient_id")["date"].diff() < PRIOR_GAP
        exams = keep("all at least nine months apart", ~of_woman(is_close, "any"))
        is_outside = (exams["first_age"] < _FIRST_AGES[0]) | (exams["first_age"] >= _FIRST_AGES[1])
        exams = keep("first screened at 40 to 74, or an unknown age", ~is_outside)

    part = cohort.of_exams(exams["exam_id"])
    current = part.exams["exam_id"].isin(exams.loc[exams[IS_CURRENT], "exam_id"])
    tables = part.tables | {"exams": part.exams.assign(**{IS_CURRENT: current})}
    return replace(part, tables=tables), pd.DataFrame(flow)
