import base64
import io
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from test_audit_detection import DETECTED, INTERVAL, KEY, estimates, expected

from mammokit import api
from mammokit.core.errors import MammokitError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::FutureWarning")
QUICK = {"score": "Score", "resamples": 20}


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    """An unlabelled cohort whose cancers are in a registry, and a vendor's image scores."""
    folder = tmp_path_factory.mktemp("hospital")
    api.simulate(folder / "exports", women=500, exports=True)
    api.import_dataset("tables", folder / "exports/mapping.yaml", out=folder / "cohort")
    return folder


def labelled(cohort, scores, **rules):
    exams = api.label(cohort, **rules).merge(api.export(cohort, "exams"))
    exams = exams.assign(score=exams["accession"].map(scores)).dropna(subset="score")
    exams = exams[exams["outcome"] != "excluded"]
    return exams.assign(cancer=exams["outcome"].isin([DETECTED, INTERVAL]))


def test_the_default_figures_stand_beside_the_papers(hospital, tmp_path):
    cohort, exports = tmp_path / "cohort", shutil.copytree(hospital / "exports", tmp_path / "e")
    reports = pd.read_csv(exports / "reports.csv", dtype=str)
    reports.loc[(reports["BI-RADS"] == "4") & reports["Biopsy"].isna(), "Biopsy"] = "invasive"
    reports.to_csv(exports / "reports.csv", index=False)
    api.import_dataset("tables", exports / "mapping.yaml", out=cohort)
    ids = api.export(cohort, "exams")["accession"].repeat(2)
    table = pd.DataFrame({"accession": ids, "Score": np.random.default_rng(0).random(len(ids))})
    settings = QUICK | {"threshold": 0.7}
    result = api.study(
        "subgroup-audit", cohort, scores=table, settings=settings, out=tmp_path / "s"
    )
    metrics, scores = (
        pd.read_csv(tmp_path / "s/metrics.csv"),
        table.groupby("accession")["Score"].max(),
    )
    ours, theirs = labelled(cohort, scores), labelled(cohort, scores, rules="brown-mulry")
    theirs = theirs[theirs["outcome"] != INTERVAL]
    assert (ours["outcome"] == INTERVAL).any() and not metrics.duplicated(KEY).any()
    assert estimates(metrics, model="Score") == expected(ours, 0.7)
    assert estimates(metrics, model="Score/paper") == expected(theirs, 0.7)
    assert estimates(metrics, "C", "Score/paper") == expected(theirs[theirs["density"] == "C"], 0.7)
    assert {"race", "ethnicity", "age", "cancer_type", "finding_type"} <= set(metrics["factor"])
    assert "Labelled by the authors" in result.page and result.record["study"] == "subgroup-audit"


def test_a_hospital_with_a_registry_and_no_pytorch(hospital, tmp_path):
    script = f"""
import sys
sys.modules["torch"] = None
from mammokit import api
out = sys.argv[1]
api.study("subgroup-audit", "cohort", scores="exports/vendor.csv", settings={QUICK}, out=out)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "s"], cwd=hospital, check=True)
    metrics = pd.read_csv(tmp_path / "s/metrics.csv")
    # Only the paper's way has a threshold of its own.
    assert np.isnan(estimates(metrics, model="Score")["sensitivity"])
    scores = pd.read_csv(hospital / "exports/vendor.csv").groupby("Accession")["Score"].max()
    exams = labelled(hospital / "cohort", scores)
    assert estimates(metrics, model="Score/paper") == expected(
        exams[exams["outcome"] != INTERVAL], 0.1
    )
    assert "read no registry" in (tmp_path / "s/report.html").read_text()


@pytest.fixture(scope="module")
def flagged(tmp_path_factory):
    """A cohort with only cancer flags and boxes, and each woman's score."""
    folder, random = tmp_path_factory.mktemp("flagged"), np.random.default_rng(0)
    table = pd.DataFrame({"patient_id": [f"woman{n}" for n in range(12)], "cancer": [1, 0] * 6})
    table = table.assign(path=table["patient_id"] + ".png", side="L", view="CC", kind="ffdm")
    table["boxes_xywh"] = ["[[10, 40, 30, 20]]", "[]"] * 6
    for path in table["path"]:
        pixels = np.zeros((128, 96), np.uint8)
        pixels[16:112, :60] = random.integers(100, 140, (96, 60))
        Image.fromarray(pixels).save(folder / path)
    table.to_csv(folder / "manifest.csv", index=False)
    api.import_dataset("manifest", folder, out=folder / "cohort", workers=1)
    scores = table.assign(exam_id=table["patient_id"], score=np.arange(12) * 8.0)
    return folder / "cohort", scores[["exam_id", "score", "cancer"]]


def test_a_cohort_with_only_cancer_flags(flagged, tmp_path):
    cohort, table = flagged
    scores = pd.concat([table, pd.DataFrame({"score": [np.nan]})]).drop(columns="cancer")
    settings = {"resamples": 20, "review": 0}
    result = api.study(
        "subgroup-audit", cohort, scores=scores, settings=settings, out=tmp_path / "s"
    )
    assert estimates(result.metrics, model="score/paper") == expected(table, 0.1)
    assert result.record["left_out"] == {"no exam_id": 1}
    assert "own labels" in result.page and "on another scale" in result.page


def test_the_review_shows_pictures_with_their_boxes(flagged, tmp_path):
    cohort, table = flagged
    options = {"threshold": 50, "review": 1, "resamples": 20, "workers": 1}
    api.audit(table, cohort=cohort, out=tmp_path / "a", **options)
    page = (tmp_path / "a/review.html").read_text()
    assert re.findall(r"Exam (\w+)", page) == ["woman0", "woman11"]
    missed, alarm = (
        np.asarray(Image.open(io.BytesIO(base64.b64decode(each))), int)
        for each in re.findall(r'base64,([^"]+)', page)
    )
    rows, columns = np.nonzero(missed[..., 1] - missed[..., 0] > 50)
    box = [columns.min(), rows.min(), columns.max(), rows.max()]
    assert box == pytest.approx([10, 40, 40, 60], abs=2)
    assert (alarm[..., 1] - alarm[..., 0]).max() < 10
    assert "woman0" not in (tmp_path / "a/report.html").read_text()


def test_the_study_asks_for_scores(flagged, tmp_path):
    with pytest.raises(MammokitError, match="--scores"):
        api.study("subgroup-audit", flagged[0], out=tmp_path / "s")
