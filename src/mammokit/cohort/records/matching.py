"""Finding the exam or woman that a row belongs to, and listing the rows that have none."""

import numpy as np
import pandas as pd

from mammokit.cohort.schema import conform
from mammokit.core.columns import Table


def unmatched(table: str, ids: pd.Series, reason: str | pd.Series) -> pd.DataFrame:
    """`ids` is indexed by row number."""
    rows = {"table": table, "row": ids.index, "id": ids, "reason": reason}
    return conform("unmatched", pd.DataFrame(rows, ids.index))


def places(ids: pd.Series, known: pd.Series) -> np.ndarray:
    """Where each id first stands in `known`, or -1."""
    import pyarrow as pa
    from pyarrow import compute

    ids, known = (pa.array(each.astype("string"), pa.large_string()) for each in (ids, known))
    return compute.index_in(ids, known, skip_nulls=True).fill_null(-1).to_numpy().astype(np.intp)


def check_spelling(rows: Table, column: str, known: pd.Series, others: str) -> None:
    """A spreadsheet drops leading zeros. Joined as they stand, such rows would silently be lost."""
    ids = rows.frame[column]
    strangers = ids[ids.notna() & (places(ids, known) < 0)]
    if strangers.empty:
        return
    known = known.dropna().drop_duplicates()
    loose = _loosely(known)
    if loose.is_unique:  # Else such details do tell these ids apart.
        alike = places(_loosely(strangers), loose)
        rows.refuse(
            pd.Series(alike >= 0, strangers.index),
            column,
            f"In {others} it is {known.iloc[alike[np.argmax(alike >= 0)]]!r}. Export both again "
            "with the column as text, so that leading zeros, separators and case agree.",
        )


def _loosely(ids: pd.Series) -> pd.Series:
    return ids.str.lower().str.replace("[ ,.'\u00a0\u202f]", "", regex=True).str.lstrip("0")


def find_exams(rows: Table, exams: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Each row's place in `exams`, or -1 and the reason."""
    key = "accession" if "accession" in rows.frame else "exam_id"
    ids, woman = rows.frame[key], rows.frame.get("patient_id")
    known = exams["accession" if key == "accession" else "own_id"]
    check_spelling(rows, key, known, "the exams")
    at = places(ids, known)
    reason = pd.Series(index=ids.index, dtype="string").mask(at < 0, "names no known exam")
    shared = (at >= 0) & known.duplicated(keep=False).to_numpy()[at]
    if woman is not None:
        check_spelling(rows, "patient_id", exams["patient_id"], "the exams")
        owner = exams["patient_id"].iloc[at].set_axis(ids.index)
        doubtful = (at >= 0) & (shared | (woman != owner).fillna(False).to_numpy(bool))
        if doubtful.any():
            both = exams["patient_id"] + "\n" + known
            at[doubtful] = places(
                (woman + "\n" + ids)[doubtful], both.mask(both.duplicated(keep=False))
            )
            reason = reason.mask(doubtful & (at < 0), "names another woman's exam")
    elif shared.any():
        at[shared], reason = -1, reason.mask(shared, "names several exams")
    return pd.Series(at, ids.index), reason
