"""The detection audit's secondary analyses. Each adds its tables, figures and sentences."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mammokit.audit import report
from mammokit.audit.analysis import Analysis, analyse
from mammokit.audit.charts import Axis
from mammokit.audit.detection import claims, curves, make_up, radiologists, thresholds
from mammokit.audit.detection.readings import DetectionReadings
from mammokit.audit.detection.screens import Screens
from mammokit.audit.findings import listed
from mammokit.audit.formats import number
from mammokit.audit.sample import Results
from mammokit.audit.settings import RADIOLOGISTS, AuditSettings
from mammokit.core.wording import count
from mammokit.stats.arrays import Flags
from mammokit.stats.operating import FOLDS, Scores


def add_other_way(
    results: Results,
    screens: Screens,
    models: dict[str, DetectionReadings],
    settings: AuditSettings,
) -> None:
    """The figures without interval cancers, or with them if the main ones are without."""
    is_main = settings.interval_cancers == "include"
    rows = ~screens.is_interval | (not is_main)
    exams = screens.exams.without_drift[rows]
    other = analyse(
        exams, {m: each[rows] for m, each in models.items()}, settings, against_rest=False
    )
    results.tables["metrics-screen-detected" if is_main else "metrics-all-cancers"] = other.metrics
    results.content["beside"] = {m: report.describe_groups(other, exams, m) for m in models}
    if not is_main:
        aucs = [number(other.overall(model)["auc"]["estimate"], "auc") for model in models]
        results.findings.insert(
            len(models),
            f"That leaves out {count(screens.is_interval.sum(), 'interval cancer')}, which "
            f"flatters a model. With every cancer, the AUC is {listed(aucs)}.",
        )


def add_claims(
    results: Results,
    screens: Screens,
    counted: Flags,
    claimed: pd.DataFrame,
    settings: AuditSettings,
) -> None:
    """A vendor's study may have had no interval cancers, so both ways are shown."""
    prevalence = float(
        np.average(screens.positive[counted], weights=results.exams.design().weights)
    )
    beside = results.content["beside"] if settings.interval_cancers == "include" else None
    tables = []
    for model, groups in results.content["groups"].items():
        table = claims.beside(claimed, model, groups[0].figures, prevalence)
        verdict = claims.verdict(table)
        if beside:
            narrower = claims.beside(claimed, model, beside[model][0].figures, prevalence)
            table["screen_detected"] = narrower["estimate"]
            if (alone := claims.verdict(narrower)) not in (verdict, ""):
                verdict += f". On screen-detected cancers alone it {alone}"
        results.findings += [f"Here {screens.called(model)} {verdict}."] * bool(verdict)
        tables.append(table)
    results.tables["claimed"] = pd.concat(tables, ignore_index=True)


def add_thresholds(
    results: Results,
    screens: Screens,
    choices: dict[str, list[thresholds.Choice]],
    settings: AuditSettings,
) -> None:
    results.content["thresholds"] = []
    if choices:
        table = thresholds.threshold_table(screens.exams, screens.positive, choices, settings)
        results.tables["thresholds"] = table
        results.content["thresholds"] = table.to_dict("records")
    elif settings.target:
        results.findings.append(
            f"No threshold can be chosen: that takes {FOLDS} women with cancer and {FOLDS} without."
        )


def add_curves(
    results: Results, screens: Screens, counted: Flags, analysis: Analysis, settings: AuditSettings
) -> None:
    positive, design = screens.positive[counted], results.exams.design()
    scores = {model: score[counted] for model, score in screens.scores.items()}
    results.content["charts"] = []
    if not 0 < positive.sum() < len(positive):
        return
    rocs = {model: Scores(positive, score, design).curve() for model, score in scores.items()}
    marks = {model: analysis.overall(model) for model in results.content["points"]}
    reading = results.content["reading"]
    if reading and not reading.misses_nothing:
        theirs = reading.analysis.overall(RADIOLOGISTS)
        if theirs["fpr"]["n"] == len(positive) and counted.all():  # Only on the same exams.
            marks[RADIOLOGISTS] = theirs
    bins = [
        curves.calibration_table(model, positive, score, design, settings.seed)
        for model, score in scores.items()
    ]
    results.tables |= {
        "roc": curves.roc_table(rocs),
        "calibration": pd.concat(bins, ignore_index=True),
    }
    axis = Axis.around(
        [end(score) for score in scores.values() for end in (np.min, np.max)], ticks=5
    )
    results.content["charts"] = [
        curves.roc_chart(rocs, marks),
        curves.calibration_chart(results.tables["calibration"], axis),
    ]


def add_radiologists(
    results: Results,
    screens: Screens,
    models: dict[str, DetectionReadings],
    choices: dict[str, list[thresholds.Choice]],
    settings: AuditSettings,
) -> None:
    """With no threshold of its own, a model is held to the radiologists' recall rate."""
    rows = screens.truth["recalled"].notna().to_numpy()
    if not rows.any():
        return
    recalled = screens.truth["recalled"][rows].to_numpy(bool)
    models, points = dict(models), dict(results.content["points"])
    at = thresholds.targets(settings, has_recalls=True).index(thresholds.MATCHED)
    for model in (name for name in choices if name not in points):
        models[model] = replace(models[model], flagged=choices[model][at].flagged)
        points[model] = f"the threshold for {choices[model][at].name}"
    reading = radiologists.compare(
        screens.exams[rows],
        recalled,
        (screens.positive & ~screens.is_interval)[rows] & recalled,
        {model: each[rows] for model, each in models.items()},
        settings,
    )
    results.tables |= {
        "radiologists": reading.analysis.metrics,
        "radiologists-comparisons": reading.analysis.comparisons,
        "overlap": reading.overlap,
        "triage": reading.triage,
    }
    results.content |= {"reading": reading, "reading_points": points}
    for model, point in points.items():
        called = f"{screens.called(model)}, at {point},"
        results.findings += radiologists.conclude(reading, model, called)
    if not rows.all():
        results.findings.append(
            f"The comparison with the radiologists leaves out {count((~rows).sum(), settings.per)} "
            "for which the recall is blank. If blank means not recalled, write 0."
        )


def add_make_up(
    results: Results, screens: Screens, models: dict[str, DetectionReadings], counted: Flags
) -> None:
    truth, groups, weights = screens.truth, screens.groups, screens.exams.design().weights
    axes = {
        model: Axis.around([score.min(), score.max()], ticks=5)
        for model, score in screens.scores.items()
    }
    spreads = pd.concat(
        make_up.distributions(model, models[model], score, truth, weights, axes[model])
        for model, score in screens.scores.items()
    )
    cohort = make_up.cohort_table(truth, groups)
    missed = make_up.missed_table(
        truth[counted], groups[counted], {model: each[counted] for model, each in models.items()}
    )
    results.tables |= {
        "cohort": cohort,
        "distributions": spreads.drop(columns="outline"),
        "missed": missed,
    }
    results.content |= {
        "axes": axes,
        "spreads": spreads.to_dict("records"),
        "cohort": cohort,
        "missed": missed.to_dict("records"),
    }
