"""Where to set the threshold, judged on other women than it was chosen on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mammokit.audit.analysis import analyse
from mammokit.audit.detection.readings import DetectionReadings
from mammokit.audit.exams import Exams
from mammokit.audit.formats import number
from mammokit.audit.settings import RADIOLOGISTS, AuditSettings, Target
from mammokit.core.errors import MammokitError
from mammokit.stats import operating
from mammokit.stats.arrays import Flags, Floats

_NAMES = {"flag_rate": "recall rate", "sensitivity": "sensitivity", "specificity": "specificity"}
_USUAL: tuple[Target, ...] = (
    ("flag_rate", 0.05),
    ("flag_rate", 0.1),
    ("sensitivity", 0.9),
    ("specificity", 0.9),
)
MATCHED: Target = ("flag_rate", RADIOLOGISTS)


@dataclass(frozen=True)
class Choice:
    name: str
    threshold: float  # chosen on all the women, for future use
    of_folds: Floats
    flagged: Flags  # each woman by the threshold of the folds that she is not in


def targets(settings: AuditSettings, has_recalls: bool) -> list[Target]:
    """The user's, or some usual ones; and the radiologists' own rates."""
    if not has_recalls and any(value == RADIOLOGISTS for _, value in settings.target):
        raise MammokitError(f"To match the {RADIOLOGISTS}, name their recalls with --recalled.")
    theirs = [MATCHED, ("sensitivity", RADIOLOGISTS), ("specificity", RADIOLOGISTS)] * has_recalls
    return list(dict.fromkeys([*(settings.target or _USUAL), *theirs]))


class Chooser:
    def __init__(self, exams: Exams, positive: Flags, score: Floats, seed: int) -> None:
        design = exams.design()
        self.scores = operating.Scores(positive, score, design)
        self._folds = operating.deal_folds(positive, design, seed)
        self._positive, self._weights = positive, design.weights
        women = min(design[positive].count_women(), design[~positive].count_women())
        self.is_possible = women >= operating.FOLDS

    def choose(self, target: Target, recalled: pd.Series | None) -> Choice:
        metric, value = target
        if isinstance(value, str):
            name, share = f"the radiologists’ {_NAMES[metric]}", self._theirs(metric, recalled)
        else:
            name, share = f"{_NAMES[metric]} {number(value, 'share')}", value
        flagged, of_folds = self.scores.cross_fit(metric, share, self._folds)
        return Choice(name, self.scores.curve().threshold_for(metric, share), of_folds, flagged)

    def _theirs(self, metric: str, recalled: pd.Series) -> float:
        among = {"sensitivity": self._positive, "specificity": ~self._positive}.get(metric, True)
        weights = self._weights * (recalled.notna().to_numpy() & among)
        share = weights @ recalled.to_numpy(bool, na_value=False) / max(weights.sum(), 1e-300)
        return float(1 - share if metric == "specificity" else share)


def threshold_table(
    exams: Exams, positive: Flags, choices: dict[str, list[Choice]], settings: AuditSettings
) -> pd.DataFrame:
    listed = [(model, choice) for model, each in choices.items() for choice in each]
    readings = {
        str(at): DetectionReadings(positive, flagged=c.flagged) for at, (_, c) in enumerate(listed)
    }
    about = pd.DataFrame(
        [(model, c.name, c.threshold, c.of_folds.min(), c.of_folds.max()) for model, c in listed],
        list(readings),
        ["model", "target", "threshold", "lowest_of_folds", "highest_of_folds"],
    ).replace(np.inf, np.nan)
    return figures_table(about, exams, readings, settings)


def figures_table(
    about: pd.DataFrame,
    exams: Exams,
    readings: dict[str, DetectionReadings],
    settings: AuditSettings,
) -> pd.DataFrame:
    """Each row of `about`, once for each metric of the readings that its index names."""
    metrics = analyse(exams.ungrouped, readings, settings).metrics.set_index("model")
    return about.join(
        metrics.drop(columns=["factor", "group", "horizon"]), how="inner"
    ).reset_index(drop=True)
