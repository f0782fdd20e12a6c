"""The ROC, calibration and triage curves."""

from typing import Any

import numpy as np
import pandas as pd

from mammokit.audit.charts import Axis, Chart, Series, diagonal
from mammokit.stats import agreement
from mammokit.stats.arrays import Flags, Floats, quantiles
from mammokit.stats.bootstrap import Design, estimate
from mammokit.stats.intervals import score_interval
from mammokit.stats.operating import Curve

# Cancers gather at the top of the scores, so the bins narrow there.
_EDGES = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.997)
_FEWEST_IN_BIN = 20


def roc_table(curves: dict[str, Curve]) -> pd.DataFrame:
    parts = [
        pd.DataFrame(
            {"model": model, "threshold": c.thresholds, "fpr": c.fpr, "sensitivity": c.sensitivity}
        )[c.corners]
        for model, c in curves.items()
    ]
    return pd.concat(parts, ignore_index=True).replace(np.inf, np.nan)


def roc_chart(curves: dict[str, Curve], marks: dict[str, dict[str, dict[str, Any]]]) -> Chart:
    """`marks` are the figures of each model or reader that has an operating point."""
    x, y = Axis(0, 1, 0.2, True, "False-positive rate"), Axis(0, 1, 0.2, True, "Sensitivity")
    series = [diagonal(x)]
    series += [
        Series(model, c.fpr, c.sensitivity, at) for at, (model, c) in enumerate(curves.items())
    ]
    for name, figures in marks.items():
        point = [figures["fpr"]["estimate"]], [figures["sensitivity"]["estimate"]]
        is_model = name in curves
        series.append(
            Series(
                "" if is_model else name,
                *point,
                list(curves).index(name) if is_model else -2,
                "dots",
            )
        )
    return Chart("ROC curve", x, y, series)


def calibration_table(
    model: str, positive: Flags, score: Floats, design: Design, seed: int
) -> pd.DataFrame:
    """The share with cancer among exams of about one score."""
    shares = [edge for edge in _EDGES if (1 - edge) * len(score) >= _FEWEST_IN_BIN]
    bins = (
        np.searchsorted(np.unique(quantiles(score, design.weights, shares)), score)
        if shares
        else 0 * positive
    )
    parts = [bins == at for at in np.unique(bins)]
    measures = [agreement.proportion(positive[rows], design[rows]) for rows in parts]
    rows = [
        (
            model,
            rows.sum(),
            np.average(score[rows], weights=design.weights[rows]),
            found.value,
            *score_interval(found),
        )
        for rows, found in zip(parts, estimate(measures, design.population, 200, seed), strict=True)
    ]
    return pd.DataFrame(rows, columns=["model", "n", "score", "observed", "lower", "upper"])


def calibration_chart(table: pd.DataFrame, scores: Axis) -> Chart:
    """The diagonal is drawn only for scores that could be probabilities."""
    y = Axis.around([0, *table["upper"]], is_share=True, title="Share with cancer")
    end = min(scores.high, y.high)
    series = [Series("", [0, end], [0, end], -1)] if scores.low >= 0 and scores.high <= 1 else []
    series += [
        Series(model, rows["score"], rows["observed"], at, "dots", rows["lower"], rows["upper"])
        for at, (model, rows) in enumerate(table.groupby("model", sort=False))
    ]
    return Chart(
        "Calibration", Axis(scores.low, scores.high, scores.step, title="Mean score"), y, series
    )


def triage_chart(curves: dict[str, Curve]) -> Chart:
    """`curves` have the radiologists' cancers for their cases."""
    x = Axis(0, 1, 0.2, True, "Exams that nobody reads")
    y = Axis(0, 0.5, 0.1, True, "Screen-detected cancers lost")
    series = []
    for at, (model, curve) in enumerate(curves.items()):
        shown = 1 - curve.sensitivity <= y.high
        series.append(Series(model, 1 - curve.flag_rate[shown], 1 - curve.sensitivity[shown], at))
    return Chart("Triage", x, y, series)
