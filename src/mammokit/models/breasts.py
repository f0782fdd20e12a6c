"""Labels and answers for samples that may be of one breast."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.schema import BREASTS
from mammokit.stats.arrays import Floats


def own_labels(cohort: Cohort, samples: pd.DataFrame, name: str) -> Floats:
    """Each sample's label: its breast's if it has a side, else the woman's."""
    labels = cohort.table("labels").set_index("exam_id")
    if "side" not in samples:
        return labels[name].reindex(samples["exam_id"]).to_numpy(float, na_value=np.nan)
    both = labels[[name + ending for ending in BREASTS]].reindex(samples["exam_id"])
    left, right = both.to_numpy(float, na_value=np.nan).T
    return np.where(samples["side"].isin([BREASTS["_left"]]), left, right)


def by_exam(
    answers: pd.DataFrame,
    samples: pd.DataFrame,
    either: Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame],
    of_views: str = "mean",
) -> pd.DataFrame:
    """The mean over an ensemble's members, `of_views` over a breast's, and `either` of two breasts.

    The names of `answers` have `{}` where a breast's ending goes.
    """

    def mean(rows: pd.DataFrame) -> pd.DataFrame:
        own = answers.loc[rows.index]
        if "view" not in rows:
            return own.groupby(rows["exam_id"]).mean()
        return own.groupby([rows["exam_id"], rows["view"]]).mean().groupby("exam_id").agg(of_views)

    parts = {"": mean(samples)}
    if "side" in samples:
        sides = {
            ending: mean(samples[samples["side"].isin([side])]).reindex(parts[""].index)
            for ending, side in BREASTS.items()
        }
        parts = {"": either(*sides.values())} | sides
    named = (
        part.set_axis([name.format(ending) for name in answers], axis=1)
        for ending, part in parts.items()
    )
    return pd.concat(named, axis=1)
