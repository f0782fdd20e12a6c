from itertools import count

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

from mammokit import api
from mammokit.core.errors import MammokitError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::FutureWarning")
RISKS = ["risk_1", "risk_2"]
RANKING = ["auc", "auc_mirai", "c_harrell", "c_uno", "c_mirai"]


def exams(rows=400, seed=0, years=2):
    """The risks are the true ones."""
    random = np.random.default_rng(seed)
    hazard = 0.12 * np.exp(random.normal(size=rows))
    onset, end = random.exponential(1 / hazard), random.uniform(0, 3 * years, rows)
    risks = {f"risk_{year}": -np.expm1(-year * hazard) for year in range(1, years + 1)}
    return pd.DataFrame(risks).assign(
        patient_id=[f"woman{n:04}" for n in range(rows)],
        exam_id=[f"exam{n}" for n in range(rows)],
        time=np.minimum(onset, end),
        event=1 * (onset < end),
        room=np.where(np.arange(rows) % 2, "odd", "even"),
    )


@pytest.fixture
def audit(tmp_path):
    """Whatever the input, each figure has an interval with some width, or a reason."""
    folders = (tmp_path / f"audit{n}" for n in count())

    def run(table, **options):
        result = api.audit(table, out=(out := next(folders)), **({"resamples": 50} | options))
        for name in {"metrics", "metrics-landmark"} & result.tables.keys():
            rows = result.tables[name]
            assert not rows.duplicated(["model", "factor", "group", "metric", "horizon"]).any()
            assert not np.isinf(rows[["estimate", "lower", "upper"]]).any(axis=None)
            assert ((rows["upper"] - rows["lower"] > 1e-6) | rows["note"].notna()).all()
            assert not rows.eval("lower > estimate + 1e-9 or upper < estimate - 1e-9").any()
        page = (out / "report.html").read_text(encoding="utf-8")
        assert "Cancer risk audit" in page and "woman0" not in page
        assert not any(mark in page for mark in (">nan", "nan%", " nan ", ",nan", "nan,"))
        return result

    return run


def figures(result, group="overall", table="metrics", column="estimate"):
    rows = result.tables[table].query("group == @group")
    return rows.set_index(["metric", "horizon"])[column].sort_index()


def same(a, b, **tolerance):
    return a.to_dict() == approx(b.to_dict(), nan_ok=True, **tolerance)


def said(result):
    return " ".join(result.findings)


def test_the_same_rising_curve_for_everyone_is_chance(audit):
    curve = {f"risk_{year}": 0.1 * year for year in range(1, 6)}
    result = audit(exams(years=5).assign(**curve), by="room")
    for table in ("metrics", "metrics-landmark"):
        rows = result.tables[table].query("metric in @RANKING")
        assert rows["estimate"].tolist() == approx([0.5] * 3 * 13)
    assert "vary too little" in figures(result, column="note")["calibration_slope", 5]
    assert "worse than chance" not in said(result)
    assert set(result.tables["kaplan-meier"]["group"]) == {"percentiles 0–100"}


def test_a_woman_followed_exactly_to_the_horizon_is_a_control(audit):
    table = exams()
    table["time"] = table["time"].where(table["event"] == 1, 2).clip(upper=2.5)
    found, has_cancer = figures(audit(table)), table.eval("event == 1 and time <= 2")
    assert found["auc", 2] == approx(roc_auc_score(has_cancer, table["risk_2"]))
    assert found["auc_mirai", 2] == approx(found["auc", 2])
    assert found["brier", 2] == approx(np.mean((has_cancer - table["risk_2"]) ** 2))
    assert found["oe_ratio", 2] == approx(has_cancer.mean() / table["risk_2"].mean())


@pytest.mark.parametrize("event", [0, 1])
def test_a_year_that_only_one_woman_reaches_is_not_the_headline(audit, event):
    table = exams().query("time < 2")
    table.loc[table.index[0], ["time", "event"]] = 2, event
    assert said(audit(table)).startswith("The AUC at 1 year of the model is 0.")


def test_censoring_weights_are_fitted_within_each_group(audit):
    table = exams(600)
    end = np.where(table["room"] == "odd", np.random.default_rng(1).uniform(0, 3, 600), 9)
    table = table.assign(
        event=table["event"] * (table["time"] < end), time=np.minimum(table["time"], end)
    )
    alone = audit(table.query("room == 'odd'"), threshold=0.2)
    assert same(figures(audit(table, by="room", threshold=0.2), "odd"), figures(alone))
    assert figures(alone).notna().all()


