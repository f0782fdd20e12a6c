"""A hospital's own tables, through the worked example, and their join to an archive."""

import shutil

import pandas as pd
import pytest
from conftest import ROOT
from dicom_files import write_dicom, write_exam
from frames import rows

from mammokit import api
from mammokit.core.errors import MammokitError


@pytest.fixture
def hospital(tmp_path):
    return shutil.copytree(ROOT / "examples/hospital", tmp_path / "hospital")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def load(hospital, **options):
    return api.import_dataset("tables", hospital, out=hospital.parent / "cohort", **options)


def test_the_worked_example_gives_each_outcome(hospital):
    edit(hospital / "patients.csv", "10/03/1955,", "10/03/1955,01/01/1900")  # Alive.
    cohort = load(hospital)
    labels = api.label(cohort).set_index("exam_id").query("recalled.notna()")
    assert labels["outcome"].to_dict() == {
        "A1001": "screen_negative",
        "A1002": "screen_negative",
        "A1003": "excluded",
        "A1004": "screen_detected_cancer",
        "A1007": "interval_cancer",
        "A1008": "biopsy_benign",
        "A1011": "screen_negative",
        "A1012": "diagnostic_negative",
        "A1014": "excluded",
    }
    assert labels.loc["A1004", "time_years"] == 23 / 365.25
    exam = rows(cohort.exams, "patient_id", "age", "density", "clinic", "ethnicity")[3]
    assert exam == ["0002", 65, "C", "South", "Black"]  # On her birthday.
    assert rows(cohort.table("unmatched"), "table", "row", "id") == [["registry.csv", 5, "0099"]]
    assert "1955" not in "".join(table.to_csv() for table in cohort.tables.values())


@pytest.mark.parametrize("form", ["reversed", "doubled", ".xlsx", ".parquet", "yearly"])
def test_the_same_records_in_another_form_give_the_same_cohort(hospital, form):
    expected = load(hospital).tables
    for path in hospital.glob("*.csv"):
        table = pd.read_csv(path, sep=None, engine="python", dtype=str)
        if form == "yearly" and path.stem == "reports":
            for year, part in table.groupby(table["Exam date"].str[-4:]):
                part.to_csv(hospital / f"reports-{year}.csv", index=False)
            edit(hospital / "mapping.yaml", "reports.csv", "reports-*.csv")
        elif form.startswith("."):
            write = table.to_excel if form == ".xlsx" else table.to_parquet
            write(path.with_suffix(form), index=False)
            edit(hospital / "mapping.yaml", path.name, path.stem + form)
        else:
            pd.concat([table[::-1]] * (1 + (form == "doubled"))).to_csv(path, index=False)
    for name, table in load(hospital).tables.items():
        if name != "unmatched":
            pd.testing.assert_frame_equal(table, expected[name])


def test_each_breast_may_have_a_column_of_its_own(tmp_path):
    (tmp_path / "t.csv").write_text("id,exam,day,l,r\n1,e,2020-01-31,NO,010\n")
    reading = "{file: t.csv, columns: {exam_id: exam, side: {value: %s}, assessment: %s}}"
    codes = "{column: %s, codes: {NO: 1, 010: 0}}"  # YAML would read these as false and eight.
    (tmp_path / "mapping.yaml").write_text(
        "data_end: unknown\nexams: {file: t.csv, columns: "
        "{patient_id: id, exam_id: exam, date: day, purpose: {value: screening}}}\n"
        f"findings: [{', '.join(reading % (side, codes % side) for side in 'lr')}]"
    )
    findings = api.import_dataset("tables", tmp_path, out=tmp_path / "c").table("findings")
    assert rows(findings, "side", "assessment") == [["L", "1"], ["R", "0"]]


