import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from dicom_files import DOT, write_dicom, write_exam

from mammokit import api
from mammokit.core import runner
from mammokit.dicom.header import Header


def index(folder, **options):
    return api.index(folder / "archive", out=folder / "cohort", **options)


def visit(year, **attributes):
    return {"StudyDate": f"{year}0601", **attributes}


# By patient id: the studies under it.
ONE_WOMAN = {
    "yearly": [visit(y, PatientBirthDate="19500704") for y in range(1990, 2025)],
    "married": [
        visit(2010, PatientBirthDate="19600704", PatientName="Doe^Jane"),
        visit(2012, PatientBirthDate="19600704", PatientName="Roe^Jane"),
        visit(2014, PatientName="Roe^Jane"),
    ],
    "spelt": [visit(2010, PatientName="DOE^JANE^^"), visit(2012, PatientName="Doe, Jane")],
    "ageing": [
        visit(y, PatientAge=f"{age:03}Y") for y, age in ((2000, 49), (2001, 51), (2020, 70))
    ],
    "capped": [visit(y, PatientAge="090Y") for y in (2010, 2020)],
    "work-up": [visit(2020), *[visit(2020, PaddleDescription="SPOT")] * 5],
    "undated": [{}] * 8,
    "0123": [{}, {}],
    "anon17": [{}, {}],
}
SHARED = {
    "births": [{"PatientBirthDate": "19500704"}, {"PatientBirthDate": "19610704"}],
    "names": [{"PatientName": "Doe^Jane"}, {"PatientName": "Roe^Ann"}],
    "ages": [visit(2020, PatientAge="050Y"), visit(2021, PatientAge="070Y")],
    "dummy birth, names": [{"PatientBirthDate": "19700101", "PatientName": n} for n in "AB"],
    "dummy birth, ages": [
        visit(2020, PatientBirthDate="19991231", PatientAge=age) for age in ("050Y", "070Y")
    ],
    "one day": [visit(2020)] * 5,
    "crowd": [{}] * 61,
}
DUMMIES = {name: [{}, {}] for name in ("", "ANONYMOUS", "Anonymized", "0", "000000", "---", "N/A")}


def test_women_are_neither_merged_nor_split(tmp_path):
    ids = ONE_WOMAN | SHARED | DUMMIES
    for folder, (patient, studies) in enumerate(ids.items()):
        for study, attributes in enumerate(studies):
            identity = {"PatientID": patient, "StudyInstanceUID": f"1.{folder}.{study}"}
            write_dicom(tmp_path / f"archive/{folder}/{study}", DOT, **identity, **attributes)
    images = index(tmp_path).images
    by_id = images.groupby([list(ids)[int(path.split("/")[0])] for path in images["path"]])
    assert by_id["patient_id"].nunique().to_dict() == {
        patient: 1 if patient in ONE_WOMAN else len(studies) for patient, studies in ids.items()
    }
    assert by_id["warning"].count().loc[lambda n: n > 0].index.tolist() == sorted(SHARED)


def test_a_nameless_study_stays_whole_unless_its_uid_is_a_dummy_too(tmp_path):
    views = ("LCC", "RCC")
    write_exam(tmp_path / "archive/a", "", views)
    for accession in "12":
        dummy = {"StudyInstanceUID": "0", "AccessionNumber": accession}
        write_exam(tmp_path / "archive" / accession, "", views, **dummy)
    cohort = index(tmp_path)
    assert cohort.images.groupby("patient_id").size().tolist() == [2, 2, 2]
    assert len(cohort.exams) == 3 and cohort.images["selected"].all()


def write_nameless(folder, births, name):
    """Every UID is a dummy, so only the birth dates tell the women apart."""
    dummies = {"PatientID": "", "StudyInstanceUID": "0", "SOPInstanceUID": "0"}
    for at, born in enumerate(births):
        write_dicom(folder / f"archive/{at}", DOT, PatientBirthDate=born, **dummies)
    write_dicom(folder / "archive/named", DOT, PatientID="", SOPInstanceUID="1", PatientName=name)
    return folder


def test_names_and_birth_dates_part_women_but_leave_no_trace_in_the_cohort(tmp_path):
    one, other = (
        index(write_nameless(tmp_path / name, [a, b, a, ""], name))
        for name, a, b in (("Doe", "19500704", "19610305"), ("Roe", "19721130", "19440202"))
    )
    assert pd.factorize(one.images["patient_id"])[0].tolist() == [0, 1, 0, 2, 3]
    for name, table in one.tables.items():
        pd.testing.assert_frame_equal(table, other.tables[name])


