"""From files, their headers and a manifest to a cohort's tables."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mammokit.cohort import identity
from mammokit.cohort.archive import list_files
from mammokit.cohort.boxes import manifest_boxes
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.files import EXAM_COLUMNS, IMAGE_COLUMNS, RESERVED, choose, describe
from mammokit.cohort.manifest import BOXES, read_manifest
from mammokit.cohort.schema import cancer_labels
from mammokit.cohort.selection import tiled
from mammokit.core.conventions import Conventions
from mammokit.core.errors import MammokitError
from mammokit.core.progress import log
from mammokit.dicom.kinds import SECONDARY_CAPTURE


def index_archive(
    root: Path, metadata: Path | None, workers: int | None, conventions: Conventions | None = None
) -> Cohort:
    """Every file below `root`. A manifest's values take the place of the headers'."""
    root = root.resolve()
    paths, manifest = list_files(root), pd.DataFrame()
    if metadata:
        manifest = read_manifest(metadata, conventions, required=["path"])
        folder = metadata.parent.resolve()
        manifest.index = [_relative(folder / path, root) for path in manifest.index]
        if set(manifest.index).isdisjoint(paths):
            raise MammokitError(
                f"No path in {metadata} leads to a file in {root}. "
                "Write them relative to the table's folder."
            )
    if not paths:
        raise MammokitError(f"{root} holds no files.")
    given = _given(manifest.reindex(sorted({*paths, *manifest.index})))
    files = describe(root, given, workers, given["path"].isin(manifest.index))
    files["exam_id"] = files["exam_id"].fillna(files["study_uid"]).fillna(files["accession"])
    return _assemble(root, "index", files, given.columns)


def from_manifest(
    root: Path,
    manifest: pd.DataFrame,
    source: str,
    workers: int | None,
    *,
    per_image: Sequence[str] = (),
    captures_are_images: bool = False,
) -> Cohort:
    """The files that a parsed manifest lists, whether they are there or not.

    Columns named in `per_image` stay with the images, even if they are constant in every exam.
    Some datasets store their mammograms as secondary captures.
    """
    root, given = root.resolve(), _given(manifest.sort_index(kind="stable"))
    files = describe(root, given, workers)
    if captures_are_images:
        files["reason"] = files["reason"].replace(SECONDARY_CAPTURE, pd.NA)
    # Without a date, only the accession number keeps a woman's exams apart.
    files["exam_id"] = files["exam_id"].fillna(files["accession"].where(files["date"].isna()))
    return _assemble(root, source, files, given.columns.difference(per_image, sort=False))


def _relative(path: Path, root: Path) -> str:
    path = path if path.is_relative_to(root) and ".." not in path.parts else path.resolve()
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _given(manifest: pd.DataFrame) -> pd.DataFrame:
    given = manifest.rename_axis("path").reset_index().astype({"path": "string"})
    return given.rename(columns={name: f"manifest_{name}" for name in RESERVED})


def _assemble(root: Path, source: str, files: pd.DataFrame, given: Sequence[str]) -> Cohort:
    files["patient_id"] = identity.patient_ids(files)
    files["exam_id"] = identity.exam_ids(files)
    files = choose(files)

    by_exam = files.groupby("exam_id")
    own = {*IMAGE_COLUMNS, *EXAM_COLUMNS, "density", "split", "cancer"}
    others = [name for name in given if name not in own]
    constant = [name for name in others if (by_exam[name].nunique() <= 1).all()]
    if varying := [name for name in others if name not in constant]:
        log.info("These vary within an exam, so they go to `images`: %s.", ", ".join(varying))
    exams = by_exam[["patient_id", *EXAM_COLUMNS, *constant]].first()
    exams.insert(4, "density", _exam_density(files))
    exams = exams.reset_index().sort_values(["patient_id", "date", "exam_id"], ignore_index=True)
    exams.insert(0, "patient_id", exams.pop("patient_id"))
    mixed = by_exam["manufacturer"].nunique() > 1
    exams["mixed_manufacturers"] = exams["exam_id"].isin(mixed.index[mixed])
    exams["tiled"] = tiled(files, exams["exam_id"])

    tables = {
        "images": files.drop(
            columns=[*EXAM_COLUMNS, *constant, "density", "split"], errors="ignore"
        ),
        "exams": exams,
        "patients": exams[["patient_id"]].drop_duplicates(ignore_index=True),
    }
    if BOXES in files:
        tables["findings"] = manifest_boxes(files, BOXES)
    cohort = Cohort(root, source, tables)
    if "cancer" in given:
        cohort = cohort.with_table("labels", cancer_labels(exams, files))
    if "split" in given and files["split"].notna().any():
        cohort = cohort.with_table("splits", _splits(files))
    return cohort


def _exam_density(files: pd.DataFrame) -> pd.Series:
    """Where an exam's rows disagree, the denser category counts, as in BI-RADS."""
    if "density" not in files:
        return pd.Series(dtype="string")
    by_exam = files[["exam_id", "density"]].sort_values("density").groupby("exam_id")["density"]
    if mixed := (by_exam.nunique() > 1).sum():
        log.info("%d exams have rows of different densities: each takes its densest.", mixed)
    return by_exam.last()


def _splits(files: pd.DataFrame) -> pd.DataFrame:
    torn = files[files.groupby("patient_id")["split"].transform("nunique") > 1]
    if len(torn):
        raise MammokitError(
            f"The woman of {torn['path'].iloc[0]} has files in several splits. Give her one."
        )
    splits = files.groupby("patient_id")["split"].first().reset_index()
    return splits.assign(fold=pd.Series(dtype="Int64"), from_source=splits["split"].notna())
