"""A model's yearly risks beside each woman's follow-up."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mammokit.audit.analysis import Measures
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

    def __getitem__(self, rows: Flags) -> "RiskReadings":
        risks = {year: risk[rows] for year, risk in self.risks.items()}
        return RiskReadings(
            self.time[rows], self.event[rows], risks, self.threshold, self.ranking_only
        )

    @cached_property
    def horizon(self) -> int:
        """The last year to which anyone is followed, else the first."""
        return max(
            (year for year in self.risks if year <= self.time.max()), default=min(self.risks)
        )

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
        found: dict[str, Found] = {}
        for year in [self.horizon] if only else self.risks:
            names = [name.partition("@")[0] for name in only] or RANKING + CALIBRATION * (
                not self.ranking_only
            )
            scored = Year(follow_up, self.risks[year][rows], year)
            found |= {
                f"{name}@{year}": self._yearly(
                    name, scored, follow_up, self.risks[year][rows], year
                )
                for name in names
            }
        if not only:
            last = max(self.risks)
            found |= {
                f"{name}@{last}": each
                for name, each in zip(INDICES, self._indices(follow_up, rows), strict=True)
            }
        return found

    def _yearly(
        self, name: str, scored: Year, follow_up: FollowUp, risk: Floats, year: int
    ) -> Found:
        if name in CALIBRATION and not self.are_probabilities:
            return NOT_RISKS
        if not scored.controls:
            return f"no woman is followed to year {year} without cancer"
        if name == "net_benefit":
            if self.threshold is None:
                return "no threshold was given"
            return (
                scored.net_benefit(self.threshold) or f"no flagged woman is followed to year {year}"
            )
        if name == "brier":
            return scored.brier
        if name == "oe_ratio":
            return scored.observed_over_expected() if risk.any() else "every predicted risk is 0"
        if not scored.cases:
            return f"no cancers by year {year}"
        if name in ("calibration_slope", "ici"):
            if scored.cases < FEWEST_FOR_FIT:
                return f"fewer than {FEWEST_FOR_FIT} women have cancer by year {year}"
            return (
                self._fitted(name, follow_up, risk, year) or "the risks vary too little to fit it"
            )
        measure = {"auc": scored.auc, "auc_mirai": scored.mirai_auc, "ipa": scored.ipa}[name]()
        return measure or f"no cancers before year {year}"

    @staticmethod
    def _fitted(name: str, follow_up: FollowUp, risk: Floats, year: int) -> Figure | None:
        if name == "calibration_slope":
            return risk_calibration.slope(follow_up, risk, year)
        curve = risk_calibration.smooth(follow_up, risk, year)
        return curve.ici() if curve else None

    def _indices(self, follow_up: FollowUp, rows: Flags) -> list[Found]:
        last = max(self.risks)
        if not (self.positive_at(last) & rows).any():
            return [f"no cancers by year {last}"] * 3
        found: list[Found] = [*concordance.harrell_and_uno(follow_up, self.risks[last][rows], last)]
        if len(self.risks) < last:
            return [*found, "it needs a risk for every year"]
        risks = np.transpose([risk[rows] for risk in self.risks.values()])
        return [*found, concordance.mirai(follow_up, risks) or "no two women can be compared"]
