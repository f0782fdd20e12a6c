"""One audit, from a table of predictions to its folder."""

from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from mammokit.audit import report, units
from mammokit.audit.sample import Results, Sample
from mammokit.audit.settings import TASK_OPTIONS, AuditSettings
from mammokit.audit.sources import EXAM_COLUMNS, join
from mammokit.cohort.cohort import Cohort
from mammokit.core.columns import Table
from mammokit.core.errors import MammokitError
from mammokit.core.hashing import hash_bytes, hash_file
from mammokit.core.heap import keep_heap
from mammokit.core.tables import read_table

# Each has `USUAL`, the columns that `predict` writes for it; `prepare`; and `audit`.
_TASKS = {name: import_module(f"mammokit.audit.{name}.audit") for name in TASK_OPTIONS}


def hash_table(table: Path | pd.DataFrame) -> str:
    if isinstance(table, Path):
        return hash_file(table)
    return hash_bytes(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())


def run_audit(
    source: Path | pd.DataFrame, cohort: Cohort | None, settings: AuditSettings
) -> report.Audit:
    sample, task, results = examine(source, cohort, settings)
    return publish(sample, task, results, source)


def examine(
    source: Path | pd.DataFrame, cohort: Cohort | None, settings: AuditSettings
) -> tuple[Sample, str, Results]:
    keep_heap()
    table = read_table(source, _expected(settings), settings)
    task = _choose_task(table, settings)
    settings, highest = _TASKS[task].prepare(table, settings)
    rows = len(table.frame)
    partly_scored = None
    if settings.unit:
        table, partly_scored = units.merge(table, settings, highest)
    sources = join(table, cohort, settings, with_labels=task != "density")
    sources.partly_scored = partly_scored
    if settings.per == "breast":
        sources = units.per_breast(sources, _TASKS[task].of_each_breast(sources, settings))
    sample = Sample(sources, settings, cohort)
    results = _TASKS[task].audit(sample)
    results.content["rows"] = rows
    return sample, task, results


def publish(
    sample: Sample,
    task: str,
    results: Results,
    source: Path | pd.DataFrame,
    page: tuple[str, str] | None = None,
) -> report.Audit:
    """A study gives its own `page`, as a package and a template."""
    settings, cohort, exams = sample.settings, sample.cohort, results.exams
    reasons = sample.sources.left_out.value_counts().sort_index()
    record: dict[str, Any] = {
        "task": task,
        "settings": settings.model_dump(mode="json"),
        "inputs": _hashes(source, cohort, settings),
        "rows": results.content["rows"],
        "audited": len(exams),
        "women": exams.design().count_women(),
        "left_out": {reason: int(rows) for reason, rows in reasons.items()},
    }
    html = report.render(
        *(page or ("mammokit.audit", f"{task}.html")),
        **results.content,
        findings=results.findings,
        tables={
            name: table.to_dict("records")
            for name, table in results.tables.items()
            if name in _SHOWN
        },
        record=record,
        settings=settings,
        has_patients=sample.sources.has_patients,
        phantom=cohort is not None and cohort.is_phantom,
    )
    return report.Audit(results.findings, html, results.tables, record, results.review)


_SHOWN = ("comparisons", "adjusted", "attrition", "claimed")


def _expected(settings: AuditSettings) -> list[str]:
    named = [settings.truth, settings.predicted, settings.label, settings.outcome, settings.time]
    named += [settings.event, settings.exam, settings.patient, *(settings.probabilities or ())]
    usual = [name for task in _TASKS.values() for name in task.USUAL]
    risks = [f"{prefix}{year}" for prefix in settings.risk for year in range(1, 6)]
    return [*filter(None, named), *settings.score, *risks, *usual, *EXAM_COLUMNS]


def _choose_task(table: Table, settings: AuditSettings) -> str:
    if settings.options_by_task:
        return next(iter(settings.options_by_task))
    fitting = [
        task
        for task, module in _TASKS.items()
        if any(name in table or units.has_twins(table, name) for name in module.USUAL)
    ]
    if len(fitting) != 1:
        raise MammokitError(
            f"Name the model's columns in {table.name}: --score for detection, --risk for risk, or "
            f"--probabilities or --predicted for density. {table.listing()}"
        )
    return fitting[0]


def _hashes(
    source: Path | pd.DataFrame, cohort: Cohort | None, settings: AuditSettings
) -> dict[str, str]:
    hashes = {"table": hash_table(source)}
    if cohort:
        hashes["cohort"] = hash_table(cohort.exams)
        if cohort.is_current("labels"):
            hashes["labels"] = hash_table(cohort.tables["labels"])
    return hashes | ({"claimed": hash_file(settings.claimed)} if settings.claimed else {})
