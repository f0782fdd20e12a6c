"""Who was studied (the paper's Table 1), and how their density moved (its Figure 4)."""

from itertools import pairwise
from typing import Any

import pandas as pd

from mammokit.audit.subgroups import BLANK, MOST_GROUPS
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.labels.settings import DAYS_IN_YEAR
from mammokit.core.vocabulary import DENSITIES

_BAR, _GAP = 4, 3  # percent of the figure


def by_visit(cohort: Cohort, column: str) -> pd.DataFrame:
    """[woman, visit], where 0 is the current one and 1 her latest prior."""
    exams = cohort.exams.sort_values(["patient_id", "date"])
    visit = exams.groupby("patient_id").cumcount(ascending=False)
    return exams.assign(visit=visit).pivot(index="patient_id", columns="visit", values=column)


def characteristics(step: str, women: pd.DataFrame, dates: pd.DataFrame | None) -> pd.DataFrame:
    parts = {"cancer-free": women[~women["cancer"]], "cancer": women[women["cancer"]], "all": women}
    columns = {f"{step}, {name}": _describe(part, dates) for name, part in parts.items()}
    return pd.DataFrame(columns).reindex(columns[f"{step}, all"])


def _describe(women: pd.DataFrame, dates: pd.DataFrame | None) -> dict[str, str]:
    def quartiles(values: pd.Series, form: str) -> str:
        lower, median, upper = (format(each, form) for each in values.quantile([0.25, 0.5, 0.75]))
        return f"{median} [{lower}–{upper}]" if values.count() else ""

    rows = {"Women": f"{len(women):,}", "Age": quartiles(women["age"], ".0f")}
    for column in ("site", "manufacturer", "density"):
        if column in women and 0 < women[column].nunique() <= MOST_GROUPS:
            for value, size in women[column].fillna(BLANK).value_counts().sort_index().items():
                rows[f"{column.capitalize()} {value}"] = f"{size:,} ({size / len(women):.1%})"
    if dates is not None:
        own = dates.loc[women["patient_id"]]
        for later, earlier in pairwise(own):
            years = (own[later] - own[earlier]).dt.days / DAYS_IN_YEAR
            rows[f"Years from prior {earlier} to the next visit"] = quartiles(years, ".2f")
    return rows


def transitions(density: pd.DataFrame) -> pd.DataFrame:
    """Of the women whose density is known at every visit."""
    known = density.dropna()
    rows = [
        {"visit": earlier, "density": was, "next_density": became, "women": size}
        for later, earlier in pairwise(known)
        for (was, became), size in known.groupby([earlier, later]).size().items()
    ]
    return pd.DataFrame(rows, columns=["visit", "density", "next_density", "women"])


def flow_figure(moves: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
    """Bars and the ribbons between them, in percent from the top left."""
    bars, ribbons, last = [], [], int(moves["visit"].max()) if len(moves) else 0
    if not last:
        return {"bars": [], "ribbons": []}
    unit = (100 - _GAP * (len(DENSITIES) - 1)) / moves.loc[moves["visit"] == 1, "women"].sum()
    tops: dict[tuple[int, str], float] = {}
    for visit in range(last + 1):
        own = moves[moves["visit"] == max(visit, 1)]
        sizes, y = own.groupby("density" if visit else "next_density")["women"].sum(), 0.0
        for letter in DENSITIES:
            tops[visit, letter], height = y, unit * sizes.get(letter, 0)
            x = (last - visit) / last * (100 - _BAR)
            bars.append({"visit": visit, "letter": letter, "x": x, "y": y, "width": _BAR})
            bars[-1] |= {"height": height, "share": sizes.get(letter, 0) / sizes.sum()}
            y += height + _GAP
    leaving, arriving = dict(tops), dict(tops)
    for move in moves.itertuples():
        start, end, height = (
            (move.visit, move.density),
            (move.visit - 1, move.next_density),
            unit * move.women,
        )
        x0, x1 = ((last - move.visit + step) / last * (100 - _BAR) for step in (0, 1))
        x0, y0, y1 = x0 + _BAR, leaving[start], arriving[end]
        middle = (x0 + x1) / 2
        path = (
            f"M{x0},{y0} C{middle},{y0} {middle},{y1} {x1},{y1} v{height} "
            f"C{middle},{y1 + height} {middle},{y0 + height} {x0},{y0 + height} z"
        )
        ribbons.append({"letter": move.density, "path": path})
        leaving[start], arriving[end] = y0 + height, y1 + height
    return {"bars": bars, "ribbons": ribbons}
