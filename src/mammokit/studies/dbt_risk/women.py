"""Who was studied: the paper's Table 1."""

import numpy as np
import pandas as pd

from mammokit.audit.subgroups import BLANK, MOST_GROUPS, in_order
from mammokit.cohort.cohort import Cohort
from mammokit.core.vocabulary import RISK_YEARS, SPLITS

HEALTHY, PRE_CANCER = "healthy", "pre-cancer"


def is_case(rows: pd.DataFrame) -> pd.Series:
    return (rows["event"] == 1) & (rows["time_years"] <= RISK_YEARS[-1])


def demographics(cohort: Cohort, rows: pd.DataFrame) -> pd.DataFrame:
    """`rows` are the labels of the exams that were used, with their `split`."""
    exams = cohort.exams[cohort.exams["exam_id"].isin(rows["exam_id"])].sort_values("date")
    women, cases = exams.groupby("patient_id").last(), rows[is_case(rows)]
    status = pd.Series(np.where(women.index.isin(cases["patient_id"]), PRE_CANCER, HEALTHY))
    split = cases.groupby("patient_id")["split"].first()
    years = np.ceil(cases["time_years"]).clip(lower=1).astype(int).astype("string")
    parts = {
        f"{column.capitalize()} (women)": _counts(women[column], status, (HEALTHY, PRE_CANCER))
        for column in ("density", "race", "ethnicity")
        if column in women and 0 < women[column].nunique() <= MOST_GROUPS
    }
    parts["Type of cancer (women)"] = _counts(_cancer_types(cohort).reindex(split.index), split)
    parts["Years to cancer (exams)"] = _counts(years, cases["split"])
    if "assessment" in rows:
        parts["BI-RADS (exams)"] = _counts(rows["assessment"], rows["split"])
    return pd.concat(parts, names=["section"]).reset_index(0).reset_index(drop=True)


def _cancer_types(cohort: Cohort) -> pd.Series:
    """Of each woman's first cancer: invasive or in situ, and its subtype where that is known."""
    found = [pd.DataFrame(columns=["patient_id", "date", "pathology", "subtype"])]
    if (procedures := cohort.tables.get("procedures")) is not None:
        found.append(procedures[procedures["pathology"].isin(["invasive", "in_situ"])])
    if (diagnoses := cohort.tables.get("diagnoses")) is not None:
        kinds = diagnoses["invasive"].map({True: "invasive", False: "in_situ"})
        found.append(diagnoses.assign(pathology=kinds))
    cancers = pd.concat([each[found[0].columns] for each in found if len(each)] or found)
    first = cancers.sort_values("date", kind="stable").drop_duplicates("patient_id")
    first = first.set_index("patient_id").astype("string")
    return first["pathology"].str.replace("_", " ") + (", " + first["subtype"]).fillna("")


def _counts(values: pd.Series, columns: pd.Series, order: tuple[str, ...] = SPLITS) -> pd.DataFrame:
    table = pd.crosstab(values.astype("string").fillna(BLANK).to_numpy(), columns.to_numpy())
    table = table.reindex(index=in_order(table.index), columns=list(order), fill_value=0)
    long = table.rename_axis(index="group", columns="column").stack().rename("n").reset_index()
    return long.assign(share=long["n"] / long.groupby("column")["n"].transform("sum"))
