"""A model from outside, as a table of its predictions. It is read as the audit reads one."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mammokit.audit.risk import audit
from mammokit.audit.settings import AuditSettings
from mammokit.audit.sources import EXAM_COLUMNS, UNSCORED, join
from mammokit.cohort.cohort import Cohort
from mammokit.core.conventions import Conventions
from mammokit.core.errors import MammokitError
from mammokit.core.tables import read_table
from mammokit.core.vocabulary import RISK_YEARS
from mammokit.core.wording import tally


def read_predictions(
    source: Path | pd.DataFrame, cohort: Cohort, conventions: Conventions
) -> tuple[pd.DataFrame, list[str]]:
    """By exam id, as `predict` would have written it; and what to say of how it was read."""
    table = read_table(source, (*EXAM_COLUMNS, *audit.USUAL, "score"), conventions)
    has_risks = any(name in table for name in audit.USUAL)
    if not (has_risks or "score" in table):
        raise MammokitError(f"{table.name} needs the columns risk_1 to risk_5, or score.")
    if not any(name in table for name in EXAM_COLUMNS):
        raise MammokitError(f"{table.name} needs a column exam_id or accession.")
    prefix = audit.usual_prefix(table)
    # An exam's rows may differ in other columns, as when a vendor gives one for each view.
    answers = audit.yearly_columns(table, prefix).values() if has_risks else ["score"]
    read = [n for n in (*EXAM_COLUMNS, "patient_id", "seen_in_training", *answers) if n in table]
    table = replace(table, frame=pd.DataFrame({name: table.cells(name) for name in read}))
    sources = join(table, cohort, AuditSettings(), with_labels=False)
    remarks: list[str] = []
    if has_risks:
        values = audit.read_years(sources, prefix)[sources.kept]
        values, _, remarks = audit.as_probabilities(table, prefix, values, None)
        is_risk = ((values >= 0) & (values <= 1)).all(axis=None)
        values = values.reindex(columns=RISK_YEARS).add_prefix("risk_" if is_risk else "raw_")
    else:
        values = table.number("score").to_frame("score")
        sources.leave_out(~np.isfinite(values["score"]), UNSCORED)
        values = values[sources.kept]
    if values.empty or sources.cohort is None:
        raise MammokitError(f"No row of {table.name} can be used: {tally(sources.left_out)}.")
    if not sources.kept.all():
        remarks.append(f"Rows left out: {tally(sources.left_out.dropna())}.")
    rows = values.join(sources.left_out.rename("reason"), how="right")
    rows = rows.assign(exam_id=sources.cohort.cells("exam_id")).dropna(subset="exam_id")
    rows = rows.sort_values("reason", na_position="first", kind="stable")  # Before its copies.
    return rows.drop_duplicates("exam_id").set_index("exam_id"), remarks
