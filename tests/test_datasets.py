"""The public datasets: real tables where they may be had, else tables as their makers describe."""

import pandas as pd
import pytest
from dicom_files import write_dicom
from frames import rows
from pydicom import uid

from mammokit import api
from mammokit.core import registry
from mammokit.core.errors import MammokitError


def load(dataset, source, folder):
    return api.import_dataset(dataset, source, out=folder / "cohort")


@pytest.mark.parametrize("dataset", registry.built_in("mammokit.datasets"))
def test_every_reader_names_a_missing_source_and_a_wrong_table(tmp_path, dataset):
    with pytest.raises(MammokitError, match="does not exist"):
        load(dataset, tmp_path, tmp_path)
    (tmp_path / "other.csv").write_text("a,b\n1,2\n")
    with pytest.raises(MammokitError, match=r"other.csv (has no column|is a table)"):
        load(dataset, tmp_path / "other.csv", tmp_path)


def test_rsna_table_gives_its_published_counts(data, tmp_path):
    cohort = load("rsna", data / "tables/rsna", tmp_path)
    labels = cohort.table("labels")
    assert (len(cohort.images), len(cohort.exams)) == (54_706, 11_913)
    assert (cohort.images["cancer"].sum(), labels["cancer"].sum()) == (1_158, 486)
    breasts = labels[["cancer_left", "cancer_right"]]
    assert (breasts.count().sum(), breasts.sum().sum()) == (23_826, 492)
    assert cohort.images["birads"].isna().sum() == 28_420
    assert (~cohort.images["view"].isin(["CC", "MLO"])).sum() == 38
    assert cohort.exams["machine"].notna().all()
    assert (labels["recalled"] >= labels["cancer"]).all()


def test_rsna_views_come_from_the_table(data, tmp_path):
    images = load("rsna", data / "dicom/rsna", tmp_path).images
    assert images["selected"].all()
    assert images.set_index("image_id").loc["270344397", ["side", "view"]].tolist() == ["L", "MLO"]


def test_cbis_tables_give_their_published_counts_and_no_woman_is_in_two_splits(data, tmp_path):
    cohort = load("cbis-ddsm", data / "tables/cbis-ddsm", tmp_path)
    findings = cohort.table("findings")
    assert (len(cohort.exams), len(findings)) == (1_566, 1_318 + 378 + 1_546 + 326)
    assert findings["calcification"].sum() == 1_546 + 326
    assert "31 women" in cohort.notes[0]
    tested = cohort.images.loc[cohort.images["path"].str.contains("-Test_"), "patient_id"]
    assert set(cohort.of_split("test").exams["patient_id"]) == set(tested)


def test_cbis_mass_tables_agree_with_the_manifest_of_their_images(data, tmp_path):
    for table in (data / "tables/cbis-ddsm").glob("mass*"):
        (tmp_path / table.name).symlink_to(table)
    ours = load("cbis-ddsm", tmp_path, tmp_path)
    theirs = api.import_dataset("manifest", data / "cbis-ddsm-mass", out=tmp_path / "manifest")
    assert (len(ours.images), len(ours.exams), ours.images["cancer"].sum()) == (1_592, 892, 747)
    assert len(ours.table("findings")) == len(theirs.table("findings")) == 1_696
    for name in ("labels", "splits"):
        pd.testing.assert_frame_equal(ours.table(name), theirs.table(name))
    assert ours.exams["density"].equals(theirs.exams["density"])


def test_cbis_finds_a_film_that_the_download_renamed(tmp_path):
    (tmp_path / "mass_case_description_test_set.csv").write_text(
        "patient_id,breast_density,left or right breast,image view,abnormality id,abnormality type,"
        "mass shape,assessment,pathology,image file path\n"
        "P_1,0,LEFT,CC,1,mass,ARCHITECTURAL_DISTORTION,4,BENIGN,Mass-Test_P_1_LEFT_CC/1/2/000000.dcm"
    )
    for case in ("Mass-Test_P_1_LEFT_CC", "Mass-Test_P_1_LEFT_CC_1"):
        path = tmp_path / f"CBIS-DDSM/{case}/10-04-2016-DDSM/full/1-1.dcm"
        write_dicom(path, SOPClassUID=uid.SecondaryCaptureImageStorage)
    cohort = load("cbis-ddsm", tmp_path, tmp_path)
    assert rows(cohort.images, "kind", "selected") == [["film", True]]
    assert "CC/10-04" in cohort.images["path"][0] and cohort.exams["density"].isna().all()
    assert rows(cohort.table("findings"), "mass", "distortion") == [[False, True]]


