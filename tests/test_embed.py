"""EMBED's files may not be copied, so these tables follow its documentation, traps included."""

import io

import pandas as pd
import pytest
from dicom_files import write_dicom
from frames import rows

from mammokit import api
from mammokit.core.errors import MammokitError

# Neighbouring ids above 2**53, which a float cannot tell apart.
SCREEN, WORK_UP, MALE, NAMELESS = (str(9_007_199_254_740_992 + n) for n in (1, 2, 3, 4))
CLINICAL = f"""\
,empi_anon,acc_anon,study_date_anon,desc,numfind,side,asses,tissueden,massshape,massmargin,massdens,\
calcfind,calcdistri,calcnumber,path_severity,path1,path2,bside,procdate_anon,pdate_anon,type,\
age_at_study,GENDER_DESC,ETHNICITY_DESC,ETHNIC_GROUP_DESC
0,10000001,{SCREEN},2015-01-10,MG Screen Bilat w/Tomo/CAD,1,L,A,3.0,F,S,,,,0,0.0,IMC,DC,L,\
2015-02-01,,B,50.2,Female,African American  or Black,Unknown~Hispanic
1,10000001,{SCREEN},2015-01-10,MG Screen Bilat w/Tomo/CAD,2,,B,3.0,,,0,,,0,,,,,,,,\
50.2,Female,African American  or Black,Unknown~Hispanic
2,10000001,{SCREEN},2015-01-10,MG Screen Bilat w/Tomo/CAD,3,R,A,3.0,q ,,,"a, I",G,0,4.0,NA,,,,\
2015-02-05,B,50.2,Female,African American  or Black,Unknown~Hispanic
3,10000001,{WORK_UP},2015-01-20,US Breast Limited Left,1,L,S,,X,,-,,,2,6.0,LY,,L,2015-02-01,,S,\
50.2,Female,African American  or Black,Unknown~Hispanic
4,10000002,{MALE},2016-03-01,MG SCREENING RIGHT,1,,N,5.0,,,,,,,,,,,,,,61,Female,\
Caucasian or White,Non-Hispanic~Unknown
5,10000003,{NAMELESS},2017-01-01,,1,B,X,1.0,9,,,,,,,DS,,R,2017-01-09,,B,70,Female,Multiple,\
"Unreported, Unknown, Unavailable"
6,10000004,999,2017-01-01,MG Screen Bilat,1,,N,1.0,,,,,,,,,,,,,,70,Female,Asian,
"""
ROOT = "/mnt/any/where/cohort_1/10000001/s/t"
IMAGES = f"""\
empi_anon,acc_anon,study_date_anon,anon_dicom_path,FinalImageType,ImageLateralityFinal,\
ViewPosition,spot_mag,ROI_coords,Manufacturer
10000001,{SCREEN},2015-01-08,{ROOT}/a.dcm,2D,L,CC,,"((10, 20, 40, 70), (1, 2, 3, 4))",HOLOGIC
10000001,{SCREEN},2015-01-08,{ROOT}/b.dcm,cview,L,CC,0.0,"[[[5, 6, 7, 9]]]",HOLOGIC
10000001,{SCREEN},2015-01-08,{ROOT}/c.dcm,2D,L,CC,1.0,(),HOLOGIC
10000001,{SCREEN},2015-01-08,{ROOT}/d.dcm,ROI_SS,L,CC,,(),HOLOGIC
10000001,{SCREEN},2015-01-08,{ROOT}/e.dcm,2D,R,XCCL,,(),HOLOGIC
10000009,123,2015-01-08,,2D,R,CC,,(),HOLOGIC
"""
VERSION_2 = {
    "study_date_anon": "studydate_anon",
    "age_at_study": "age_at_study_anon",
    "ETHNICITY_DESC": "race",
    "ETHNIC_GROUP_DESC": "ethnicity",
}


def load(folder, clinical=CLINICAL, images=None, name="EMBED_OpenData_clinical.csv", **options):
    (folder / "embed/tables").mkdir(parents=True, exist_ok=True)
    (folder / "embed/tables" / name).write_text(clinical)
    if images:
        (folder / "embed/tables/EMBED_OpenData_metadata.csv").write_text(images)
    return api.import_dataset("embed", folder / "embed", out=folder / "cohort", **options)


def test_exams_keep_their_ids_and_get_their_kind_and_woman(tmp_path):
    exams = load(tmp_path).exams
    assert rows(exams, "exam_id", "purpose", "modality", "side", "density", "sex") == [
        [SCREEN, "screening", "mammography", "B", "C", "female"],
        [WORK_UP, "other", "ultrasound", "L", None, "female"],
        [MALE, "screening", "mammography", "R", None, "male"],
        [NAMELESS, None, "mammography", "B", "A", "female"],
    ]
    assert rows(exams, "race", "ethnicity")[1:] == [
        ["Black", "Hispanic or Latino"],
        ["White", "Not Hispanic or Latino"],
        ["Other", "Unknown"],
    ]


def test_findings_get_overlapping_types_and_a_blank_side_is_both(tmp_path):
    findings = load(tmp_path).table("findings")
    kinds = ("mass", "asymmetry", "distortion", "calcification")
    assert rows(findings, "side", "assessment", *kinds) == [
        ["L", "0", True, True, False, False],  # An asymmetry with a margin is a mass too.
        ["B", "2", False, False, False, False],  # Fat alone is no mass.
        ["R", "0", False, False, True, True],
        ["L", "4", True, False, False, True],  # A count of calcifications is enough.
        ["B", "1", False, False, False, False],
        ["B", "X", False, False, False, False],
    ]
    assert findings["calcification_morphology"][2] == "amorphous; fine pleomorphic"
    assert findings["mass_density"][3] == "low"


