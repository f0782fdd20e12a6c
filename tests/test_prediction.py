import os
import shutil

import numpy as np
import pandas as pd
import pydicom
import pytest
import torch
from dicom_files import write_dicom, write_exam
from PIL import Image, ImageOps
from pydicom import uid

from mammokit import api
from mammokit.cohort.cohort import open_cohort
from mammokit.core.errors import MammokitError
from mammokit.inference import prediction, runtime
from mammokit.models.model import BUILT_IN, fingerprint_of, load_model

PROBABILITIES = ["p_a", "p_b", "p_c", "p_d"]


def by_hand(model, paths):
    model = load_model(model)
    pixels = np.stack([model.description.preprocessing.load(path).pixels for path in paths])
    with torch.no_grad():
        logits = model.network.last_layer(model.network.encode(torch.from_numpy(pixels)))
    return logits.softmax(dim=1).mean(dim=0).numpy()


def test_an_exam_is_the_mean_of_its_images_probabilities(model, archive):
    folder = archive / "images/PH0-000003/1"
    for kind in ("ffdm", "synthetic"):
        row = api.predict(model, folder, kinds=[kind]).iloc[0]
        expected = by_hand(model, sorted(folder.glob(f"{kind}*")))
        assert row[PROBABILITIES].tolist() == pytest.approx(expected, abs=2e-3)
        assert row["density"] == "ABCD"[expected.argmax()]


def test_a_woman_is_seen_through_any_of_her_images(model, cohort):
    table = api.predict(model, cohort, kinds=["synthetic"]).merge(api.export(cohort, "splits"))
    assert table["seen_in_training"].tolist() == (table["split"] != "test").tolist()


def test_a_phantom_model_refuses_real_images(model, archive, tmp_path):
    write_exam(tmp_path / "real", "1")
    with pytest.raises(MammokitError, match="trained on phantoms"):
        api.predict(model, tmp_path)
    shutil.copytree(archive / "images/PH0-000003/1", tmp_path / "phantom")
    assert api.predict(model, tmp_path)["density"].notna().tolist() == [False, True]


def test_bad_images_get_reasons_and_the_rest_is_scored(tmp_path):
    for name in ("whole", "partly", "blank"):
        write_exam(
            tmp_path / name, name, views=["LCC"] if name == "blank" else ["LCC", "RCC", "RMLO"]
        )
    write_exam(tmp_path / "sideways", "sideways", views=["LCC"], ViewPosition="ML")
    cut = tmp_path / "partly/RCC.dcm"
    cut.write_bytes(cut.read_bytes()[:-999])
    write_dicom(tmp_path / "blank/LCC.dcm", np.zeros((64, 64), np.uint16), PatientID="blank")
    (tmp_path / "junk.dcm").write_bytes(b"not an image")
    (tmp_path / "README.txt").write_text("not meant as an image")

    table = api.predict("density-base", tmp_path).fillna({"patient_id": ""}).set_index("patient_id")
    assert table["n_images"].to_dict() == {
        "blank": 0,
        "partly": 2,
        "sideways": 0,
        "whole": 3,
        "": 0,
    }
    assert table["reason"].dropna().to_dict() == {
        "blank": "no usable view: blank image",
        "sideways": "no usable view: ML is not a standard view",
        "": "not a DICOM file",
    }
    assert table.loc["partly", "skipped"] == "partly/RCC.dcm: truncated image"
    assert (table["density_score"].isna() == table["reason"].notna()).all()


def test_a_run_with_nothing_to_score_still_writes_its_columns(tmp_path):
    write_dicom(tmp_path / "archive/a.dcm", ViewPosition=None)
    api.predict("density-base", tmp_path / "archive", out=tmp_path / "out.parquet")
    table = pd.read_parquet(tmp_path / "out.parquet")
    assert table["reason"].tolist() == ["no usable view: view unknown"]
    assert table[["density_score", "density", *PROBABILITIES]].isna().all(axis=None)