def test_cmmd_gives_its_published_counts_and_leaves_unlisted_breasts_unlabelled(data, tmp_path):
    (tmp_path / "table.xlsx").symlink_to(data / "tables/cmmd/CMMD_clinicaldata_revision.xlsx")
    for side in "LR":
        write_dicom(
            tmp_path / f"CMMD/D1-0001/{side}.dcm", PatientID="D1-0001", ImageLaterality=side
        )
    cohort = load("cmmd", tmp_path / "table.xlsx", tmp_path)
    breasts = cohort.table("labels")[["cancer_left", "cancer_right"]]
    assert (len(breasts), breasts.count().sum(), breasts.sum().sum()) == (1_775, 1_872, 1_316)
    assert cohort.table("procedures")["subtype"].isna().sum() == 1_123
    assert (
        rows(cohort.images.dropna(subset="exam_id"), "exam_id", "selected")
        == [["D1-0001", True]] * 2
    )


def test_bcs_dbt_gives_its_published_counts(data, tmp_path):
    cohort = load("bcs-dbt", data / "tables/bcs-dbt", tmp_path)
    images, boxes = cohort.images, cohort.table("findings")
    assert (len(images), len(cohort.exams), len(cohort.tables["patients"])) == (
        19_148,
        4_838,
        4_362,
    )
    assert images["view_group"].value_counts().tolist() == [18_232, 716, 124, 76]
    assert cohort.table("labels")["cancer"].sum() == 39
    assert boxes["pathology"].value_counts().to_dict() == {"benign": 137, "malignant": 87}
    first = rows(boxes, "image_id", "side", "slice", "x", "y", "width", "height")[0]
    assert first == ["DBT-S00163/rmlo", "R", 16, 1116, 1724, 218, 105]


def test_bcs_dbt_takes_the_side_from_its_table(tmp_path):
    key = "PatientID,StudyUID,View"
    labels = f"{key},Normal,Actionable,Benign,Cancer\nP,S,rcc1,0,1,0,0\n"
    (tmp_path / "BCS-DBT labels-validation-v2.csv").write_text(labels)
    (tmp_path / "BCS-DBT file-paths-validation-v2.csv").write_text(
        f"{key},descriptive_path,classic_path\nP,S,rcc1,x/P/a/b/1-1.dcm,x/P/1.2/1.3/1-1.dcm\n"
    )
    volume = pd.Series(range(3 * 64), dtype="uint16").to_numpy().reshape(3, 8, 8)
    write_dicom(tmp_path / "download/P/1.2/1.3/1-1.dcm", volume, ImageLaterality="L")
    cohort = load("bcs-dbt", tmp_path, tmp_path)
    assert rows(cohort.images, "side", "kind", "selected") == [["R", "tomosynthesis", True]]
    assert rows(cohort.table("labels"), "recalled", "cancer") == [[1, 0]]
    assert rows(cohort.table("splits"), "split") == [["validation"]]


def test_mirais_example_gives_its_published_counts(data, tmp_path):
    cohort = load("mirai", data / "tables/mirai", tmp_path)
    assert (len(cohort.images), len(cohort.exams), cohort.table("labels")["cancer"].sum()) == (
        32,
        8,
        3,
    )
    splits = cohort.table("splits")["split"].value_counts().to_dict()
    assert splits == {"train": 3, "validation": 2, "test": 3}


def test_mirais_years_become_times_and_100_is_no_cancer(tmp_path, mammokit):
    (tmp_path / "metadata.csv").write_text(
        "patient_id,exam_id,laterality,view,file_path,years_to_cancer,years_to_last_followup\n"
        "1,0,L,CC,a,6,6\n1,1,L,CC,b,0,0\n1,2,L,CC,c,-1,0\n2,0,L,CC,d,100,3\n2,1,L,CC,e,100,0\n"
    )
    labels = load("mirai", tmp_path, tmp_path).table("labels")
    assert rows(labels, "exam_id", "cancer", "event", "time_years", "time_reason") == [
        ["1/0", 0, 1, 6.5, None],
        ["1/1", 1, 1, 0.5, None],
        ["1/2", None, None, None, "earlier breast cancer"],
        ["2/0", 0, 0, 3, None],
        ["2/1", None, 0, 0, None],
    ]
    status, printed = mammokit("label", tmp_path / "cohort")
    assert status == 0 and "middle of its year" in printed
    assert mammokit("label", tmp_path / "cohort", "--rules", "brown-mulry")[0] == 2


