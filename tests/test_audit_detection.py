"""The detection audit's figures, against scikit-learn, the paper and counts by hand."""

import numpy as np
import pandas as pd
import pytest
from rates import rates_of
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score

from mammokit import api
from mammokit.core.errors import MammokitError

KEY = ["model", "factor", "group", "metric", "horizon"]
NEGATIVE, CLEARED, BENIGN = "screen_negative", "diagnostic_negative", "biopsy_benign"
DETECTED, INTERVAL = "screen_detected_cancer", "interval_cancer"

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::FutureWarning")


def screens(rows=400, seed=0, prevalence=0.25):
    """Two exams for each woman. The scores have ties, some of them at 0.5."""
    random = np.random.default_rng(seed)
    cancer = random.random(rows) < prevalence
    return pd.DataFrame(
        {
            "patient_id": [f"woman{n // 2}" for n in range(rows)],
            "exam_id": [f"visit{n}" for n in range(rows)],
            "cancer": cancer.astype(int),
            "score": (0.7 * random.random(rows) + 0.3 * cancer).round(2),
            "room": np.where(np.arange(rows) % 4 < 2, "east", "west"),
        }
    )


def counted(columns, *cells):
    """Each cell is a row, and last how many times it occurs."""
    table = pd.DataFrame([cell[:-1] for cell in cells], columns=columns.split())
    return table.loc[table.index.repeat([cell[-1] for cell in cells])].reset_index(drop=True)


@pytest.fixture
def audit(tmp_path):
    """Runs an audit, and checks what must hold of every one."""

    def run(table, **options):
        result = api.audit(table, out=tmp_path / "audit", **({"resamples": 40} | options))
        metrics = result.metrics
        assert not metrics.duplicated(KEY).any()
        assert metrics.loc[metrics["lower"].isna(), "note"].notna().all()
        for each in result.tables.values():
            assert "lower" not in each or not (each["lower"] >= each["upper"]).any()
        assert not any(word in result.page for word in (">nan", " nan", '"nan', "&lt;NA&gt;"))
        assert "Who was audited" in result.page
        return result

    return run


def estimates(metrics, group="overall", model=None):
    rows = metrics[(metrics["group"] == group) & (metrics["model"] == (model or metrics["model"]))]
    return rows.set_index("metric")["estimate"].to_dict()


def expected(rows, threshold=0.5, weights=None):
    truth, score = rows["cancer"], rows["score"]
    tn, fp, fn, tp = confusion_matrix(truth, score >= threshold, sample_weight=weights).ravel()
    figures = {
        "auc": roc_auc_score(truth, score, sample_weight=weights),
        "average_precision": average_precision_score(truth, score, sample_weight=weights),
        **rates_of(tn, fp, fn, tp),
    }
    return pytest.approx(figures)


def said(result):
    return " ".join(result.findings)


def test_groups_and_intersections_agree_with_scikit_learn(audit):
    table = screens().assign(age=[45, 50, 74, 75, 80] * 80)
    assert (table["score"] == 0.5).any()
    metrics = audit(table, threshold=0.5, by=["room", "room:age"]).metrics
    east = table[table["room"] == "east"]
    assert estimates(metrics) == expected(table)
    assert estimates(metrics, "east") == expected(east)
    assert estimates(metrics, "east:50-74") == expected(east[east["age"].between(50, 74)])


def test_a_single_precision_score_at_the_threshold_is_flagged(audit):
    table = screens()
    assert (table["score"] == 0.7).any()
    found = audit(table.astype({"score": "float32"}), threshold=0.7)
    assert estimates(found.metrics) == expected(table, 0.7)


def test_no_threshold_is_assumed(audit):
    result = audit(screens(), by="room")
    assert set(result.metrics.dropna(subset="estimate")["metric"]) == {"auc", "average_precision"}
    assert set(result.metrics["note"].dropna()) == {"no threshold was given"}
    assert set(result.comparisons["metric"]) == {"auc"} and "none is assumed" in result.page


def test_the_papers_counts_give_the_papers_figures(audit):
    flagged = {NEGATIVE: 9297, CLEARED: 1477, BENIGN: 738, DETECTED: 1002, INTERVAL: 33}
    passed = {NEGATIVE: 133_341, CLEARED: 13_930, BENIGN: 3193, DETECTED: 366, INTERVAL: 72}
    cells = [(name, 0.1, n) for name, n in flagged.items()]
    cells += [(name, 0.09, n) for name, n in passed.items()]
    table = counted("outcome score", *cells).assign(patient_id=lambda t: t.index % 5000)
    result = audit(table, threshold=0.1, resamples=20)
    theirs = estimates(result.tables["metrics-screen-detected"])
    assert [theirs[name] for name in ("sensitivity", "specificity", "ppv")] == pytest.approx(
        [1002 / 1368, 150_464 / 161_976, 1002 / (1002 + 11_512)]
    )
    assert estimates(result.metrics)["sensitivity"] == pytest.approx(1035 / 1473)
    assert result.tables["cohort"].iloc[0, 2:].tolist() == [
        163_449,
        142_638,
        15_407,
        3931,
        1368,
        105,
    ]
    assert result.tables["overlap"].iloc[0, 2:].tolist() == [1002, 366, 33, 72]
    shares = result.tables["distributions"].set_index("group")["flagged"]
    assert shares[INTERVAL] == pytest.approx(33 / 105)