def test_files_that_are_gone_or_oddly_named_get_reasons(tmp_path):
    write_exam(tmp_path / "archive", "1")
    (tmp_path / "archive/IM0001").touch()
    (tmp_path / "archive" / os.fsdecode(b"M\xfcller.dcm")).touch()
    cohort = api.index(tmp_path / "archive", out=tmp_path / "cohort")
    for path in (tmp_path / "archive").iterdir():
        path.unlink()
    assert api.predict("density-base", cohort)["reason"].tolist() == [
        "no usable view: file not found",
        "not a DICOM file",
        "a broken link, or a file name that is not UTF-8",
    ]


def test_a_changed_file_is_never_answered_from_the_cache(tmp_path):
    scores = []
    for number in (0, 1):
        write_exam(tmp_path, "1", views=["LCC"], number=number)
        scores.append(api.predict("density-base", tmp_path)["density_score"].item())
    assert abs(scores[0] - scores[1]) > 0.01


def test_bfloat16_is_used_unasked_only_where_it_agrees(model, cohort, monkeypatch):
    arguments = load_model(model), open_cohort(cohort), "auto", None
    monkeypatch.setattr(runtime, "has_bfloat16", lambda _: False)
    assert prediction.choose_precision(*arguments) == "float32"
    monkeypatch.setattr(runtime, "has_bfloat16", lambda _: True)
    for limit, expected in ((0.2, "bfloat16"), (1e-7, "float32")):
        monkeypatch.setattr(prediction, "AGREEMENT", limit)
        assert prediction.choose_precision(*arguments) == expected


@pytest.mark.parametrize("method", ["auto", "vector", "matrix", "last-layer"])
def test_adaptation_changes_only_the_last_layer(model, cohort, tmp_path, method):
    before = load_model(model)
    api.adapt(model, cohort, out=tmp_path / "adapted", method=method, max_images=200)
    after = load_model(tmp_path / "adapted")
    record = after.description.calibration[-1]
    assert fingerprint_of(after.network.encoder) == fingerprint_of(before.network.encoder)
    assert record["images"] == 200
    unchanged = torch.equal(after.network.last_layer.weight, before.network.last_layer.weight)
    assert unchanged == (record["method"] == "none")


def test_adapting_to_one_kind_makes_the_model_use_that_kind(model, cohort, tmp_path):
    adapted = api.adapt(model, cohort, out=tmp_path / "adapted", kinds=["synthetic"], max_images=50)
    assert adapted.description.trained_on.kinds == ("ffdm", "synthetic")
    assert load_model(tmp_path / "adapted").description.inputs.kinds == ("synthetic",)


def test_a_model_that_needs_adaptation_never_keeps_its_own_thresholds(model, cohort, tmp_path):
    unadapted = load_model(model).described(needs_adaptation=True)
    for seed in range(3):
        adapted = api.adapt(unadapted, cohort, out=tmp_path / "adapted", max_images=10, seed=seed)
        assert adapted.description.calibration[-1]["method"] != "none"


def test_matrix_calibration_on_a_split_reproduces_its_class_shares(model, cohort, tmp_path):
    adapted = api.adapt(model, cohort, out=tmp_path / "adapted", method="matrix")
    table = api.predict(adapted, cohort, split="train", precision="float32")
    labels = api.export(cohort, "exams").set_index("exam_id").loc[table["exam_id"], "density"]
    images = table["n_images"].to_numpy()  # It is fitted to images, and some exams lack one.
    shares = np.average(pd.get_dummies(labels), axis=0, weights=images)
    assert np.average(table[PROBABILITIES], 0, images) == pytest.approx(shares, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"max_images": 3}, "at least 5 labelled women"), ({"method": "magic"}, "Choose from: auto")],
)
def test_adaptation_refuses_what_it_cannot_do(model, cohort, tmp_path, options, message):
    with pytest.raises(MammokitError, match=message):
        api.adapt(model, cohort, out=tmp_path / "adapted", **options)


