import pandas as pd
import pytest

from mammokit import api
from mammokit.cohort.cohort import open_cohort
from mammokit.core.errors import MammokitError

CLEAN = """\
path,patient_id,side,view,date,density,cancer,age,clinic,note
a.png,007,L,CC,2020-03-25,B,0,54.5,Genève,x
b.png,007,R,CC,2020-03-25,B,1,54.5,Genève,y
c.png,007,L,CC,2022-04-01,C,0,56.5,Genève,x
d.png,1234567890123456,L,MLO,2021-01-02,,,,NA,x
"""


def load(folder, content, name="manifest.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return api.import_dataset("manifest", folder / name, out=folder / "cohort")


def test_a_manifest_becomes_exams_and_labels(tmp_path):
    cohort = load(tmp_path, CLEAN)
    exams = cohort.exams
    assert exams["exam_id"].tolist() == [
        "007/2020-03-25",
        "007/2022-04-01",
        "1234567890123456/2021-01-02",
    ]
    assert exams["density"].tolist() == ["B", "C", pd.NA]
    assert exams["clinic"].tolist() == ["Genève", "Genève", "NA"]
    assert "note" in cohort.images and "note" not in exams
    labels = cohort.table("labels")[["cancer", "cancer_left", "cancer_right"]]
    assert labels.to_numpy().tolist() == [[1, 0, 1], [0, 0, pd.NA], [pd.NA] * 3]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";").replace(".5", ",5"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.encode("utf-8-sig"),
        "Export of screening exams\n\n" + CLEAN + "\n,,,\n",
        CLEAN.replace("patient_id,side", " Patient ID ,SIDE").replace(",L,", ", left ,"),
        CLEAN.replace(",B,", ",2,").replace(",0,", ",no,"),
        CLEAN.replace("2020-03-25", "25/03/2020")
        .replace("2022-04-01", "1/4/2022")
        .replace("2021-01-02", "02/01/2021"),
        "\n".join([CLEAN.splitlines()[0], *CLEAN.splitlines()[:0:-1]]),
    ],
)
def test_a_manifest_as_people_save_it_gives_the_same_cohort(tmp_path, saved):
    expected = load(tmp_path, CLEAN).tables
    for name, table in load(tmp_path, saved).tables.items():
        pd.testing.assert_frame_equal(table, expected[name])


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_workbooks_and_parquet_give_the_same_cohort(tmp_path, suffix):
    expected = load(tmp_path, CLEAN).exams
    text = {"patient_id": str}
    typed = pd.read_csv(
        tmp_path / "manifest.csv",
        dtype=text,
        parse_dates=["date"],
        keep_default_na=False,
        na_values=[""],
    )
    path = tmp_path / f"manifest{suffix}"
    (typed.to_excel if suffix == ".xlsx" else typed.to_parquet)(path, index=False)
    pd.testing.assert_frame_equal(
        api.import_dataset("manifest", path, out=tmp_path / "b").exams, expected
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("side", "breast"), "no column side"),
        (CLEAN.replace(",C,", ",E,"), r"row 4: density is 'E'\. Use one of A, B, C, D"),
        (CLEAN.replace(",C,", ",0,"), "row 4: density is '0'"),
        (CLEAN.replace(",B,1,", ",B,-1,"), "row 3: cancer is '-1'"),
        (CLEAN.replace("1234567890123456", "1.23457E+15"), "row 5.*rounded"),
        (CLEAN.replace("c.png,007", "c.png,"), "row 4: patient_id is blank"),
        (CLEAN.replace(",007,", ",ANONYMOUS,"), "row 2: patient_id is 'ANONYMOUS'"),
        (CLEAN.replace("b.png", "a.png"), "row 3: path.*differently"),
        (CLEAN.replace("56.5,", "56,5,"), "row 4 has 11 values"),
        (CLEAN.replace(",y", ',"y'), "quotes"),
        ("path,patient_id,side,view,date\na,1,L,CC,03/04/2020\n", "row 2.*ambiguous"),
        ("path,patient_id,side,view,split\na,1,L,CC,train\nb,1,R,CC,test\n", "row 3.*one split"),
        ("path,patient_id,side,view\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, content, message):
    with pytest.raises(MammokitError, match=message):
        load(tmp_path, content)
    assert not (tmp_path / "cohort").exists()


def test_whole_numbers_saved_as_floats_name_the_same_woman_and_machine(tmp_path):
    rows = "path,patient_id,side,view,machine\na,105,L,CC,49\nb,105.0,R,CC,49.0\nc,7,L,CC,\n"
    exams = load(tmp_path, rows).exams
    assert exams[["patient_id", "machine"]].to_numpy().tolist() == [["105", "49"], ["7", pd.NA]]


def test_undated_exams_stay_apart_by_accession_number(tmp_path):
    rows = "path,patient_id,side,view,accession,density,Site\na,1,L,CC,A1,A,GE\nb,1,L,CC,A2,D,ge\n"
    exams = load(tmp_path, rows).exams[["exam_id", "density", "site"]]
    assert exams.to_numpy().tolist() == [["A1", "A", "ge"], ["A2", "D", "ge"]]


def test_a_table_on_several_sheets_is_refused(tmp_path):
    load(tmp_path, CLEAN)
    with pd.ExcelWriter(tmp_path / "years.xlsx") as book:
        for year in ("2023", "2024"):
            pd.read_csv(tmp_path / "manifest.csv", dtype=str).to_excel(
                book, sheet_name=year, index=False
            )
    with pytest.raises(MammokitError, match="several sheets"):
        api.import_dataset("manifest", tmp_path / "years.xlsx", out=tmp_path / "other")


def test_names_and_birth_dates_stay_out(tmp_path):
    cohort = load(
        tmp_path, "path,patient_id,side,view,Surname,Date of Birth (DOB)\na,1,L,CC,Secret,1960\n"
    )
    everything = "".join(table.to_csv() for table in cohort.tables.values())
    assert "Secret" not in everything and "1960" not in everything


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_exported_text_is_never_a_formula_and_reads_back_whole(tmp_path, suffix):
    import openpyxl

    from mammokit.core.tables import read_table

    load(tmp_path, CLEAN.replace("Genève", "=1+1"))
    path = tmp_path / f"exams{suffix}"
    api.export(tmp_path / "cohort", "exams", out=path)
    table = read_table(path)
    assert table.text("clinic").tolist() == ["=1+1", "=1+1", "NA"]
    assert table.identifier("patient_id").tolist() == ["007", "007", "1234567890123456"]
    if suffix == ".xlsx":
        assert all(c.data_type != "f" for row in openpyxl.load_workbook(path).active for c in row)
    elif suffix != ".parquet":
        assert "'=1+1" in path.read_text()


def test_a_cohort_of_a_newer_format_is_refused(tmp_path):
    load(tmp_path, CLEAN)
    (tmp_path / "cohort/cohort.json").write_text('{"format_version": 99}')
    with pytest.raises(MammokitError, match="Upgrade mammokit"):
        open_cohort(tmp_path / "cohort")
