"""VinDr-Mammo (Nguyen et al., 2023): BI-RADS readings, with no pathology and no patient ids."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mammokit.cohort.assembly import from_manifest
from mammokit.cohort.boxes import owners_of
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.manifest import locate, parse_manifest
from mammokit.cohort.schema import conform
from mammokit.core.columns import Table
from mammokit.core.conventions import Conventions
from mammokit.core.tables import find_table, find_tables, read_table
from mammokit.core.vocabulary import ASSESSMENT_SPELLINGS, SEVERAL

_COLUMNS = (
    "study_id",
    "image_id",
    "laterality",
    "view_position",
    "breast_birads",
    "breast_density",
)
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_METADATA = {
    "age": "Patient's Age",
    "manufacturer": "Manufacturer",
    "device": "Manufacturer's Model Name",
}
_TYPES = {
    "mass": "Mass",
    "asymmetry": "Asymmetry",
    "distortion": "Distortion",
    "calcification": "Calcification",
}
_NOTE = (
    "VinDr-Mammo has no pathology, so it gets no cancer labels; `assessment` is its worst BI-RADS "
    "category. With no patient ids, each study counts as a woman."
)


def read(source: Path, workers: int | None, conventions: Conventions) -> Cohort:
    path = find_table(source, "breast-level_annotations")
    table, folder = read_table(path, _COLUMNS, conventions), path.parent
    table.require(_COLUMNS)
    study, image = table.identifier("study_id"), table.identifier("image_id")
    category = table.code("breast_birads", ASSESSMENT_SPELLINGS)
    names = {
        "side": "laterality",
        "view": "view_position",
        "density": "breast_density",
        "split": "split",
    }
    rows = pd.DataFrame(
        {ours: table.text(theirs) for ours, theirs in names.items() if theirs in table}
    )
    rows = rows.assign(
        path=locate(folder, "images/" + study + "/" + image + ".dicom"),
        patient_id=study,
        exam_id=study,
        image_id=image,
        breast_assessment=category,
        assessment=category.groupby(study).transform("max"),
    )
    for extra in find_tables(folder, "metadata"):
        rows = rows.join(_metadata(extra, conventions), on="image_id")
    manifest = parse_manifest(Table(rows, table.name))
    cohort = from_manifest(folder, manifest, "vindr", workers, per_image=["breast_assessment"])
    for extra in find_tables(folder, "finding_annotations"):
        findings = _findings(read_table(extra, ["image_id", *_CORNERS], conventions), cohort.images)
        cohort = cohort.with_table("findings", findings)
    return replace(cohort, notes=(_NOTE,))


def _metadata(path: Path, conventions: Conventions) -> pd.DataFrame:
    table = read_table(path, _METADATA.values(), conventions)
    key = next((name for name in ("SOP Instance UID", "image_id") if name in table), None)
    if key is None:
        return pd.DataFrame(index=pd.Index([], dtype="string"))
    # The table repeats some of its columns.
    table = replace(table, frame=table.frame.loc[:, ~table.frame.columns.duplicated()])
    known = {ours: table.text(theirs) for ours, theirs in _METADATA.items() if theirs in table}
    return pd.DataFrame(known, table.frame.index).groupby(table.identifier(key)).first()


def _findings(table: Table, images: pd.DataFrame) -> pd.DataFrame:
    categories = (
        table.text("finding_categories")
        .map(lambda text: SEVERAL.join(re.findall(r"\w[\w ]*\w", text)), na_action="ignore")
        .astype("string")
    )
    table = table.where((categories != "No Finding").fillna(False))
    categories, image = categories[table.frame.index], table.identifier("image_id")
    owners = owners_of(images, image)
    table.refuse(
        owners["exam_id"].isna(), "image_id", "breast-level_annotations has no such image."
    )
    # Some boxes start outside the image.
    left, top, right, bottom = (table.number(name).clip(lower=0) for name in _CORNERS)
    findings = owners.assign(
        assessment=table.code("finding_birads", ASSESSMENT_SPELLINGS),
        categories=categories,
        x=left,
        y=top,
        width=right - left,
        height=bottom - top,
        **{kind: categories.str.contains(word) for kind, word in _TYPES.items()},
    )
    return conform("findings", findings)
