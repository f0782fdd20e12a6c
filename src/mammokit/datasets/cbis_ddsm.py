"""CBIS-DDSM (Lee et al., 2017): scanned film, in tables with one row per lesion and view."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from mammokit.cohort.archive import list_files
from mammokit.cohort.assembly import from_manifest
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.manifest import parse_manifest
from mammokit.cohort.schema import conform
from mammokit.core import vocabulary
from mammokit.core.columns import Table
from mammokit.core.conventions import Conventions
from mammokit.core.tables import find_every_table, read_table
from mammokit.core.vocabulary import SEVERAL
from mammokit.core.wording import count

_COLUMNS = (
    *("patient_id", "breast density", "left or right breast", "image view", "abnormality id"),
    *("abnormality type", "assessment", "pathology", "image file path"),
)
_DESCRIPTORS = {
    "mass_shape": "mass shape",
    "mass_margin": "mass margins",
    "calcification_morphology": "calc type",
    "calcification_distribution": "calc distribution",
}
_PATHOLOGIES: vocabulary.Spellings = dict.fromkeys(
    ("malignant", "benign", "benign_without_callback"), ()
)


def read(source: Path, workers: int | None, conventions: Conventions) -> Cohort:
    """A folder gives all of its tables, pooled."""
    paths = find_every_table(source, "*_case_description_*_set")
    folder = paths[0].parent
    lesions = pd.concat(
        (_lesions(read_table(path, _COLUMNS, conventions)) for path in paths), ignore_index=True
    )
    lesions["path"] = _downloaded(folder, lesions["path"])
    in_test = (lesions["split"] == "test").groupby(lesions["patient_id"]).transform("any")
    moved = lesions.loc[in_test & (lesions["split"] == "train"), "patient_id"].nunique()
    lesions["split"] = lesions["split"].mask(in_test, "test")

    # A film with a mass and calcifications is listed once for each, under two names.
    lesions["cancer"] = lesions.groupby(["patient_id", "side", "view"])["cancer"].transform("max")
    images = lesions.sort_values("density", na_position="first").drop_duplicates(
        "path", keep="last"
    )
    rows = images[["path", "patient_id", "side", "view", "density", "split", "cancer"]]
    rows = rows.assign(exam_id=rows["patient_id"], kind="film")
    cohort = from_manifest(folder, parse_manifest(Table(rows, str(source))), "cbis-ddsm", workers)
    findings = lesions.join(cohort.images.set_index("path")[["exam_id", "image_id"]], on="path")
    findings = findings.drop(columns=["path", "density", "split", "cancer"])
    note = (
        f"Kept in test, since the tables have them in train too: {count(moved, 'woman', 'women')}."
    )
    cohort = replace(cohort, notes=(note,) * bool(moved))
    return cohort.with_table("findings", conform("findings", findings))


def _lesions(table: Table) -> pd.DataFrame:
    table.require(_COLUMNS)
    path = table.text("image file path")
    table.refuse(path.isna(), "image file path", "Every lesion needs its image.")
    pathology = table.code("pathology", _PATHOLOGIES)
    kind = table.code("abnormality type", {"mass": (), "calcification": ()})
    lesions = pd.DataFrame(
        {
            "path": path,
            "patient_id": table.identifier("patient_id"),
            "side": table.code("left or right breast", vocabulary.SIDE_SPELLINGS),
            "view": table.code("image view", vocabulary.VIEW_SPELLINGS),
            "density": table.code(
                "breast density", vocabulary.DENSITY_SPELLINGS | {"0": ()}
            ).replace("0", pd.NA),
            "split": path.str.contains("^[^/]*Test", case=False).map(
                {True: "test", False: "train"}
            ),
            "finding": kind + " " + table.text("abnormality id"),
            "assessment": table.code("assessment", vocabulary.ASSESSMENT_SPELLINGS),
            "pathology": pathology,
            "cancer": (pathology == "malignant").astype("Int64"),
            "calcification": kind == "calcification",
        }
    )
    if "subtlety" in table:
        lesions["subtlety"] = table.number("subtlety").replace(0, float("nan"))
    for ours, theirs in _DESCRIPTORS.items():
        text = (
            table.text(theirs) if theirs in table else pd.Series(index=path.index, dtype="string")
        )
        text = text.replace("N/A", pd.NA)
        lesions[ours] = text.str.lower().str.replace("-", SEVERAL).str.replace("_", " ")
    # The mass tables hold distortions and asymmetries too, under `mass shape`.
    shape = lesions["mass_shape"].fillna("")
    others = shape.str.replace(
        r"architectural distortion|[\w ]*asymmetric[\w ]*|[; ]", "", regex=True
    )
    return lesions.assign(
        mass=(kind == "mass") & ((others != "") | (shape == "")),
        distortion=shape.str.contains("distortion"),
        asymmetry=shape.str.contains("asymmetric"),
    )


def _downloaded(folder: Path, paths: pd.Series) -> pd.Series:
    """Downloads rename all below a case's folder, which holds only its one mammogram."""
    files = pd.Series(list_files(folder), dtype="string")
    files = files[files.str.endswith(".dcm")]
    case = files.str.extract(r"(?:^|/)((?:Mass|Calc)-\w+_(?:CC|MLO))/")[0]
    found = files.set_axis(case)[(case.notna() & ~case.duplicated(keep=False)).to_numpy()]
    return paths.str.replace("/.*", "", regex=True).map(found).astype("string").fillna(paths)
