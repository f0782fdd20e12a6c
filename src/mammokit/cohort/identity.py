"""Which woman, exam and image a file belongs to. Missing and shared ids never merge women."""

import numpy as np
import pandas as pd

from mammokit.core.hashing import short_hashes
from mammokit.core.vocabulary import DUMMY_ID

UNIDENTIFIED = "unidentified-"
SHARED_ID = "its patient id is shared by different women, so each study counts as a woman"
# No woman has more studies with a standard view than these.
MOST_STUDIES, MOST_STUDIES_IN_A_DAY = 60, 4
# In a table, 0 may well be the first woman's number.
_HEADER_DUMMY = DUMMY_ID + r"|0+|x+|9{5,}|[-_.*?#/ ]+|patient|dummy|no.?id|de.?identified|redacted"


def header_patient_ids(files: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """The ids that each belong to one woman, and which files had one that several share."""
    ids = files["patient_id"].mask(files["patient_id"].str.fullmatch(_HEADER_DUMMY).fillna(False))
    needed = ["patient_id", "study_uid", "date", "age", "reason", "birth_mark", "name_mark"]
    named = files[needed][ids.notna() & files["rows"].notna()]
    women = named.groupby("patient_id")
    born = named["date"].dt.year - named["age"].where(named["age"] < 89)  # Older ages are capped.
    born = born.groupby(named["patient_id"])
    studies = named[named["reason"].isna()].drop_duplicates(["patient_id", "study_uid"])
    in_a_day = studies.groupby(["patient_id", "date"]).size().groupby("patient_id").max()
    signs = (
        women["birth_mark"].nunique() > 1,
        women["name_mark"].nunique() > 1,
        born.max() - born.min() > 2,
        studies.groupby("patient_id").size() > MOST_STUDIES,
        in_a_day > MOST_STUDIES_IN_A_DAY,
    )
    shared = ids.isin([woman for sign in signs for woman in sign.index[sign.to_numpy(bool)]])
    return ids.mask(shared), shared


def patient_ids(files: pd.DataFrame) -> pd.Series:
    """An image with no patient id gets a woman of its own, shared only within its study."""
    nameless = files[files["patient_id"].isna() & files["rows"].notna()]
    study = nameless["study_uid"].fillna(nameless["path"])
    # The study's UID can be a dummy too. A blank stands for the study's value, if it has only one.
    signs = nameless[["accession", "birth_mark", "name_mark"]]
    of_study = signs.groupby(study)
    signs = signs.fillna(of_study.transform("first").where(of_study.transform("nunique") == 1))
    visit = study + " " + signs["accession"].fillna("")
    woman = signs.groupby([visit, "birth_mark", "name_mark"], dropna=False).ngroup()
    # The marks only part the files: an id that was made from them would give a birth date away.
    first_path = nameless["path"].sort_values().groupby(woman).transform("first")
    is_parted = woman.groupby(visit).transform("nunique") > 1
    stand_in = visit.mask(is_parted, visit + " " + first_path)
    return files["patient_id"].fillna(UNIDENTIFIED + short_hashes(stand_in))


def exam_ids(files: pd.DataFrame) -> pd.Series:
    """The source's own id where no two women share it, else one made from patient and date."""
    patient, own = files["patient_id"], files["exam_id"]
    undefined = files[own.isna()]
    day = undefined["date"].dt.strftime("%Y-%m-%d").astype("string")
    made = (undefined["patient_id"] + "/" + day).fillna(undefined["patient_id"])
    # An id that was made up here may still equal another woman's own.
    return unshared(unshared(own, patient).fillna(made), patient).where(patient.notna())


def unshared(ids: pd.Series, patient: pd.Series) -> pd.Series:
    """An id that several women share gets each woman's in front of it."""
    shared = (patient.groupby(ids).transform("nunique") > 1).to_numpy(bool)
    return ids.mask(shared, patient[shared] + "/" + ids[shared]) if np.any(shared) else ids


def image_ids(files: pd.DataFrame) -> pd.Series:
    own = files["image_id"]
    return own if own.notna().all() and own.is_unique else short_hashes(files["path"])