@pytest.mark.parametrize("days", [None, 400])
def test_the_landmark_is_an_audit_of_those_still_followed(audit, days):
    table, start = exams(), (days or 180) / 365.25
    table.loc[0, ["time", "event"]] = start, 1
    result = audit(table, landmark_days=days)
    later = figures(audit(table[table["time"] > start]))
    assert same(figures(result, table="metrics-landmark"), later.loc[sorted(RANKING)])
    assert f"first {days or 180} days, which measure detection, it is {later['auc', 2]:.3f}" in (
        said(result)
    )


def test_weights_equal_copies(audit):
    table = exams().drop(columns="exam_id").assign(weight=1 + np.arange(400) % 3)
    copies = table.loc[table.index.repeat(table["weight"])]
    weighted, copied = audit(table, weight="weight", threshold=0.2), audit(copies, threshold=0.2)
    fitted = ["calibration_slope", "ici"]  # Efron's rule takes the copies for ties.
    for column in ("estimate", "lower", "upper"):
        a, b = (figures(each, column=column) for each in (weighted, copied))
        assert same(a.drop(fitted), b.drop(fitted), rel=1e-5)
        assert same(a.loc[fitted], b.loc[fitted], rel=0.03, abs=0.002)
    a, b = (each.tables["kaplan-meier"]["risk"] for each in (weighted, copied))
    assert a.to_numpy() == approx(b.to_numpy())


def test_two_models_are_compared_on_the_rows_that_both_scored(audit):
    table = exams()
    table[["worse1", "worse2"]] = table[RISKS].to_numpy()[::-1]
    table.loc[:4, "worse2"] = np.nan
    result = audit(table, risk=["risk_", "worse"], resamples=200)
    assert result.record["left_out"] == {"not scored by the model": 5}
    values = result.metrics.query("horizon == 2").set_index(["model", "metric"])["estimate"]
    tests = result.comparisons.set_index("metric")
    assert set(tests.index) == {"auc", "c_harrell", "c_uno", "brier"}
    assert same(tests["difference"], (values["risk_"] - values["worse"])[tests.index])
    assert (tests["p_adjusted"] < 0.01).all()
    assert "risk_ has the highest AUC at 2 years" in said(result)
    with pytest.raises(MammokitError, match="same years"):
        audit(table.drop(columns="worse2"), risk=["risk_", "worse"])


def test_a_gap_is_found_and_a_wrong_level_is_named(audit):
    table = exams(1500)
    odd = table["room"] == "odd"
    table.loc[odd, RISKS] = table.loc[odd, RISKS].to_numpy()[::-1]
    table[RISKS] /= 2
    result = audit(table.assign(site=np.arange(1500) % 3), by="room", adjust_for="site")
    assert "lower for odd than for even" in said(result)
    assert "a gap in AUC at 2 years remains" in said(result)
    assert "it understates risk" in said(result)


def test_percentages_are_read_with_their_threshold(audit):
    table = exams()
    result = audit(table.assign(**100 * table[RISKS]), threshold=20)
    assert same(figures(result), figures(audit(table, threshold=0.2)))
    assert "read as percentages" in said(result)
    with pytest.raises(MammokitError, match="own scale"):
        audit(table, threshold=20)


def test_a_risk_rounded_past_one_does_not_make_them_percentages(audit):
    table = exams()
    table.loc[0, RISKS] = -1e-9, 1 + 1e-7
    result = audit(table)
    assert "percentages" not in said(result) and 0.8 < figures(result)["oe_ratio", 2] < 1.25


def test_mirais_output_is_read_as_it_is(audit, tmp_path):
    table = exams()
    ids = table["patient_id"] + "\t0"
    theirs = table[[*RISKS, "time", "event"]].set_axis(
        ["1_year_risk", "2_year_risk", "time", "event"], axis=1
    )
    theirs.assign(patient_exam_id=ids).to_csv(
        tmp_path / "mirai.csv", index=False, lineterminator="\r\n"
    )
    assert same(figures(audit(tmp_path / "mirai.csv")), figures(audit(table)))
    twice = [f"{n // 2}\t{n % 2}" for n in range(len(table))]
    assert audit(theirs.assign(patient_exam_id=twice)).record["women"] == len(table) / 2


def test_mirais_own_file_lacks_follow_up(audit, data):
    with pytest.raises(MammokitError, match="--time and --event"):
        audit(data / "tables/mirai/validation_output.csv")


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("risk")
    api.simulate(folder / "exports", women=150, exports=True, images=False)
    api.import_dataset("tables", folder / "exports/mapping.yaml", out=folder / "cohort")
    return folder / "cohort", api.label(folder / "cohort")


