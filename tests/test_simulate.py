import subprocess

import numpy as np
import pandas as pd
import pytest
from conftest import program

from mammokit import api
from mammokit.imaging.files import read_frame


@pytest.mark.parametrize("woman", ["PH0-000000", "PH0-000001"])
@pytest.mark.parametrize("name", ["ffdm-L-CC", "synthetic-R-MLO"])
def test_the_files_are_valid_dicom(archive, woman, name):
    path = archive / "images" / woman / f"{name}.dcm"
    verdict = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True).stderr
    assert "MammographyImageForPresentation" in verdict
    assert [line for line in verdict.splitlines() if line.startswith("Error")] == []


def test_the_headers_say_what_the_manifest_says(archive, tmp_path):
    cohort = api.index(archive / "images", out=tmp_path / "cohort")
    found = cohort.images.merge(cohort.exams).assign(path=lambda t: "images/" + t["path"])
    manifest = pd.read_csv(archive / "manifest.csv", parse_dates=["date"]).sort_values("path")
    columns = ["path", "patient_id", "side", "view", "kind", "date", "age"]
    assert found[columns].to_numpy().tolist() == manifest[columns].to_numpy().tolist()
    assert found["selected"].all() and found["phantom"].all()


def test_a_woman_depends_only_on_the_seed(archive, tmp_path):
    name = "images/PH0-000001/synthetic-L-CC.dcm"
    again = api.simulate(
        tmp_path / "a", women=1, site="south", kinds=["synthetic"], height=96, workers=1
    )
    assert (again / name).read_bytes() == (archive / name).read_bytes()
    other = api.simulate(tmp_path / "b", women=2, seed=1, kinds=["synthetic"], height=96)
    assert not np.allclose(
        read_frame(other / name.replace("PH0", "PH1")).pixels, read_frame(again / name).pixels
    )


def test_denser_women_have_brighter_breasts(archive):
    truth = pd.read_csv(archive / "truth.csv")
    images = (
        read_frame(archive / "images" / w / "ffdm-L-CC.dcm").pixels for w in truth["patient_id"]
    )
    assert (
        np.corrcoef([image[image > 0.1].mean() for image in images], truth["dense_share"])[0, 1]
        > 0.85
    )


def test_the_sites_readers_differ(tmp_path):
    folder = api.simulate(tmp_path / "a", women=3000, images=False)
    exams = pd.read_csv(folder / "manifest.csv").drop_duplicates("exam_id")
    called_fatty = (exams["density"] == "A").groupby(exams["site"]).mean()
    assert called_fatty.to_dict() == pytest.approx({"north": 0.10, "south": 0.24}, abs=0.025)
    assert (pd.read_csv(folder / "truth.csv")["density"] == "A").mean() == pytest.approx(
        0.10, abs=0.02
    )
    assert not (folder / "images").exists()
