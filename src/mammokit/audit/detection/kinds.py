"""Groups that overlap: types of cancer, which share all the negatives, and types of finding."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mammokit.audit.exams import Exams, Subgroup
from mammokit.audit.subgroups import BLANK, MOST_GROUPS, in_order
from mammokit.core.errors import MammokitError
from mammokit.core.vocabulary import FINDING_TYPES
from mammokit.stats.arrays import Flags

CANCER_TYPE, FINDING_TYPE = "cancer_type", "finding_type"
# A type of cancer has the same negatives as its rest, and fewer cancers than the whole.
_NOT_COMPARED = ("specificity", "ppv", "flag_rate")


def with_types(exams: Exams, truth: pd.DataFrame, by: Sequence[str]) -> Exams:
    """Those that the truth records, and those of any column in `by` that describes cancers."""
    positive, groups = truth["cancer"].to_numpy(bool), exams.groups
    found = [each for each in _recorded(truth, positive, by) if each.factor not in groups]
    for name in by:
        if name not in groups and all(each.factor != name for each in found):
            raise MammokitError(f"--by {name} needs a labelled --cohort that records it.")
    of_cancers = [n for n in by if n in groups and _describes_cancers(groups[n], positive)]
    for name in of_cancers:
        found += _against_all_negatives(name, groups[name], positive, is_requested=True)
    return replace(exams, groups=groups.drop(columns=of_cancers), overlapping=tuple(found))


def _describes_cancers(labels: pd.Series, positive: Flags) -> bool:
    """As a tumour's grade does: it is known for cancers and blank for all the rest."""
    is_blank = (labels == BLANK).to_numpy(bool)
    return bool(not positive.all() and is_blank[~positive].all() and not is_blank.all())


def _against_all_negatives(
    factor: str, labels: pd.Series, positive: Flags, is_requested: bool
) -> list[Subgroup]:
    groups = []
    for name in in_order(labels[positive]):
        own = positive & labels.isin([name]).to_numpy()
        rest = ~own if (positive & ~own).any() else np.zeros_like(own)
        groups.append(Subgroup(factor, name, own | ~positive, rest, is_requested, _NOT_COMPARED))
    return groups


def _recorded(truth: pd.DataFrame, positive: Flags, by: Sequence[str]) -> list[Subgroup]:
    groups = []
    if "pathology" in truth and 0 < truth["pathology"][positive].nunique() <= MOST_GROUPS:
        labels = truth["pathology"].fillna(BLANK)
        groups += _against_all_negatives(CANCER_TYPE, labels, positive, CANCER_TYPE in by)
    for kind in FINDING_TYPES:
        if kind in truth and truth[kind].any():
            rows = truth[kind].to_numpy(bool, na_value=False)
            groups.append(Subgroup(FINDING_TYPE, kind, rows, ~rows, FINDING_TYPE in by))
    return groups
