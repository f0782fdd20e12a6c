"""One image per exam, side, view and kind, whatever the order of the files."""

import pandas as pd

from mammokit.core.choices import first_text
from mammokit.core.vocabulary import STANDARD_VIEWS

SLOT = ["exam_id", "side", "view", "kind"]
COPY, OUTRANKED = "copy of another file", "another image of this view was preferred"
# Column: whether lower is better, and how the preferred image differs.
_PREFERENCE = {
    "implant_displaced": (False, "its implant is displaced"),
    "partial": (True, "it shows the whole breast"),
    "supplementary": (True, "it has no view modifier"),
    "slab": (True, "it has thin slices"),
    "lossy": (True, "it is lossless"),
    "pixels": (False, "it has more pixels"),
    "acquired": (False, "it is later"),
    "sop_uid": (True, "they rank alike, and its identifier comes first"),
    "path": (True, "they rank alike, and its path comes first"),
}


def select(files: pd.DataFrame) -> pd.DataFrame:
    """Add `rank` (0 for the chosen image, then its stand-ins), `selected` and every `reason`."""
    needed = [*SLOT, "image_id", "rows", "columns", *_PREFERENCE.keys() - {"pixels"}]
    # Column by column: to take rows from a frame, Arrow first copies each whole column.
    usable = pd.DataFrame({name: files[name][files["reason"].isna()] for name in needed})
    problems = {
        "not a screening image": usable["kind"] == "other",
        "side unknown": usable["side"].isna(),
        "view unknown": usable["view"].isna(),
    }
    special = usable["view"][~usable["view"].isin(STANDARD_VIEWS)] + " is not a standard view"
    reason = first_text(problems, usable.index).fillna(special)

    ranked = (
        usable[reason.isna()]
        .assign(pixels=lambda each: each["rows"] * each["columns"])
        .sort_values(list(_PREFERENCE), ascending=[lower for lower, _ in _PREFERENCE.values()])
    )
    is_copy = ranked["sop_uid"].notna() & ranked.duplicated([*SLOT, "sop_uid"])
    reason[ranked.index[is_copy]] = COPY
    ids = ranked.loc[~is_copy, "image_id"]
    images = ranked[~is_copy].drop_duplicates("image_id")
    slots = images.groupby(SLOT).ngroup()
    rank = ids.map(slots.groupby(slots).cumcount().set_axis(images["image_id"]))
    reason = reason.fillna(ids.map(_why_outranked(images, slots)).astype("string"))
    files["rank"] = rank.astype("Int64")
    if reason.count():
        files["reason"] = files["reason"].fillna(reason)
    files["selected"] = files["reason"].isna()
    return files


def select_again(images: pd.DataFrame) -> pd.DataFrame:
    """For stored images whose exams have changed."""
    was_spare = images["reason"].str.startswith((COPY, OUTRANKED)).fillna(False)
    unrecorded = {name: False for name in ("supplementary", "slab") if name not in images}
    return select(images.assign(reason=images["reason"].mask(was_spare), **unrecorded))


def _why_outranked(images: pd.DataFrame, slots: pd.Series) -> pd.Series:
    """By image id, for all but the first image of each slot."""
    is_spare = slots.duplicated()
    spares = images[is_spare]
    winners = (
        images[~is_spare].set_axis(slots[~is_spare]).loc[slots[is_spare]].set_axis(spares.index)
    )
    differences = {
        f"{OUTRANKED}: {merit}": (spares[name] != winners[name]).fillna(
            winners[name].notna() & spares[name].isna()
        )
        for name, (_, merit) in _PREFERENCE.items()
    }
    return first_text(differences, pd.Index(spares["image_id"]))


def tiled(images: pd.DataFrame, exam_ids: pd.Series) -> pd.Series:
    """Whether each exam has a selected image that shows only part of its breast."""
    return exam_ids.isin(images.loc[images["selected"] & images["partial"], "exam_id"])
