"""Joining clinical tables to an indexed archive by accession number."""

from dataclasses import replace

import pandas as pd

from mammokit.cohort.archive import ABSENT
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.identity import UNIDENTIFIED
from mammokit.cohort.records.matching import check_spelling, unmatched
from mammokit.cohort.schema import conform
from mammokit.cohort.selection import select_again, tiled
from mammokit.core.columns import Table
from mammokit.core.errors import MammokitError

NOT_IN_TABLES = "study is not in the clinical tables"
_FURTHEST_APART = pd.Timedelta(days=60)  # A report may be signed weeks after its images are taken.


def link(clinical: Cohort, archive: Cohort) -> Cohort:
    """The tables' women and exams, with the archive's images."""
    studies = archive.exams.set_index("exam_id", drop=False)
    key = _key(clinical)
    numbered = Table(studies.set_axis(range(1, len(studies) + 1)), f"The exams of {archive.name}")
    check_spelling(numbered, key, clinical.exams[key], "the tables")
    exam_of, why_not = _pair(studies, clinical.exams, key)
    if exam_of.empty:
        raise MammokitError(
            f"No {key.replace('_', ' ')} of {archive.name} is in the tables, which have "
            f"{clinical.exams[key].iloc[0]!r} where it has {next(iter(studies[key]), None)!r}. "
            "Check --images, or give its files theirs with `mammokit index --metadata`."
        )

    images = archive.images.copy()
    images["reason"] = images["exam_id"].map(why_not).astype("string").fillna(images["reason"])
    images["exam_id"] = images["exam_id"].map(exam_of).astype("string")
    women = clinical.exams.set_index("exam_id")["patient_id"]
    images["patient_id"] = images["exam_id"].map(women).astype("string")
    tables = clinical.tables | _carry_over(clinical, images)
    tables["images"] = images = select_again(images)

    exams = clinical.exams.copy()
    known = studies.drop(columns=["exam_id", "patient_id", "accession", "date"])
    for name, values in known.groupby(exam_of).first().reindex(exams["exam_id"]).items():
        values = values.set_axis(exams.index)
        exams[name] = exams[name].fillna(values) if name in exams else values
    exams["tiled"] = tiled(images, exams["exam_id"])
    bare = exams.loc[~exams["exam_id"].isin(exam_of), key]
    lists = [
        tables.get("unmatched", conform("unmatched")),
        _unnumbered("exams", bare, "exam has no images in the archive"),
        _unnumbered("images", studies[key].fillna(studies["exam_id"])[why_not.index], why_not),
    ]
    tables |= {"exams": exams, "unmatched": pd.concat(lists, ignore_index=True)}
    return replace(clinical, root=archive.root, tables=tables)


def _unnumbered(table: str, ids: pd.Series, reason: str | pd.Series) -> pd.DataFrame:
    reason = reason if isinstance(reason, str) else reason.reset_index(drop=True)
    rows = unmatched(table, ids.reset_index(drop=True), reason)
    return rows.assign(row=pd.Series(dtype="Int64"))


def _key(clinical: Cohort) -> str:
    if clinical.exams["accession"].notna().any():
        return "accession"
    if clinical.exams["patient_id"].is_unique and clinical.images.empty:
        return "patient_id"
    raise MammokitError(
        f"{clinical.source} has no accession numbers to join --images by. It names its own files: "
        "put them where its table says, and import it without --images."
    )


def _pair(studies: pd.DataFrame, exams: pd.DataFrame, key: str) -> tuple[pd.Series, pd.Series]:
    """The exam of each study that has one, and the reason of each that has not."""
    columns = ["exam_id", "patient_id", "date"]
    pairs = pd.merge(
        studies[columns].assign(key=studies[key]).dropna(subset="key").reset_index(drop=True),
        exams[columns].assign(key=exams[key]),
        on="key",
        suffixes=("_study", ""),
    )
    why = pd.Series(NOT_IN_TABLES, studies.index, dtype="string")
    why = why.mask(studies[key].isna(), "study has no accession number")
    woman = pairs["patient_id_study"]
    woman = woman.mask(woman.str.startswith(UNIDENTIFIED))
    apart = (pairs["date_study"] - pairs["date"]).abs()
    for agrees, problem in (
        (woman == pairs["patient_id"], "is another woman's in the tables"),
        (
            (apart <= _FURTHEST_APART).astype("boolean").where(apart.notna()),
            "has another date in the tables",
        ),
    ):
        # Where most disagree, the two were pseudonymised apart, and this tells nothing.
        by_study = agrees.groupby(pairs["exam_id_study"]).max()
        if by_study.sum() >= by_study.count() / 2:
            differs = ~agrees[pairs.index].fillna(True)
            why[pairs.loc[differs, "exam_id_study"]] = f"study's accession number {problem}"
            pairs = pairs[~differs]
    several = pairs["exam_id_study"].duplicated(keep=False)
    several |= woman[pairs.index].groupby(pairs["exam_id"]).transform("nunique") > 1
    why[pairs.loc[several, "exam_id_study"]] = "study's accession number is shared by several women"
    exam_of = pairs[~several].set_index("exam_id_study")["exam_id"]
    return exam_of, why.drop(exam_of.index)


def _carry_over(clinical: Cohort, images: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """What a dataset's own list of files says of them goes to the files of the same names."""
    if clinical.images.empty:
        return {}
    listed, named = (
        each.assign(name=each["exam_id"] + "/" + each["path"].str.replace("^.*/", "", regex=True))
        .dropna(subset="name")
        .drop_duplicates("name", keep=False)
        for each in (clinical.images, images)
    )
    twins = listed.set_index("name").reindex(named["name"]).set_axis(named.index)
    for column in ("side", "view", "kind"):
        images[column] = twins[column].reindex(images.index).fillna(images[column])
    stated = twins["reason"].where(twins["rank"].isna() & (twins["reason"] != ABSENT))
    images["reason"] = stated.reindex(images.index).fillna(images["reason"])
    if "findings" not in clinical.tables:
        return {}
    renamed = named["image_id"].set_axis(twins["image_id"])[twins["image_id"].notna().to_numpy()]
    findings = clinical.tables["findings"]
    found = findings["image_id"].map(renamed[~renamed.index.duplicated()]).astype("string")
    return {"findings": findings.assign(image_id=found)}
