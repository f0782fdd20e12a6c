"""From malignant biopsies, operations and registry entries to one row per cancer."""

import numpy as np
import pandas as pd

from mammokit.cohort.labels.timeline import BOTH, LEFT, NEVER, RIGHT, UNKNOWN
from mammokit.cohort.schema import listed
from mammokit.core.vocabulary import CANCERS

# Registries round dates to the month, which can put a diagnosis before the screen that found it.
_REGISTRY_SLACK_DAYS = 31


def find_cancers(procedures: pd.DataFrame, diagnoses: pd.DataFrame, gap: int) -> pd.DataFrame:
    """Records of one breast that follow each other within `gap` days are one cancer."""
    malignant = procedures[(procedures["severity"] < len(CANCERS)) & (procedures["day"] < NEVER)]
    # The least `doubt` dates the cancer. An undated result is copied back to earlier exams, so
    # the latest exam that carries it is nearest to the truth.
    doubt = malignant["day"].where(malignant["is_dated"], 2 * NEVER - malignant["day"])
    records = pd.concat(
        [
            malignant.assign(doubt=doubt),
            diagnoses.assign(doubt=diagnoses["day"] + _REGISTRY_SLACK_DAYS),
        ]
    )[["woman", "day", "side", "severity", "subtype", "doubt"]]
    both = records[records["side"] == BOTH]
    parts = [records[records["side"] != BOTH], both.assign(side=LEFT), both.assign(side=RIGHT)]
    records = _lend_sides(pd.concat(parts).sort_values(["day", "side"], ignore_index=True), gap)

    records = records.sort_values(["woman", "side", "day"], ignore_index=True)
    steps = records[["woman", "side", "day"]].diff()
    records["cancer"] = (
        (steps["woman"] != 0) | (steps["side"] != 0) | (steps["day"] > gap)
    ).cumsum() - 1
    cancers = (
        records.sort_values(["cancer", "doubt", "day"])
        .drop_duplicates("cancer")
        .set_index("cancer")
    )
    cancers["last_day"] = records.groupby("cancer")["day"].max()
    cancers[["severity", "subtype"]] = worst(records, "cancer")
    return cancers.drop(columns="doubt")


def _lend_sides(records: pd.DataFrame, gap: int) -> pd.DataFrame:
    """A record with no side takes that of the nearest record of the same cancer."""
    is_known = records["side"] != UNKNOWN
    nearest = pd.merge_asof(
        records.loc[~is_known, ["woman", "day"]],
        records.loc[is_known, ["woman", "day", "side"]],
        on="day",
        by="woman",
        tolerance=gap,
        direction="nearest",
    )
    records.loc[~is_known, "side"] = nearest["side"].fillna(UNKNOWN).to_numpy(np.int64)
    return records


def worst(records: pd.DataFrame, key: str) -> pd.DataFrame:
    """For each `key`, the worst severity and the subtypes that have it."""
    groups = records.groupby(key)["severity"]
    kept = records[records["severity"] == groups.transform("min")]
    return groups.min().to_frame().assign(subtype=listed(kept.set_index(key)["subtype"]))