def test_procedures_keep_na_as_a_code_and_a_blank_side_as_unknown(tmp_path):
    procedures = load(tmp_path).table("procedures")
    assert rows(procedures, "side", "pathology", "subtype", "codes") == [
        ["L", "invasive", "mucinous", "DC; IMC"],
        [None, "benign", None, "NA"],
        ["L", "other", None, "LY"],
        ["R", "in_situ", "DCIS", "DS"],  # A malignant code that has no severity.
    ]
    assert procedures["date"].dt.day.tolist() == [1, 5, 1, 9]


@pytest.mark.parametrize("layout", ["race", "reduced", "combined", "separate"])
def test_every_layout_gives_the_same_records(tmp_path, layout):
    expected = load(tmp_path / "usual").tables
    folder = tmp_path / "other"
    if layout == "race":
        cohort = load(folder, CLINICAL.replace("ETHNICITY_DESC", "RACE_DESC"))
    elif layout == "reduced":
        cohort = load(folder, name="EMBED_OpenData_clinical_reduced.csv")
    else:
        typed = pd.read_csv(
            io.StringIO(CLINICAL), index_col=0, keep_default_na=False, na_values=[""]
        ).rename(columns=VERSION_2)
        typed["studydate_anon"] = pd.to_datetime(typed["studydate_anon"])
        typed["mg_exam_type"] = ["screening"] * 3 + [None, "screening", None, "screening"]
        typed["modality_desc"] = ["MG"] * 3 + ["US"] + ["MG"] * 3
        parts = {"combined_anon": "."}
        if layout == "separate":
            parts = {
                "patients_anon": "empi|GENDER|race|ethnicity",
                "exam_level_anon": "empi|acc_|studydate|desc|tissueden|age_|mg_exam",
                "imaging_findings_anon": "acc_|numfind|^side|asses|mass|calc",
                "pathology_findings_anon": "empi|acc_|numfind|path|bside|procdate|pdate|^type",
            }
        folder.mkdir()
        for name, columns in parts.items():
            typed.filter(regex=columns).drop_duplicates().to_parquet(folder / f"{name}.parquet")
        cohort = api.import_dataset("embed", folder, out=tmp_path / "cohort")
    for name in ("exams", "findings", "procedures"):
        pd.testing.assert_frame_equal(cohort.table(name), expected[name])


def test_images_join_by_exam_and_boxes_are_rows_first(tmp_path):
    for name in "abcde":
        write_dicom(tmp_path / f"embed/images/cohort_1/10000001/s/t/{name}.dcm", PatientID="x")
    cohort = load(tmp_path, images=IMAGES)
    assert rows(cohort.images, "exam_id", "kind", "reason") == [
        [SCREEN, "ffdm", None],
        [SCREEN, "synthetic", None],
        [SCREEN, "ffdm", "spot compression or magnification view"],
        [SCREEN, "other", "screen save or other image"],
        [SCREEN, "ffdm", "XCCL is not a standard view"],
        [None, "ffdm", "study is not in the clinical tables"],
    ]
    assert cohort.paths(cohort.images)[0].is_file()
    assert rows(cohort.exams, "manufacturer")[:2] == [["HOLOGIC"], [None]]
    assert rows(cohort.table("unmatched"), "row", "id") == [[7, "123"]]
    boxes = cohort.table("findings").dropna(subset="x")
    first, second = cohort.images["image_id"][:2]
    assert rows(boxes, "image_id", "x", "y", "width", "height") == [
        [first, 20, 10, 50, 30],
        [first, 2, 1, 2, 2],
        [second, 6, 5, 3, 2],
    ]
    assert api.label(cohort)["outcome"][0] == "screen_detected_cancer"


def test_what_the_table_knows_of_its_files_carries_over_to_an_indexed_archive(tmp_path):
    for name, time in {"a": "0900", "c": "0910"}.items():
        header = {"AccessionNumber": SCREEN, "PatientID": "10000001", "AcquisitionTime": time}
        write_dicom(tmp_path / f"elsewhere/{name}.dcm", **header)
    archive = api.index(tmp_path / "elsewhere", out=tmp_path / "archive")
    cohort = load(tmp_path, images=IMAGES)
    cohort = api.import_dataset("embed", tmp_path / "embed", images=archive, out=tmp_path / "both")
    assert rows(cohort.images, "path", "selected") == [["a.dcm", True], ["c.dcm", False]]
    assert (
        cohort.table("findings")["image_id"].dropna().tolist() == [cohort.images["image_id"][0]] * 2
    )


@pytest.mark.parametrize(
    ("clinical", "message"),
    [
        (CLINICAL.replace(",L,A,", ",L,Z,"), r"clinical.csv, row 2: asses is 'Z'.*A, N, B, P"),
        (CLINICAL.replace(",6.0,", ",7.0,"), "row 5: path_severity is '7'"),
        (CLINICAL.replace("path_severity", "severity"), "no column path_severity"),
        (CLINICAL.replace(SCREEN, "9.0072E+15"), "row 2: acc_anon.*rounded"),
    ],
)
def test_a_surprise_is_named(tmp_path, clinical, message):
    with pytest.raises(MammokitError, match=message):
        load(tmp_path, clinical)
