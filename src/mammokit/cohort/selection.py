"""One image per exam, side, view and kind, whatever the order of the files."""

import pandas as pd

from mammokit.core.vocabulary import STANDARD_VIEWS

SLOT = ["exam_id", "side", "view", "kind"]
# Column, and whether lower is better. The last two only make the choice repeatable.
_PREFERENCE = {
    "implant_displaced": False,
    "partial": True,
    "lossy": True,
    "pixels": False,
    "acquired": False,
    "sop_uid": True,
    "path": True,
}


def select(files: pd.DataFrame) -> pd.DataFrame:
    """Add `rank` (0 for the chosen image, then its stand-ins), `selected` and every `reason`."""
    reason = files["reason"]
    for problem, holds in (
        ("not a screening image", files["kind"] == "other"),
        ("side unknown", files["side"].isna()),
        ("view unknown", files["view"].isna()),
        (files["view"] + " is not a standard view", ~files["view"].isin(STANDARD_VIEWS)),
    ):
        reason = reason.mask(reason.isna() & holds.fillna(False), problem)

    ranked = (
        files[reason.isna()]
        .assign(pixels=lambda usable: usable["rows"] * usable["columns"])
        .sort_values(list(_PREFERENCE), ascending=list(_PREFERENCE.values()))
    )
    is_copy = ranked["sop_uid"].notna() & ranked.duplicated([*SLOT, "sop_uid"])
    images = ranked[~is_copy].drop_duplicates("image_id")
    rank_of = images.groupby(SLOT).cumcount().set_axis(images["image_id"])
    rank = ranked["image_id"][~is_copy].map(rank_of).reindex(files.index).astype("Int64")

    reason = reason.mask(is_copy.reindex(files.index, fill_value=False), "copy of another file")
    reason = reason.mask((rank > 0).fillna(False), "another image of this view was preferred")
    return files.assign(rank=rank, selected=reason.isna(), reason=reason)
