"""The header scanner, against pydicom."""

import io
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from dicom_files import DOT, item, rewrite, tomosynthesis, write_dicom, write_hologic_container
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import FileMetaDataset, dcmread, dcmwrite, uid
from pydicom.datadict import dictionary_VR, keyword_for_tag
from pydicom.encaps import encapsulate
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset
from pydicom.multival import MultiValue

from mammokit.core.errors import UnusableError
from mammokit.dicom.elements import NUMBERS, SEQUENCES, TEXTS, read_elements
from mammokit.dicom.header import read_header

SYNTAXES = [
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
]
VOLUME = tomosynthesis("DERIVED\\PRIMARY\\TOMOSYNTHESIS\\NONE")


def test_tags_are_those_of_the_dictionary():
    for tags, vrs in (
        (TEXTS, "AS CS DA DS DT IS LO PN SH ST TM UI"),
        (NUMBERS, "US"),
        (SEQUENCES, "SQ"),
    ):
        assert {tag: keyword_for_tag(tag) for tag in tags} == tags
        assert {dictionary_VR(tag) for tag in tags} <= set(vrs.split())


def as_pydicom_reads(dataset):
    found = {}
    for element in dataset:
        value = element.value
        if element.tag in SEQUENCES:
            found[element.keyword] = [as_pydicom_reads(each) for each in value]
        elif element.tag in NUMBERS:
            found[element.keyword] = value
        elif element.tag in TEXTS and not element.is_empty:
            parts = value if isinstance(value, MultiValue) else [value]
            found[element.keyword] = "\\".join(map(str, parts))
    return found


def scanned(path):
    found = read_elements(path)
    found.pop("TransferSyntaxUID", None)
    return found


@st.composite
def datasets(draw, depth=0):
    words = st.text("ABC019", max_size=5)
    texts = {
        "ImageType": st.lists(words, max_size=4).filter(lambda parts: any(parts) or not parts),
        "CodeValue": words,
        "PatientID": words,
        "Rows": st.none() | st.integers(0, 65535),
        "PixelSpacing": st.sampled_from(["", "0.07\\0.1"]),
        "PresentationLUTShape": words,
        "ImageComments": st.sampled_from(["", "x" * 9000]),
    }
    dataset = item(**draw(st.fixed_dictionaries({}, optional=texts)))
    private = dataset.private_block(0x0019, "MAKER", create=True)
    # Bytes that look like the end of a sequence, and enough of them to outrun the first reads.
    private.add_new(1, "OB", b"\xfe\xff\xdd\xe0" * draw(st.sampled_from([0, 1, 2000, 9000])))
    tags = [0x00081140, 0x00191002, 0x00540220, 0x00540222, 0x52009230] if depth < 2 else []
    for tag in draw(st.sets(st.sampled_from(tags), max_size=3)) if tags else ():
        dataset.add_new(tag, "SQ", draw(st.lists(datasets(depth + 1), max_size=2)))
        dataset[tag].is_undefined_length = draw(st.booleans())
    dataset.is_undefined_length_sequence_item = draw(st.booleans())
    return dataset


@settings(max_examples=120)
@given(
    dataset=datasets(),
    syntax=st.sampled_from(SYNTAXES),
    start=st.sampled_from(["preamble", "meta", "bare"]),
)
def test_any_encoding_reads_as_in_pydicom(tmp_path_factory, dataset, syntax, start):
    dataset.update(item(SOPClassUID="1.2", SOPInstanceUID="1.2.3"))
    dataset.add_new("PixelData", "OW", bytes(8))
    dataset.file_meta = FileMetaDataset(item(TransferSyntaxUID=syntax))
    whole = io.BytesIO()
    dcmwrite(whole, dataset, enforce_file_format=True)
    data = whole.getvalue()
    after_meta = 132 if syntax.is_deflated else 144 + int.from_bytes(data[140:144], "little")
    path = tmp_path_factory.getbasetemp() / "scanned"
    path.write_bytes(data[{"preamble": 0, "meta": 132, "bare": after_meta}[start] :])
    assert scanned(path) == as_pydicom_reads(dcmread(io.BytesIO(data)))


@pytest.mark.parametrize("actual", SYNTAXES[:3])
@pytest.mark.parametrize("declared", SYNTAXES[:3])
def test_a_wrongly_declared_syntax_is_seen_through(tmp_path, actual, declared):
    path = write_dicom(tmp_path / "a", syntax=actual, **VOLUME)
    expected = as_pydicom_reads(dcmread(path))
    assert scanned(rewrite(path, declared=declared)) == expected


