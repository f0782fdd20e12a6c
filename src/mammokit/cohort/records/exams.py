"""One row per exam and per woman, from rows that may repeat them, in any order."""

import pandas as pd

from mammokit.cohort.identity import unshared
from mammokit.cohort.records.mapping import FIELDS
from mammokit.cohort.schema import conform
from mammokit.core.grouping import code_range
from mammokit.core.vocabulary import BOTH

# Where rows disagree the least value counts, such as the earliest date, but for these the greatest.
_GREATEST = ("density", "sex", "earlier_cancer")
_OF_WOMEN = ["patient_id", "death", "moved_away", "earlier_cancer"]


def collapse(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    groups = rows.groupby(keys, sort=False).ngroup().to_numpy()
    columns = {}
    for name, values in rows.items():
        codes, distinct = pd.factorize(values, sort=name not in keys)
        least, greatest = code_range(codes, groups)
        chosen = greatest if name in _GREATEST else least
        columns[name] = pd.Series(distinct.array.take(chosen, allow_fill=True))
        if name == "side":
            columns[name] = columns[name].mask(least < greatest, BOTH)
    return pd.DataFrame(columns)


def build_exams(rows: pd.DataFrame) -> pd.DataFrame:
    """`own_id` is the id as the source writes it, which several women may share."""
    rows = rows.assign(own_id=rows["exam_id" if "exam_id" in rows else "accession"])
    if "exam_id" in rows and "accession" in rows:
        rows["own_id"] = rows["own_id"].fillna(rows["accession"])
    exams = collapse(rows.drop(columns="exam_id", errors="ignore"), ["patient_id", "own_id"])
    exams["exam_id"] = unshared(exams["own_id"], exams["patient_id"])
    usual = {"accession": exams["own_id"], "modality": "mammography", "side": BOTH}
    for name, value in usual.items():
        exams[name] = exams[name].fillna(value) if name in exams else value
    exams = conform("exams", exams.astype(dict.fromkeys(usual, "string")))
    return exams.sort_values(["patient_id", "date", "exam_id"], ignore_index=True)


def add_women(exams: pd.DataFrame, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The exams with what `rows` know of their women, and the `patients` table."""
    patients = exams[["patient_id"]].drop_duplicates(ignore_index=True)
    if len(rows):
        women = collapse(rows, ["patient_id"]).set_index("patient_id")
        for name in women.columns.intersection(["death", "moved_away"]):
            women[name] = _real(women[name])
        patients = patients.join(women.filter(_OF_WOMEN), on="patient_id")
        for name in women.columns.difference(_OF_WOMEN, sort=False):
            known = exams["patient_id"].map(women[name])
            exams[name] = exams[name].fillna(known) if name in exams else known
    if "birth_date" in exams:
        exams["age"] = exams["age"].fillna(_age(exams.pop("birth_date"), exams["date"]))
    usual = [name for name in FIELDS["exams"] if name in exams]
    return conform("exams", exams[usual + sorted(exams.columns.difference(usual))]), patients


def _age(born: pd.Series, day: pd.Series) -> pd.Series:
    def digits(dates: pd.Series) -> pd.Series:
        return 10_000 * dates.dt.year + 100 * dates.dt.month + dates.dt.day

    years = (digits(day) - digits(_real(born))) // 10_000
    return years.mask(years < 0, years + 100)  # A two-digit year was read a century late.


def _real(dates: pd.Series) -> pd.Series:
    """Systems write 1900 where there is no date."""
    return dates.where(dates.dt.year > 1900)
