"""One image per view, and one volume per series of slices."""

import shutil

import numpy as np
import pytest
from dicom_files import DOT, item, tomosynthesis, view_code, write_dicom
from pydicom import uid

from mammokit import api

CC = "399162004"
LATE, LARGE = {"AcquisitionTime": "1200"}, {"stored": np.ones((4, 4), np.uint16)}
IMPLANT, TILE = {"BreastImplantPresent": "YES"}, {"PartialView": "YES"}
SLICES, SLABS = (f"DERIVED\\PRIMARY\\TOMOSYNTHESIS\\{each}" for each in ("NONE", "MEAN"))
# The preferred image, the other, and why.
PAIRS = [
    (IMPLANT | view_code(CC, "R-102D5"), IMPLANT | LATE | LARGE, "its implant is displaced"),
    ({"SeriesDescription": "L CCID"}, LATE, "its implant is displaced"),
    ({}, TILE | LATE | LARGE, "it shows the whole breast"),
    ({}, {"PartialViewCodeSequence": [item(CodeValue="255549009")]}, "it shows the whole breast"),
    ({}, view_code(CC, "442581004") | LATE, "it has no view modifier"),
    ({}, view_code(CC, "99LOCAL") | LATE, "it has no view modifier"),
    (tomosynthesis(SLICES), tomosynthesis(SLABS) | LATE, "it has thin slices"),
    ({}, {"LossyImageCompression": "01"} | LATE | LARGE, "it is lossless"),
    ({}, {"syntax": uid.JPEGExtended12Bit} | LATE, "it is lossless"),
    (LARGE, LATE, "it has more pixels"),
    (LATE, {"AcquisitionTime": "115959.9"}, "it is later"),
    (LATE, {}, "it is later"),
    (
        {"ContentTime": "0001", "ContentDate": "20200102"},
        LATE | {"AcquisitionDate": "20200101"},
        "it is later",
    ),
    ({"SOPInstanceUID": "1.1"}, {"SOPInstanceUID": "1.2"}, "its identifier comes first"),
    (TILE | LATE, TILE, "it is later"),
]


def test_images_are_ranked_by_their_headers_and_never_by_their_names(tmp_path):
    for number, (preferred, other, _) in enumerate(PAIRS):
        for order, (one, two) in enumerate(("ab", "ba")):
            for name, attributes in ((f"{one}-preferred", preferred), (f"{two}-other", other)):
                path = tmp_path / f"archive/{number}/{order}/{name}"
                study = {"stored": DOT, "StudyInstanceUID": f"1.{number}.{order}"}
                write_dicom(path, **study | attributes)
                shutil.copy(path, path.with_name(f"{name}-copy"))
    cohort = api.index(tmp_path / "archive", out=tmp_path / "cohort")
    for image in cohort.images.itertuples():
        if image.path.endswith("copy"):
            assert image.reason == "copy of another file"
        elif image.path.endswith("other"):
            assert image.reason.endswith(PAIRS[int(image.path.split("/")[0])][2]), image.path
            assert image.rank == 1
        assert image.selected == image.path.endswith("preferred")
    last = len(PAIRS) - 1
    assert cohort.exams.query("tiled")["exam_id"].tolist() == [f"1.{last}.0", f"1.{last}.1"]


def placed(depths, **attributes):
    """Slices of an oblique plane, numbered against their order in space."""
    plane = {"ImageOrientationPatient": [0, 1, 0, -0.6, 0, 0.8]}
    return [
        {
            "ImagePositionPatient": [round(0.8 * at, 3), 5, round(0.6 * at, 3)],
            "InstanceNumber": 99 - n,
        }
        | plane
        | attributes
        for n, at in enumerate(depths)
    ]


def numbered(numbers, **attributes):
    return [{"InstanceNumber": number} | attributes for number in numbers]


CT = {"SOPClassUID": uid.CTImageStorage, "Modality": "CT"}
BARE = {"ImageType": "DERIVED\\PRIMARY"}
FUJIFILM = BARE | {"VolumetricProperties": "VOLUME", "ConcatenationUID": "1.9"}
VOLUMES = {
    "siemens": placed(range(-2, 3), **CT, ImageType="DERIVED\\PRIMARY\\TOMO\\LEFT"),
    "ct class": placed([0, 0.5, 1], **CT | {"Modality": "MG"}),
    "fujifilm": numbered(range(1, 14), **FUJIFILM),
    "bare": numbered(range(13), **BARE),
    "named": numbered(range(13), SeriesDescription="Tomo + S-View"),
}
BROKEN = {
    "slices are missing": placed([0, 1, 3], **CT),
    "volume: slices are missing": numbered([1, 2, 4], **CT),
    "two slices are in one place": placed([0, 1, 1, 2], **CT),
    "no position or number": numbered([1, 2, None], **CT),
    "or synthetic retakes": numbered([1, 2], **FUJIFILM),
}


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    """The rows of each series, in the order in which its files are listed above."""
    root = tmp_path_factory.mktemp("series") / "archive"
    others = {"retakes": numbered(range(12)), "cut": VOLUMES["siemens"], "copied": VOLUMES["bare"]}
    for study, (name, files) in enumerate((VOLUMES | BROKEN | others).items()):
        for at, attributes in enumerate(files):
            ids = {"StudyInstanceUID": f"1.{study}", "SeriesInstanceUID": "1.1"}
            path = root / str(study) / f"{at * 7 % 13:02}-{at:02}"
            write_dicom(path, DOT, **ids, **attributes, AccessionNumber=str(study))
            if name == "copied":
                shutil.copy(path, path.with_name(f"copy-{path.name}"))
            if name in ("cut", "copied") and at == 4:
                path.write_bytes(path.read_bytes()[:-20])
    ids = {"StudyInstanceUID": "1.2", "SeriesInstanceUID": "1.2"}
    write_dicom(root / "s-view/00", DOT, **ids, **FUJIFILM)
    images = api.index(root, out=root.parent / "cohort").images
    images = images.sort_values("path", key=lambda paths: paths.str[-2:], kind="stable")
    folders = {str(at): name for at, name in enumerate(VOLUMES | BROKEN | others)}
    return dict(iter(images.groupby(images["path"].str.split("/").str[0].replace(folders))))


@pytest.mark.parametrize("name", VOLUMES)
def test_a_series_of_slices_is_one_volume_in_order(series, name):
    files = series[name]
    assert files["selected"].all() and set(files["kind"]) == {"tomosynthesis"}
    assert files["image_id"].nunique() == 1
    assert files["slice"].tolist() == list(range(len(files)))


@pytest.mark.parametrize("reason", BROKEN)
def test_a_broken_volume_is_left_out_whole(series, reason):
    assert series[reason]["reason"].fillna("").str.endswith(reason).all()


def test_a_cut_slice_breaks_its_volume_unless_it_has_a_copy(series):
    assert not series["cut"]["selected"].any()
    assert series["copied"].query("selected")["slice"].tolist() == list(range(13))


def test_retakes_and_a_lone_synthetic_image_are_not_slices(series):
    assert series["retakes"].query("selected")["kind"].tolist() == ["ffdm"]
    assert series["s-view"].query("selected")["kind"].tolist() == ["synthetic"]