def test_an_accession_number_that_women_share_merges_nothing(hospital):
    edit(hospital / "reports.csv", "A1014", "A1001")
    cohort = load(hospital)
    shared = cohort.exams[cohort.exams["accession"] == "A1001"]
    assert shared["exam_id"].tolist() == ["0001/A1001", "0006/A1001"]
    assert cohort.table("unmatched")["reason"].str.contains("names several exams").sum() == 2
    edit(hospital / "mapping.yaml", "    side: Side\n", "    side: Side\n    patient_id: MRN\n")
    assert set(shared["exam_id"]) <= set(load(hospital).table("findings")["exam_id"])


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (
            "reports.csv",
            "USBR",
            "MRBR",
            "reports.csv, row 8: Procedure is 'MRBR'.*MGSCR, MGDX, USBR",
        ),
        ("reports.csv", ";4A;", ";7;", "row 11: BI-RADS is '7'.*`codes`"),
        ("reports.csv", "Density", "Dens", "reports.csv has no column Density.*Dens, Side"),
        ("reports.csv", "0003;", ";", "row 9: patient_id is blank"),
        ("pathology.csv", "FA", "NA", "pathology.csv, row 4: Result is 'NA'"),
        ("pathology.csv", "25/06/2020", "", "row 4: date is blank"),
        ("pathology.csv", "0004", "4", "row 4: patient_id is '4'.*'0004'.*leading zeros"),
        ("pathology.csv", "0004", "0.004", "row 4: patient_id is '0.004'.*'0004'"),
        ("reports.csv", "0003;", "-;", "row 9: patient_id is blank"),
        ("registry.csv", "\n00", "\nX", "No patient_id in .*registry.csv.*'X02'"),
        ("mapping.yaml", "date_order: dmy", "", "patients.csv, row 6: Died.*--date-order"),
        ("mapping.yaml", "dmy", "mdy", "row 4: Exam date is '14/02/2022'.*mdy"),
        ("mapping.yaml", "data_end: 2023-12-31", "", "data_end: unknown"),
        ("mapping.yaml", "2023-12-31", "31/12/2023", "data_end: .*YYYY-MM-DD"),
        ("mapping.yaml", "registry_complete: 2022-12-31", "", "add `registry_complete"),
        ("mapping.yaml", "death:", "deaths:", "too like `death`"),
        ("mapping.yaml", "clinic:", "surname:", "keeps no names"),
        ("mapping.yaml", "subtype:", "grade:", "procedures has no `grade`"),
        ("mapping.yaml", "    assessment: BI-RADS\n", "", "findings: `columns` needs assessment"),
        ("mapping.yaml", "FA: benign", "FA: fine", "mapping.yaml.*pathology.*'fine'.*invasive"),
        ("mapping.yaml", "FA: benign", "FA: benign, IDC: benign", "repeats IDC"),
        ("mapping.yaml", "pathology.csv", "absent.csv", "absent.csv does not exist"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(hospital, file, old, new, message):
    edit(hospital / file, old, new)
    with pytest.raises(MammokitError, match=message):
        load(hospital)
    assert not (hospital.parent / "cohort").exists()


@pytest.mark.beyond_base
def test_an_archive_joins_by_accession_number_and_the_rest_is_reported(hospital, mammokit):
    folder = hospital.parent
    studies = {
        "first": ("0001", "A1001", "20200203"),
        "dummy": ("ANONYMOUS", "A1004", "20200310"),
        "third": ("0003", "A1007", "20200505"),
        "unknown": ("0001", "A9999", "20200203"),
        "blank": ("0001", None, "20210208"),
        "other woman": ("0777", "A1008", "20200601"),
        "other date": ("0005", "A1012", "20110907"),
    }
    for name, (woman, accession, day) in studies.items():
        header = {"AccessionNumber": accession, "StudyDate": day, "Manufacturer": "GE"}
        write_exam(folder / "archive" / name, woman, ["LCC"], AcquisitionTime="0900", **header)
    # A retake that the device stored as a study of its own.
    retake = {"AccessionNumber": "A1001", "StudyDate": "20200203", "AcquisitionTime": "0930"}
    write_dicom(folder / "archive/retake", PatientID="0001", **retake)
    api.index(folder / "archive", out=folder / "index")
    command = ["import", "tables", hospital, "--images", folder / "index", "--out"]
    status, printed = mammokit(*command, folder / "cohort")
    assert status == 0 and "exam has no images in the archive (10)" in printed
    assert mammokit(*command, folder / "index")[0] == 2

    images = api.export(folder / "cohort", "images")
    assert rows(images[images["selected"]], "path", "patient_id", "exam_id") == [
        ["dummy/LCC.dcm", "0002", "A1004"],
        ["retake", "0001", "A1001"],
        ["third/LCC.dcm", "0003", "A1007"],
    ]
    assert images.loc[~images["selected"], "reason"].tolist() == [
        "study has no accession number",
        "another image of this view was preferred: it is later",
        "study's accession number has another date in the tables",
        "study's accession number is another woman's in the tables",
        "study is not in the clinical tables",
    ]
    unmatched = api.export(folder / "cohort", "unmatched").query("table == 'images'")
    assert {"A9999", "A1008", "A1012"} < set(unmatched["id"])
    assert api.export(folder / "cohort", "exams")["manufacturer"].count() == 3
    scored = api.predict("density-base", folder / "cohort").dropna(subset="density_score")
    assert scored["exam_id"].tolist() == ["A1001", "A1004", "A1007"]


def test_an_archive_under_other_pseudonyms_and_dates_still_joins(hospital):
    for accession in ("A1001", "A1004"):
        header = {"AccessionNumber": accession, "StudyDate": "19990101"}
        write_exam(hospital / "archive" / accession, f"pseudo-{accession}", ["LCC"], **header)
    archive = api.index(hospital / "archive", out=hospital / "index")
    assert rows(load(hospital, images=archive).images, "patient_id", "selected") == [
        ["0001", True],
        ["0002", True],
    ]
    edit(hospital / "reports.csv", ";A1", ";B1")
    with pytest.raises(MammokitError, match=r"No accession.*'B1001'.*'A1001'"):
        load(hospital, images=archive)
