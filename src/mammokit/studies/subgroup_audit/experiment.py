"""The paper's groups and figures by the audit's default methods, and again by the paper's own."""

from pathlib import Path
from typing import Any

import pandas as pd

from mammokit.audit.report import Audit
from mammokit.audit.run import examine, publish
from mammokit.audit.settings import AuditSettings
from mammokit.audit.sources import exam_column
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.labels.labelling import has_records, label_cohort
from mammokit.cohort.labels.settings import LabelSettings
from mammokit.cohort.labels.verdict import DETECTED
from mammokit.core.errors import MammokitError
from mammokit.core.tables import read_table
from mammokit.studies.request import Request
from mammokit.studies.subgroup_audit import published

_FACTORS = ("race", "ethnicity", "age", "density")
_PAPERS_WAY: dict[str, Any] = {
    "interval_cancers": "exclude",
    "interval": "percentile",
    "resample_by": "exam",
    "resamples": 1000,
    # Only its metrics and counts are reported.
    "review": 0,
    "adjust_for": (),
    "target": (),
    "claimed": None,
}


def run(request: Request, folder: Path) -> Audit:
    request.takes_only("subgroup-audit", "scores")
    if request.scores is None:
        raise MammokitError("This study judges a model's scores. Give their table with --scores.")
    cohort, scores = request.cohort, request.scores
    if not cohort.is_current("labels"):
        cohort = label_cohort(cohort, LabelSettings())
    known = [name for name in _FACTORS if name in cohort.exams and cohort.exams[name].notna().any()]
    settings = AuditSettings(by=tuple(known), workers=request.workers).override(request.settings)
    settings = settings.model_copy(update={"score": settings.score or ("score",)})
    if not settings.unit:  # An exam has the highest score of its images.
        unit = exam_column(read_table(scores, settings.score, settings), settings)
        settings = settings.model_copy(update={"unit": unit})

    sample, task, results = examine(scores, cohort, settings)
    papers_cohort = _as_the_paper_labels(cohort)
    theirs = _PAPERS_WAY | {"threshold": settings.threshold or (published.THRESHOLD,)}
    if "resamples" in request.settings:
        theirs["resamples"] = settings.resamples
    if papers_cohort.table("labels")["outcome"].isna().all():
        theirs["interval_cancers"] = "include"  # With only a cancer flag, they cannot be told.
    papers_settings = settings.model_copy(update=theirs)
    paper = examine(scores, papers_cohort, papers_settings)[2]
    renamed = paper.tables["metrics"].assign(model=lambda table: table["model"] + "/paper")
    results.tables["metrics"] = pd.concat([results.tables["metrics"], renamed], ignore_index=True)
    results.tables |= {f"{name}-paper": paper.tables[name] for name in ("cohort", "missed")}
    results.content |= {
        "papers_groups": paper.content["groups"],
        "papers_settings": papers_settings,
        "relabelled": papers_cohort is not cohort,
        "has_records": has_records(cohort),
        "published": published,
    }
    audit = publish(
        sample, task, results, scores, ("mammokit.studies.subgroup_audit", "study.html")
    )
    audit.record["study"] = "subgroup-audit"
    return audit


def _as_the_paper_labels(cohort: Cohort) -> Cohort:
    """The same cohort where their rules cannot work, as when only a registry has the cancers."""
    if not has_records(cohort):
        return cohort
    stored = cohort.table("labels").attrs["settings"]
    ends = {name: stored[name] for name in ("data_end", "registry_complete")}
    months = stored["round_months"] or 12
    theirs = label_cohort(cohort, LabelSettings(rules="brown-mulry", round_months=months, **ends))
    found, known = (
        each.table("labels")["outcome"].isin([DETECTED]).sum() for each in (theirs, cohort)
    )
    return theirs if found >= known / 2 else cohort
