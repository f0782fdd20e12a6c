"""Who was left out of an audit, by subgroup."""

import pandas as pd

from mammokit.audit.settings import AuditSettings
from mammokit.audit.sources import UNSCORED, Sources
from mammokit.audit.subgroups import OVERALL, in_order, read_groups

COLUMNS = ["factor", "group", "rows", "audited", "unscored", "excluded", "not_in_table"]


def attrition(sources: Sources, groups: pd.DataFrame, settings: AuditSettings) -> pd.DataFrame:
    """`groups` is of every row. `not_in_table` counts the cohort's screens that have none."""
    is_unscored = sources.left_out.isin([UNSCORED])
    states = pd.DataFrame({"rows": True, "audited": sources.kept, "unscored": is_unscored})
    states["excluded"] = ~sources.kept & ~is_unscored
    unlisted, parts = sources.unlisted, []
    for factor, labels in groups.assign(**{OVERALL: OVERALL})[[OVERALL, *groups]].items():
        counts = states.groupby(labels).sum()
        absent = None
        if unlisted is not None and factor == OVERALL:
            absent = pd.Series({OVERALL: len(unlisted.frame)})
        elif unlisted is not None and all(
            sources.holder(n) is sources.cohort and n in unlisted for n in factor.split(":")
        ):
            absent = read_groups(lambda _: unlisted, [factor], unlisted.frame.index, most=None)[
                factor
            ].value_counts()
        if absent is not None:
            counts = pd.concat([counts, absent.rename("not_in_table")], axis=1).fillna(0)
        parts.append(
            counts.loc[in_order(counts.index)]
            .rename_axis("group")
            .reset_index()
            .assign(factor=factor)
        )
    table = pd.concat(parts, ignore_index=True).reindex(columns=COLUMNS)
    return table.astype(dict.fromkeys(COLUMNS[2:], "Int64"))
