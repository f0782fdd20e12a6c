"""Inputs past the limits, models and recipes from strangers, and where names must never go."""

import json
import os
import pickle
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
import yaml
from conftest import ROOT, TINY
from dicom_files import breast, rewrite, write_dicom, write_exam
from PIL import Image
from pyarrow.parquet import write_table
from pydicom import dcmread, uid
from pydicom.encaps import get_frame

from mammokit import api
from mammokit.core.delimited import MOST_ROWS
from mammokit.core.errors import UnusableError
from mammokit.core.tables import read_table
from mammokit.imaging.files import read_frame
from mammokit.imaging.frame import Frame
from mammokit.imaging.preprocessing import Preprocessing
from mammokit.imaging.scans import Scan, read_slices

BUILT_IN = ROOT / "src/mammokit/models/built_in/density-base"
PIXELS, ROWS = "over 150 million pixels", "the limit is 20,000,000 rows or 1,000,000,000 cells"
LONG, DEEP = "limit of 500,000 characters", "over 20 levels deep"
WEIGHTS, NOT_ITS_OWN = "the limit is 2,000,000,000", "damaged or another model's"


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def run_capped(folder, lines, imported):
    """Each command's outcome. They may write nowhere but in `out` and the cache."""
    if sys.platform != "linux":
        pytest.skip("only Linux enforces the cap")
    before = contents(folder)
    home = dict.fromkeys(("HOME", "HF_HOME", "TORCH_HOME"), str(folder))
    finished = subprocess.run(
        [sys.executable, Path(__file__).with_name("capped.py"), imported],
        input="\n".join(lines),
        cwd=folder,
        env=os.environ | home | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    after = contents(folder)
    assert {path: at for path, at in after.items() if folder / "out" not in path.parents} == before
    return json.loads(finished.stdout)


def assert_refused(outcome, message):
    assert (outcome["status"], outcome["tried"]) == (2, []), outcome["printed"]
    assert message in outcome["printed"] and len(outcome["printed"]) < 600


def write_overstated(path, syntax, marker, offset, size):
    """A small image, whose compressed stream claims another `size`."""
    pixel_data = dcmread(write_dicom(path, syntax=syntax)).PixelData
    stream = bytearray(get_frame(pixel_data, 0, number_of_frames=1))
    at = stream.index(marker) + offset
    stream[at : at + len(size)] = size
    rewrite(path, stream)


def write_large_pictures(folder):
    rewrite(write_dicom(folder / "header.dcm"), Rows=60_000, Columns=60_000)
    short, long = struct.pack(">2H", 60_000, 60_000), struct.pack(">2I", 60_000, 60_000)
    write_overstated(folder / "jpeg.dcm", uid.JPEGLosslessSV1, b"\xff\xc3", 5, short)
    write_overstated(folder / "jpeg-ls.dcm", uid.JPEGLSLossless, b"\xff\xf7", 5, short)
    write_overstated(folder / "jpeg-2000.dcm", uid.JPEG2000Lossless, b"\xff\x51", 6, long)
    Image.new("L", (1, 1)).save(folder / "large.png")
    png = bytearray((folder / "large.png").read_bytes())
    for name, length in (("large.png", 13_000), ("huge.png", 60_000)):
        png[16:24] = struct.pack(">2I", length, length)
        png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
        (folder / name).write_bytes(png)


def write_deflated(path, group, megabytes):
    """A small image, with one element of that many zeros in `group`."""
    data = write_dicom(path, syntax=uid.DeflatedExplicitVRLittleEndian).read_bytes()
    start = 144 + int.from_bytes(data[140:144], "little")
    before = zlib.decompress(data[start:], -15) if group > 0x7FE0 else b""
    element = struct.pack("<HH4sI", group, 0x1000, b"OB", megabytes * 10**6)
    packer = zlib.compressobj(wbits=-15)
    head, zeros = (
        packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH)
        for part in (before + element, bytes(10**6))
    )
    path.write_bytes(data[:start] + head + zeros * megabytes + packer.flush())
    return path


def write_ods(path, gap):
    """Two cells, with `gap` empty rows and columns between them."""
    cell = '<table:table-cell office:value-type="string"><text:p>a</text:p></table:table-cell>'
    rows = (
        f"<table:table-row>{cell}</table:table-row>"
        f'<table:table-row table:number-rows-repeated="{gap}"><table:table-cell/></table:table-row>'
        f'<table:table-row><table:table-cell table:number-columns-repeated="{gap}"/>{cell}'
        "</table:table-row>"
    )
    with ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="s">{rows}</table:table>')
    return path


