"""The programme in the layout and codes of EMBED's Open Data tables."""

from pathlib import Path

import numpy as np
import pandas as pd

from mammokit.core.table_output import write_table
from mammokit.core.vocabulary import DENSITIES
from mammokit.datasets.embed import SIMULATED_MARK

_RACES = {
    "White": "Caucasian or White",
    "Black": "African American  or Black",
    "Asian": "Asian",
    "Other": "Multiple",
}
_MASS_SHAPES = {"mass, oval": "O", "mass, irregular": "X", "asymmetry": "F", "distortion": "A"}
_CALCIFICATIONS = {"calcifications, amorphous": "A", "calcifications, pleomorphic": "I"}
_IMAGE_TYPES = {"ffdm": "2D", "synthetic": "cview", "tomosynthesis": "3D"}
_BENIGN, _IN_SITU, _INVASIVE = 4, 1, 0
_PATHOLOGY = {_BENIGN: "FA", _IN_SITU: "DC", _INVASIVE: "ID"}


def write_clinical(screens: pd.DataFrame, folder: Path) -> None:
    recalled, biopsied = screens["recalled"], screens["biopsy"].notna()
    severity = pd.Series(np.where(screens["in_situ"], _IN_SITU, _INVASIVE), dtype="Int64")
    severity = severity.where(screens["cancer"], _BENIGN).where(biopsied)
    found = pd.DataFrame(
        {
            "side": screens["side"],
            "massshape": screens["finding"].map(_MASS_SHAPES),
            "calcfind": screens["finding"].map(_CALCIFICATIONS),
            "type": pd.Series("B", screens.index).where(biopsied),
            "bside": screens["side"].where(biopsied),
            "procdate_anon": screens["biopsy"],
            "path_severity": severity,
            "path1": severity.map(_PATHOLOGY),
        }
    )
    exams = pd.DataFrame(
        {
            "empi_anon": screens["patient_id"],
            "acc_anon": screens["exam_id"],
            "study_date_anon": screens["date"],
            "desc": "MG Screening Bilateral",
            "age_at_study": screens["age"].astype(int),
            "GENDER_DESC": "Female",
            "ETHNICITY_DESC": screens["race"].map(_RACES),
            "ETHNIC_GROUP_DESC": np.where(
                screens["hispanic"], "Hispanic or Latino", "Non-Hispanic or Latino"
            ),
            "loc_num": screens["site"],
            "tissueden": pd.Index(DENSITIES).get_indexer(screens["reading"]) + 1,
            "numfind": 1,
            "asses": np.where(recalled, "A", "N"),
        }
    )
    work_ups = exams.assign(
        acc_anon=exams["acc_anon"] + "D",
        study_date_anon=screens["work_up"],
        desc=screens["side"].map({"L": "MG Diagnostic Left", "R": "MG Diagnostic Right"}),
        asses=np.where(biopsied, "S", "B"),
    )[screens["work_up"].notna()]
    # As in EMBED, a recalled screen's row carries the pathology that came of it.
    rows = pd.concat([exams.join(found[recalled]), work_ups.join(found)]).sort_index(kind="stable")
    folder.mkdir()
    write_table(rows, folder / "EMBED_OpenData_clinical.csv")
    (folder / SIMULATED_MARK).write_text("These tables are simulated. They describe no patient.\n")


def write_metadata(images: pd.DataFrame, folder: Path) -> None:
    """Only a cancer that its screen found is boxed, as only a radiologist's marks would be."""
    marked = images[images["marked"] & images["x"].notna()]
    boxes = [
        f"(({box.y}, {box.x}, {box.y + box.height}, {box.x + box.width}),)"
        for box in marked.itertuples()
    ]
    table = pd.DataFrame(
        {
            "empi_anon": images["patient_id"],
            "acc_anon": images["exam_id"],
            "anon_dicom_path": images["path"],
            "study_date_anon": images["date"],
            "FinalImageType": images["kind"].map(_IMAGE_TYPES),
            "ImageLateralityFinal": images["side"],
            "ViewPosition": images["view"],
            "spot_mag": 0,
            "ROI_coords": pd.Series(boxes, marked.index).reindex(images.index, fill_value="()"),
            "Manufacturer": images["vendor"],
            "ManufacturerModelName": images["vendor"],
        }
    )
    write_table(table, folder / "EMBED_OpenData_metadata.csv")
