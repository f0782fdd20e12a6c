"""From malignant biopsies, operations and registry entries to one row per cancer."""

import pandas as pd

from mammokit.cohort.labels.timeline import BOTH, LEFT, NEVER, RIGHT, UNKNOWN, any_side
from mammokit.cohort.schema import listed
from mammokit.core.vocabulary import CANCERS

# Registries round dates to the month, which can put a diagnosis before the screen that found it.
_REGISTRY_SLACK_DAYS = 31


def find_cancers(procedures: pd.DataFrame, diagnoses: pd.DataFrame, gap: int) -> pd.DataFrame:
    """Records of one breast that follow each other within `gap` days are one cancer."""
    malignant = procedures[is_malignant(procedures) & (procedures["day"] < NEVER)]
    # The least `doubt` dates the cancer. An undated result is copied back to earlier exams, so
    # the latest exam that carries it is nearest to the truth.
    doubt = malignant["day"].where(malignant["is_dated"], 2 * NEVER - malignant["day"])
    sources = [
        malignant.assign(doubt=doubt),
        diagnoses.assign(doubt=diagnoses["day"] + _REGISTRY_SLACK_DAYS),
    ]
    records = pd.concat(sources, ignore_index=True)
    records = _lend_sides(records[["woman", "day", "side", "severity", "subtype", "doubt"]], gap)
    records = _by_breast(records).sort_values(["woman", "side", "day"], ignore_index=True)

    steps = records[["woman", "side", "day"]].diff()
    is_new = (steps["woman"] != 0) | (steps["side"] != 0) | (steps["day"] > gap)
    records["cancer"] = is_new.cumsum() - 1
    # In a tie with the registry, the procedure is the later.
    ranked = records.sort_values(["cancer", "doubt", "day"], ascending=[True, True, False])
    cancers = ranked.drop_duplicates("cancer").set_index("cancer")[["woman", "day", "side"]]
    last_day = records.groupby("cancer")["day"].max()
    return cancers.assign(last_day=last_day, **worst(records, "cancer")).reset_index()


def is_malignant(results: pd.DataFrame) -> pd.Series:
    return results["severity"] < len(CANCERS)


def _lend_sides(records: pd.DataFrame, gap: int) -> pd.DataFrame:
    """A record with no side takes that of the nearest within `gap` days, or of all the nearest."""
    is_known = records["side"] != UNKNOWN
    borrowers = records.loc[~is_known, ["woman", "day"]].reset_index(names="row")
    pairs = borrowers.merge(records[is_known], on="woman", suffixes=("_own", ""))
    apart = (pairs["day"] - pairs["day_own"]).abs()
    nearest = pairs[(apart <= gap) & (apart == apart.groupby(pairs["row"]).transform("min"))]
    return records.assign(
        side=records["side"] | any_side(len(records), nearest["row"], nearest["side"])
    )


def _by_breast(records: pd.DataFrame) -> pd.DataFrame:
    is_both = records["side"] == BOTH
    halves = (records[is_both].assign(side=breast) for breast in (LEFT, RIGHT))
    return pd.concat([records[~is_both], *halves])


def worst(records: pd.DataFrame, key: str) -> pd.DataFrame:
    """For each `key`, the worst severity and the subtypes that have it."""
    groups = records.groupby(key)["severity"]
    kept = records[records["severity"] == groups.transform("min")]
    return groups.min().to_frame().assign(subtype=listed(kept.set_index(key)["subtype"]))
