"""One audit, from a table of predictions to its folder."""

from pathlib import Path

import pandas as pd

from mammokit.audit import report
from mammokit.audit.analysis import Exams, analyse
from mammokit.audit.density import SCORE_COLUMN, read_density
from mammokit.audit.findings import conclude
from mammokit.audit.settings import AuditSettings
from mammokit.audit.sources import Sources, join
from mammokit.audit.subgroups import quarters, read_groups
from mammokit.cohort.cohort import Cohort
from mammokit.core.errors import MammokitError
from mammokit.core.hashing import hash_bytes, hash_file
from mammokit.core.tables import read_table
from mammokit.core.vocabulary import PROBABILITY_COLUMNS
from mammokit.core.wording import tally

MODEL = "density"


def hash_table(table: pd.DataFrame) -> str:
    return hash_bytes(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())


def run_audit(
    source: Path | pd.DataFrame, cohort: Cohort | None, settings: AuditSettings
) -> report.Audit:
    named = [settings.truth, settings.predicted, settings.exam, *(settings.probabilities or ())]
    usual = ["exam_id", "accession", SCORE_COLUMN, *PROBABILITY_COLUMNS]
    sources = join(read_table(source, [*filter(None, named), *usual], settings), cohort, settings)
    weights = _weights(sources, settings.weight) if settings.weight else None
    readings = read_density(sources, settings)
    exams = _exams(sources, settings, weights)

    analysis = analyse(exams, {MODEL: readings}, settings)
    groups = report.describe_groups(analysis, exams, MODEL, readings)
    findings = conclude(analysis, MODEL)
    left_out = {
        reason: int(n) for reason, n in sources.left_out.value_counts().sort_index().items()
    }
    page = report.render(
        "mammokit.audit",
        "audit.html",
        groups=groups,
        findings=findings,
        left_out=left_out,
        settings=settings,
        has_patients=exams.patients is not None,
        phantom=cohort is not None and cohort.images["phantom"].any(),
    )
    inputs = {"table": hash_file(source) if isinstance(source, Path) else hash_table(source)}
    record = {
        "task": "density",
        "settings": settings.model_dump(mode="json"),
        "inputs": inputs | ({"cohort": hash_table(cohort.exams)} if cohort else {}),
        "rows": len(sources.left_out),
        "audited": len(exams),
        "women": groups[0].women,
        "left_out": left_out,
    }
    tables = {
        "metrics": analysis.metrics,
        "comparisons": analysis.comparisons,
        "confusion": report.confusion_table(groups),
    }
    return report.Audit(findings, page, tables, record)


def _weights(sources: Sources, column: str) -> pd.Series:
    holder = sources.holder(column)
    weights = holder.number(column)
    holder.refuse(weights < 0, column, "A weight cannot be negative.")
    sources.leave_out(~(weights > 0), "weight blank or zero")
    return weights


def _exams(sources: Sources, settings: AuditSettings, weights: pd.Series | None) -> Exams:
    rows = sources.left_out.index[sources.left_out.isna()]
    if rows.empty:
        raise MammokitError(
            f"No row of {sources.table.name} can be audited: {tally(sources.left_out)}. "
            "It needs scored exams, with a radiologist's density, of women new to the model."
        )
    ids = [column for column in (settings.exam, settings.patient) if column]
    groups = read_groups(sources.holder, settings.by, rows, ids)
    if settings.date:
        groups["quarter"] = quarters(sources.holder(settings.date), settings.date)[rows]
    return Exams(
        groups,
        None if sources.patients is None else sources.patients[rows],
        None if weights is None else weights[rows].to_numpy(),
    )
