"""The paper's Figure 2: exams grouped by the first year in which their risk passes a threshold."""

import numpy as np
import pandas as pd

from mammokit.audit.risk import curves
from mammokit.audit.risk.readings import RiskReadings
from mammokit.stats.arrays import Floats
from mammokit.stats.bootstrap import Design
from mammokit.stats.operating import Scores


def youden_threshold(readings: RiskReadings) -> float | None:
    """One for all years, from every exam and year whose truth is known."""
    had = np.transpose([readings.positive_at(year) for year in readings.risks])
    known = had | (readings.time[:, None] >= list(readings.risks))
    if had[known].all() or not had.any():
        return None
    curve = Scores(had[known], _by_year(readings)[known], Design.independent(known.sum())).curve()
    return float(curve.thresholds[1 + (curve.sensitivity - curve.fpr)[1:].argmax()])


def survival(model: str, readings: RiskReadings, threshold: float) -> pd.DataFrame:
    names = [*(f"high risk from year {year}" for year in readings.risks), "low risk"]
    group = (_by_year(readings) < threshold).sum(axis=1)  # Risks never fall.
    return curves.by_group(model, readings, Design.independent(len(group)), names, group)


def _by_year(readings: RiskReadings) -> Floats:
    return np.transpose(list(readings.risks.values()))
