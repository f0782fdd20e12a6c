"""What each screen turned out to hold, and what is known of its findings."""

from contextlib import suppress

import pandas as pd

from mammokit.audit.settings import AuditSettings
from mammokit.audit.sources import LABEL_REASON, Sources
from mammokit.cohort.labels.verdict import BENIGN, CLEARED, DETECTED, EXCLUDED, INTERVAL, NEGATIVE
from mammokit.core.columns import Table
from mammokit.core.errors import MammokitError
from mammokit.core.vocabulary import DESCRIPTORS, FINDING_TYPES, FLAG_SPELLINGS, Spellings

# From least to most serious, so that the highest stands for an exam's rows.
_OUTCOMES: Spellings = {
    EXCLUDED: (),
    NEGATIVE: (),
    CLEARED: (),
    BENIGN: ("biopsy proven benign",),
    INTERVAL: (),
    DETECTED: (),
}
_LABELS: Spellings = {
    "1": (*FLAG_SPELLINGS["1"], "cancer", "malignant", "positive"),
    "0": (*FLAG_SPELLINGS["0"], "no cancer", "benign", "normal", "negative"),
}


def read_outcome(table: Table, column: str) -> pd.Series:
    return table.code(column, _OUTCOMES).astype(pd.CategoricalDtype(list(_OUTCOMES), ordered=True))


def read_label(table: Table, column: str) -> pd.Series:
    return (table.code(column, _LABELS) == "1").astype("boolean")


def truth_columns(sources: Sources, settings: AuditSettings) -> tuple[str | None, str | None]:
    """The columns of the cancer flag and of the outcome. At least one of them is there."""
    if settings.label or settings.outcome:
        of_cohort = settings.label == "cancer" and sources.holder("cancer") is sources.cohort
        return settings.label, settings.outcome or (
            "outcome" if of_cohort and "outcome" in sources else None
        )
    label = next((name for name in ("cancer", "label") if name in sources), None)
    label = label or next((name for name in ("cancer", "label") if f"{name}_left" in sources), None)
    if not label and "outcome" not in sources:
        raise MammokitError(
            "The audit needs to know which exams had cancer. Name that column of "
            f"{sources.table.name} with --label or --outcome, or give a --cohort after running "
            "`mammokit label` on it."
        )
    return label, "outcome" if "outcome" in sources else None


def read_truth(sources: Sources, settings: AuditSettings) -> pd.DataFrame:
    """`cancer`, and whichever of `outcome`, `recalled`, pathology and findings are known."""
    label, outcome = truth_columns(sources, settings)
    truth = pd.DataFrame(index=sources.left_out.index)
    if outcome:
        truth["outcome"] = sources.truth(settings.outcome, outcome, read_outcome).astype("string")
        is_out = truth["outcome"].isin([EXCLUDED])
        why = sources.holder(LABEL_REASON).text(LABEL_REASON) if LABEL_REASON in sources else None
        sources.leave_out(
            is_out, EXCLUDED if why is None else (f"{EXCLUDED}: " + why).fillna(EXCLUDED)
        )
        truth["cancer"] = _among(truth["outcome"], DETECTED, INTERVAL)
    if label:
        flags = sources.truth(settings.label, label, read_label)
        if outcome and settings.per == "exam":
            differs = sources.kept & (flags != truth["cancer"])
            sources.holder(label).refuse(differs, label, f"That contradicts the row's {outcome}.")
        truth["cancer"] = flags
    sources.leave_out(truth["cancer"].isna(), "cancer status unknown")

    if settings.recalled or "recalled" in sources:
        truth["recalled"] = sources.truth(settings.recalled, "recalled", Table.flag)
    elif outcome:
        truth["recalled"] = _among(truth["outcome"], CLEARED, BENIGN, DETECTED)
    if outcome and "recalled" in truth and settings.per == "breast":
        truth["outcome"] = _of_breast(truth)
    for name in ("pathology", "subtype", *DESCRIPTORS):
        if name in sources:
            truth[name] = sources.holder(name).category(name)
    for name in FINDING_TYPES:
        if name in sources:
            with suppress(MammokitError):  # Nobody named it, and it may be something else.
                truth[name] = sources.holder(name).flag(name)
    if settings.per == "breast":  # These describe the exam, and so only its affected breast.
        described = truth.columns.difference(["outcome", "cancer", "recalled"])
        affected = truth.filter(["cancer", "recalled"]).fillna(False).any(axis=1)
        truth[described] = truth[described].where(affected, axis=0)
    return truth


def _among(outcome: pd.Series, *names: str) -> pd.Series:
    return outcome.isin(names).astype("boolean").mask(outcome.isna())


def _of_breast(truth: pd.DataFrame) -> pd.Series:
    """The other breast of a cancer or of a recall has an outcome of its own."""
    cancer, recalled = (truth[name].fillna(False).astype(bool) for name in ("cancer", "recalled"))
    outcome = truth["outcome"].mask(truth["outcome"].isin([DETECTED, INTERVAL]), CLEARED)
    outcome = (
        outcome.where(recalled, NEGATIVE).mask(cancer, INTERVAL).mask(cancer & recalled, DETECTED)
    )
    return outcome.where(truth["outcome"].notna())
