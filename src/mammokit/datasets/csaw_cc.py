"""CSAW-CC (Strand, Karolinska): a case-control sample of two-yearly screening, dated by year."""

from dataclasses import replace
from datetime import date
from pathlib import Path

import pandas as pd

from mammokit.cohort.assembly import from_manifest
from mammokit.cohort.cohort import CASE_CONTROL, Cohort, Coverage
from mammokit.cohort.labels import verdict
from mammokit.cohort.labels.follow_up import time_columns
from mammokit.cohort.labels.history import read_history
from mammokit.cohort.labels.settings import LabelSettings
from mammokit.cohort.manifest import locate, parse_manifest
from mammokit.cohort.schema import BREASTS, conform
from mammokit.core.choices import first_text
from mammokit.core.columns import Table
from mammokit.core.conventions import Conventions
from mammokit.core.tables import find_table, read_table
from mammokit.core.vocabulary import SIDE_OR_BOTH_SPELLINGS

_COLUMNS = (
    *("anon_patientid", "exam_year", "anon_filename", "imagelaterality", "viewposition"),
    *("x_case", "x_cancer_laterality", "rad_timing"),
)
_LIBRA = "libra_percentdensity"
_LAST_YEAR = 2016
# By rad_timing: the fewest and the most days from an exam to the diagnosis.
_DAYS = {"1": (0, 59), "2": (60, 729), "3": (730, 99_999)}
_TYPES = {"1": "in situ", "2": "invasive, up to 15 mm", "3": "invasive, over 15 mm"}
_NOTES = (
    "CSAW-CC has years, not dates. Each exam is put on 1 July, each diagnosis in the middle of the "
    f"days that rad_timing allows after her last exam, and follow-up ends with {_LAST_YEAR}.",
    CASE_CONTROL,
)


def read(source: Path, workers: int | None, conventions: Conventions) -> Cohort:
    path = find_table(source, "CSAW-CC_breast_cancer_screening_data")
    table = read_table(path, _COLUMNS, conventions)
    table.require(_COLUMNS)
    rows = _rows(table)
    images = rows[["patient_id", "exam_id", "date", "age_band"]].assign(
        path=locate(path.parent, table.text("anon_filename")),
        side=table.text("imagelaterality"),
        view=table.text("viewposition"),
    )
    manifest = parse_manifest(Table(images, table.name))
    cohort = from_manifest(path.parent, manifest, "csaw-cc", workers)
    # The files' own dates are a constant dummy, so their ages and dates are not taken.
    facts = rows.groupby("exam_id").agg(
        timing=("timing", "min"), recalled=("recalled", "max"), percent_density=("percent", "mean")
    )
    exams = cohort.exams.assign(purpose="screening").join(facts, on="exam_id")
    diagnoses = _diagnoses(table, rows, exams)
    end = max(date(_LAST_YEAR, 12, 31), *diagnoses["date"].dt.date, *exams["date"].dt.date)
    tables = {"exams": exams.drop(columns=["timing", "recalled"]), "diagnoses": diagnoses}
    coverage = Coverage(registry_complete=end)
    cohort = replace(cohort, tables=cohort.tables | tables, coverage=coverage, notes=_NOTES)
    settings = LabelSettings(registry_complete=end)
    times = time_columns(read_history(cohort, settings), settings)
    return cohort.with_table("labels", conform("labels", _outcomes(exams, diagnoses).join(times)))


def _rows(table: Table) -> pd.DataFrame:
    def coded(column: str, codes: str) -> pd.Series:
        blank = pd.Series(index=table.frame.index, dtype="string")
        return table.code(column, dict.fromkeys(codes, ())) if column in table else blank

    woman, year = table.identifier("anon_patientid"), table.text("exam_year")
    table.refuse(~year.str.fullmatch(r"(19|20)\d\d").fillna(False), "exam_year", "Write a year.")
    percent = table.text(_LIBRA).str.removesuffix("%") if _LIBRA in table else year.str[:0]
    return pd.DataFrame(
        {
            "patient_id": woman,
            "exam_id": woman + "/" + year,
            "date": year + "-07-01",
            "age_band": coded("x_age", "12").replace({"1": "40-55", "2": ">55"}),
            "timing": coded("rad_timing", "123").astype("Int64"),
            "recalled": coded("rad_recall", "01").astype("Int64"),
            "type": coded("x_type", "123"),
            "percent": Table(percent.to_frame(_LIBRA), table.name).number(_LIBRA, is_small=True),
        }
    )


def _diagnoses(table: Table, rows: pd.DataFrame, exams: pd.DataFrame) -> pd.DataFrame:
    """x_case marks every exam of a woman who ever has cancer, so it labels none of them."""
    is_case = table.flag("x_case")
    table.refuse(is_case.isna(), "x_case", "Write 0 or 1.")
    timed = rows["timing"].notna().groupby(rows["patient_id"]).transform("any")
    table.refuse(is_case != timed, "rad_timing", "A case needs it, and a control has none.")
    rows = rows.assign(side=table.code("x_cancer_laterality", SIDE_OR_BOTH_SPELLINGS))
    women = rows[is_case].groupby("patient_id")
    last = (
        exams.dropna(subset="timing")
        .drop_duplicates("patient_id", keep="last")
        .set_index("patient_id")
    )
    fewest, most = (
        last["timing"].map({int(k): days[end] for k, days in _DAYS.items()}) for end in (0, 1)
    )
    room = (pd.Timestamp(_LAST_YEAR, 12, 31) - last["date"]).dt.days
    days = (fewest + most.clip(upper=room).clip(lower=fewest)) // 2
    kind = women["type"].max()
    diagnoses = {
        "date": last["date"] + pd.to_timedelta(days.astype(float), "D"),
        "side": women["side"].first().mask(women["side"].nunique() > 1, "B"),
        "invasive": kind != "1",
        "subtype": kind.map(_TYPES),
    }
    return conform("diagnoses", pd.DataFrame(diagnoses).rename_axis("patient_id").reset_index())


def _outcomes(exams: pd.DataFrame, diagnoses: pd.DataFrame) -> pd.DataFrame:
    """A cancer belongs to the last screen before it, even if two were within two years."""
    timing, recalled = exams["timing"].fillna(0), exams["recalled"].fillna(-1)
    is_last = ~exams["patient_id"].where(timing > 0).duplicated(keep="last")
    rules = {
        verdict.DETECTED: is_last & (timing == 1),
        verdict.INTERVAL: is_last & (timing == 2),
        verdict.CLEARED: recalled == 1,
        verdict.NEGATIVE: recalled == 0,
    }
    labels = exams[["patient_id", "exam_id", "recalled"]].assign(
        outcome=first_text(rules, exams.index)
    )
    labels["cancer"] = has_cancer = labels["outcome"].isin([verdict.DETECTED, verdict.INTERVAL])
    found = diagnoses.set_index("patient_id").reindex(exams["patient_id"]).set_axis(exams.index)
    for suffix, side in BREASTS.items():
        labels[f"cancer{suffix}"] = ((found["side"] == side) | (found["side"] == "B")) & has_cancer
    kind = found["invasive"].map({True: "invasive", False: "in_situ"}).astype("string")
    labels["pathology"] = kind.fillna("malignant").where(has_cancer)
    labels["subtype"] = found["subtype"].where(has_cancer)
    return labels