@pytest.mark.parametrize("syntax", SYNTAXES[1:3])
@pytest.mark.parametrize("defined", [False, True])
def test_a_sequence_of_unknown_vr_is_implicit_little_endian(tmp_path, syntax, defined):
    content = DicomBytesIO()
    content.is_little_endian = content.is_implicit_VR = True
    write_dataset(content, item(CodeValue="R-10226"))
    value = b"\xfe\xff\x00\xe0" + content.tell().to_bytes(4, "little") + content.getvalue()
    order = "little" if syntax.is_little_endian else "big"
    length = len(value).to_bytes(4, order) if defined else b"\xff" * 4
    value += b"" if defined else b"\xfe\xff\xdd\xe0\0\0\0\0"
    empty = {"ReferencedImageSequence": [], "ViewCodeSequence": []}
    path = write_dicom(tmp_path / "a", DOT, syntax, PresentationLUTShape="IDENTITY", **empty)
    path.write_bytes(path.read_bytes().replace(b"SQ" + bytes(6), b"UN\0\0" + length + value))
    found = read_elements(path)
    assert found["ViewCodeSequence"] == [{"CodeValue": "R-10226"}]
    assert found["PresentationLUTShape"] == "IDENTITY" and "CodeValue" not in found


def test_a_compressed_icon_is_stepped_over(tmp_path):
    icon = item(Rows=64, Columns=64)
    icon.add_new("PixelData", "OB", encapsulate([b"\xfe\xff\xdd\xe0" * 5]))
    icon["PixelData"].is_undefined_length = icon.is_undefined_length_sequence_item = True
    dataset = dcmread(write_dicom(tmp_path / "a", DOT, uid.RLELossless, IconImageSequence=[icon]))
    dataset["IconImageSequence"].is_undefined_length = True
    dataset.PresentationLUTShape = "IDENTITY"
    dataset.save_as(tmp_path / "a")
    assert scanned(tmp_path / "a") == as_pydicom_reads(dataset)


@pytest.mark.parametrize(
    ("character_set", "text"),
    [
        ("ISO_IR 100", "Größe"),
        ("ISO_IR 192", "Größe 乳房"),
        ("ISO_IR 144", "Грудь"),
        ("\\ISO 2022 IR 87", "L 乳房"),
        ("GB18030", "乳房"),
    ],
)
def test_text_is_decoded_by_its_character_set(tmp_path, character_set, text):
    path = write_dicom(tmp_path / "a", DOT, SpecificCharacterSet=character_set, Manufacturer=text)
    assert read_header(path).manufacturer == text


def small_file(path, syntax):
    texts = {"SpecificCharacterSet": "ISO_IR 192", "PatientName": "Müller", "PatientAge": "050Y"}
    write_dicom(path, syntax=syntax, StudyDate="20200101", **texts, **VOLUME)
    return path.read_bytes(), read_header(path)


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_file_cut_anywhere_gives_a_reason_or_its_whole_header(tmp_path, syntax):
    data, whole = small_file(tmp_path / "a", syntax)
    assert whole.reason is None
    with (tmp_path / "a").open("r+b") as file:
        for length in reversed(range(len(data))):
            file.truncate(length)
            header = read_header(tmp_path / "a")
            assert header.reason or header == whole, length


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_corrupt_file_gives_a_reason_or_a_header(tmp_path, syntax):
    data, _ = small_file(tmp_path / "a", syntax)
    random = np.random.default_rng(0)
    with (tmp_path / "a").open("r+b", buffering=0) as file:
        for _ in range(1500):
            corrupt, places = (
                np.frombuffer(data, np.uint8).copy(),
                random.integers(len(data), size=3),
            )
            corrupt[places] = random.choice([0, 255, *random.integers(256, size=2)], 3)
            file.seek(0)
            file.write(corrupt)
            header = read_header(tmp_path / "a")
            assert header.reason or (header.rows and header.kind)


def test_endless_nesting_is_damage(tmp_path):
    opening = b"\x08\x00\x40\x11\xff\xff\xff\xff\xfe\xff\x00\xe0\xff\xff\xff\xff"
    (tmp_path / "a").write_bytes(opening * 5000)
    with pytest.raises(UnusableError, match="damaged"):
        read_elements(tmp_path / "a")


@pytest.mark.parametrize("syntax", [*SYNTAXES, "container"])
def test_pixels_are_not_read(tmp_path, syntax):
    if syntax == "container":
        path = write_hologic_container(tmp_path / "a", size=2_000_000)
    else:
        noise = np.random.default_rng(0).integers(4096, size=(1000, 1000), dtype=np.uint16)
        path = write_dicom(tmp_path / "a", noise, syntax)
    tracemalloc.start()
    rows = read_elements(path)["Rows"]
    _, most_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert rows and most_bytes < 200_000


def test_reading_headers_imports_nothing_slow():
    code = "import sys, mammokit.dicom.header; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "pydicom"} & set(modules)
