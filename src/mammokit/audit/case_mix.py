"""Whether a group still differs from the rest once both have the same mix of cases."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mammokit.audit import comparisons
from mammokit.audit.analysis import Key, Readings, resample
from mammokit.audit.exams import Exams
from mammokit.audit.settings import Uncertainty
from mammokit.stats.arrays import Integers
from mammokit.stats.bootstrap import Measure
from mammokit.stats.intervals import Figure


def adjust(
    exams: Exams, models: Mapping[str, Readings], strata: Integers, uncertainty: Uncertainty
) -> pd.DataFrame:
    """Rows as in `comparisons.csv`, with `overlap`: the share of the group that could be matched.

    In each stratum either side is weighted by the other's share of it (overlap weights), so that
    both get the same mix, and a stratum that one of them lacks counts for nothing.
    """
    design = exams.design(by_woman=uncertainty.resample_by == "woman")
    planned: dict[Key, Measure | Figure | str] = {}
    overlap: dict[Key, float] = {}
    for group in (each for each in exams.subgroups if each.is_requested and each.rest.any()):
        sides = group.rows, group.rest
        totals = [np.bincount(strata, design.weights * rows) for rows in sides]
        shares = [other / np.maximum(sum(totals), 1e-300) for other in reversed(totals)]
        for model, readings in models.items():
            names = [name for name in readings.compared if name not in group.same]
            for of_rest, (rows, share) in enumerate(zip(sides, shares, strict=True)):
                rows = rows & (share[strata] > 0)
                weighted = design.weighted(share[strata])[rows]
                found = readings.measures(rows, weighted, names) if rows.any() else {}
                for name in names:
                    key = Key(model, group.factor, group.name, name, bool(of_rest))
                    planned[key] = found.get(name, "")
                    overlap.setdefault(key._replace(of_rest=True), rows.sum() / group.size)
    estimates = resample(planned, design, uncertainty)
    tests = [
        comparisons.of_group(
            key, estimates.get(key._replace(of_rest=False)), estimates.get(key), True
        )
        for key in overlap
    ]
    return comparisons.table(tests).assign(overlap=pd.Series(list(overlap.values()), dtype=float))