def test_a_cohorts_labels_need_no_column_options(audit, labelled):
    cohort, labels = labelled
    table = exams(len(labels))[RISKS].assign(exam_id=labels["exam_id"].to_numpy())
    result = audit(table, cohort=cohort)
    joined = table.merge(labels[["exam_id", "patient_id", "time_years", "event"]])
    assert same(figures(result), figures(audit(joined)))
    assert figures(result)["auc", 2] > 0
    assert result.record["audited"] == labels["time_years"].notna().sum()


def test_a_cohorts_breasts_have_their_own_labels(audit, labelled):
    cohort, labels = labelled
    risks = {
        f"risk_{side}_2": 0.1 + 0.5 * labels[f"event_{side}"].astype(float).fillna(0)
        for side in ("left", "right")
    }
    result = audit(labels[["exam_id"]].assign(**risks), cohort=cohort, risk="risk_", per="breast")
    cases = [
        (labels[f"event_{side}"].astype(float) == 1) & (labels[f"time_years_{side}"] <= 2)
        for side in ("left", "right")
    ]
    assert figures(result, column="n_positive")["auc", 2] == sum(each.sum() for each in cases) > 0
    assert figures(result)["auc", 2] > 0.9
    assert figures(result, column="note")["c_mirai", 2] == "it needs a risk for every year"


def test_breasts_side_by_side_are_breasts_in_rows(audit):
    left, right = exams(seed=0).assign(side="L"), exams(seed=1).assign(side="R")
    wide = left[["patient_id", "exam_id", *RISKS]]
    for name, rows in {"left": left, "right": right}.items():
        names = [f"risk_{name}_1", f"risk_{name}_2", f"time_{name}", f"event_{name}"]
        wide = wide.join(rows[[*RISKS, "time", "event"]].set_axis(names, axis=1))
    a, b = (
        audit(each, per="breast") for each in (wide, pd.concat([left, right], ignore_index=True))
    )
    assert (a.record["audited"], a.record["women"]) == (800, 400)
    assert same(figures(a, column="upper"), figures(b, column="upper"), rel=1e-3)
    assert same(figures(a), figures(b))
    with pytest.raises(MammokitError, match="needs event for each breast"):
        audit(wide.drop(columns=["event_left", "event_right"]).assign(event=1), per="breast")


def test_a_unit_has_the_highest_risk_and_any_cancer_of_its_rows(audit):
    table = exams()
    other = table.assign(**table[RISKS] / 2, event=0)
    merged = audit(pd.concat([other, table], ignore_index=True), unit="exam_id")
    assert same(figures(merged), figures(audit(table)))


def test_numbers_at_risk_are_the_exams_followed_that_long(audit):
    table = exams().assign(time=lambda rows: rows["time"].round(1))
    result = audit(table, threshold=0.2)
    curves = result.tables["kaplan-meier"].set_index(["group", "time"])
    flagged = table["risk_2"] >= 0.2
    for name, rows in {"under 20.0%": table[~flagged], "20.0% or more": table[flagged]}.items():
        for year in range(3):
            assert curves["at_risk"][name, year] == (at_risk := (rows["time"] >= year).sum())
            assert f"<small>{at_risk}</small>" in result.page
    risk = curves["risk"]["20.0% or more", 2]
    assert figures(result)["net_benefit", 2] == approx(flagged.mean() * (risk - (1 - risk) / 4))
    start = audit(table).tables["kaplan-meier"].query("time == 0").set_index("group")["at_risk"]
    sizes = {"lowest quarter": 100, "middle half": 200, "next 15%": 60, "highest tenth": 40}
    assert start.to_dict() == sizes


def test_the_result_is_the_same_for_any_number_of_workers(audit):
    one, three = (audit(exams(100), by="room", resamples=2100, workers=n) for n in (1, 3))
    assert one.page == three.page
    for name, table in one.tables.items():
        pd.testing.assert_frame_equal(table, three.tables[name], check_exact=True)


def first(table, rows, **values):
    return table.assign(**{k: table[k].mask(table.index < rows, v) for k, v in values.items()})