@pytest.fixture
def typed():
    return counted(
        "outcome pathology mass calcification score",
        (NEGATIVE, None, 0, 0, 0.1, 50),
        (CLEARED, None, 1, 1, 0.6, 6),
        (BENIGN, "benign", 1, 0, 0.2, 4),
        (DETECTED, "invasive", 1, 1, 0.9, 8),
        (DETECTED, "invasive", 1, 1, 0.15, 2),
        (DETECTED, "in_situ", 0, 1, 0.4, 5),
        (INTERVAL, "invasive", 0, 0, 0.7, 1),
        (INTERVAL, "invasive", 0, 0, 0.05, 3),
        ("excluded", None, 0, 0, 0.9, 2),
    )


def known(typed):
    rows = typed[typed["outcome"] != "excluded"]
    return rows.assign(cancer=rows["outcome"].isin([DETECTED, INTERVAL]))


@pytest.mark.parametrize("told_by", ["outcome", "recalls"])
def test_excluding_interval_cancers_never_flatters_the_radiologists(audit, typed, told_by):
    table = rows = known(typed)
    if told_by == "recalls":
        table = rows.assign(recalled=~rows["outcome"].isin([NEGATIVE, INTERVAL]))
        table = table.drop(columns="outcome")
    kept, gone = (audit(table, threshold=0.5, interval_cancers=w) for w in ("include", "exclude"))
    narrow = expected(rows[rows["outcome"] != INTERVAL])
    assert (
        estimates(kept.metrics) == estimates(gone.tables["metrics-all-cancers"]) == expected(rows)
    )
    assert estimates(gone.metrics) == estimates(kept.tables["metrics-screen-detected"]) == narrow
    assert list(gone.record["left_out"].values()) == [4]
    assert gone.findings[1].startswith("That leaves out 4 interval cancers")
    assert gone.tables["cohort"].loc[0, INTERVAL] == 4
    for name in ("radiologists", "radiologists-comparisons", "overlap", "triage", "thresholds"):
        pd.testing.assert_frame_equal(kept.tables[name], gone.tables[name])
    theirs = estimates(gone.tables["radiologists"], model="radiologists")
    assert theirs["sensitivity"] == pytest.approx(15 / 19)


def test_cancer_types_share_the_negatives_and_finding_types_overlap(audit, typed):
    result, rows = audit(typed, threshold=0.3, by="finding_type"), known(typed)
    for name in ("invasive", "in_situ"):
        own = rows[~rows["cancer"] | (rows["pathology"] == name)]
        assert estimates(result.metrics, name) == expected(own, 0.3)
    for name in ("mass", "calcification"):
        assert estimates(result.metrics, name) == expected(rows[rows[name] == 1], 0.3)
    primary = result.comparisons[result.comparisons["family"] == "primary"]
    assert set(primary["factor"]) == {"finding_type"}


def test_a_column_known_only_for_cancers_is_a_type_of_cancer(audit):
    table = screens().assign(grade=lambda t: t["room"].where(t["cancer"] == 1))
    result = audit(table, threshold=0.5, by="grade")
    assert estimates(result.metrics, "east") == expected(table[table["grade"] != "west"])
    missed = result.tables["missed"].set_index("group")["missed"]
    assert missed["east"] == ((table["grade"] == "east") & (table["score"] < 0.5)).sum()


def test_the_cohort_missed_and_distribution_tables(audit, typed):
    tables = audit(typed, threshold=0.5).tables
    cohort = tables["cohort"].set_index("group").drop(columns="factor")
    assert cohort.loc["overall"].tolist() == [79, 50, 6, 4, 15, 4]
    assert cohort.loc["mass"].tolist() == [20, 0, 6, 4, 10, 0]
    missed = tables["missed"].set_index(["group", "cancer_type"])[["missed", "cancers"]]
    assert missed.loc[("overall", "all")].tolist() == [10, 19]
    assert missed.loc[("calcification", "in_situ")].tolist() == [5, 5]
    assert missed.loc[("mass", "invasive")].tolist() == [2, 10]
    spread = tables["distributions"].set_index(["group", "outcome"])
    spread = spread[["n", "p05", "median", "flagged"]]
    assert spread.loc[("invasive", "all")].tolist() == pytest.approx([14, 0.05, 0.9, 9 / 14])
    assert spread.loc[("mass", DETECTED)].tolist() == pytest.approx([10, 0.15, 0.9, 0.8])


