import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dicom_files import item, write_dicom, write_exam
from pydicom import uid

from mammokit import api
from mammokit.core import runner


def index(folder, **options):
    return api.index(folder / "archive", out=folder / "cohort", **options)


def view_code(value, modifier=None):
    modifiers = [item(CodeValue=modifier)] if modifier else []
    return {"ViewCodeSequence": [item(CodeValue=value, ViewModifierCodeSequence=modifiers)]}


# Attributes, then side, view, kind and reason.
CASES = [
    ({"ImageType": "DERIVED\\PRIMARY"}, "L", "CC", "ffdm", None),
    (view_code("399368009"), "L", "MLO", "ffdm", None),
    (view_code("R-10226") | {"ImageLaterality": None, "Laterality": "R"}, "R", "MLO", "ffdm", None),
    ({"ImageLaterality": None, "ViewPosition": "RMLO"}, "R", "MLO", "ffdm", None),
    ({"ViewPosition": None, "SeriesDescription": "L CC C-View"}, "L", "CC", "synthetic", None),
    ({"ImageType": "DERIVED\\PRIMARY\\TOMOSYNTHESIS\\GENERATED_2D"}, "L", "CC", "synthetic", None),
    ({"SeriesDescription": "L CC Tomosynthesis"}, "L", "CC", "ffdm", None),
    ({"stored": np.ones((3, 8, 8), np.uint16)}, "L", "CC", "tomosynthesis", None),
    ({"ImageLaterality": None}, None, "CC", "ffdm", "side unknown"),
    ({"ViewPosition": None}, "L", None, "ffdm", "view unknown"),
    ({"ViewPosition": "XCCL"}, "L", "XCCL", "ffdm", "XCCL is not a standard view"),
    ({"SeriesDescription": "L CC SPOT"}, "L", "CC", "ffdm", "spot compression view"),
    ({"ViewPosition": "ML"}, "L", "ML", "ffdm", "ML is not a standard view"),
    (view_code("399162004", "399055006"), "L", "CC", "ffdm", "spot compression view"),
    ({"EstimatedRadiographicMagnificationFactor": 1.8}, "L", "CC", "ffdm", "magnification view"),
    (
        {"PresentationIntentType": "FOR PROCESSING"},
        "L",
        "CC",
        "other",
        "raw (for processing) image",
    ),
    ({"SOPClassUID": uid.SecondaryCaptureImageStorage}, "L", "CC", "other", "secondary capture"),
    (
        {"SOPClassUID": uid.UltrasoundImageStorage, "Modality": "US"},
        "L",
        "CC",
        "other",
        "not a mammogram",
    ),
    (view_code("G-8310"), "L", None, "other", "specimen"),
]


def test_each_file_is_classified(tmp_path):
    for number, (attributes, *_) in enumerate(CASES):
        write_dicom(tmp_path / f"archive/{number:02}", StudyInstanceUID=f"1.{number}", **attributes)
    images = index(tmp_path).images
    found = images[["side", "view", "kind", "reason"]].astype(object)
    assert found.where(found.notna(), None).to_numpy().tolist() == [list(c[1:]) for c in CASES]
    assert images["selected"].tolist() == [case[-1] is None for case in CASES]


@pytest.mark.parametrize("names", ["abc", "cba", "bca"])
def test_the_latest_retake_is_chosen_whatever_the_names(tmp_path, names):
    early, late, copy = (tmp_path / "archive" / name for name in names)
    write_dicom(early, AcquisitionTime="090000")
    write_dicom(late, AcquisitionTime="090500")
    shutil.copy(early, copy)
    images = index(tmp_path).images
    assert images.loc[images["selected"], "path"].tolist() == [late.name]
    assert sorted(images["reason"].dropna()) == [
        "another image of this view was preferred: it is later",
        "copy of another file",
    ]


def test_a_series_of_slices_is_one_volume_and_not_many_retakes(tmp_path):
    for number in range(14):
        write_dicom(tmp_path / f"archive/{number}", SeriesInstanceUID="1.2.3.4")
    images = index(tmp_path).images
    assert set(images["kind"]) == {"tomosynthesis"}
    assert images["image_id"].nunique() == 1


@pytest.mark.parametrize("patient", ["", "ANONYMOUS", "0"])
def test_missing_patient_ids_never_merge_women(tmp_path, patient):
    write_exam(tmp_path / "archive/a", patient)
    write_exam(tmp_path / "archive/b", patient)
    cohort = index(tmp_path)
    assert cohort.exams["patient_id"].nunique() == 2
    assert cohort.images["selected"].all()


def test_a_study_uid_that_women_share_does_not_merge_their_exams(tmp_path):
    write_dicom(tmp_path / "archive/a", PatientID="1")
    write_dicom(tmp_path / "archive/b", PatientID="2")
    assert index(tmp_path).exams["exam_id"].tolist() == ["1/1.2.3", "2/1.2.3"]


def test_every_file_gets_a_row_and_no_name_or_birth_date_is_kept(tmp_path):
    private = {
        "PatientName": "Secret^Name",
        "PatientBirthDate": "19600704",
        "StudyDate": "20200703",
    }
    path = write_dicom(tmp_path / "archive/good", **private)
    (tmp_path / "archive/notes.txt").write_text("hello")
    (tmp_path / "archive/empty.dcm").touch()
    (tmp_path / "archive/cut.dcm").write_bytes(path.read_bytes()[:200])
    cohort = index(tmp_path)
    assert cohort.images.set_index("path")["reason"].notna().to_dict() == {
        "cut.dcm": True,
        "empty.dcm": True,
        "good": False,
        "notes.txt": True,
    }
    assert cohort.exams[["patient_id", "age"]].to_numpy().tolist() == [["007", 59]]
    everything = "".join(table.to_csv() for table in cohort.tables.values())
    assert "Secret" not in everything and "1960" not in everything


def test_metadata_adds_to_and_overrides_headers(tmp_path):
    write_dicom(tmp_path / "archive/a", ViewPosition=None)
    write_dicom(tmp_path / "archive/b", ImageLaterality="R")
    rows = {"path": ["archive/a", "archive/gone"], "view": "MLO", "density": "c", "room": "2"}
    pd.DataFrame(rows).to_csv(tmp_path / "extra.csv", index=False)
    cohort = index(tmp_path, metadata=tmp_path / "extra.csv")
    assert cohort.images["view"].tolist() == ["MLO", "CC", "MLO"]
    assert cohort.images["selected"].tolist() == [True, True, False]
    assert cohort.exams[["density", "room"]].to_numpy().tolist() == [["C", "2"]]


def test_a_second_run_reads_only_changed_files(tmp_path, monkeypatch):
    write_exam(tmp_path / "archive", "1")
    index(tmp_path)
    write_dicom(tmp_path / "archive/LCC.dcm", PatientID="2")
    read, map_batches = [], runner._map_batches

    def spy(work, batches, workers):
        batches = list(batches)
        read.extend(Path(path).name for batch in batches for path in batch)
        return map_batches(work, iter(batches), workers)

    monkeypatch.setattr(runner, "_map_batches", spy)
    assert index(tmp_path).exams["patient_id"].tolist() == ["1", "2"]
    assert read == ["LCC.dcm"]
