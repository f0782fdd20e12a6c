import numpy as np
import pandas as pd
import pytest

from mammokit import api
from mammokit.cohort.samples import Inputs, build_samples

FOUR = ("L CC", "L MLO", "R CC", "R MLO")
EXAMS = {
    "2018": ("2018-01-01", {"ffdm": FOUR}),
    "2020": ("2020-01-01", {"ffdm": FOUR[:1], "synthetic": FOUR[:3]}),
    "2020b": ("2020-02-01", {"ffdm": FOUR[2:]}),
    "2021": ("2021-01-01", {"ffdm": FOUR, "synthetic": FOUR}),
    "volume": ("2022-01-01", {"tomosynthesis": FOUR}),
}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    rows = [
        {"path": f"{exam} {kind} {slot}.png", "patient_id": "1", "exam_id": exam, "date": date}
        | {"kind": kind, "side": slot[0], "view": slot[2:], "age": 50}
        for exam, (date, kinds) in EXAMS.items()
        for kind, slots in kinds.items()
        for slot in slots
    ]
    rows.append(rows[0] | {"path": "2018 retake.png"})
    for row in rows:
        (folder / row["path"]).touch()
    pd.DataFrame(rows).to_csv(folder / "manifest.csv", index=False)
    return api.import_dataset("manifest", folder, out=folder / "cohort")


def shown(samples, exam, visit=0):
    index = samples.index[(samples.table["exam_id"] == exam).to_numpy(), visit]
    return samples.images["path"][index[index >= 0]].str.removesuffix(".png").tolist()


def test_an_exam_uses_the_kind_that_covers_most_of_it(history):
    samples = build_samples(history, Inputs())
    assert shown(samples, "2020") == [f"2020 synthetic {slot}" for slot in FOUR[:3]]
    assert shown(samples, "2021") == [f"2021 ffdm {slot}" for slot in FOUR]
    assert (samples.present.sum(axis=(1, 2, 3)) == 1).all()
    assert "tomosynthesis images are not among" in samples.reasons["volume"]


def test_required_views_are_asked_of_each_unit(history):
    breasts = build_samples(history, Inputs(unit="breast", views=("CC", "MLO"))).table
    assert breasts.groupby("exam_id")["side"].sum().to_dict() == {
        "2018": "LR",
        "2020": "L",
        "2020b": "R",
        "2021": "LR",
    }
    exams = build_samples(history, Inputs(unit="exam", views=("CC", "MLO")))
    assert exams.table["exam_id"].tolist() == ["2018", "2021"]
    assert exams.reasons["2020"] == "lacks a required view: R-MLO"


def test_priors_are_earlier_by_nine_months_or_more(history):
    samples = build_samples(history, Inputs(unit="exam", priors=3, covariates=("age",)))
    assert shown(samples, "2018", visit=1) == []
    assert shown(samples, "2020b", visit=1)[0] == "2018 ffdm L CC"
    assert shown(samples, "2021", visit=1) == ["2020b ffdm R CC", "2020b ffdm R MLO"]
    np.testing.assert_allclose(samples.years_before[-1], [0, 11 / 12, 3, np.nan], atol=0.01)
    assert samples.images["image_id"].is_unique
    assert samples.covariates.tolist() == [[50]] * 4


def test_a_retake_stands_in_for_an_unusable_image(history):
    ids = history.images.set_index("path")["image_id"]
    samples = build_samples(history, Inputs(), {ids["2018 ffdm L CC.png"]: "blank image"})
    assert shown(samples, "2018")[0] == "2018 retake"