def write_large_tables(folder):
    write_ods(folder / "corner.ods", 16_000)
    (folder / "long.csv").write_bytes(b"a,b\n" + b"\n" * (MOST_ROWS + 1))
    (folder / "mac.csv").write_bytes(b"a,b\r" + b"\r" * (MOST_ROWS + 1))
    (folder / "wide.csv").write_text(",".join(f"c{n}" for n in range(2000)) + "\n1" * 600_000)
    write_table(pa.table({"a": pa.nulls(MOST_ROWS + 1)}), folder / "long.parquet")
    with xlsxwriter.Workbook(folder / "corner.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1048576", "stray")
    rows = np.arange(404)
    groups = {"score": rows / 404, "cancer": rows % 2, "room": rows % 101}
    pd.DataFrame(groups).to_csv(folder / "groups.csv", index=False)


def multiplying(pattern):
    """Each line holds the one before it nine times."""
    lines = (f"a{n + 1}: &a{n + 1} " + pattern % ", ".join([f"*a{n}"] * 9) for n in range(9))
    return "\n".join(["a0: &a0 {a: 1}", *lines])


SETTINGS = {
    "aliases": (multiplying("[%s]"), LONG),
    "merges": (multiplying("{<<: [%s]}"), LONG),
    "repeats": (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 100}]", LONG),
    "long": ("#" * 500_001, LONG),
    "itself": ("a: &a {a: *a}", DEEP),
    "deep": ("a: " + "[" * 21 + "]" * 21, DEEP),
    "deeper": ("a: " + "[" * 2000 + "]" * 2000, DEEP),
    "call": ("a: !!python/object/apply:os.mkdir [marker]", "not valid YAML"),
    "tag": ("a: !!bool perhaps", "not valid YAML"),
}
PAST_A_LIMIT = {
    **{
        f"render {name} --out out/a.png": PIXELS
        for name in ("header.dcm", "jpeg.dcm", "jpeg-ls.dcm", "jpeg-2000.dcm")
    },
    **{f"render {name}.png --out out/a.png": PIXELS for name in ("large", "huge")},
    "render deflated.dcm --out out/a.png": "holds over 1 GB",
    "render deflated-header.dcm --out out/a.png": "within its header",
    **{
        f"audit {name} --out out": ROWS
        for name in ("long.csv", "mac.csv", "wide.csv", "long.parquet", "corner.xlsx")
    },
    "audit corner.ods --out out": "max 100000000",
    "audit groups.csv --score score --label cancer --by room --out out": "the limit is 100",
    **{
        f"audit groups.csv --config {name}.yaml --out out": message
        for name, (_, message) in SETTINGS.items()
    },
    "import tables merges.yaml --out out": LONG,
}


@pytest.fixture(scope="module")
def past_a_limit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    write_large_pictures(folder)
    write_deflated(folder / "deflated.dcm", 0x7FE1, 4000)
    with write_deflated(folder / "deflated-header.dcm", 0x0009, 4000).open("ab") as file:
        file.write(bytes(20_000_000))  # How much is inflated at once goes by the file's length.
    write_large_tables(folder)
    for name, (text, _) in SETTINGS.items():
        (folder / f"{name}.yaml").write_text(text)
    return run_capped(folder, PAST_A_LIMIT, "mammokit.audit.run")


@pytest.mark.parametrize("line", PAST_A_LIMIT)
def test_past_a_limit_the_refusal_is_short_and_needs_little_memory(past_a_limit, line):
    assert_refused(past_a_limit[line], PAST_A_LIMIT[line])


def test_a_deflated_file_within_the_limit_is_read(tmp_path):
    plain, deflated = write_dicom(tmp_path / "a"), write_deflated(tmp_path / "b", 0x7FE1, 20)
    np.testing.assert_array_equal(read_frame(deflated).pixels, read_frame(plain).pixels)


def test_an_ods_sheet_within_the_limit_is_read(tmp_path):
    assert read_table(write_ods(tmp_path / "a.ods", 3)).header == ("a",)


def test_a_slice_that_claims_many_frames_is_refused(tmp_path):
    path = rewrite(write_dicom(tmp_path / "a.dcm"), NumberOfFrames=501)
    with pytest.raises(UnusableError, match="over 500 slices"):
        next(read_slices(Scan((path,) * 3, 3), [0]))


