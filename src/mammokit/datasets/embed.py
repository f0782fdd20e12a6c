"""The Emory Breast Imaging Dataset (Jeong et al., 2023), in the Open Data layout or version 2's."""

from collections import deque
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mammokit.cohort import boxes
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.files import EXAM_COLUMNS, choose, describe
from mammokit.cohort.linking import NOT_IN_TABLES
from mammokit.cohort.records import matching
from mammokit.cohort.records.exams import collapse
from mammokit.cohort.records.mapping import Mapping, read_mapping
from mammokit.cohort.records.reading import read_records
from mammokit.cohort.selection import tiled
from mammokit.core.choices import first_text
from mammokit.core.columns import Table, per_value
from mammokit.core.conventions import Conventions
from mammokit.core.heap import release_heap
from mammokit.core.tables import find_table, find_tables, read_table
from mammokit.core.vocabulary import BOTH, SIDE_OR_BOTH_SPELLINGS

# The simulator puts this file beside its tables.
SIMULATED_MARK = "SIMULATED.txt"
_WHOLE = ("EMBED_OpenData_clinical", "EMBED_OpenData_clinical_reduced", "combined_anon")
_PARTS = {
    "exams": "exam_level_anon",
    "findings": "imaging_findings_anon",
    "procedures": "pathology_findings_anon",
}
_IMAGE_TABLES = ("EMBED_OpenData_metadata", "EMBED_OpenData_metadata_reduced", "metadata_anon")
_PATH, _KIND = "anon_dicom_path", "FinalImageType"
_SIDE, _VIEW = "ImageLateralityFinal", "ViewPosition"
_BOXES = ("DCM_ROI_coords", "ROI_coords")
_DEVICE = {"manufacturer": "Manufacturer", "device": "ManufacturerModelName"}
_KINDS = {"2d": "ffdm", "cview": "synthetic", "c-view": "synthetic", "3d": "tomosynthesis"}


def read(source: Path, workers: int | None, conventions: Conventions) -> Cohort:
    folder = source if source.is_dir() else source.parent
    folder = folder / "tables" if source.is_dir() and (folder / "tables").is_dir() else folder
    main = source if not source.is_dir() else find_table(folder, *_WHOLE, _PARTS["exams"])
    cohort = read_records(_mapping(main), folder, "embed", conventions)
    if cohort.root.name == "tables":
        cohort = replace(cohort, root=cohort.root.parent)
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
    return mapping.model_copy(update=sections | {"simulated": (folder / SIMULATED_MARK).exists()})


def _with_images(
    cohort: Cohort, path: Path, workers: int | None, conventions: Conventions
) -> Cohort:
    required = ["acc_anon", _PATH, _KIND, _SIDE, _VIEW]
    names = [*required, "empi_anon", "spot_mag", *_BOXES, *_DEVICE.values()]
    release_heap()
    table = read_table(path, names, conventions, others=False)
    table.require(required)
    paths = _take_paths(table)
    release_heap()
    exams = cohort.exams
    at = _find_exams(table, exams)
    given = _listed_files(table, exams, at).assign(path=paths)
    strays = given.index[given["exam_id"].isna()]
    lost = matching.unmatched(
        path.name,
        table.where(given["exam_id"].isna()).text("acc_anon"),
        "an image names no known exam",
    )
    drawn = _boxes(table)
    devices = {ours: table.category(theirs) for ours, theirs in _DEVICE.items() if theirs in table}
    makers = devices.get("manufacturer", at[:0]).groupby(at).nunique()
    devices = collapse(pd.DataFrame({"exam": at, **devices}), ["exam"]).set_index("exam")
    del table
    release_heap()

    stated = given.pop("reason")
    files = describe(cohort.root, given, workers).drop(columns=EXAM_COLUMNS)
    files["reason"] = files["reason"].mask(stated.notna(), stated)
    files["patient_id"] = given["patient_id"]  # Not the header's, for a file with no exam.
    images = choose(files)
    drawn = boxes.box_findings(images, drawn[~drawn.index.isin(strays)])
    exams = exams.assign(**devices.reindex(exams.index))
    exams["mixed_manufacturers"] = makers.reindex(exams.index) > 1
    tables = {
        "images": images.set_axis(range(len(images))),
        "exams": exams.assign(tiled=tiled(images, exams["exam_id"])),
        "findings": pd.concat([cohort.tables["findings"], drawn], ignore_index=True),
        "unmatched": pd.concat([cohort.tables["unmatched"], lost], ignore_index=True),
    }
    return replace(cohort, tables=cohort.tables | tables)


def _find_exams(table: Table, exams: pd.DataFrame) -> pd.Series:
    """By id, never by date: the two tables' dates differ."""
    names = {"accession": "acc_anon", "patient_id": "empi_anon"}
    ids = {ours: table.identifier(theirs) for ours, theirs in names.items() if theirs in table}
    return matching.find_exams(Table(pd.DataFrame(ids), table.name), exams)[0]


def _listed_files(table: Table, exams: pd.DataFrame, at: pd.Series) -> pd.DataFrame:
    given = exams[["patient_id", "exam_id"]].reindex(at).set_axis(at.index)
    given["side"] = _side(table, _SIDE)
    given["view"] = _view(table, _VIEW)
    given["kind"] = _kind(table, _KIND)
    # Ordinary views may be blank rather than 0.
    is_spot = table.flag("spot_mag").fillna(False).to_numpy(bool) if "spot_mag" in table else False
    problems = {
        NOT_IN_TABLES: at < 0,
        "screen save or other image": given["kind"].isin(["other"]),
        "spot compression or magnification view": is_spot,
    }
    return given.assign(reason=first_text(problems, given.index))


@per_value
def _side(table: Table, column: str) -> pd.Series:
    return table.code(column, SIDE_OR_BOTH_SPELLINGS).replace(BOTH, pd.NA)


@per_value
def _view(table: Table, column: str) -> pd.Series:
    return table.text(column).str.upper()


@per_value
def _kind(table: Table, column: str) -> pd.Series:
    return table.text(column).str.lower().map(_KINDS).astype("string").fillna("other")


def _take_paths(table: Table) -> pd.Series:
    """From each cohort's folder on. They fill gigabytes, so each part is let go in turn."""
    cells, step = table.frame.pop(table.cells(_PATH).name).astype("string"), 100_000
    parts = deque(cells.iloc[at : at + step] for at in range(0, len(cells), step))
    del cells
    return pd.concat([_rerooted(parts.popleft().str.strip().fillna("")) for _ in range(len(parts))])


def _rerooted(paths: pd.Series) -> pd.Series:
    # One root serves nearly all, and cutting it off is many times as fast as a pattern.
    root, found, _ = paths.iloc[0].partition("cohort_")
    if found and paths.str.startswith(root + found).all() and "\\" not in root:
        return paths.str.slice_replace(0, len(root), "images/")
    return paths.str.replace("\\", "/").str.replace(r"^.*?(cohort_\d+/)", r"images/\1", regex=True)


def _boxes(table: Table) -> pd.DataFrame:
    """EMBED writes ymin, xmin, ymax, xmax."""
    column = next((name for name in _BOXES if name in table), None)
    text = pd.Series(dtype="string")
    if column:
        table = table.where(table.cells(column).astype("string").str.len().fillna(0) > 2)
        text = table.text(column)
        table.refuse(
            ~boxes.is_box_list(text), column, "Write each box as (ymin, xmin, ymax, xmax)."
        )
    corners = boxes.read_boxes(text)
    top, left, bottom, right = corners.to_numpy().T
    corners[:] = np.transpose([left, top, right - left, bottom - top])
    return corners
