"""The rates that follow from flagging some exams and not others."""

import numpy as np

from mammokit.stats.agreement import share
from mammokit.stats.arrays import Flags
from mammokit.stats.bootstrap import Design, Measure

_TN, _FP, _FN, _TP = range(4)
_ALL = (_TN, _FP, _FN, _TP)
# The cells above the line, those below it, and why there may be none below.
RATES = {
    "sensitivity": ((_TP,), (_TP, _FN), "no cancers"),
    "specificity": ((_TN,), (_TN, _FP), "no exams without cancer"),
    "ppv": ((_TP,), (_TP, _FP), "no exam is flagged"),
    "npv": ((_TN,), (_TN, _FN), "every exam is flagged"),
    "fpr": ((_FP,), (_TN, _FP), "no exams without cancer"),
    "fnr": ((_FN,), (_TP, _FN), "no cancers"),
    "flag_rate": ((_TP, _FP), _ALL, "no exams"),
    "detection_rate": ((_TP,), _ALL, "no exams"),
}


def rates(positive: Flags, flagged: Flags, design: Design) -> dict[str, Measure | str]:
    cells = 2 * positive.astype(np.intp) + flagged
    tally, has_cell = design.tally(cells, 4), np.zeros((4, design.population), bool)
    has_cell[cells, design.women] = True
    found: dict[str, Measure | str] = {}
    for name, (above, below, why_not) in RATES.items():
        women = int(has_cell[list(below)].any(axis=0).sum())
        found[name] = share(tally, above, below, women) if women else why_not
    return found


def predictive_values(
    sensitivity: float, specificity: float, prevalence: float
) -> dict[str, float]:
    """What a test with this accuracy gives where cancer is this common."""
    tp, tn = sensitivity * prevalence, specificity * (1 - prevalence)
    flagged = tp + 1 - prevalence - tn
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            "ppv": np.divide(tp, flagged),
            "npv": np.divide(tn, 1 - flagged),
            "flag_rate": flagged,
        }
