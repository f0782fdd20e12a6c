"""What each file is: its kind, side, view and spacing, and why it is never selected."""

import pytest
from dicom_files import DOT, item, tomosynthesis, view_code, write_dicom, write_hologic_container
from pydicom import dcmread, uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import snomed_mapping

from mammokit import api
from mammokit.dicom.header import read_header

CC, MLO = "399162004", "399368009"
SLICES = "DERIVED\\PRIMARY\\TOMOSYNTHESIS\\NONE"
GENERATED = "DERIVED\\PRIMARY\\TOMOSYNTHESIS\\GENERATED_2D"
NO_SIDE, NO_VIEW = {"ImageLaterality": None}, {"ViewPosition": None}
CT = {"SOPClassUID": uid.CTImageStorage, "Modality": "CT"}
CR = {"SOPClassUID": uid.ComputedRadiographyImageStorage, "Modality": "CR"}


def typed(rest):
    return {"ImageType": f"DERIVED\\PRIMARY\\{rest}"}


def described(text):
    return {"SeriesDescription": text}


SELECTED = {
    "ffdm": [
        {"ImageType": "DERIVED\\PRIMARY", "Manufacturer": "HOLOGIC, Inc."},
        {"ImageType": "ORIGINAL\\PRIMARY\\", "Manufacturer": "GE MEDICAL SYSTEMS"},
        typed("\\LEFT") | {"Manufacturer": "SIEMENS"},
        {"PhotometricInterpretation": "MONOCHROME1", "ManufacturerModelName": "FDR-3000AWS"},
        described("L CC Tomosynthesis") | {"ProtocolName": "L CC ComboHD C-View"},
        described("L CC VIEW") | {"PaddleDescription": "24X29 IMAGING"},
        {"EstimatedRadiographicMagnificationFactor": 1.07, "QualityControlImage": "NO"},
        CR,
    ],
    "synthetic": [
        {"ImageType": GENERATED},
        tomosynthesis(GENERATED, 1),
        tomosynthesis("DERIVED\\PRIMARY", 1, XRay3DFrameTypeSequence=[item(FrameType=GENERATED)]),
        typed("TOMO_2D\\LEFT\\INSIGHT_2D"),
        *map(described, ("L CC C-View", "L CC Intelligent 2D", "LCC_V-Preview", "S-View")),
        {"ImageType": "DERIVED\\PRIMARY", "VolumetricProperties": "VOLUME"},
    ],
    "tomosynthesis": [
        tomosynthesis(SLICES),
        tomosynthesis("ORIGINAL\\PRIMARY\\TOMOSYNTHESIS\\NONE", 12),
        tomosynthesis("DERIVED\\PRIMARY\\TOMOSYNTHESIS\\MAXIMUM"),
        tomosynthesis("DERIVED\\PRIMARY\\TOMO\\RIGHT"),
    ],
}
LEFT_OUT = {
    "raw": [
        {"PresentationIntentType": "FOR PROCESSING"},
        {"SOPClassUID": uid.DigitalMammographyXRayImageStorageForProcessing},
        {"SOPClassUID": uid.BreastProjectionXRayImageStorageForProcessing},
    ],
    "secondary capture": [
        {"SOPClassUID": uid.SecondaryCaptureImageStorage},
        {"SOPClassUID": uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage},
    ],
    "tomosynthesis projection": [
        typed("TOMO_PROJ"),
        tomosynthesis("") | {"SOPClassUID": uid.BreastProjectionXRayImageStorageForPresentation},
    ],
    "not a mammogram": [
        {"SOPClassUID": uid.UltrasoundImageStorage, "Modality": "US"},
        CR | NO_VIEW | described("CHEST PA AND LAT"),
        CT | NO_VIEW | described("RIGHT LEG 100 CC") | {"BodyPartExamined": "LEG"},
    ],
    "quality-control": [{"QualityControlImage": "YES"}],
    "specimen": [*map(view_code, ("127457009", "119376003", "G-8310")), described("L Specimen")],
    "biopsy": [
        *map(typed, ("STEREO_MINUS", "TOMO_SCOUT", "PREFIRE", "POSTFIRE_PLUS", "POSTBIOPSY")),
        tomosynthesis("DERIVED\\PRIMARY\\POSTMARKER\\GENERATED_2D", 1),
        {"StudyDescription": "Stereotactic biopsy"},
    ],
    "contrast": [*map(typed, ("PRE_CONTRAST", "TOMOSYNTHESIS\\SUBTRACTION", "\\\\LOW_ENERGY"))],
    "rotating": [tomosynthesis("DERIVED\\PRIMARY\\TOMO\\RIGHT\\INSIGHT_3D")],
    "kind uncertain": [typed("TOMO_2D\\LEFT")],
    "part of a volume": [
        tomosynthesis(SLICES) | {"InConcatenationTotalNumber": 2},
        tomosynthesis(SLICES) | {"ConcatenationUID": "1.2"},
    ],
    "a lone slice": [
        CT,
        CT | {"Modality": "MG"},
        tomosynthesis(SLICES, 1),
        tomosynthesis("ORIGINAL\\PRIMARY", 1),
    ],
    "spot compression view": [
        view_code(CC, "399055006"),
        {"ViewModifierCodeSequence": [item(CodeValue="R-102D7")]},
        {"PaddleDescription": "10CM SPT"},
        tomosynthesis(SLICES) | {"XRay3DAcquisitionSequence": [item(PaddleDescription="Spot")]},
        *map(described, ("L CC SPOT", "LSCC")),
    ],
    "magnification view": [
        {"EstimatedRadiographicMagnificationFactor": 1.8},
        {"PaddleDescription": "10CM MAG"},
        described("LMCC"),
    ],
    "rolled view": [described("L CCRL")],
    "cleavage view": [view_code("R-102D2")],
    "exaggerated view": [described("L XCCL"), described("cranio-caudal exaggerated")],
    "XCCL is not a standard view": [{"ViewPosition": "XCCL"}, view_code("Y-X1770")],
    "XCC is not a standard view": [view_code("R-102CF")],
    "ML is not a standard view": [{"ViewPosition": "ML"}],
    "side unknown": [NO_SIDE, {"ImageLaterality": "B"}, NO_SIDE | described("R/O mass")],
    "view unknown": [NO_VIEW, NO_VIEW | described("CC and MLO"), NO_VIEW | described("ACCESS")],
}


