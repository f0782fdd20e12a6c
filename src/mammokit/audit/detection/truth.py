"""What each screen turned out to hold, and what is known of its findings."""

import pandas as pd

from mammokit.audit.settings import AuditSettings
from mammokit.audit.sources import LABEL_REASON, Sources
from mammokit.audit.units import has_twins
from mammokit.cohort.labels.verdict import BENIGN, CLEARED, DETECTED, EXCLUDED, INTERVAL, NEGATIVE
from mammokit.core.columns import Table, codes_by_spelling, plain
from mammokit.core.errors import MammokitError
from mammokit.core.vocabulary import (
    CANCERS,
    DESCRIPTORS,
    FINDING_TYPES,
    FLAG_SPELLINGS,
    PATHOLOGIES,
    Spellings,
)

# The highest stands for an exam's rows. With one of them unresolved, it is not known to be clear.
_OUTCOMES: Spellings = {
    NEGATIVE: (),
    CLEARED: (),
    BENIGN: ("biopsy proven benign",),
    EXCLUDED: (),
    INTERVAL: (),
    DETECTED: (),
}
USUAL_LABELS = ("cancer", "label")
_TOO_MANY_BILATERAL = 5
_LABELS: Spellings = {
    "1": (*FLAG_SPELLINGS["1"], "cancer", "malignant", "positive"),
    "0": (*FLAG_SPELLINGS["0"], "no cancer", "benign", "normal", "negative"),
}


def read_outcome(table: Table, column: str) -> pd.Series:
    return table.code(column, _OUTCOMES).astype(pd.CategoricalDtype(list(_OUTCOMES), ordered=True))


def read_label(table: Table, column: str) -> pd.Series:
    return (table.code(column, _LABELS) == "1").astype("boolean")


def read_finding(table: Table, column: str) -> pd.Series | None:
    """Nobody named this column, and it may be something else, such as body mass."""
    try:
        return table.flag(column)
    except MammokitError:
        return None


def rank_pathology(table: Table, column: str) -> pd.Series | None:
    """From least to most serious, if the words are ours."""
    text, known = table.text(column), codes_by_spelling(dict.fromkeys(PATHOLOGIES, ()))
    codes = {word: known.get(plain(word)) for word in text.dropna().unique()}
    ranks = pd.CategoricalDtype(PATHOLOGIES[::-1], ordered=True)
    return text.map(codes).astype(ranks) if all(codes.values()) else None


def truth_columns(sources: Sources, settings: AuditSettings) -> tuple[str | None, str | None]:
    """The columns of the cancer flag and of the outcome. At least one of them is there."""

    def first(*names: str) -> str | None:
        present = (n for n in names if n in sources or has_twins(sources.holder(n), n))
        return next(present, None)

    if settings.label or settings.outcome:
        of_cohort = settings.label == "cancer" and sources.holder("cancer") is sources.cohort
        return settings.label, settings.outcome or (first("outcome") if of_cohort else None)
    label, outcome = first(*USUAL_LABELS), first("outcome")
    if not label and not outcome:
        raise MammokitError(
            "The audit needs to know which exams had cancer. Name that column of "
            f"{sources.table.name} with --label or --outcome, or give a --cohort after running "
            "`mammokit label` on it."
        )
    return label, outcome


