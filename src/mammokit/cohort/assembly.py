"""From files, their headers and a manifest to a cohort's tables."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mammokit.cohort import identity
from mammokit.cohort.archive import list_files, read_headers
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.manifest import read_manifest
from mammokit.cohort.selection import select
from mammokit.core.errors import MammokitError
from mammokit.core.progress import log

_IMAGE_COLUMNS = ["path", "image_id", "patient_id", "exam_id", "side", "view", "kind"]
_EXAM_COLUMNS = ["accession", "date", "age", "manufacturer", "device"]
_OPTIONAL = {"exam_id": "string", "image_id": "string", "density": "string", "split": "string"}


def index_archive(root: Path, metadata: Path | None, workers: int | None) -> Cohort:
    """Every file below `root`. A manifest's values take the place of the headers'."""
    root = root.resolve()
    paths, manifest = list_files(root), pd.DataFrame()
    if metadata:
        manifest = read_manifest(metadata, required=["path"])
        manifest.index = [_relative(metadata.parent.resolve() / p, root) for p in manifest.index]
        if set(manifest.index).isdisjoint(paths):
            raise MammokitError(
                f"No path in {metadata} leads to a file in {root}. "
                "Write them relative to the table's folder."
            )
    if not paths:
        raise MammokitError(f"{root} holds no files.")
    files = _describe(root, sorted({*paths, *manifest.index}), manifest, workers)
    files["exam_id"] = files["exam_id"].fillna(files["study_uid"]).fillna(files["accession"])
    return _assemble(root, "index", files, manifest.columns)


def from_manifest(root: Path, manifest: pd.DataFrame, source: str, workers: int | None) -> Cohort:
    """The files that a parsed manifest lists, whether they are there or not."""
    root = root.resolve()
    files = _describe(root, sorted(manifest.index), manifest, workers)
    # Without a date, only the accession number keeps a woman's exams apart.
    files["exam_id"] = files["exam_id"].fillna(files["accession"].where(files["date"].isna()))
    return _assemble(root, source, files, manifest.columns)


def _relative(path: Path, root: Path) -> str:
    path = path if path.is_relative_to(root) and ".." not in path.parts else path.resolve()
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _describe(
    root: Path, paths: list[str], manifest: pd.DataFrame, workers: int | None
) -> pd.DataFrame:
    files = read_headers(root, paths, set(manifest.index), workers)
    files["patient_id"] = identity.without_dummies(files["patient_id"])
    reserved = {*files.columns, "rank", "selected"} - {*_IMAGE_COLUMNS, *_EXAM_COLUMNS}
    for name, given in manifest.reindex(paths).items():
        column = f"manifest_{name}" if name in reserved else name
        files[column] = given.fillna(files[column]) if column in files else given
    for name, dtype in _OPTIONAL.items():
        if name not in files:
            files[name] = pd.Series(index=files.index, dtype=dtype)
    # A picture has no header to tell its kind.
    files["kind"] = files["kind"].mask(
        files["kind"].isna() & files.index.isin(manifest.index), "ffdm"
    )
    files["kind"] = files["kind"].fillna("other")
    return files.rename_axis("path").reset_index().astype({"path": "string"})


def _assemble(root: Path, source: str, files: pd.DataFrame, given: Sequence[str]) -> Cohort:
    files["patient_id"] = identity.patient_ids(files)
    files["exam_id"] = identity.exam_ids(files)
    volume = identity.volume_ids(files)
    files["image_id"] = volume.fillna(identity.image_ids(files))
    files["kind"] = files["kind"].mask(volume.notna(), "tomosynthesis")
    files = select(files)

    by_exam = files.groupby("exam_id")
    own = {*_IMAGE_COLUMNS, *_EXAM_COLUMNS, *_OPTIONAL, "cancer"}
    others = [f"manifest_{n}" if f"manifest_{n}" in files else n for n in given if n not in own]
    constant = [name for name in others if (by_exam[name].nunique() <= 1).all()]
    if varying := [name for name in others if name not in constant]:
        log.info("These vary within an exam, so they go to `images`: %s.", ", ".join(varying))
    exams = by_exam[["patient_id", *_EXAM_COLUMNS, *constant]].first()
    exams.insert(4, "density", _exam_density(files))
    exams = exams.reset_index().sort_values(["patient_id", "date", "exam_id"], ignore_index=True)
    exams.insert(0, "patient_id", exams.pop("patient_id"))

    first = [*_IMAGE_COLUMNS, "selected", "reason", "rank"]
    moved = {*first, *_EXAM_COLUMNS, *constant, "density", "split"}
    tables = {
        "images": files[first + [name for name in files if name not in moved]],
        "exams": exams,
        "patients": exams[["patient_id"]].drop_duplicates(ignore_index=True),
    }
    cohort = Cohort(root, source, tables)
    if "cancer" in given:
        cohort = cohort.with_table("labels", _cancer_labels(files, exams))
    if files["split"].notna().any():
        torn = files[files.groupby("patient_id")["split"].transform("nunique") > 1]
        if len(torn):
            raise MammokitError(
                f"The woman of {torn['path'].iloc[0]} has files in several splits. Give her one."
            )
        splits = files.groupby("patient_id")["split"].first().reset_index()
        splits["fold"] = pd.Series(dtype="Int64")
        splits["from_source"] = splits["split"].notna()
        cohort = cohort.with_table("splits", splits)
    return cohort


def _exam_density(files: pd.DataFrame) -> pd.Series:
    """Where an exam's rows disagree, the denser category counts, as in BI-RADS."""
    by_exam = files.sort_values("density").groupby("exam_id")["density"]
    if mixed := (by_exam.nunique() > 1).sum():
        log.info("%d exams have rows of different densities: each takes its densest.", mixed)
    return by_exam.last()


def _cancer_labels(files: pd.DataFrame, exams: pd.DataFrame) -> pd.DataFrame:
    labels = exams[["patient_id", "exam_id"]].copy()
    parts = {"": files, "_left": files[files["side"] == "L"], "_right": files[files["side"] == "R"]}
    for suffix, part in parts.items():
        worst = part["cancer"].astype("Int64").groupby(part["exam_id"]).max()
        labels[f"cancer{suffix}"] = labels["exam_id"].map(worst).astype("Int64")
    unknown = {
        "recalled": "Int64",
        "outcome": "string",
        "reason": "string",
        "time_reason": "string",
    }
    for suffix in parts:
        unknown |= {f"event{suffix}": "Int64", f"time_years{suffix}": "float64"}
    return labels.assign(**{name: pd.Series(dtype=dtype) for name, dtype in unknown.items()})
