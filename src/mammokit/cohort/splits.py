"""Splits and folds: by woman, stratified, seeded, and blind to the order of rows."""

import numpy as np
import pandas as pd

from mammokit.cohort.cohort import Cohort
from mammokit.core.errors import MammokitError
from mammokit.core.hashing import fingerprint


def split_cohort(
    cohort: Cohort,
    *,
    validation: float = 0.1,
    test: float = 0.1,
    folds: int | None = None,
    seed: int = 0,
    keep_source: bool = True,
) -> Cohort:
    """Assign each woman a split. Those whom the source placed stay there, if `keep_source`."""
    if min(validation, test) < 0 or validation + test >= 1:
        raise MammokitError(
            "--validation and --test are shares of the women, such as 0.1, "
            "and must leave some for training."
        )
    strata = _strata(cohort)
    given = pd.Series(index=strata.index, dtype="string")
    if keep_source and cohort.is_current("splits"):
        earlier = cohort.table("splits").set_index("patient_id")
        given = earlier["split"].where(earlier["from_source"]).reindex(strata.index)

    order = _interleave(strata[given.isna()], seed)
    ends = np.round(np.cumsum([test, validation]) * len(order))
    drawn = np.array(["test", "validation", "train"])[
        np.searchsorted(ends, range(len(order)), "right")
    ]
    splits = pd.DataFrame({"split": given.fillna(pd.Series(drawn, order, dtype="string"))})
    splits["fold"] = _folds(strata[splits["split"] != "test"], folds, seed)
    splits["from_source"] = given.notna()
    return cohort.with_table("splits", splits.reset_index())


def hold_out(cohort: Cohort, share: float, seed: int) -> tuple[Cohort, Cohort]:
    """The cohort without a stratified share of its women, and that share."""
    order = _interleave(_strata(cohort), seed)
    held = max(1, round(share * len(order)))
    return cohort.of_women(order[held:]), cohort.of_women(order[:held])


def find_folds(cohort: Cohort, folds: int, seed: int) -> pd.Series:
    """The fold of each woman outside `test`: the cohort's own if it has that many, else drawn."""
    splits = cohort.table("splits").set_index("patient_id")
    own = splits.loc[splits["split"].isin(["train", "validation"]), "fold"]
    if own.notna().all() and set(own) == set(range(folds)):
        return own
    return _folds(_strata(cohort.of_women(own.index)), folds, seed)


def _strata(cohort: Cohort) -> pd.Series:
    """Each woman's latest density, and whether she ever has cancer."""
    strata = cohort.exams.groupby("patient_id")["density"].last().fillna("unknown")
    if cohort.is_current("labels"):
        labels = cohort.table("labels")
        cases = labels.loc[(labels[["cancer", "event"]] == 1).any(axis=1), "patient_id"]
        strata = strata.mask(strata.index.isin(cases), strata + " cancer")
    return strata


def _shuffle(strata: pd.Series, seed: int) -> pd.Series:
    return strata.iloc[np.argsort([fingerprint(seed, woman) for woman in strata.index])]


def _interleave(strata: pd.Series, seed: int) -> pd.Index:
    """The women in an order of which any stretch holds each stratum's fair share."""
    shuffled = _shuffle(strata, seed)
    groups = shuffled.groupby(shuffled)
    position = (groups.cumcount() + 0.5) / groups.transform("size")
    return position.sort_values(kind="stable").index


def _folds(strata: pd.Series, folds: int | None, seed: int) -> pd.Series:
    if folds is None:
        return pd.Series(dtype="Int64")
    if not 2 <= folds <= len(strata):
        raise MammokitError(f"--folds must be from 2 to {len(strata)}, the women outside `test`.")
    order = _shuffle(strata, seed).sort_values(kind="stable").index
    return pd.Series(np.arange(len(order)) % folds, order, dtype="Int64")