def read_truth(sources: Sources, settings: AuditSettings) -> pd.DataFrame:
    """`cancer`, and whichever of `outcome`, `recalled`, pathology and findings are known."""
    label, outcome = truth_columns(sources, settings)
    truth = pd.DataFrame(index=sources.left_out.index)
    is_exams_outcome = bool(outcome and sources.is_of_exam(outcome))
    if outcome:
        truth["outcome"] = sources.truth(settings.outcome, outcome, read_outcome).astype("string")
        why = sources.holder(LABEL_REASON).text(LABEL_REASON) if LABEL_REASON in sources else None
        reason = EXCLUDED if why is None else (f"{EXCLUDED}: " + why).fillna(EXCLUDED)
        sources.leave_out(truth["outcome"].isin([EXCLUDED]), reason)
        truth["cancer"] = _among(truth["outcome"], DETECTED, INTERVAL)
    if label:
        flags = sources.truth(settings.label, label, read_label)
        if outcome:
            differs = sources.kept & (flags != truth["cancer"])
            if settings.per == "breast":  # The exam's cancer may be in the other breast.
                is_exams_outcome |= bool(differs.any())
                differs &= flags
            sources.holder(label).refuse(differs, label, f"That contradicts the row's {outcome}.")
        truth["cancer"] = flags
    sources.leave_out(truth["cancer"].isna(), "cancer status unknown")
    if settings.per == "breast":
        _check_is_by_breast(sources, truth["cancer"], str(label or outcome))

    if settings.recalled or "recalled" in sources:
        truth["recalled"] = sources.truth(settings.recalled, "recalled", Table.flag)
    elif outcome and not is_exams_outcome:
        truth["recalled"] = _among(truth["outcome"], CLEARED, BENIGN, DETECTED)
    if is_exams_outcome:
        truth["outcome"] = _of_breast(truth)
    elif "recalled" in truth:
        truth["outcome"] = truth.get("outcome", _cancers(truth)).fillna(_cancers(truth))
    return truth.join(_described(sources, truth))


def _among(outcome: pd.Series, *names: str) -> pd.Series:
    return outcome.isin(names).astype("boolean").mask(outcome.isna())


def _cancers(truth: pd.DataFrame) -> pd.Series:
    """The outcome of each cancer, by whether it was recalled."""
    kind = truth["recalled"].map({True: DETECTED, False: INTERVAL}).astype("string")
    return kind.where(truth["cancer"].fillna(False))


def _of_breast(truth: pd.DataFrame) -> pd.Series:
    """The exam's outcome is its affected breast's. The other has its own, if recalls tell it."""
    outcome, cancer = truth["outcome"], truth["cancer"].fillna(False)
    own = outcome.where(cancer | outcome.isin([NEGATIVE]))
    if "recalled" not in truth:
        return own
    recalled, passed = truth["recalled"].fillna(False), (~truth["recalled"]).fillna(False)
    own = own.mask(recalled & ~cancer, outcome.where(outcome.isin([BENIGN]), CLEARED))
    own = own.mask(passed & ~cancer, NEGATIVE).mask(passed & cancer, INTERVAL)
    return own.where(outcome.notna(), _cancers(truth))


def _check_is_by_breast(sources: Sources, cancer: pd.Series, column: str) -> None:
    """A table with a row for each breast often repeats the exam's truth on both."""
    women = sources.patients if sources.exams is None else sources.exams
    rows = pd.DataFrame(
        {"exam": women, "woman": sources.patients, "side": sources.table.text("side")}
    ).assign(cancer=cancer)[sources.kept]
    rows = rows[rows["exam"].isin(rows.loc[rows["cancer"].to_numpy(bool), "exam"])]
    sides = rows.groupby(["exam", "woman", "side"])["cancer"].max().unstack().dropna()
    affected = sides.sum(axis=1).tolist()
    if affected.count(2) >= _TOO_MANY_BILATERAL and 1 not in affected:
        raise MammokitError(
            f"--per breast needs {column} for each breast, but every cancer is marked on both "
            "sides, so it looks like the exam's. Correct it, or audit by exam with --unit."
        )


def _described(sources: Sources, truth: pd.DataFrame) -> pd.DataFrame:
    """Pathology and findings. Those of an exam belong only to its affected breast."""
    found = pd.DataFrame(index=truth.index)
    affected = truth.filter(["cancer", "recalled"]).fillna(False).any(axis=1)
    for name in ("pathology", "subtype", *DESCRIPTORS, *FINDING_TYPES):
        read = read_finding if name in FINDING_TYPES else Table.category
        if name in sources and (values := read(sources.holder(name), name)) is not None:
            found[name] = values.where(affected) if sources.is_of_exam(name) else values
    if "pathology" in found and sources.is_of_exam("pathology"):
        is_others = found["pathology"].isin(CANCERS) & ~truth["cancer"].fillna(False)
        found.loc[is_others, found.columns.intersection(["pathology", "subtype"])] = pd.NA
    return found
