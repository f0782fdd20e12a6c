"""The columns that a cohort's clinical tables always have, whatever their source."""

import pandas as pd

from mammokit.core.vocabulary import DESCRIPTORS, FINDING_TYPES, SEVERAL

BOX = ["x", "y", "width", "height"]
# The ending of a label's name, and the breast that it is about.
BREASTS = {"_left": "L", "_right": "R"}
_DATE = "datetime64[ns]"
_IDS = {"patient_id": "string", "exam_id": "string"}


def _text(*names: str) -> dict[str, str]:
    return dict.fromkeys(names, "string")


def _per_breast(name: str, dtype: str) -> dict[str, str]:
    return {name + suffix: dtype for suffix in ("", *BREASTS)}


_FEATURES = dict.fromkeys(FINDING_TYPES, "boolean") | _text(*DESCRIPTORS)
COLUMNS = {
    "exams": _IDS
    | {"accession": "string", "date": _DATE, "age": "float64"}
    | _text("density", "manufacturer", "device"),
    "patients": {"patient_id": "string"},
    "findings": _IDS
    | _text("finding", "side", "assessment")
    | _FEATURES
    | _text("image_id")
    | dict.fromkeys(BOX, "float64")
    | {"slice": "Int64"},
    "procedures": _IDS | {"date": _DATE} | _text("finding", "side", "type", "pathology", "subtype"),
    "diagnoses": {"patient_id": "string", "date": _DATE, "side": "string"}
    | {"invasive": "boolean", "subtype": "string"},
    "labels": _IDS
    | _text("outcome", "reason")
    | _per_breast("recalled", "Int64")
    | _per_breast("cancer", "Int64")
    | _per_breast("event", "Int64")
    | _per_breast("time_years", "float64")
    | _text("time_reason"),
    "unmatched": _text("table") | {"row": "Int64"} | _text("id", "reason"),
}


def conform(name: str, table: pd.DataFrame | None = None) -> pd.DataFrame:
    """`table` with every column of its kind, in order and of the right type, then its own."""
    columns = COLUMNS[name]
    table = pd.DataFrame() if table is None else table.reset_index(drop=True)
    absent = {
        column: pd.Series(index=table.index, dtype=dtype)
        for column, dtype in columns.items()
        if column not in table
    }
    others = [column for column in table if column not in columns]
    return table.assign(**absent)[[*columns, *others]].astype(columns)


def listed(values: pd.Series) -> pd.Series:
    """For each label of the index, its distinct values in one text, in alphabetical order."""
    found: dict[int, set[str]] = {}
    values = values.dropna()
    for key, value in zip(values.index.tolist(), values.tolist(), strict=True):
        found.setdefault(key, set()).update(value.split(SEVERAL))
    texts = {key: SEVERAL.join(sorted(each)) for key, each in found.items()}
    return pd.Series(texts, dtype="string")


def cancer_labels(exams: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Labels from a source that has only a `cancer` flag, in `rows` with `exam_id` and `side`."""
    labels = exams[["patient_id", "exam_id"]].copy()
    flags = rows["cancer"].astype("Int64")
    for suffix, side in {"": None, **BREASTS}.items():
        own = flags.where((rows["side"] == side).fillna(False)) if side else flags
        labels[f"cancer{suffix}"] = labels["exam_id"].map(own.groupby(rows["exam_id"]).max())
    return conform("labels", labels)