def test_a_strip_is_not_enlarged_past_the_limit():
    strip = np.tile(breast()[48:112] / np.float32(4095), 2)
    with pytest.raises(UnusableError, match=PIXELS):
        Preprocessing(size=(8192, 64), shape="fit-height").apply(Frame(strip))


class Marking:
    """Unpickled, it makes a file."""

    def __reduce__(self):
        return open, ("marker", "w")


def with_stages(levels):
    recipe = yaml.safe_load((ROOT / "src/mammokit/training/recipes/density.yaml").read_text())
    del recipe["presets"]
    keys = ("start_from", "registration_from")
    return recipe | (dict.fromkeys(keys, with_stages(levels - 1)) if levels else {})


def classifier(backbone, **more):
    return {"architecture": {"name": "classifier", "backbone": backbone, **more}}


PAIRS = {"inputs": {"priors": 1, "all_priors": True}}
# Changes to the built-in model's description.
MODELS = {
    "hub": (classifier("hf-hub:someone/model"), "nor a timm name"),
    "local": (classifier("local-dir:pickled"), "nor a timm name"),
    "slashes": (classifier("../pickled"), "nor a timm name"),
    "module": ({"architecture": {"name": "../../pickled"}}, "Unknown architecture"),
    "dotted": ({"task": {"name": "os.path"}}, "Unknown task"),
    "width": (classifier("mirai-resnet18", width=10**6), "less than or equal to 256"),
    "size": ({"preprocessing": {"size": [10**6, 10**6]}}, "less than or equal to 8192"),
    "thumbnail": (
        {"architecture": {"name": "img-feat-align", "registration": {"size": [2**20] * 2}}} | PAIRS,
        "less than or equal to 8192",
    ),
    "members": ({"members": 10**6}, "less than or equal to 32"),
    "layers": ({"architecture": {"name": "mirai", "hidden": 4096, "layers": 24}}, WEIGHTS),
    "pruned": (classifier("eva02_enormous_patch14_clip_224", stages=[0]), WEIGHTS),
    "larger": (classifier("preact-resnet34", width=256) | {"members": 32}, NOT_ITS_OWN),
    "version": ({"format_version": float("inf")}, "damaged"),
}
RECIPES = {
    "extends-itself": ({"extends": "extends-itself.yaml"}, "Unknown recipe"),
    "stage-file": ({"start_from": {"recipe": "../stage-file.yaml"}}, "Unknown recipe"),
    "stages": (with_stages(5), "62 stages, and the limit is 16"),
    "presets": ({"presets": 1, "preset": "small"}, "presets must hold"),
    "pickle": (classifier("resnet18", pretrained="pickled/weights.pth"), "model.safetensors"),
    "disguised": (classifier("resnet18", pretrained="pickled/weights.safetensors"), "not be made"),
    "elsewhere": (classifier("gcvit_xxtiny"), "Hugging Face has no weights"),
    "huge": (classifier("eva02_enormous_patch14_clip_224"), WEIGHTS),
}
PREDICT, TRAIN = "predict {} cohort --workers 1 --out out/a.csv", "train {} cohort --workers 1"
FROM_A_STRANGER = {
    **{PREDICT.format(name): message for name, (_, message) in MODELS.items()},
    PREDICT.format("pickled"): NOT_ITS_OWN,
    PREDICT.format("nested"): "damaged",
    **{
        TRAIN.format(f"{name}.yaml --out out/model"): message
        for name, (_, message) in RECIPES.items()
    },
}
SOUND = PREDICT.format("sound")  # but for its `pretrained`, which names a pickle


def write_model(folder, changes):
    folder.mkdir()
    (folder / "weights.safetensors").symlink_to(BUILT_IN / "weights.safetensors")
    description = json.loads((BUILT_IN / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(description | changes))


@pytest.fixture(scope="module")
def from_a_stranger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stranger")
    rows = [{"path": write_dicom(folder / f"{n}.dcm").name, "patient_id": n} for n in range(1, 5)]
    manifest = pd.DataFrame(rows).assign(side="L", view="CC", density="B", split="train")
    manifest.to_csv(folder / "manifest.csv", index=False)
    api.import_dataset("manifest", folder / "manifest.csv", out=folder / "cohort", workers=1)
    for name, (changes, _) in MODELS.items():
        write_model(folder / name, changes)
    for name, (changes, _) in RECIPES.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump({"extends": "density"} | changes))
    backbone = "mobilenetv3_large_100.ra_in1k"
    write_model(folder / "sound", classifier(backbone, stages=[3, 4], pretrained="pickled"))
    write_model(folder / "nested", {})
    (folder / "nested/model.json").write_text("[" * 100_000)
    shutil.copytree(BUILT_IN, folder / "pickled")
    for name in ("weights.safetensors", "weights.pth", "model.safetensors"):
        (folder / "pickled" / name).write_bytes(pickle.dumps(Marking()))
    return run_capped(folder, [*FROM_A_STRANGER, SOUND], "timm")


