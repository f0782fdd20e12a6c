"""The Emory Breast Imaging Dataset (Jeong et al., 2023), in the Open Data layout or version 2's."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mammokit.cohort import boxes
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.files import EXAM_COLUMNS, choose, describe
from mammokit.cohort.records import matching
from mammokit.cohort.records.exams import collapse
from mammokit.cohort.records.mapping import Mapping, read_mapping
from mammokit.cohort.records.reading import read_records
from mammokit.cohort.selection import tiled
from mammokit.core.columns import Table
from mammokit.core.conventions import Conventions
from mammokit.core.tables import find_table, find_tables, read_table
from mammokit.core.vocabulary import SIDE_SPELLINGS

_WHOLE = ("EMBED_OpenData_clinical", "EMBED_OpenData_clinical_reduced", "combined_anon")
_PARTS = {
    "exams": "exam_level_anon",
    "findings": "imaging_findings_anon",
    "procedures": "pathology_findings_anon",
}
_IMAGE_TABLES = ("EMBED_OpenData_metadata", "EMBED_OpenData_metadata_reduced", "metadata_anon")
_PATH, _KIND, _SIDE, _VIEW = (
    "anon_dicom_path",
    "FinalImageType",
    "ImageLateralityFinal",
    "ViewPosition",
)
_BOXES = ("DCM_ROI_coords", "ROI_coords")
_DEVICE = {"manufacturer": "Manufacturer", "device": "ManufacturerModelName"}
_KINDS = {"2d": "ffdm", "cview": "synthetic", "c-view": "synthetic", "3d": "tomosynthesis"}


def read(source: Path, workers: int | None, conventions: Conventions) -> Cohort:
    folder = source if source.is_dir() else source.parent
    folder = folder / "tables" if source.is_dir() and (folder / "tables").is_dir() else folder
    main = source if not source.is_dir() else find_table(folder, *_WHOLE, _PARTS["exams"])
    cohort = read_records(_mapping(main), folder, "embed", conventions)
    cohort = replace(
        cohort, root=cohort.root.parent if cohort.root.name == "tables" else cohort.root
    )
    listed = find_tables(folder, *_IMAGE_TABLES)
    return _with_images(cohort, listed[0], workers, conventions) if listed else cohort


def _mapping(main: Path) -> Mapping:
    """With the names of the files that are there."""
    mapping, folder = read_mapping(Path(__file__).with_suffix(".yaml")), main.parent
    is_split = main.stem in _PARTS.values()
    files = {
        name: [find_table(folder, stem) if is_split else main] for name, stem in _PARTS.items()
    }
    files["patients"] = find_tables(folder, "patients_anon")
    sections = {
        name: tuple(mapping.sections(name)[0].model_copy(update={"file": p.name}) for p in paths)
        for name, paths in files.items()
    }
    return mapping.model_copy(update=sections)


def _with_images(
    cohort: Cohort, path: Path, workers: int | None, conventions: Conventions
) -> Cohort:
    required = ["acc_anon", _PATH, _KIND, _SIDE, _VIEW]
    names = [*required, "empi_anon", "spot_mag", *_BOXES, *_DEVICE.values()]
    table = read_table(path, names, conventions, others=False)
    table.require(required)
    given, exams = _listed_files(table, cohort.exams), cohort.exams
    strays = given.index[given["exam_id"].isna()]
    lost = matching.unmatched(
        path.name, table.text("acc_anon")[strays], "an image names no known exam"
    )
    drawn = _boxes(table)
    devices = {ours: table.category(theirs) for ours, theirs in _DEVICE.items() if theirs in table}
    devices = collapse(given[["exam_id"]].assign(**devices).drop(strays), ["exam_id"])
    del table

    stated = given.pop("reason")
    files = describe(cohort.root, given, workers).drop(columns=EXAM_COLUMNS)
    files["reason"], files["patient_id"] = stated.fillna(files["reason"]), given["patient_id"]
    images = choose(files)
    drawn = boxes.box_findings(images, drawn[~drawn.index.isin(strays)])
    exams = exams.fillna(exams[["exam_id"]].join(devices.set_index("exam_id"), on="exam_id"))
    tables = {
        "images": images.reset_index(drop=True),
        "exams": exams.assign(tiled=tiled(images, exams["exam_id"])),
        "findings": pd.concat([cohort.tables["findings"], drawn], ignore_index=True),
        "unmatched": pd.concat([cohort.tables["unmatched"], lost], ignore_index=True),
    }
    return replace(cohort, tables=cohort.tables | tables)


def _listed_files(table: Table, exams: pd.DataFrame) -> pd.DataFrame:
    """Joined to the exams by id, never by date: the two tables' dates differ."""
    ids = {"accession": "acc_anon", "patient_id": "empi_anon"}
    ids = pd.DataFrame(
        {ours: table.identifier(theirs) for ours, theirs in ids.items() if theirs in table}
    )
    at, _ = matching.find_exams(Table(ids, table.name), exams)
    given = exams[["patient_id", "exam_id"]].reindex(at).set_axis(at.index)
    given["path"] = _paths(table)
    given["side"] = table.code(_SIDE, SIDE_SPELLINGS | {"B": ()}).replace("B", pd.NA)
    given["view"] = table.text(_VIEW).str.upper()
    kind = table.text(_KIND).str.lower()
    given["kind"] = kind.replace(_KINDS).where(kind.isin(_KINDS), "other")
    # Ordinary views may be blank rather than 0.
    is_spot = table.text("spot_mag") == "1" if "spot_mag" in table else False
    reason = pd.Series(index=given.index, dtype="string")
    for problem, holds in (
        ("study is not in the clinical tables", at < 0),
        ("screen save", kind.str.startswith("roi_ss")),
        ("not a screening image", given["kind"] == "other"),
        ("spot compression or magnification view", is_spot),
    ):
        reason = reason.mask(reason.isna() & pd.Series(holds, given.index).fillna(False), problem)
    return given.assign(reason=reason)


def _paths(table: Table) -> pd.Series:
    """Each path from its cohort's folder on, whatever its root was at Emory."""
    cells, step = table.cells(_PATH).astype("string"), 200_000
    table.refuse(cells.fillna("") == "", _PATH, "Every image needs its file.")
    parts = (cells.iloc[at : at + step].str.strip() for at in range(0, len(cells), step))
    return pd.concat(_rerooted(part) for part in parts)


def _rerooted(paths: pd.Series) -> pd.Series:
    # One root serves nearly all, and cutting it off is many times as fast as a pattern.
    root, found, _ = paths.iloc[0].partition("cohort_")
    if found and paths.str.startswith(root + found).all() and "\\" not in root:
        return paths.str.slice_replace(0, len(root), "images/")
    return paths.str.replace("\\", "/").str.replace(r"^.*?(cohort_\d+/)", r"images/\1", regex=True)


def _boxes(table: Table) -> pd.DataFrame:
    """EMBED writes ymin, xmin, ymax, xmax."""
    column = next((name for name in _BOXES if name in table), None)
    text = table.text(column) if column else pd.Series(dtype="string")
    text = text[text.str.contains(r"\d").fillna(False)]
    if column:
        table.refuse(
            ~boxes.is_box_list(text), column, "Write each box as (ymin, xmin, ymax, xmax)."
        )
    corners = boxes.read_boxes(text)
    top, left, bottom, right = corners.to_numpy().T
    corners[:] = np.transpose([left, top, right - left, bottom - top])
    return corners
