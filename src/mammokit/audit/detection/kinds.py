"""Groups that overlap: types of cancer, which share all the negatives, and types of finding."""

from collections.abc import Sequence

import pandas as pd

from mammokit.audit.exams import Subgroup
from mammokit.audit.subgroups import BLANK, MOST_GROUPS, in_order
from mammokit.core.vocabulary import FINDING_TYPES
from mammokit.stats.arrays import Flags

CANCER_TYPE, FINDING_TYPE = "cancer_type", "finding_type"


def describes_cancers(labels: pd.Series, positive: Flags) -> bool:
    """As a tumour's grade does: it is known for cancers and blank for all the rest."""
    is_blank = (labels == BLANK).to_numpy(bool)
    return bool(not positive.all() and is_blank[~positive].all() and not is_blank.all())


def against_all_negatives(
    factor: str, labels: pd.Series, positive: Flags, is_requested: bool
) -> list[Subgroup]:
    groups = []
    for name in in_order(labels[positive]):
        own = positive & labels.isin([name]).to_numpy()
        rest = ~own if (positive & ~own).any() else positive & ~own
        groups.append(
            Subgroup(
                factor,
                name,
                own | ~positive,
                rest,
                is_requested,
                ("specificity", "ppv", "flag_rate"),
            )
        )
    return groups


def usual_groups(truth: pd.DataFrame, positive: Flags, by: Sequence[str]) -> list[Subgroup]:
    groups = []
    if "pathology" in truth and 0 < truth["pathology"][positive].nunique() <= MOST_GROUPS:
        labels = truth["pathology"].fillna(BLANK)
        groups += against_all_negatives(CANCER_TYPE, labels, positive, CANCER_TYPE in by)
    for kind in FINDING_TYPES:
        if kind in truth and truth[kind].any():
            rows = truth[kind].to_numpy(bool, na_value=False)
            groups.append(Subgroup(FINDING_TYPE, kind, rows, ~rows, FINDING_TYPE in by))
    return groups