def test_csaw_cases_are_labelled_by_timing_and_not_by_x_case(tmp_path):
    # Woman, year, case, side, type, timing, recall.
    exams = [
        *("1,2010,1,Left,2,3,0", "1,2012,1,Left,2,2,0", "1,2014,1,Left,2,1,1"),
        "2,2012,1,Right,1,2,0",
        "3,2011,1,,,3,0",
        *("4,2010,0,,,,1", "4,2012,0,,,,", "4,2016,0,,,,0"),
    ]
    lines = [
        f"{exam},{exam[0].zfill(5)}_20990909_{side[0]}_CC_{n}.dcm,{side},CC,1,{percent}"
        for n, exam in enumerate(exams)
        for side, percent in (("Left", 20.125), ("Right", 30.125))
    ]
    header = (
        "anon_patientid,exam_year,x_case,x_cancer_laterality,x_type,rad_timing,rad_recall,"
        "anon_filename,imagelaterality,viewposition,x_age,libra_percentdensity"
    )
    (tmp_path / "CSAW-CC_breast_cancer_screening_data.csv").write_text("\n".join([header, *lines]))
    write_dicom(tmp_path / "data/00001_20990909_L_CC_0.dcm", StudyDate="20990909")
    cohort = load("csaw-cc", tmp_path, tmp_path)
    labels = api.label(cohort)
    assert rows(labels, "outcome", "cancer", "cancer_left", "event", "event_left") == [
        ["screen_negative", 0, 0, 1, 1],
        ["screen_negative", 0, 0, 1, 1],  # Her next screen found it.
        ["screen_detected_cancer", 1, 1, 1, 1],
        ["interval_cancer", 1, 0, 1, 0],
        ["screen_negative", 0, 0, 1, None],  # A case, though no exam is near her diagnosis.
        ["diagnostic_negative", 0, 0, 0, 0],
        [None, 0, 0, 0, 0],
        ["screen_negative", 0, 0, 0, 0],
    ]
    years = [4.08, 2.08, 0.08, 1.08, 3.75, 6.5, 4.5, 0.5]
    assert labels["time_years"].tolist() == pytest.approx(years, abs=0.01)
    assert rows(cohort.exams, "exam_id", "age", "age_band", "percent_density")[0] == [
        "1/2010",
        None,
        "40-55",
        25.125,
    ]
    assert cohort.exams["date"][0].year == 2010 and cohort.images["selected"].sum() == 1


def test_vindr_has_readings_and_boxes_but_no_cancer_labels(tmp_path):
    header = "study_id,image_id,laterality,view_position,breast_birads,breast_density"
    left, right = "s,007,L,CC,BI-RADS 4,DENSITY C", "s,008,R,CC,BI-RADS 1,DENSITY B"
    (tmp_path / "breast-level_annotations.csv").write_text(
        f"{header},split\n{left},training\n{right},training\n"
    )
    (tmp_path / "finding_annotations.csv").write_text(
        f"{header},finding_categories,finding_birads,xmin,ymin,xmax,ymax\n"
        f"{left},\"['Mass', 'Focal Asymmetry']\",BI-RADS 4,-2.5,10,30,25.5\n"
        f"{right},['No Finding'],,,,,\n"
    )
    (tmp_path / "metadata.csv").write_text("SOP Instance UID,Patient's Age\n007,053Y\n008,\n")
    write_dicom(tmp_path / "images/s/007.dicom", PatientID=None)
    cohort = load("vindr", tmp_path, tmp_path)
    assert rows(cohort.exams, "patient_id", "age", "density", "assessment") == [["s", 53, "C", "4"]]
    assert cohort.images["selected"].tolist() == [True, False] and "labels" not in cohort.tables
    columns = ("side", "mass", "asymmetry", "calcification", "x", "y", "width", "height")
    assert rows(cohort.table("findings"), *columns) == [["L", True, True, False, 0, 10, 30, 15.5]]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_inbreast_takes_its_women_from_the_file_names(tmp_path, suffix):
    table = pd.DataFrame(
        {
            "Patient ID": "removed",
            "Laterality": ["R", "L", "L"],
            "View": ["MLO", "CC", "FB"],
            "Acquisition date": [200902, 200902, 201001],
            "File Name": [22678622, 22678646, 22678670],
            "ACR": [4, "  ", 2],
            "Bi-Rads": ["4a", 1, 6],
        }
    )
    if suffix == ".csv":
        table.to_csv(tmp_path / "INbreast.csv", sep=";", index=False)
    else:
        table = table.assign(**{"Mass ": ["X", None, None]}).reindex(range(5))
        table.loc[4, "Mass "] = "1"
        table.to_excel(tmp_path / "INbreast.xlsx", index=False)
    for name in ("22678622_61b13c59bcba149e_MG_R_ML", "22678646_61b13c59bcba149e_MG_L_CC"):
        path = tmp_path / f"AllDICOMs/{name}_ANON.dcm"
        write_dicom(path, PatientID=None, SOPClassUID=uid.SecondaryCaptureImageStorage)
    cohort = load("inbreast", tmp_path, tmp_path)
    assert rows(cohort.exams, "exam_id", "date", "density") == [
        ["61b13c59bcba149e/200902", None, "D"],
        ["unidentified-22678670/201001", None, "B"],
    ]
    assert rows(cohort.images, "view", "selected") == [["MLO", True], ["CC", True], ["FB", False]]
    findings = cohort.table("findings")
    assert findings["assessment"].tolist() == ["4", "1", "6"]
    assert findings["mass"].sum() == (suffix == ".xlsx")
