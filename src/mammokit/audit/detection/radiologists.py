"""What a model adds to the radiologists. Interval cancers always count here."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mammokit.audit.analysis import Analysis, analyse
from mammokit.audit.charts import Chart
from mammokit.audit.detection.curves import triage_chart
from mammokit.audit.detection.readings import DetectionReadings
from mammokit.audit.detection.thresholds import figures_table
from mammokit.audit.exams import Exams
from mammokit.audit.formats import figure
from mammokit.audit.settings import RADIOLOGISTS, AuditSettings
from mammokit.stats.arrays import Flags, Floats, quantiles
from mammokit.stats.operating import Scores

EITHER = "{} or radiologists"
COMPARED = ("flag_rate", "detection_rate", "ppv", "sensitivity", "specificity")
_WORKLOADS = (0.1, 0.3, 0.5, 0.7)


@dataclass(frozen=True)
class Reading:
    analysis: Analysis  # of the radiologists, each model, and either of the two
    overlap: pd.DataFrame
    triage: pd.DataFrame
    triage_chart: Chart | None
    misses_nothing: bool  # then the data cannot show a cancer that radiologists missed


def compare(
    exams: Exams,
    recalled: Flags,
    found: Flags,
    models: dict[str, DetectionReadings],
    settings: AuditSettings,
) -> Reading:
    """`found` are the screen-detected cancers. One that was recalled and cleared is not."""
    positive = next(iter(models.values())).positive
    readings, overlap = {RADIOLOGISTS: DetectionReadings(positive, flagged=recalled)}, []
    flags = {model: each.flagged for model, each in models.items() if each.flagged is not None}
    for model, flagged in flags.items():
        readings[model] = DetectionReadings(positive, flagged=flagged)
        readings[EITHER.format(model)] = DetectionReadings(positive, flagged=flagged | recalled)
        for kind, rows in (("cancer", positive), ("no cancer", ~positive)):
            overlap.append(
                (model, kind, *np.bincount((2 * recalled + flagged)[rows], minlength=4)[::-1])
            )
    pairs = [(model, RADIOLOGISTS, metric) for model in flags for metric in COMPARED]
    columns = ["model", "truth", "both", "radiologists_only", "model_only", "neither"]
    scores = {model: each.score for model, each in models.items() if each.score is not None}
    curves = {model: Scores(found, each, exams.design()).curve() for model, each in scores.items()}
    return Reading(
        analyse(exams.ungrouped, readings, settings, pairs),
        pd.DataFrame(overlap, columns=columns),
        _triage(exams, positive, found, scores, settings),
        triage_chart(curves) if found.any() else None,
        not (positive & ~recalled).any(),
    )


def _triage(
    exams: Exams,
    positive: Flags,
    found: Flags,
    scores: dict[str, Floats],
    settings: AuditSettings,
) -> pd.DataFrame:
    """If nobody read the exams below a score, the share of cancers that would be among them."""
    weights, readings = exams.design().weights, {}
    about: list[tuple[object, ...]] = []
    for model, score in scores.items():
        for cut in np.unique(quantiles(score, weights, _WORKLOADS)):
            saved = weights[score < cut].sum() / weights.sum()
            for cancers, rows in (("found by radiologists", found), ("all", positive)):
                readings[str(len(about))] = DetectionReadings(rows, flagged=score >= cut)
                about.append((model, cut, saved, cancers, int((rows & (score < cut)).sum())))
    columns = ["model", "below", "workload_saved", "cancers", "missed"]
    table = figures_table(pd.DataFrame(about, list(readings), columns), exams, readings, settings)
    return table[table["metric"] == "fnr"].reset_index(drop=True)


def conclude(reading: Reading, model: str, called: str) -> list[str]:
    rows = reading.overlap[
        (reading.overlap["model"] == model) & (reading.overlap["truth"] == "cancer")
    ]
    if rows.empty or reading.misses_nothing:
        return []
    row, theirs = rows.iloc[0], reading.analysis.overall(RADIOLOGISTS)
    missed, found = row["model_only"] + row["neither"], row["both"] + row["radiologists_only"]
    return [
        f"The radiologists' sensitivity was {figure(theirs['sensitivity'])}. Of the {missed:,} "
        f"cancers that they did not recall, {called} flagged {row['model_only']:,}; of the "
        f"{found:,} that they did, it missed {row['radiologists_only']:,}."
    ]
