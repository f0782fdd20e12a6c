"""The study's findings, tables and page."""

from dataclasses import dataclass

import pandas as pd

from mammokit.audit import formats, report
from mammokit.audit.comparisons import SIGNIFICANCE
from mammokit.audit.density.audit import PAGE, confusion_table
from mammokit.audit.run import hash_table
from mammokit.models.model import Description
from mammokit.stats.adjustment import Adjustment
from mammokit.studies.density.curve import plot_curve
from mammokit.studies.density.domains import describe
from mammokit.studies.density.evaluation import COMPARED, UNADAPTED, Evaluation
from mammokit.studies.density.published import PUBLISHED
from mammokit.studies.density.settings import StudySettings


@dataclass(frozen=True)
class Adapted:
    evaluation: Evaluation
    adjustments: dict[str, Adjustment]
    images: int
    curve: pd.DataFrame


def summarise(
    settings: StudySettings,
    model: Description,
    source: Evaluation,
    adapted: list[Adapted],
    left_out: dict[str, dict[str, int]],
    notes: list[str],
) -> report.Audit:
    evaluations = [source, *(each.evaluation for each in adapted)]
    groups = [g for each in evaluations for variant in each.groups.values() for g in variant]
    parts = {
        "metrics": [each.analysis.metrics for each in evaluations],
        "comparisons": [each.analysis.comparisons for each in evaluations],
        "confusion": [confusion_table(groups)],
        "metrics-paper-intervals": [each.paper_metrics for each in evaluations],
        "cohort": [describe(each.domain) for each in evaluations],
        "curve": [each.curve.assign(data=each.evaluation.domain.key) for each in adapted],
    }
    tables = {name: pd.concat(frames, ignore_index=True) for name, frames in parts.items()}
    findings = [
        f"At {source.domain.title}, where it was trained, linear κ is {_kappa(source, UNADAPTED)}."
    ]
    findings += [*map(_conclude, adapted), *notes]
    page = report.render(
        "mammokit.studies.density",
        "study.html",
        **PAGE,
        findings=findings,
        source=source,
        adapted=adapted,
        curves=[plot_curve(each.curve, _references(each.evaluation, source)) for each in adapted],
        cohort=tables["cohort"].to_dict("records"),
        published=PUBLISHED,
        compared=COMPARED,
        left_out=left_out,
        settings=settings,
        model=model,
        phantom=any(each.domain.cohort.is_phantom for each in evaluations),
    )
    record = {
        "study": "density",
        "settings": settings.model_dump(mode="json"),
        "recipe": model.recipe,
        "inputs": {each.domain.key: hash_table(each.domain.cohort.exams) for each in evaluations},
        "left_out": left_out,
        "notes": notes,
    }
    return report.Audit(findings, page, tables, record)


def _kappa(evaluation: Evaluation, variant: str) -> str:
    return formats.figure(evaluation.groups[variant][0].figures["kappa_linear"])


def _conclude(adapted: Adapted) -> str:
    evaluation = adapted.evaluation
    change = evaluation.change("auto", "kappa_linear")
    verdict = "after correction, the difference could be chance"
    if pd.isna(change["p_adjusted"]):
        verdict = "there are too few women to test the difference"
    elif change["difference"] == 0:
        verdict = "no change"
    elif change["p_adjusted"] < SIGNIFICANCE:
        verdict = "a gain" if change["difference"] > 0 else "a loss"
    return (
        f"At {evaluation.domain.title}, it is {_kappa(evaluation, UNADAPTED)} unadapted, and "
        f"{_kappa(evaluation, 'auto')} after adapting on {adapted.images:,} images: {verdict}."
    )


def _references(evaluation: Evaluation, source: Evaluation) -> dict[str, dict[str, float]]:
    levels = {
        v: evaluation.values(v) for v in (UNADAPTED, "from scratch") if v in evaluation.groups
    }
    if evaluation.domain.site == source.domain.site:
        levels[source.domain.title] = source.values(UNADAPTED)
    return levels