TABLE = exams(120)
EARLY = TABLE.assign(time=TABLE["time"] / 7)
CERTAIN = TABLE.assign(**dict.fromkeys(RISKS, TABLE["event"]))
IN_ORDER = TABLE.assign(**dict.fromkeys(RISKS, np.exp(-TABLE["time"] - 0.1)))
ONE_CASE = first(TABLE.assign(event=0), 1, event=1, time=0.7)
AWKWARD = {
    "no events": (TABLE.assign(event=0), "auc", "no cancers by year 2"),
    "only events": (EARLY.assign(event=1), "auc", "no woman is followed to year 2"),
    "no year of follow-up": (EARLY, "oe_ratio", "no woman is followed to year 2"),
    "no follow-up": (TABLE.assign(time=0), "brier", "no woman is followed to year 2"),
    "one control": (first(EARLY, 1, time=3, event=0), "brier", "too few women"),
    "one row": (ONE_CASE[:1], "c_harrell", "not defined"),
    "one woman": (TABLE.assign(patient_id="a"), "auc", "too few women"),
    "one case": (ONE_CASE, "auc", "too few women"),
    "risks of 0": (TABLE.assign(risk_1=0, risk_2=0), "oe_ratio", "every predicted risk is 0"),
    "risks of 1": (TABLE.assign(risk_1=1, risk_2=1), "ici", "exactly 1"),
    "certainty": (CERTAIN, "calibration_slope", "exactly 1"),
    "a cancer at 0": (first(TABLE, 1, risk_2=0, time=1, event=1), "calibration_slope", "0 before"),
    "a perfect order": (IN_ORDER, "calibration_slope", "part the cancers perfectly"),
    "few flagged": (first(TABLE.assign(risk_2=0.1), 3, risk_2=0.5), "net_benefit", "too few women"),
}


@pytest.mark.parametrize(("table", "metric", "reason"), AWKWARD.values(), ids=AWKWARD)
def test_a_figure_that_cannot_be_had_has_a_reason(audit, table, metric, reason):
    table = first(table, 1, room="alone").assign(weight=1 + np.arange(len(table)) % 7 / 3)
    result = audit(table, by="room", threshold=0.3, weight="weight")
    assert reason in figures(result, column="note")[metric, 2]


def test_a_risk_of_zero_without_cancer_does_not_move_the_slope(audit):
    table = first(exams(), 5, risk_1=0, risk_2=0, event=0)
    a, b = (figures(audit(each))["calibration_slope", 2] for each in (table, table[5:]))
    assert a == approx(b, abs=1e-5)


def test_values_that_are_no_probabilities_are_only_ranked(audit):
    table = exams()
    result = audit(table.assign(**np.log(table[RISKS])), threshold=-1.5)
    assert same(figures(result).dropna(), figures(audit(table)).loc[sorted(RANKING)])
    assert "not probabilities" in figures(result, column="note")["brier", 2]
    assert "only their order is judged" in said(result)
    assert set(result.tables["kaplan-meier"]["group"]) == {"under −1.5", "−1.5 or more"}


@pytest.mark.parametrize(
    ("changes", "remark"),
    [
        ({"risk_1": 1 - TABLE["risk_1"], "risk_2": 1 - TABLE["risk_2"]}, "worse than chance"),
        ({"risk_2": TABLE["risk_1"] / 2}, "In 120 rows risk_ falls"),
        ({"risk_0": 0.01}, "risk_0 was not read"),
        ({"time": TABLE["time"].clip(upper=3) * 12}, "If it is in months"),
        ({"time": np.floor(TABLE["time"])}, "whole years"),
    ],
)
def test_what_looks_like_a_mistake_is_remarked_on(audit, changes, remark):
    assert remark in said(audit(TABLE.assign(**changes)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"time": TABLE["time"] * 365}, "in years, not days"),
        ({"time": TABLE["time"].clip(upper=5) * 12}, "in years, not days or months"),
        ({"event": 2}, "event"),
        ({"risk_2": "inf"}, "finite"),
        ({"risk_2": "high"}, "Write a number"),
        ({"risk_1": np.nan}, "No row .* not scored"),
        ({"time": np.nan}, "follow-up"),
    ],
)
def test_what_cannot_be_audited_is_refused(audit, changes, message):
    with pytest.raises(MammokitError, match=message):
        audit(TABLE.assign(**changes))


def test_blanks_are_left_out_and_counted(audit):
    table = exams().astype({"event": float})
    for row, column in enumerate(["time", "event", "risk_1", "risk_2"]):
        table.loc[row, column] = np.nan
    table.loc[4, "time"], table.loc[5:99, "room"] = -0.1, None
    result = audit(table, by="room")
    assert result.record["left_out"] == {
        "follow-up ends before the exam": 1,
        "no time to cancer": 2,
        "not scored by the model": 2,
    }
    assert same(figures(result), figures(audit(table[5:])))
    assert figures(result, "(blank)", column="n")["auc", 2] == 95
