"""The Chinese Mammography Database (Cui et al.): biopsy results by breast, and no file names."""

from pathlib import Path

import pandas as pd

from mammokit.cohort.assembly import index_archive
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.files import no_images
from mammokit.cohort.linking import link
from mammokit.cohort.schema import cancer_labels, conform
from mammokit.core.conventions import Conventions
from mammokit.core.tables import find_table, read_table
from mammokit.core.vocabulary import SIDE_SPELLINGS

_COLUMNS = ("ID1", "LeftRight", "Age", "abnormality", "classification", "subtype")


def read(source: Path, workers: int | None, conventions: Conventions) -> Cohort:
    """A breast that the table does not list has no label, although it may have images."""
    path = find_table(source, "CMMD_clinicaldata_revision")
    table = read_table(path, _COLUMNS, conventions)
    table.require(_COLUMNS)
    woman, side = table.identifier("ID1"), table.code("LeftRight", SIDE_SPELLINGS)
    table.refuse(woman.isna(), "ID1", "Every breast needs its woman.")
    breasts = pd.DataFrame({"patient_id": woman, "exam_id": woman, "side": side})
    kind = table.code("abnormality", dict.fromkeys(("mass", "calcification", "both"), ()))
    pathology = table.code("classification", {"malignant": (), "benign": ()})
    findings = breasts.assign(mass=kind != "calcification", calcification=kind != "mass")
    procedures = breasts.assign(
        type="biopsy", pathology=pathology, subtype=table.category("subtype")
    )
    exams = breasts.assign(age=table.age("Age")).groupby(["patient_id", "exam_id"])["age"].min()
    exams = conform("exams", exams.reset_index())
    tables = {
        "images": no_images(),
        "exams": exams,
        "patients": exams[["patient_id"]],
        "findings": conform("findings", findings),
        "procedures": conform("procedures", procedures),
    }
    cohort = Cohort(path.parent.resolve(), "cmmd", tables)
    cohort = cohort.with_table(
        "labels", cancer_labels(exams, breasts.assign(cancer=pathology == "malignant"))
    )
    if next(path.parent.rglob("*.dcm"), None):  # Their headers have the woman, side and view.
        return link(cohort, index_archive(path.parent, None, workers))
    return cohort