def test_each_file_gets_its_kind_or_its_reason(tmp_path):
    expected = []
    for outcome, cases in (SELECTED | LEFT_OUT).items():
        for attributes in cases:
            study = {"StudyInstanceUID": f"1.{len(expected)}", "PatientID": f"p{len(expected)}"}
            write_dicom(tmp_path / f"a/{len(expected):03}", **{"stored": DOT} | study | attributes)
            expected.append(outcome)
    for group in (0x7E01, 0x7F01):
        write_hologic_container(tmp_path / f"a/sco{group}", group)
        expected.append("Hologic's private tomosynthesis container (SCO)")
    images = api.index(tmp_path / "a", out=tmp_path / "cohort").images
    found = images["reason"].where(~images["selected"], images["kind"])
    assert [text[: len(start)] for text, start in zip(found, expected, strict=True)] == expected


@pytest.fixture
def header(tmp_path):
    return lambda attributes: read_header(
        write_dicom(tmp_path / "a", **{"stored": DOT} | attributes)
    )


def test_a_report_has_no_image_and_a_header_alone_is_truncated(tmp_path):
    dataset = dcmread(write_dicom(tmp_path / "a", DOT))
    for keyword, reason in (("PixelData", "truncated image"), ("Rows", "no image in the file")):
        del dataset[keyword]
        dataset.save_as(tmp_path / "a")
        assert read_header(tmp_path / "a").reason == reason


def test_every_code_of_the_standard_is_known_in_both_spellings(header):
    def spellings(group):
        for code in group.concepts.values():
            legacy = snomed_mapping["SCT"].get(code.value, code.value)
            yield code.meaning.lower(), code.value, legacy

    views = {}
    for meaning, *values in spellings(codes.cid4014):
        one, other = (header(view_code(value) | NO_VIEW) for value in values)
        assert one == other and (one.view or one.reason), meaning
        views[one.view] = meaning
    assert (views["CC"], views["MLO"]) == ("cranio-caudal", "medio-lateral oblique")
    assert (views["ML"], views["LM"]) == ("medial-lateral", "latero-medial")
    for meaning, *values in spellings(codes.cid4015):
        one, other = (header(view_code(CC, value)) for value in values)
        assert one == other and one.implant_displaced == (meaning == "implant displaced")
        assert one.reason.split()[0] in meaning if one.reason else one != header({})


@pytest.mark.parametrize(
    ("attributes", "side", "view", "conflict"),
    [
        (view_code(MLO), "L", "MLO", "view as both MLO and CC"),
        (view_code("unheard of"), "L", "CC", None),
        ({"Laterality": "R"}, "L", "CC", "side as both L and R"),
        (described("R CC"), "L", "CC", "side as both L and R"),
        (NO_SIDE | {"Laterality": "R"}, "R", "CC", None),
        (NO_SIDE | typed("\\RIGHT"), "R", "CC", None),
        (NO_SIDE | {"ViewPosition": "RMLO"}, "R", "MLO", None),
        (NO_SIDE | {"ViewPosition": "LML"}, "L", "ML", None),
        (NO_SIDE | {"ViewPosition": "LM"}, None, "LM", None),
        (NO_SIDE | described("Left breast"), "L", "CC", None),
        (NO_SIDE | described("left and right"), None, "CC", None),
        (NO_SIDE | NO_VIEW | described("Mediolateral oblique, right"), "R", "MLO", None),
        (NO_SIDE | NO_VIEW | {"ProtocolName": "MLO_R"}, "R", "MLO", None),
        (NO_SIDE | NO_VIEW | described("LCCID"), "L", "CC", None),
        (tomosynthesis(SLICES), "R", "MLO", None),
    ],
)
def test_sides_and_views_come_from_codes_then_text(header, attributes, side, view, conflict):
    found = header(attributes)
    assert (found.side, found.view) == (side, view)
    assert found.warning == (conflict and f"the header gives the {conflict}")


DETECTOR = {"ImagerPixelSpacing": [0.1, 0.2], "EstimatedRadiographicMagnificationFactor": 1.25}


@pytest.mark.parametrize(
    ("attributes", "spacing"),
    [
        (DETECTOR, (0.08, 0.16)),
        (DETECTOR | {"PixelSpacing": [0.1, 0.2]}, (0.08, 0.16)),
        (DETECTOR | {"PixelSpacing": [0, 0]}, (0.08, 0.16)),
        (DETECTOR | {"PixelSpacing": [0.09, 0.18]}, (0.09, 0.18)),
        (DETECTOR | {"EstimatedRadiographicMagnificationFactor": ""}, (0.1, 0.2)),
        ({"NominalScannedPixelSpacing": [0.05, 0.06]}, (0.05, 0.06)),
        (tomosynthesis(SLICES), (0.1, 0.11)),
        ({}, (None, None)),
    ],
)
def test_pixel_spacing_is_that_in_the_breast(header, attributes, spacing):
    found = header(attributes)
    assert (found.row_spacing_mm, found.column_spacing_mm) == pytest.approx(spacing)