def test_overlap_and_triage_by_hand(audit, typed):
    # One interval cancer was recalled and cleared, so triage would not have lost it.
    recalled = ~typed["outcome"].isin([NEGATIVE, INTERVAL]) | (typed.index == 76)
    tables = audit(typed.assign(recalled=recalled), threshold=0.5).tables
    assert tables["overlap"].iloc[:, 2:].to_numpy().tolist() == [[8, 8, 1, 2], [6, 4, 0, 50]]
    either = estimates(tables["radiologists"], model="score or radiologists")
    assert [either["sensitivity"], either["flag_rate"]] == pytest.approx([17 / 19, 27 / 79])
    triage = tables["triage"][["below", "workload_saved", "missed", "estimate"]]
    assert triage.to_numpy() == pytest.approx(
        np.array(
            [
                *([0.1, 3 / 79, 0, 0], [0.1, 3 / 79, 3, 3 / 19]),
                *([0.2, 55 / 79, 2, 2 / 15], [0.2, 55 / 79, 5, 5 / 19]),
            ]
        )
    )


def test_blank_recalls_and_perfect_radiologists_are_pointed_out(audit):
    table = screens().assign(recalled=lambda t: t["cancer"].where(t.index >= 30))
    result = audit(table)
    assert "leaves out 30 exams" in said(result) and "perfect by construction" in result.page


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", "metric,estimate,lower,upper\nRecall,99%,98%,100%\nTNR,84,,\nPPV,84,,\n"),
        ("c.yaml", "sensitivity: [0.99, 0.98, 1]\nfpr: 0.16\nprecision: {estimate: 0.84}\n"),
    ],
)
def test_a_claimed_ppv_is_restated_at_the_local_prevalence(audit, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    table = screens()
    result, p = audit(table, threshold=0.5, claimed=tmp_path / name), table["cancer"].mean()
    ppv = result.tables["claimed"].set_index("metric").loc["ppv"]
    assert ppv[["claimed", "restated", "estimate"]].tolist() == pytest.approx(
        [
            0.84,
            0.99 * p / (0.99 * p + 0.16 * (1 - p)),
            table["cancer"][table["score"] >= 0.5].mean(),
        ]
    )
    assert "falls short of the claimed sensitivity (99.0%)" in said(result)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sensitivity: 86\nppv: 0.9", "Other rates are percentages"),
        ("auc: [0.92, 0.93, 0.94]", "either side"),
        ("auc: [0.93, 92, 94]", "same scale"),
        ("recall: 0.8\nsensitivity: 0.9", "each metric once"),
        ("accuracy: 0.9", "Use one of auc"),
    ],
)
def test_a_doubtful_claim_is_refused(audit, tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(MammokitError, match=message):
        audit(screens(), claimed=tmp_path / "c.yaml")


def test_each_target_gets_the_nearest_threshold_on_its_safe_side(audit):
    table = screens().assign(recalled=lambda t: t.index % 5 == 0)
    targets = ["sensitivity=90%", "specificity=0.8", "radiologists"]
    result = audit(table, target=targets)
    rows = result.tables["thresholds"]
    cases, controls = (table["score"][table["cancer"] == each] for each in (1, 0))
    levels = np.unique(table["score"])
    assert rows.drop_duplicates("target")["threshold"].tolist()[:3] == [
        max(t for t in levels if (cases >= t).mean() >= 0.9),
        min(t for t in levels if (controls < t).mean() >= 0.8),
        min(t for t in levels if (table["score"] >= t).mean() <= 0.2),
    ]
    assert estimates(result.metrics)["sensitivity"] == rows["estimate"][0]


def test_a_woman_is_flagged_by_a_threshold_chosen_without_her(audit):
    # On everyone, the lowest cancer would set the threshold. Without her it is higher.
    table = counted("cancer score", (0, 0.1, 30), (1, 0.3, 1), (1, 0.9, 9))
    result = audit(table, target="sensitivity=0.99")
    assert result.tables["thresholds"]["threshold"][0] == 0.3
    assert estimates(result.metrics)["sensitivity"] == pytest.approx(0.9)


def test_weights_and_prevalence(audit):
    table = screens().assign(w=lambda t: 1 + t.index % 3 * 1.5)
    weighted = audit(table, threshold=0.5, weight="w")
    assert estimates(weighted.metrics) == expected(table, weights=table["w"])
    p = table["cancer"].mean()
    weights = np.where(table["cancer"], 0.01 / p, 0.99 / (1 - p))
    rare = audit(table, threshold=0.5, prevalence=0.01)
    assert estimates(rare.metrics) == expected(table, weights=weights)
    bins = rare.tables["calibration"]
    assert bins["n"].sum() == 400 and bins["observed"][0] < 0.01
