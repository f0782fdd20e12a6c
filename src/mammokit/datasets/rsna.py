"""RSNA Screening Mammography Breast Cancer Detection (Carr et al., 2022): one exam per woman."""

from pathlib import Path

import pandas as pd

from mammokit.cohort.assembly import from_manifest
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.manifest import parse_manifest
from mammokit.core.columns import Table
from mammokit.core.conventions import Conventions
from mammokit.core.tables import find_table, read_table
from mammokit.core.vocabulary import SIDE_SPELLINGS

_REQUIRED = ("patient_id", "image_id", "laterality", "view")
_KEPT = ("patient_id", "image_id", "view", "age", "density", "cancer", "biopsy", "invasive")
_RENAMED = {"site_id": "site", "machine_id": "machine", "implant": "implants", "BIRADS": "birads"}


def read(source: Path, workers: int | None, conventions: Conventions) -> Cohort:
    path = find_table(source, "train")
    table = read_table(path, _REQUIRED, conventions)
    table.require(_REQUIRED)
    patient, image = table.identifier("patient_id"), table.identifier("image_id")
    table.refuse(patient.isna(), "patient_id", "Every image needs its woman.")
    table.refuse(image.isna(), "image_id", "It names the image's file.")
    folder = "test_images" if path.stem == "test" else "train_images"
    names = dict(zip(_KEPT, _KEPT, strict=True)) | _RENAMED
    rows = pd.DataFrame(
        {
            "path": folder + "/" + patient + "/" + image + ".dcm",
            "exam_id": patient,
            "side": table.code("laterality", SIDE_SPELLINGS),
            **{ours: table.text(theirs) for theirs, ours in names.items() if theirs in table},
        }
    )
    manifest = parse_manifest(Table(rows, table.name))
    # Readings of one breast stay with its images, even in an extract where both breasts agree.
    apart = ("biopsy", "invasive", "birads", "machine")
    cohort = from_manifest(path.parent, manifest, "rsna", workers, per_image=apart)
    if "machine" in manifest:  # A few exams were taken on two machines.
        machines = cohort.images.drop_duplicates(["exam_id", "machine"]).sort_values("machine")
        joined = machines.dropna(subset="machine").groupby("exam_id")["machine"].agg("+".join)
        cohort = cohort.with_table("exams", cohort.exams.join(joined, on="exam_id"))
    if "cancer" in table and "difficult_negative_case" in table:
        # A breast without cancer is "difficult" exactly when it was recalled or biopsied.
        recalled = (table.flag("difficult_negative_case") | table.flag("cancer")).astype("Int64")
        labels = cohort.table("labels")
        labels = labels.assign(recalled=labels["exam_id"].map(recalled.groupby(patient).max()))
        cohort = cohort.with_table("labels", labels)
    return cohort
