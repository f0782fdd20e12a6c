"""Made-up inputs of any size: an archive with a device's kind of header, and EMBED's tables."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from pydicom import Dataset, FileMetaDataset, Sequence, datadict, uid

_FILLERS = {
    **dict.fromkeys(("LO", "SH", "CS", "ST", "LT"), "SOME TEXT"),
    **dict.fromkeys(("DS", "IS"), "12"),
    "US": 12,
    "FD": 1.5,
    "FL": 1.5,
    "DA": "20200101",
    "TM": "101500",
    "PN": "X^Y",
}


def _code(value, meaning):
    item = Dataset()
    item.CodeValue, item.CodingSchemeDesignator, item.CodeMeaning = value, "SNM3", meaning
    return item


def _template(side, view, syntax, delimited):
    """About 200 elements and 6 kB, a quarter of them private, as a mammography unit writes."""
    dataset = Dataset()
    for group, most in ((0x0008, 12), (0x0018, 75), (0x0032, 4), (0x0040, 10)):
        entries = [
            (tag, vr)
            for tag, (vr, _, _, retired, _) in datadict.DicomDictionary.items()
            if tag >> 16 == group and tag & 0xFFFF > 0x1000 and vr in _FILLERS and not retired
        ]
        for tag, vr in entries[:most]:
            dataset.add_new(tag, vr, _FILLERS[vr])
    private = dataset.private_block(0x0019, "A VENDOR", create=True)
    for element in range(50):
        private.add_new(element, "LO", "private text")
    private.add_new(60, "OB", bytes(2000))
    position = _code(*{"CC": ("R-10242", "cranio-caudal"), "MLO": ("R-10226", "oblique")}[view])
    position.ViewModifierCodeSequence = []
    dataset.update(
        {
            "SOPClassUID": uid.DigitalMammographyXRayImageStorageForPresentation,
            "SOPInstanceUID": f"2.25.{'1' * 27}.7000000000.{len(view)}{ord(side)}",
            "StudyInstanceUID": "2.25.222222222222222222222222222.7000000000",
            "SeriesInstanceUID": "2.25.333333333333333333333333333.7000000000",
            "AccessionNumber": "A7000000000",
            "PatientID": "P8000000000",
            "PatientName": "Phantom^8000000000",
            "PatientBirthDate": "19600101",
            "StudyDate": "20200101",
            "AcquisitionDate": "20200101",
            "AcquisitionTime": "101500",
            "Modality": "MG",
            "Manufacturer": "A vendor",
            "ImageType": "DERIVED\\PRIMARY",
            "SeriesDescription": f"{side} {view}",
            "ProtocolName": f"{side} {view}",
            "ImageLaterality": side,
            "ViewPosition": view,
            "ViewCodeSequence": [position],
            "AnatomicRegionSequence": [_code("T-04000", "Breast")],
            "ProcedureCodeSequence": [_code("MG1", "Screening mammogram")],
            "PerformedProtocolCodeSequence": [_code("MG1", "Screening mammogram")],
            "DeidentificationMethodCodeSequence": [_code(f"11310{n}", "Option") for n in range(4)],
            "EstimatedRadiographicMagnificationFactor": "1.07",
            "ImagerPixelSpacing": ["0.07", "0.07"],
            "WindowCenter": 2047,
            "WindowWidth": 4096,
        }
    )
    dataset.file_meta = FileMetaDataset()
    dataset.set_pixel_data(np.ones((64, 64), "u2"), "MONOCHROME2", 12, generate_instance_uid=False)
    dataset.file_meta.TransferSyntaxUID = syntax
    for element in dataset.iterall():
        if isinstance(element.value, Sequence):
            element.is_undefined_length = delimited
            for item in element.value:
                item.is_undefined_length_sequence_item = delimited
    dataset.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def archive(folder, files):
    """Implicit and explicit VR, and sequences of stated and of undefined length, in equal parts."""
    exams = [
        {
            side + view: _template(side, view, syntax, delimited)
            for side in "LR"
            for view in ("CC", "MLO")
        }
        for syntax in (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
        for delimited in (True, False)
    ]
    for exam in range(files // 4):
        study = folder / str(exam // 3) / str(exam)
        study.mkdir(parents=True)
        for name, data in exams[exam % 4].items():
            data = data.replace(b"7000000000", b"7%09d" % exam).replace(
                b"8000000000", b"8%09d" % (exam // 3)
            )
            (study / f"{name}.dcm").write_bytes(
                data.replace(b"20200101", b"202%d0101" % (exam % 3))
            )
    return folder


def _clinical(exams, random):
    screens = round(exams / 1.1)
    woman = np.sort(random.integers(screens // 3, size=screens))
    visit = pd.Series(woman).groupby(woman).cumcount().to_numpy()
    day = woman % 1000 + visit * 385 + random.integers(30, size=screens)
    recalled = np.sort(random.choice(screens, exams - screens, replace=False))
    at = np.concatenate([np.arange(screens), recalled])
    is_work_up, is_recall = np.arange(exams) >= screens, np.isin(at, recalled)

    def some(values, chances=None):
        return random.choice(values, screens, p=chances)[at]

    severity = np.where(
        is_recall, some(["", "0", "1", "2", "4"], [0.8, 0.04, 0.02, 0.02, 0.12]), ""
    )
    biopsied, start = severity != "", np.datetime64("2013-01-01") + day[at]
    shape = np.where(is_recall, some([*"GOXSFA", ""]), "")
    rows = pd.DataFrame(
        {
            "empi_anon": 10_000_000 + woman[at],
            "acc_anon": 9_100_000_000_000_001 + 7 * random.permutation(exams),
            "study_date_anon": (start + 14 * is_work_up).astype(str),
            "desc": np.where(
                is_work_up,
                "MG Diagnostic Mammo Bilateral",
                "MG Screen Bilat w/Tomo/CAD Stnd Protocol",
            ),
            "numfind": 1,
            "side": np.where(is_recall, some(["L", "R"]), ""),
            "asses": np.where(
                is_work_up, np.where(biopsied, "S", "B"), np.where(is_recall, "A", "N")
            ),
            "tissueden": some(["1.0", "2.0", "3.0", "4.0"]),
            "massshape": shape,
            "massmargin": np.where(shape == "X", "S", ""),
            "massdens": "",
            "calcfind": np.where(is_recall & (shape == ""), "A,I", ""),
            "calcdistri": "",
            "calcnumber": "0",
            "path_severity": severity,
            "path1": pd.Series(severity).map(
                {"": "", "0": "IDC", "1": "DC", "2": "ADH", "4": "FA"}
            ),
            **{f"path{n}": "" for n in range(2, 11)},
            "procdate_anon": np.where(biopsied, (start + 28).astype(str), ""),
            "type": np.where(biopsied, "B", ""),
            "age_at_study": 45 + woman[at] % 30 + day[at] / 365.25,
            "ETHNICITY_DESC": np.array(
                ["African American  or Black", "Caucasian or White", "Asian"]
            )[woman[at] % 3],
            "ETHNIC_GROUP_DESC": "Non-Hispanic or Latino",
            "GENDER_DESC": "Female",
            "cohort_num": 1 + woman[at] % 10,
            **{f"unused{n}": "" if n % 4 else "0.0" for n in range(84)},
        }
    )
    rows["bside"] = rows["side"].where(biopsied, "")
    return pd.concat([rows, rows.sample(frac=0.12, random_state=0).assign(numfind=2, asses="B")])


def _images(exams):
    """Four views of every exam, and synthetic twins for 60% of them: 6.4 files an exam."""
    uids = "1.2.826.0.1.3680043.8.498.1000000000000000000" + exams["acc_anon"].astype(str)
    folder = "/archive/mammo/anon_dicom/cohort_" + exams["cohort_num"].astype(str) + "/"
    folder += exams["empi_anon"].astype(str) + "/" + uids.str[4:] + "/" + uids.str[6:] + "/" + uids
    for number, name in enumerate(("LCC", "LMLO", "RCC", "RMLO") * 2):
        rows = exams.drop(columns=exams.columns[3:]).assign(
            anon_dicom_path=folder + f".{number}.dcm",
            FinalImageType="2D" if number < 4 else "cview",
            ImageLateralityFinal=name[0],
            ViewPosition=name[1:],
            spot_mag="",
            ROI_coords=np.where(exams["path1"] != "", "((1010, 520, 1200, 700),)", "()"),
            Manufacturer="HOLOGIC, Inc.",
            ManufacturerModelName="Selenia Dimensions",
            **{f"unused{n}": "" if n % 2 else "some text" for n in range(12)},
        )
        yield rows if number < 4 else rows[exams["acc_anon"] % 5 < 3]


def _write(parts, path):
    with path.open("wb") as file:
        for number, part in enumerate(parts):
            table = pa.Table.from_pandas(part.replace("", None), preserve_index=False)
            csv.write_csv(table, file, csv.WriteOptions(include_header=number == 0))


def embed(folder, exams, with_images):
    """The clinical table has 115 columns, and the table of images 23."""
    (folder / "tables").mkdir(parents=True)
    clinical = _clinical(exams, np.random.default_rng(exams))
    _write([clinical.sample(frac=1, random_state=0)], folder / "tables/EMBED_OpenData_clinical.csv")
    if with_images:
        _write(
            _images(clinical.drop_duplicates("acc_anon")),
            folder / "tables/EMBED_OpenData_metadata.csv",
        )
    return folder