def cached_birth_marks(cache):
    """For each journal of headers, by file name."""
    for journal in cache.glob("journals/headers*"):
        with closing(sqlite3.connect(journal)) as database:
            rows = database.execute("SELECT * FROM entries").fetchall()
        yield {
            Path(key.decode().rsplit(" ", 3)[0]).name: Header(*json.loads(value[4:])).birth_mark
            for key, value in rows
        }


def test_the_cache_gives_no_birth_date_back_without_the_key(tmp_path, empty_cache, monkeypatch):
    for name, patient in (("a", "1"), ("b", "1"), ("c", "2")):
        write_dicom(tmp_path / "archive" / name, DOT, PatientID=patient, **ONE_WOMAN["yearly"][0])
    for user in ("owner", "stranger"):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / user))
        index(tmp_path)
    ours, theirs = cached_birth_marks(empty_cache)
    assert ours["a"] == ours["b"] != ours["c"] and set(ours.values()).isdisjoint(theirs.values())
    key = tmp_path / "owner/mammokit/key"
    assert key.stat().st_mode & 0o777 == 0o600
    kept = b"".join(path.read_bytes() for path in empty_cache.rglob("*") if path.is_file())
    assert key.read_bytes() not in kept and key.read_bytes().hex().encode() not in kept


@pytest.mark.parametrize("fault", ["no place", "cut short"])
def test_a_lost_key_changes_no_id(tmp_path, empty_cache, monkeypatch, fault):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    before = index(write_nameless(tmp_path, ["19500704", "19610305", "19500704"], "Doe")).images
    (key := tmp_path / "state/mammokit/key").write_bytes(b"")
    if fault == "no place":
        monkeypatch.setenv("XDG_STATE_HOME", str(key))
    (tmp_path / "archive/2").touch()  # So it is read again, and its twin need not be.
    pd.testing.assert_frame_equal(index(tmp_path).images, before)
    assert len(list(cached_birth_marks(empty_cache))) == 1 + (fault == "cut short")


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
    (tmp_path / "archive/notes.txt").write_text("hello")
    (tmp_path / "archive/cut.dcm").write_bytes(bytes(128) + b"DICM\2\0")
    before = index(tmp_path).images
    read, map_batches = [], runner._map_batches

    def spy(work, batches, workers):
        batches = list(batches)
        read.extend(Path(path).name for batch in batches for path in batch)
        return map_batches(work, iter(batches), workers)

    monkeypatch.setattr(runner, "_map_batches", spy)
    pd.testing.assert_frame_equal(index(tmp_path).images, before)
    assert read == []
    write_dicom(tmp_path / "archive/LCC.dcm", PatientID="2")
    assert index(tmp_path).exams["patient_id"].tolist() == ["1", "2"]
    assert read == ["LCC.dcm"]


def test_the_summary_says_what_was_found_and_left_out(tmp_path, mammokit):
    write_exam(tmp_path / "archive/a", "1")
    write_dicom(tmp_path / "archive/tile", PartialView="YES", PresentationLUTShape="INVERSE")
    write_dicom(tmp_path / "archive/c-view", SeriesDescription="C-View")
    write_dicom(tmp_path / "archive/raw", PresentationIntentType="FOR PROCESSING")
    (tmp_path / "archive/notes.txt").write_text("hello")
    status, printed = mammokit("index", tmp_path / "archive", "--out", tmp_path / "cohort")
    assert not status
    for part in (
        "2 women, 2 exams, 8 files.",
        "Selected: ffdm (5); synthetic (1).",
        "raw (for processing) image (1)",
        "not a DICOM file (1)",
        "Warnings: MONOCHROME2 is trusted",
        "part of a breast: 1 exam.",
    ):
        assert part in printed


def test_an_archive_without_dicom_says_so(tmp_path, mammokit):
    (tmp_path / "archive").mkdir()
    (tmp_path / "archive/notes.txt").write_text("hello")
    _, printed = mammokit("index", tmp_path / "archive", "--out", tmp_path / "cohort")
    assert "0 women, 0 exams, 1 file." in printed and "not a DICOM file (1)" in printed
