"""A model's yearly risks beside each woman's follow-up."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mammokit.audit.analysis import Measures
from mammokit.audit.comparisons import FEWEST_FOR_COMPARISON
from mammokit.audit.formats import metric_and_horizon
from mammokit.stats import concordance, risk_calibration
from mammokit.stats.arrays import Flags, Floats
from mammokit.stats.bootstrap import Design, Measure
from mammokit.stats.intervals import Figure
from mammokit.stats.survival import FollowUp
from mammokit.stats.yearly import Year

RANKING = ("auc", "auc_mirai")
CALIBRATION = ("brier", "ipa", "oe_ratio", "calibration_slope", "ici", "net_benefit")
INDICES = ("c_harrell", "c_uno", "c_mirai")
FEWEST_FOR_FIT = 10
NOT_RISKS = "the model's values are not probabilities"
Found = Measure | Figure | str


@dataclass(frozen=True)
class RiskReadings:
    time: Floats
    event: Flags
    risks: dict[int, Floats]  # by year
    threshold: float | None = None
    ranking_only: bool = False
    also: tuple[str, ...] = ()  # yearly metrics that only a study asks for

    def __getitem__(self, rows: Flags) -> "RiskReadings":
        risks = {year: risk[rows] for year, risk in self.risks.items()}
        return replace(self, time=self.time[rows], event=self.event[rows], risks=risks)

    @cached_property
    def horizon(self) -> int:
        """The last year with enough controls to compare groups, else with any, else the first."""

        def fit(year: int) -> tuple[bool, bool, int]:
            controls = int(((self.time >= year) & ~self.positive_at(year)).sum())
            return controls >= FEWEST_FOR_COMPARISON, controls > 0, year if controls else -year

        return max(self.risks, key=fit)

    @cached_property
    def are_probabilities(self) -> bool:
        return all(((risk >= 0) & (risk <= 1)).all() for risk in self.risks.values())

    @property
    def compared(self) -> tuple[str, ...]:
        return (f"auc@{self.horizon}",)

    @property
    def explored(self) -> tuple[str, ...]:
        return (f"oe_ratio@{self.horizon}",) if self.are_probabilities else ()

    def positive_at(self, horizon: int | None) -> Flags:
        return self.event & (self.time <= (horizon or np.inf))

    def measures(self, rows: Flags, design: Design, only: Collection[str] = ()) -> Measures:
        """Censoring weights are fitted on these rows alone."""
        follow_up = FollowUp(self.time[rows], self.event[rows], design, list(self.risks))
        if only:
            years, names = [self.horizon], tuple(metric_and_horizon(name)[0] for name in only)
        else:
            years = list(self.risks)
            names = RANKING + self.also + CALIBRATION * (not self.ranking_only)
        found: dict[str, Found] = {}
        for horizon in years:
            year = Year(follow_up, self.risks[horizon][rows], horizon)
            found |= {f"{name}@{horizon}": self._yearly(name, year) for name in names}
        if not only:
            indices = zip(INDICES, self._indices(follow_up, rows), strict=True)
            found |= {f"{name}@{max(self.risks)}": each for name, each in indices}
        return found

    def _yearly(self, name: str, year: Year) -> Found:
        if name in CALIBRATION and not self.are_probabilities:
            return NOT_RISKS
        if not year.controls:
            return f"no woman is followed to year {year.horizon} without cancer"
        match name:
            case "net_benefit":
                if self.threshold is None:
                    return "no threshold was given"
                why_not = f"no flagged woman is followed to year {year.horizon}"
                return year.net_benefit(self.threshold) or why_not
            case "brier":
                return year.brier
            case "oe_ratio":
                why_not = "every predicted risk is 0"
                return year.observed_over_expected() if year.risk.any() else why_not
            case _ if not year.cases:
                return f"no cancers by year {year.horizon}"
            case "auc":
                return year.auc()
            case "auc_mirai":
                return year.mirai_auc() or f"no cancers before year {year.horizon}"
            case "auc_dbt":
                return year.dbt_auc(max(self.risks)) or "every control has a later cancer"
            case "ipa":
                return year.ipa()
            case _:
                return _fitted(name, year)

    def _indices(self, follow_up: FollowUp, rows: Flags) -> list[Found]:
        last = max(self.risks)
        if not (self.positive_at(last) & rows).any():
            return [f"no cancers by year {last}"] * 3
        found: list[Found] = [*concordance.harrell_and_uno(follow_up, self.risks[last][rows], last)]
        if len(self.risks) < last:
            return [*found, "it needs a risk for every year"]
        risks = np.transpose([risk[rows] for risk in self.risks.values()])
        return [*found, concordance.mirai(follow_up, risks) or "no two women can be compared"]


def _fitted(name: str, year: Year) -> Figure | str:
    if year.cases < FEWEST_FOR_FIT:
        return f"fewer than {FEWEST_FOR_FIT} women have cancer by year {year.horizon}"
    given = year.follow_up, year.risk, year.horizon
    if risk_calibration.has_certainties(*given):
        return "a risk of exactly 1, or of 0 before a cancer, cannot be fitted"
    if name == "calibration_slope":
        figure = risk_calibration.slope(*given)
    else:
        curve = risk_calibration.smooth(*given)
        figure = curve.ici() if curve else None
    return figure or "the risks vary too little to fit it, or part the cancers perfectly"
