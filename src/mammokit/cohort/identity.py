"""Which woman, exam and image a file belongs to. Missing ids never merge women."""

import pandas as pd

from mammokit.core.hashing import fingerprint
from mammokit.core.vocabulary import DUMMY_ID

# More single-frame images than this in one series and view are the slices of a volume.
MOST_RETAKES = 12


def without_dummies(patient_ids: pd.Series) -> pd.Series:
    """For headers. In a table, 0 may well be the first woman's number."""
    return patient_ids.mask(patient_ids.str.fullmatch(DUMMY_ID + "|0+|x+").fillna(False))


def patient_ids(files: pd.DataFrame) -> pd.Series:
    """An image with no patient id gets a woman of its own, shared only within its study."""
    nameless = files["patient_id"].isna() & files["rows"].notna()
    stand_in = files["study_uid"].fillna(files["path"])[nameless]
    return files["patient_id"].fillna("unidentified-" + _short_hashes(stand_in))


def exam_ids(files: pd.DataFrame) -> pd.Series:
    """The source's own id where no two women share it, else one made from patient and date."""
    patient, own = files["patient_id"], files["exam_id"]
    shared = patient.groupby(own).transform("nunique") > 1
    day = files["date"].dt.strftime("%Y-%m-%d").astype("string")
    exam = own.mask(shared, patient + "/" + own).fillna(patient + "/" + day).fillna(patient)
    # An id that was made up here may still equal another woman's own.
    clash = patient.groupby(exam).transform("nunique") > 1
    return exam.mask(clash, patient + "/" + exam).where(patient.notna())


def volume_ids(files: pd.DataFrame) -> pd.Series:
    """For each file that is one slice of a volume, an id that the volume's files share."""
    flat = files[(files["frames"] == 1).fillna(False) & files["series_uid"].notna()]
    flat = flat[flat["kind"].isin(["ffdm", "tomosynthesis"])]
    keys = ["exam_id", "series_uid", "side", "view", "kind", "rows", "columns"]
    counts = flat.groupby(keys, dropna=False)["sop_uid"].transform("nunique")
    slices = flat[(counts > MOST_RETAKES) | (flat["kind"] == "tomosynthesis")]
    names = [repr(key) for key in slices[keys].itertuples(index=False, name=None)]
    return _short_hashes(pd.Series(names, slices.index)).reindex(files.index)


def image_ids(files: pd.DataFrame) -> pd.Series:
    own = files["image_id"]
    return own if own.notna().all() and own.is_unique else _short_hashes(files["path"])


def _short_hashes(texts: pd.Series) -> pd.Series:
    return pd.Series([fingerprint(text)[:16] for text in texts], texts.index, dtype="string")