def test_the_built_in_model_is_small_and_gives_only_a_score(tmp_path, mammokit):
    assert (BUILT_IN / "density-base/weights.safetensors").stat().st_size < 10e6
    write_exam(tmp_path / "archive", "1")
    status, printed = mammokit(
        "predict", "density-base", tmp_path / "archive", "--out", tmp_path / "a.csv"
    )
    row = pd.read_csv(tmp_path / "a.csv").iloc[0]
    assert status == 0 and "mammokit adapt density-base" in printed
    assert 0 < row["density_score"] < 1 and row[["reason", "density", *PROBABILITIES]].isna().all()


@pytest.fixture(scope="module")
def site(data, tmp_path_factory):
    """The README's first steps, on real digital mammograms."""
    folder = tmp_path_factory.mktemp("site")
    api.import_dataset("manifest", data / "rsna-640/manifest.csv", out=folder / "site")
    api.adapt("density-base", folder / "site", max_images=200, out=folder / "model")
    return folder


def test_the_built_in_model_learned_from_cbis_training_women_alone(data, tmp_path):
    from mammokit.core.hashing import hash_file

    manifest = pd.read_csv(data / "cbis-ddsm-mass/manifest.csv").query("split == 'train'")
    hashes = {hash_file(data / "cbis-ddsm-mass" / path) for path in manifest["path"]}
    assert set(load_model("density-base").description.trained_on.image_hashes) == hashes


def test_an_adapted_model_agrees_with_radiologists_on_real_images(site):
    table = api.predict(site / "model", site / "site", split="test")
    result = api.audit(
        table, cohort=site / "site", by=["machine"], out=site / "report", resamples=200
    )
    overall = result.metrics.query("factor == 'overall'").set_index("metric")
    assert overall.loc["kappa_linear", "n"] == 107
    assert overall.loc["kappa_linear", "lower"] > 0.25
    assert overall.loc["dense_auc", "lower"] > 0.8


def test_white_backgrounds_and_mirror_images_score_as_their_twins(data, site, tmp_path):
    rows = []
    for path in sorted((data / "nyu-exam").glob("*.png")):
        with Image.open(path) as dark:
            twins = {
                "dark.png": dark,
                "white.png": ImageOps.invert(dark),
                "mirrored.png": ImageOps.mirror(dark),
            }
            for name, twin in (twins | {"white.jpg": twins["white.png"]}).items():
                twin.save(tmp_path / f"{path.stem}{name}", quality=95, compress_level=1)
                rows.append((f"{path.stem}{name}", name, *path.stem.split("-")))
    pd.DataFrame(rows, columns=["path", "patient_id", "side", "view"]).to_csv(
        tmp_path / "manifest.csv", index=False
    )
    table = api.predict(
        site / "model", api.import_dataset("manifest", tmp_path, out=tmp_path / "c")
    )
    assert np.ptp(table[PROBABILITIES].to_numpy(), axis=0).max() < 0.01
    assert set(table["density"]) == {"B"}  # As its makers' classifier has it.


def test_jpeg_2000_at_reduced_resolution_scores_as_the_uncompressed_file(data, site, tmp_path):
    source = data / "dicom/rsna"
    shutil.copy(source / "train.csv", tmp_path)
    for path in source.rglob("*.dcm"):
        dataset, twin = pydicom.dcmread(path), tmp_path / path.relative_to(source)
        dataset.decompress()
        assert dataset.file_meta.TransferSyntaxUID == uid.ExplicitVRLittleEndian
        twin.parent.mkdir(parents=True, exist_ok=True)
        dataset.save_as(twin)
    fast, full = (
        api.predict(site / "model", api.import_dataset("rsna", folder, out=tmp_path / "cohort"))
        for folder in (source, tmp_path)
    )
    assert fast["n_images"].tolist() == [3, 4]
    assert (fast[PROBABILITIES] - full[PROBABILITIES]).abs().max(axis=None) < 1e-4
