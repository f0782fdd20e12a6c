"""Who was audited, how each kind of exam was scored, and which cancers were missed."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mammokit.audit.charts import Axis
from mammokit.audit.detection.kinds import FINDING_TYPE
from mammokit.audit.detection.readings import DetectionReadings
from mammokit.audit.subgroups import BLANK, MOST_GROUPS, OVERALL, in_order
from mammokit.core.vocabulary import DESCRIPTORS, FINDING_TYPES, OUTCOMES, PATHOLOGIES, SEVERAL
from mammokit.stats.arrays import Flags, Floats, quantiles

ALL = "all"
_SHARES = {"p05": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95}
_BINS = 60
Part = tuple[str, str, Flags]


def outcomes(truth: pd.DataFrame) -> dict[str, Flags]:
    """With only a cancer flag there are two."""
    cancer = truth["cancer"].to_numpy(bool)
    stated = truth.get("outcome", pd.Series(index=truth.index, dtype="string"))
    rows = {name: stated.isin([name]).to_numpy() for name in OUTCOMES}
    unstated = stated.isna().to_numpy()
    rows |= {"no cancer": unstated & ~cancer, "cancer": unstated & cancer}
    return {name: each for name, each in rows.items() if each.any()}


def _parts(table: pd.DataFrame, *factors: str) -> Iterator[Part]:
    """A cell that has several values puts its row in each of their groups."""
    for factor in factors:
        if factor == FINDING_TYPE and factor not in table:
            kinds = table.filter(FINDING_TYPES).fillna(False).astype(bool)
            yield from (
                (factor, kind, rows.to_numpy()) for kind, rows in kinds.items() if rows.any()
            )
        elif factor in table:
            codes, cells = pd.factorize(table[factor])
            several = factor in ("subtype", *DESCRIPTORS)
            values = [cell.split(SEVERAL) if several else [cell] for cell in cells]
            names = in_order([name for each in values for name in each])
            if factor == "pathology":
                names.sort(key=lambda name: PATHOLOGIES.index(name) if name in PATHOLOGIES else 99)
            for name in names if len(names) <= MOST_GROUPS else ():
                yield factor, name, np.array([*(name in each for each in values), False])[codes]


def cohort_table(truth: pd.DataFrame, groups: pd.DataFrame) -> pd.DataFrame:
    """Exams by group and outcome, as in the paper's Table 2."""
    parts = [(OVERALL, OVERALL, np.ones(len(truth), bool)), *_parts(groups, *groups)]
    parts += _parts(truth, *(name for name in ("pathology", FINDING_TYPE) if name not in groups))
    columns = outcomes(truth)
    rows = [
        (factor, name, own.sum(), *((own & each).sum() for each in columns.values()))
        for factor, name, own in parts
    ]
    return pd.DataFrame(rows, columns=["factor", "group", ALL, *columns])


def missed_table(
    truth: pd.DataFrame, groups: pd.DataFrame, models: dict[str, DetectionReadings]
) -> pd.DataFrame:
    """The cancers of each kind and how many a model missed, as in the paper's Table A1."""
    positive = truth["cancer"].to_numpy(bool)
    cancers, groups = truth[positive], groups[positive]
    usual = [name for name in ("outcome", FINDING_TYPE, "subtype") if name not in groups]
    everyone = np.ones(len(cancers), bool)
    types = [(ALL, everyone), *((name, rows) for _, name, rows in _parts(cancers, "pathology"))]
    parts = [
        (OVERALL, OVERALL, everyone),
        *_parts(cancers, *usual),
        *_parts(groups, *groups),
    ]
    rows = [
        (
            model,
            factor,
            name,
            kind,
            (own & of_kind).sum(),
            (own & of_kind & ~each.flagged[positive]).sum(),
        )
        for model, each in models.items()
        if each.flagged is not None
        for factor, name, own in parts
        for kind, of_kind in types
    ]
    return pd.DataFrame(
        rows, columns=["model", "factor", "group", "cancer_type", "cancers", "missed"]
    )


def distributions(
    model: str,
    readings: DetectionReadings,
    score: Floats,
    truth: pd.DataFrame,
    weights: Floats,
    axis: Axis,
) -> pd.DataFrame:
    """Quantiles by outcome, pathology and subtype, and by finding within each outcome."""
    by_outcome = outcomes(truth)
    parts = [("outcome", name, ALL, rows) for name, rows in by_outcome.items()]
    parts += [
        (factor, name, ALL, rows) for factor, name, rows in _parts(truth, "pathology", "subtype")
    ]
    parts += [
        (factor, name, outcome, rows & within)
        for factor, name, rows in _parts(truth, FINDING_TYPE, *DESCRIPTORS)
        for outcome, within in by_outcome.items()
    ]
    table = []
    for factor, name, outcome, rows in parts:
        if rows.any() and name != BLANK:
            own, weight = score[rows], weights[rows]
            flagged = (
                np.nan
                if readings.flagged is None
                else np.average(readings.flagged[rows], weights=weight)
            )
            shape = _outline(own, weight, axis) if outcome == ALL else ""
            spread = quantiles(own, weight, list(_SHARES.values()))
            table.append((model, factor, name, outcome, len(own), *spread, flagged, shape))
    return pd.DataFrame(
        table, columns=["model", "factor", "group", "outcome", "n", *_SHARES, "flagged", "outline"]
    )


def _outline(score: Floats, weights: Floats, axis: Axis) -> str:
    """A violin, as the points of a polygon. The square root keeps a thin tail visible."""
    if len(score) < 20:
        return ""
    counts = np.histogram(axis.at(score), _BINS, (0, 100), weights=weights)[0]
    width = np.sqrt(np.convolve(np.pad(counts, 2, "symmetric"), [1, 4, 6, 4, 1], "valid"))
    width = 46 * np.r_[width[0], width, width[-1]] / width.max()
    across = np.r_[0, (np.arange(_BINS) + 0.5) * 100 / _BINS, 100]
    points = zip(np.r_[across, across[::-1]], np.r_[50 - width, 50 + width[::-1]], strict=True)
    return " ".join(f"{x:.1f},{y:.0f}" for x, y in points)
