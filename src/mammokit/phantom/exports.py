"""The programme as a hospital's reporting system and a cancer registry would export it."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from mammokit.core.table_output import write_table
from mammokit.phantom.programme import Programme

_COMPLETE_TO = pd.Timestamp("2024-12-31")  # as in mapping.yaml


def write_exports(programme: Programme, folder: Path) -> None:
    write_table(_reports(programme.screens), folder / "reports.csv")
    write_table(_registry(programme.women), folder / "registry.csv")
    for name in ("mapping.yaml", "claims.csv"):
        shutil.copy(Path(__file__).with_name("export_files") / name, folder)


def _reports(screens: pd.DataFrame) -> pd.DataFrame:
    """Cancers are left to the registry."""
    recalled = screens["recalled"]
    rows = pd.DataFrame(
        {
            "MRN": screens["patient_id"],
            "Accession": screens["exam_id"],
            "Date": screens["date"],
            "Exam": "Screening",
            "Age": screens["age"].astype(int),
            "Race": screens["race"],
            "Ethnicity": np.where(screens["hispanic"], "Hispanic", "Not Hispanic"),
            "Density": screens["reading"],
            "Unit": screens["vendor"],
            "Side": screens["side"].where(recalled),
            "BI-RADS": np.where(recalled, 0, 1),
            "Finding": screens["finding"].where(recalled),
        }
    )
    biopsied = screens["biopsy"].notna()
    work_ups = rows.assign(
        Accession=rows["Accession"] + "D",
        Date=screens["work_up"],
        Exam="Diagnostic",
        Biopsy=pd.Series("benign", rows.index).where(biopsied & ~screens["cancer"]),
        **{"BI-RADS": np.where(biopsied, 4, 2)},
    )
    return pd.concat([rows, work_ups[recalled]]).sort_values(["Date", "Accession"])


def _registry(women: pd.DataFrame) -> pd.DataFrame:
    cases = women[women["diagnosed"] <= _COMPLETE_TO]
    return pd.DataFrame(
        {
            "MRN": cases["patient_id"],
            "Diagnosed": cases["diagnosed"],
            "Side": cases["cancer_side"],
            "ICD-10": np.where(cases["in_situ"], "D05.1", "C50.9"),
        }
    )
