"""What the detection audit says of groups and models, and what it keeps private."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from test_audit_detection import audit, counted, estimates, said, screens  # noqa: F401

# ruff: noqa: F811

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::FutureWarning")


def cancers(*cells):
    """Each cell is a room, a density, and how many cancers were flagged and missed."""
    rows = [
        (room, density, *rest)
        for room, density, flagged, missed in cells
        for rest in ((1, 0.9, flagged), (1, 0.2, missed), (0, 0.1, 180), (0, 0.6, 20))
    ]
    return counted("room density cancer score", *rows)


def sensitivity(table, group):
    return table[(table["a"] == group) & (table["metric"] == "sensitivity")].iloc[0]


def test_the_three_kinds_of_sentence(audit):
    table = cancers(("east", "B", 360, 40), ("west", "B", 280, 120))
    gap = audit(table, threshold=0.5, by="room")
    assert "gap in sensitivity, which is 20.0 points lower for west than for east" in said(gap)
    table = cancers(("east", "B", 360, 40), ("west", "B", 360, 40), ("van", "B", 5, 5))
    none = audit(table, threshold=0.5, by="room")
    tests = none.comparisons[none.comparisons["metric"] == "sensitivity"]
    bound = np.ceil(1000 * tests[["lower", "upper"]].abs().max().max()) / 10
    assert (
        f"No gap larger than {bound} points in sensitivity for east and west; cannot tell for van."
    ) in said(none)
    assert sensitivity(tests, "van")["note"] == "not tested: it rests on fewer than 20 women"


def test_two_overlapping_groups_are_not_each_others_rest(audit):
    table = cancers(("mass", "B", 190, 10), ("distortion", "B", 40, 160), ("none", "B", 140, 60))
    table = table.assign(**{name: table["room"] == name for name in ("mass", "distortion")})
    assert "50.0 points higher for mass and 62.5 points lower for distortion than for the rest" in (
        said(audit(table, threshold=0.5, by="finding_type"))
    )


@pytest.mark.parametrize(
    ("west", "difference", "sentence"),
    [
        ([(90, 10), (200, 200)], 0, "in sensitivity remains"),
        ([(70, 30), (120, 280)], -0.2, "a gap in sensitivity remains (20.0 points lower)"),
    ],
)
def test_adjusting_removes_case_mix_and_keeps_a_real_gap(audit, west, difference, sentence):
    east = ("east", "B", 360, 40), ("east", "D", 50, 50)
    table = cancers(*east, ("west", "B", *west[0]), ("west", "D", *west[1]))
    result = audit(table, threshold=0.5, by="room", adjust_for="density", resamples=200)
    before, after = (sensitivity(result.tables[n], "west") for n in ("comparisons", "adjusted"))
    assert before["p_adjusted"] < 0.01 and before["difference"] < -0.23
    assert after["difference"] == pytest.approx(difference, abs=1e-9)
    assert (after["p_adjusted"] < 0.05) == bool(difference) and sentence in said(result)


def test_groups_with_no_stratum_in_common_cannot_be_adjusted(audit):
    table = cancers(("east", "B", 40, 10), ("west", "D", 40, 10))
    result = audit(table, threshold=0.5, by="room", adjust_for="density")
    assert "Allowing for density: cannot tell." in result.findings
    assert result.tables["adjusted"]["overlap"].eq(0).all()


def test_models_are_compared_in_pairs_on_the_exams_that_all_scored(audit):
    table = screens().assign(noise=screens(seed=1)["score"], twin=lambda t: 100 * t["score"])
    table.loc[:9, "noise"] = np.nan
    result = audit(table, score=["score", "noise", "twin"], threshold=[0.5, 0.5, 50])
    rows, tests = table.dropna(), result.comparisons.set_index(["a", "b", "metric"])
    a, b = (roc_auc_score(rows["cancer"], rows[name]) for name in ("score", "noise"))
    assert tests.loc[("score", "noise", "auc"), "difference"] == pytest.approx(a - b)
    assert tests.loc[("score", "twin", "sensitivity"), "difference"] == 0
    assert "A gap to noise" in said(result) and "Cannot tell it from twin" in said(result)


def test_delongs_test_is_that_of_proc(audit, data):
    table = pd.read_csv(data / "tables/asah/aSAH.csv").assign(poor=lambda t: t["outcome"] == "Poor")
    tests = audit(table, score=["wfns", "s100b"], label="poor").comparisons
    assert tests.loc[0, ["z_delong", "p_delong"]].tolist() == pytest.approx([2.208984, 0.02717578])


def test_the_nyu_reader_study(audit, data):
    known = {"AI_GMIC_top5_POM": 0.881174, "AI_end2end_ddsm_POM": 0.454047}
    table = data / "tables/nyu-reader-study/results.csv"
    result = audit(table, score=list(known), patient="case_ID", per="breast")
    found = {model: estimates(result.metrics, model=model)["auc"] for model in known}
    assert found == pytest.approx(known, abs=1e-6)
    assert "1,440 breasts of 720 women, with 61 cancers" in result.page


def test_drift_by_quarter_is_tested_when_asked_for(audit):
    table = cancers(("2021-03-31", "B", 180, 20), ("2021-04-01", "B", 100, 100))
    result = audit(table, threshold=0.5, date="room")
    assert "40.0 points lower for 2021Q2 than for 2021Q1" in said(result)


def test_who_went_unscored_is_counted_by_group(audit):
    table = screens().assign(seen_in_training=lambda t: t.index >= 396)
    table.loc[table.index[table["room"] == "west"][:30], "score"] = np.nan
    result = audit(table, by="room")
    counts = result.tables["attrition"][["rows", "audited", "unscored", "excluded"]]
    assert counts.to_numpy().tolist() == [[400, 366, 30, 4], [200, 198, 0, 2], [200, 168, 30, 2]]
    lost = table["cancer"][table["score"].isna()].sum()
    assert f"the {lost} cancers that had no score" in said(result)


def test_only_the_review_names_exams(audit, tmp_path):
    table = screens().assign(PatientName="Doe^Jane", path="/archive/a.dcm")
    table.rename(columns={"exam_id": "acc"}).to_csv(tmp_path / "private.csv", index=False)
    options = {"threshold": 0.5, "by": "room", "unit": "acc"}
    review = audit(tmp_path / "private.csv", review=3, **options).tables["review"]
    missed = table[table["cancer"] == 1].sort_values(["score", "patient_id"])
    alarms = table[table["cancer"] == 0].sort_values(["score", "patient_id"], ascending=[0, 1])
    assert review["exam"].tolist() == [*missed["exam_id"][:3], *alarms["exam_id"][:3]]
    assert review["row"].tolist() == [n + 2 for n in (*missed.index[:3], *alarms.index[:3])]

    audit(tmp_path / "private.csv", review=0, **options)
    written = "".join(path.read_text() for path in (tmp_path / "audit").iterdir())
    for private in ("woman1", "visit1", "Doe", "/archive", "private.csv", str(tmp_path)):
        assert private not in written


def test_a_config_file_gives_options_and_the_command_line_overrides_it(mammokit, tmp_path):
    table = screens()
    table.rename(columns={"score": "AI"}).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "c.yaml").write_text("score: AI\nthreshold: 0.9\nby: [room]\nresamples: 20\n")
    line = f"audit {tmp_path}/t.csv --config {tmp_path}/c.yaml --threshold 0.5 --out {tmp_path}/r"
    status, printed = mammokit(*line.split())
    assert status == 0 and "At a threshold of 0.5" in printed and "By room" in printed
    found = estimates(pd.read_csv(tmp_path / "r/metrics.csv"))
    assert found["flag_rate"] == pytest.approx((table["score"] >= 0.5).mean())


@pytest.mark.parametrize(
    ("without", "options"),
    [([], {}), ([], {"resample_by": "exam"}), (["patient_id", "exam_id"], {"review": 0})],
)
def test_neither_row_order_nor_workers_changes_any_table(audit, without, options):
    table = screens().assign(recalled=lambda t: t.index % 3 == 0).drop(columns=without)
    options |= {"target": "sensitivity=0.8", "by": "room", "resamples": 1100}
    first = audit(table, workers=1, **options)
    second = audit(table.sample(frac=1, random_state=0), workers=2, **options)
    assert first.findings == second.findings
    for name in first.tables:
        a, b = (each.tables[name].drop(columns="row", errors="ignore") for each in (first, second))
        pd.testing.assert_frame_equal(a, b)