@pytest.mark.parametrize("line", FROM_A_STRANGER)
def test_a_strangers_model_or_recipe_runs_fetches_and_allocates_nothing(from_a_stranger, line):
    assert_refused(from_a_stranger[line], FROM_A_STRANGER[line])


def test_a_stored_model_ignores_pretrained_and_writes_only_its_output(from_a_stranger):
    outcome = from_a_stranger[SOUND]
    assert (outcome["status"], outcome["tried"]) == (0, []), outcome["printed"]


NAME, BORN = "Zyxwenna", "1957-11-23"
PLANTED = (NAME, BORN, "19571123", "23/11/1957", "11/23/1957")
NAMES = ("Patient's Name", "PT_NAME", "Patient.Name", "Surname")
BIRTHS = ("DOB", "Born", "BIRTH_DT", "Date of birth")


def assert_private(printed, *folders):
    texts = {"what was printed": printed}
    for path in (path for folder in folders for path in contents(folder)):
        is_packed = path.suffix == ".parquet"
        texts[path] = pd.read_parquet(path).to_csv() if is_packed else path.read_text("latin-1")
    assert not [(where, word) for where, text in texts.items() for word in PLANTED if word in text]


def test_no_name_or_birth_date_reaches_any_output(mammokit, empty_cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    header = {"PatientName": f"{NAME}^Ann", "PatientBirthDate": "19571123", "StudyDate": "20200703"}
    for woman in range(24):  # The first has no id, so she is given one.
        write_exam(tmp_path / f"archive/{woman}", str(woman), ["LCC"], woman, **header)
    (tmp_path / "archive/cut.dcm").write_bytes(Path("archive/1/LCC.dcm").read_bytes()[:600])
    private = dict.fromkeys(NAMES, NAME) | dict.fromkeys(BIRTHS, BORN)
    rows = {"path": [f"archive/{n}/LCC.dcm" for n in range(24)], "density": list("BC" * 12)}
    pd.DataFrame(rows | private).to_csv("manifest.csv", index=False)
    brief = TINY | {"epochs": 1}
    tiny = " ".join(f"--set {key}={value}".replace(", ", ",") for key, value in brief.items())

    def run(line):
        status, printed = mammokit(*line.split())
        assert status == 0, printed
        return printed

    printed = run("index archive --metadata manifest.csv --out out/cohort --workers 1")
    printed += run("split out/cohort --test 0.3")
    printed += run(f"train density out/cohort {tiny} --workers 1 --log out/log.csv --out out/model")
    printed += run("predict out/model archive --workers 1 --out out/density.csv")
    pd.read_csv("out/density.csv").assign(**private).to_csv("scores.csv", index=False)
    printed += run(
        "audit scores.csv --cohort out/cohort --by age --resamples 20 --workers 1 --out out/report"
    )
    for option in ("--by Born", "--by PT_NAME", "--date DOB"):
        status, said = mammokit(*f"audit scores.csv --cohort out/cohort {option} --out r".split())
        assert status == 2 and "identifiers" in said
    assert list(empty_cache.glob("journals/headers*"))
    assert_private(printed, tmp_path / "out", empty_cache)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("patients.csv", "17/08/1961", "11/23/1957", "row 2: Geburt cannot be used"),
        (
            "patients.csv",
            "MRN,Geburt,Died,Left region,Ethnic group",
            f"9,{BORN},,,{NAME}",
            "header",
        ),
        ("mapping.yaml", "Ethnic group", "Surname", "keeps no names"),
    ],
)
def test_no_name_or_birth_date_reaches_a_refusal(mammokit, tmp_path, file, old, new, message):
    hospital = shutil.copytree(ROOT / "examples/hospital", tmp_path / "hospital")
    for path in hospital.iterdir():  # Under this name, only the mapping tells what it holds.
        path.write_text(path.read_text().replace("Born", "Geburt"))
    (hospital / file).write_text((hospital / file).read_text().replace(old, new))
    status, printed = mammokit("import", "tables", hospital, "--out", tmp_path / "cohort")
    assert status == 2 and message in printed
    assert_private(printed)
