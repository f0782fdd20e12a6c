"""The detection audit."""

from typing import Any

import numpy as np
import pandas as pd

from mammokit.audit.analysis import Analysis
from mammokit.audit.detection import claims, review, sections, thresholds, truth
from mammokit.audit.detection.readings import DetectionReadings
from mammokit.audit.detection.screens import Screens, read_score, read_screens
from mammokit.audit.exams import Exams
from mammokit.audit.formats import below_chance, figure
from mammokit.audit.formats import score as written
from mammokit.audit.sample import Results, Sample
from mammokit.audit.settings import RADIOLOGISTS, AuditSettings
from mammokit.audit.sources import Sources
from mammokit.audit.units import Highest, has_twins
from mammokit.core.columns import Table
from mammokit.core.errors import MammokitError
from mammokit.core.vocabulary import FINDING_TYPES
from mammokit.stats import delong
from mammokit.stats.arrays import Flags, Floats
from mammokit.stats.differences import two_sided_p

USUAL = ("score",)


def prepare(table: Table, settings: AuditSettings) -> tuple[AuditSettings, Highest]:
    settings = settings.model_copy(update={"score": settings.score or USUAL})
    if RADIOLOGISTS in settings.score:
        raise MammokitError(
            f"--score {RADIOLOGISTS}: that name is the recalls'. Rename the column."
        )
    for name in settings.score:
        if settings.per == "exam" and name not in table and has_twins(table, name):
            raise MammokitError(f"{table.name} has {name} only for each breast. Add --per breast.")
    highest: dict[str, Any] = {"pathology": truth.rank_pathology}
    highest |= dict.fromkeys(FINDING_TYPES, truth.read_finding)
    highest[settings.recalled or "recalled"] = Table.flag
    if settings.label or not settings.outcome:
        labels = [settings.label] if settings.label else truth.USUAL_LABELS
        highest |= dict.fromkeys(labels, truth.read_label)
    if settings.outcome or not settings.label:
        highest[settings.outcome or "outcome"] = truth.read_outcome
    return settings, highest | dict.fromkeys(settings.score, read_score)


def of_each_breast(sources: Sources, settings: AuditSettings) -> list[str]:
    label, outcome = truth.truth_columns(sources, settings)
    return [*settings.score, str(label or outcome), settings.recalled or "recalled"]


def audit(sample: Sample) -> Results:
    settings = sample.settings
    claimed = claims.read_claims(settings.claimed, settings) if settings.claimed else None
    screens = read_screens(sample)
    counted = ~screens.is_interval | (settings.interval_cancers == "include")
    is_out = sample.sources.kept.index.isin(screens.truth.index[~counted])
    sample.sources.leave_out(pd.Series(is_out), "interval cancer, by --interval-cancers exclude")
    choices, given = _choose_thresholds(screens, settings), settings.thresholds(settings.score)
    everything = {
        model: DetectionReadings(
            screens.positive, score, _flags(score, given[model], choices.get(model), settings)
        )
        for model, score in screens.scores.items()
    }
    points = {
        model: f"a threshold of {given[model]:g}"
        if settings.threshold
        else f"the threshold for {choices[model][0].name}"
        for model, each in everything.items()
        if each.flagged is not None
    }
    exams, positive = screens.exams[counted], screens.positive[counted]
    models = {model: each[counted] for model, each in everything.items()}

    between = [*models[settings.score[0]].compared, "average_precision"]
    analysis, results = sample.judge(exams, models, positive.astype(np.intp), between)
    if len(models) > 1:
        scores = {model: score[counted] for model, score in screens.scores.items()}
        _add_delong(analysis.comparisons, exams, positive, scores)
    results.findings[:0] = [_opening(each, analysis, screens, points.get(each)) for each in models]
    results.content |= {"points": points, "given": given, "beside": None, "reading": None}

    if screens.is_interval.any():
        sections.add_other_way(results, screens, everything, settings)
    if claimed is not None:
        sections.add_claims(results, screens, counted, claimed, settings)
    sections.add_thresholds(results, screens, choices, settings)
    if "recalled" in screens.truth:
        sections.add_radiologists(results, screens, everything, choices, settings)
    sections.add_curves(results, screens, counted, analysis, settings)
    sections.add_make_up(results, screens, everything, counted)
    results.findings += screens.cautions
    if settings.review:
        results.tables["review"] = cases = review.worst(sample, screens.truth[counted], models)
        results.review = review.page(cases, sample.cohort, settings.workers)
    return results


def _choose_thresholds(
    screens: Screens, settings: AuditSettings
) -> dict[str, list[thresholds.Choice]]:
    recalled, choices = screens.truth.get("recalled"), {}
    wanted = thresholds.targets(settings, recalled is not None and bool(recalled.notna().any()))
    for model, score in screens.scores.items():
        chooser = thresholds.Chooser(screens.exams, screens.positive, score, settings.seed)
        if chooser.is_possible:
            choices[model] = [chooser.choose(target, recalled) for target in wanted]
    return choices


def _flags(
    score: Floats,
    threshold: float | None,
    choices: list[thresholds.Choice] | None,
    settings: AuditSettings,
) -> Flags | None:
    if threshold is not None:
        return score >= threshold
    return choices[0].flagged if choices and settings.target else None


def _opening(model: str, analysis: Analysis, screens: Screens, point: str | None) -> str:
    found, score, called = analysis.overall(model), screens.scores[model], screens.called(model)
    auc, flag_rate = found["auc"], found["flag_rate"]["estimate"]
    said = [f"The AUC of {called} is {figure(auc)}."]
    if pd.isna(auc["estimate"]):
        said = [f"No AUC for {called}: it {auc['note']}."]
    if np.ptp(score) == 0:
        said.append("It gave every exam the same score.")
    elif auc["estimate"] < 0.5:
        said.append(f"{below_chance(auc)}: check that a higher score means cancer.")
    if point:
        sensitivity, specificity = (
            figure(row) if pd.notna(row["estimate"]) else f"unknown ({row['note']})"
            for row in (found["sensitivity"], found["specificity"])
        )
        said.append(f"At {point}, sensitivity is {sensitivity} and specificity {specificity}.")
    if flag_rate in (0, 1) or (score.max() > 1.5 and flag_rate > 0.75):
        lowest, highest = written(score.min()), written(score.max())
        said.append(f"Check the threshold: the scores run from {lowest} to {highest}.")
    return " ".join(said)


def _add_delong(
    comparisons: pd.DataFrame, exams: Exams, positive: Flags, scores: dict[str, Floats]
) -> None:
    pairs = comparisons[
        (comparisons["kind"] == "models")
        & (comparisons["metric"] == "auc")
        & comparisons["p"].notna()
    ]
    design = exams.design()
    placed = {
        model: delong.placements(positive, scores[model], design)
        for model in {*pairs["a"], *pairs["b"]}
    }
    z = [
        delong.paired_z(positive, placed[a], placed[b], design)
        for a, b in zip(pairs["a"], pairs["b"], strict=True)
    ]
    comparisons["z_delong"] = pd.Series(z, pairs.index, float)
    comparisons["p_delong"] = comparisons["z_delong"].map(two_sided_p)
