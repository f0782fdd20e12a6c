"""A model's scores or flags beside the truth."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

from mammokit.audit.analysis import Measures
from mammokit.stats import classification
from mammokit.stats.arrays import Flags, Floats
from mammokit.stats.bootstrap import Design, Measure
from mammokit.stats.ranking import Ranking

NO_THRESHOLD = "no threshold was given"


@dataclass(frozen=True)
class DetectionReadings:
    positive: Flags
    score: Floats | None = None
    flagged: Flags | None = None
    BY_SCORE: ClassVar = ("auc", "average_precision")

    def __getitem__(self, rows: Flags) -> "DetectionReadings":
        parts = (None if each is None else each[rows] for each in (self.score, self.flagged))
        return DetectionReadings(self.positive[rows], *parts)  # type: ignore[arg-type]

    @property
    def compared(self) -> tuple[str, ...]:
        return ("auc",) if self.flagged is None else ("auc", "sensitivity", "specificity")

    @property
    def explored(self) -> tuple[str, ...]:
        return () if self.flagged is None else ("ppv", "flag_rate")

    def positive_at(self, horizon: int | None) -> Flags:
        return self.positive

    def measures(self, rows: Flags, design: Design, only: Collection[str] = ()) -> Measures:
        positive = self.positive[rows]
        found: dict[str, Measure | str] = {}
        if self.score is not None:
            if positive.all() or not positive.any():
                found = dict.fromkeys(self.BY_SCORE, "needs exams with and without cancer")
            else:
                ranking = Ranking(positive, self.score[rows], design)
                if only:
                    found["auc"] = ranking.auc()
                else:
                    found["auc"], found["average_precision"] = ranking.auc_and_average_precision()
        if self.flagged is None:
            return found | dict.fromkeys(classification.RATES, NO_THRESHOLD)
        return found | classification.rates(positive, self.flagged[rows], design)
