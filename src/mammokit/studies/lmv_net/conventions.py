"""The paper's way to judge: by breast, calendar years, five years' follow-up, and its C-index."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mammokit.audit.analysis import Analysis, Measures, analyse
from mammokit.audit.exams import Exams
from mammokit.audit.risk.readings import RiskReadings
from mammokit.audit.settings import Uncertainty
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.labels.settings import DAYS_IN_YEAR
from mammokit.cohort.schema import BREASTS
from mammokit.core.vocabulary import RISK_YEARS
from mammokit.models.breasts import own_labels
from mammokit.stats import concordance
from mammokit.stats.arrays import Flags
from mammokit.stats.bootstrap import Design
from mammokit.stats.survival import FollowUp

_YEARS = len(RISK_YEARS)


@dataclass(frozen=True)
class _Readings(RiskReadings):
    def measures(self, rows: Flags, design: Design, only: Collection[str] = ()) -> Measures:
        found = super().measures(rows, design)
        follow_up = FollowUp(self.time[rows], self.event[rows], design, RISK_YEARS)
        risks = np.transpose([risk[rows] for risk in self.risks.values()])
        inflated = concordance.mirai(follow_up, risks, lagged=True)
        kept = {name: each for name, each in found.items() if "mirai" in name}
        return kept | {f"c_lmv@{_YEARS}": inflated or "no two breasts can be compared"}


def paper_labels(cohort: Cohort, breasts: pd.DataFrame) -> pd.DataFrame:
    """`year` is 1 to 5 for a case, 0 if five years of exams followed without one, else empty."""
    day = cohort.exams.set_index("exam_id")["date"][breasts["exam_id"]].set_axis(breasts.index)
    last = breasts["patient_id"].map(cohort.exams.groupby("patient_id")["date"].max())
    time, event = (own_labels(cohort, breasts, name) for name in ("time_years", "event"))
    diagnosed = day + pd.to_timedelta(np.round(time * DAYS_IN_YEAR), "D")
    year = (diagnosed.dt.year - day.dt.year).clip(lower=1).where(event == 1)
    is_followed = ((last - day).dt.days >= _YEARS * DAYS_IN_YEAR) & ~np.isnan(time)
    negative = pd.Series(0.0, breasts.index).where(is_followed | (year > _YEARS))
    return breasts.assign(year=year.where(year <= _YEARS, negative))


def judge_as_published(
    cohort: Cohort, breasts: pd.DataFrame, scores: Mapping[str, pd.DataFrame], seed: int
) -> Analysis | None:
    """On the networks' own outputs. A model of the woman gives both breasts hers."""
    rows = paper_labels(cohort, breasts).dropna(subset="year").reset_index(drop=True)
    if rows.empty:
        return None
    event = rows["year"].to_numpy() > 0
    time, models = np.where(event, rows["year"] - 0.5, _YEARS), {}
    is_left = rows["side"].isin([BREASTS["_left"]])
    for name, table in scores.items():
        table = table.loc[rows["exam_id"]]
        left, right = BREASTS if "raw_left_1" in table else ("", "")
        risks = {
            year: np.where(is_left, table[f"raw{left}_{year}"], table[f"raw{right}_{year}"])
            for year in RISK_YEARS
        }
        models[name] = _Readings(time, event, risks, ranking_only=True)
    papers = Uncertainty(interval="percentile", resample_by="exam", resamples=1000, seed=seed)
    return analyse(Exams(rows[[]]), models, papers)
