"""Series that hold a tomosynthesis volume as one file per slice."""

import pandas as pd

from mammokit.core.choices import first_text
from mammokit.core.hashing import short_hashes
from mammokit.dicom.kinds import PRODUCT_NAME, VOLUME_TAGS
from mammokit.dicom.planes import LEAST_STEP, LONGEST_STEP, MISSING, REPEATED, UNPLACED

# More single-frame images than this in one series and view are the slices of a volume.
MOST_RETAKES = 12
_SERIES = ["exam_id", "series_uid", "side", "view", "rows", "columns", "slab", "kind"]


def join_slices(files: pd.DataFrame) -> pd.DataFrame:
    """Give a volume's files one `image_id` and their `slice` numbers, or else a reason."""
    of_volume = files["kind_rule"].isin([VOLUME_TAGS])
    may_be_slice = files["frames"].isin([1]) & (
        files["kind"].isin(["ffdm", "tomosynthesis"])
        | files["kind_rule"].isin([VOLUME_TAGS, PRODUCT_NAME])
    )
    flat = files[[*_SERIES, "sop_uid", "image_id", "instance", "depth_mm", "reason"]][may_be_slice]
    flat["series"] = flat.groupby(_SERIES, dropna=False).ngroup()
    flat["instance_uid"] = flat["sop_uid"].fillna(flat["image_id"])
    size = flat.groupby("series")["instance_uid"].transform("nunique")
    is_slice = (size > MOST_RETAKES) | (flat["kind"] == "tomosynthesis")
    files["slice"] = pd.Series(dtype="Int64")
    few = flat.index[~is_slice & (size > 1) & of_volume[flat.index]]
    files.loc[few, "reason"] = "kind uncertain: a few slices of a volume, or synthetic retakes"
    if not is_slice.any():
        return files

    slices = flat[is_slice]
    name = slices["exam_id"].str.cat(slices[_SERIES[1:]].astype("string"), sep=" ", na_rep="")
    files.loc[slices.index, "image_id"] = short_hashes(name)
    unmarked = slices.index[slices["kind"] != "tomosynthesis"]
    files.loc[unmarked, ["kind", "kind_rule"]] = ["tomosynthesis", "a series of slices"]
    # Of a slice's copies, a usable one.
    distinct = slices.sort_values("reason", na_position="first").drop_duplicates(
        ["series", "instance_uid"]
    )
    order, problems = _order(distinct)
    files.loc[slices.index, "slice"] = (
        order.reindex(slices.index)
        .groupby([slices["series"], slices["instance_uid"]])
        .transform("first")
    )
    files["reason"] = files["reason"].fillna(slices["series"].map(problems).astype("string"))
    return files


def _order(slices: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Each slice's number from 0, and what is wrong with each series, if anything."""
    series = slices.groupby("series")
    depths = series["depth_mm"]
    has_depths = (depths.transform("count") == depths.transform("size")) & (
        depths.transform("nunique") > 1
    )
    place = slices["depth_mm"].where(has_depths, slices["instance"]).sort_values()
    places = place.groupby(slices["series"])
    steps = places.diff().groupby(slices["series"])
    problems = {
        "a lone slice of a volume": places.size() == 1,
        "broken volume: one of its slices is left out": series["reason"].count() > 0,
        UNPLACED: places.count() < places.size(),
        REPEATED: steps.min() < LEAST_STEP,
        MISSING: steps.max() > LONGEST_STEP * steps.min(),
    }
    return places.cumcount().where(place.notna()).astype("Int64"), first_text(
        problems, places.size().index
    )
