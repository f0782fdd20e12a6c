"""The simulator's truth against what happens in it, and against what the pipeline finds."""

from functools import cache
from zlib import crc32

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from scipy import stats
from sklearn.metrics import roc_auc_score

from mammokit import api
from mammokit.phantom import scenarios
from mammokit.phantom.draws import Draws
from mammokit.phantom.images import list_images
from mammokit.phantom.programme import run_programme
from mammokit.phantom.truth import truth_table
from mammokit.phantom.vendor import vendor_table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::FutureWarning")
SCENARIOS = ["screening", "lesion", "asymmetry", "change", "mixed", "no-signal"]
YEARS = [1, 2, 3, 4, 5]
DETECTED, INTERVAL = "screen_detected_cancer", "interval_cancer"
# For 400 women: a checksum of outcomes, dates and readings, the truth's sum, and the scores' sum.
FROZEN = {
    "screening": [2130890917, 9168.336, 198.164],
    "lesion": [2259977381, 10900.488, 227.347],
    "asymmetry": [4171456613, 10030.428, 220.053],
    "change": [1481983914, 10969.367, 229.523],
    "mixed": [2465109401, 11080.899, 232.96],
    "no-signal": [199653365, 10796.339, 227.708],
}


def programme_of(scenario, women, seed=0):
    return run_programme(scenarios.SCENARIOS[scenario], Draws(seed, np.arange(women)), 8)


@cache
def large(scenario):
    """The programme and its truth, unwritten: CSV takes ten times as long as simulating."""
    programme = programme_of(scenario, 30_000 if scenario == "screening" else 12_000, seed=1)
    truth = truth_table(programme).assign(visit=programme.screens["visit"])
    return programme, truth.assign(cancer=truth["outcome"].isin([DETECTED, INTERVAL]))


@pytest.fixture(scope="module", autouse=True)
def _let_go():
    yield
    large.cache_clear()


def labelled(folder, cohort):
    truth = pd.read_csv(folder / "truth.csv")
    return truth.merge(api.label(cohort), "left", "exam_id", suffixes=("", "_found"))


def simulated(folder, **options):
    api.simulate(folder / "phantom", images=False, **options)
    api.import_dataset("embed", folder / "phantom", out=folder / "cohort")
    return labelled(folder / "phantom", folder / "cohort")


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    return folder, simulated(folder, women=4000, scenario="mixed")


def assert_label_finds_the_truth(screens):
    for name in ("patient_id", "outcome", "event"):
        assert screens[f"{name}_found"].tolist() == screens[name].tolist()
    found = screens["time_years_found"].to_numpy(float)
    np.testing.assert_allclose(found, screens["time_years"], rtol=0, atol=1e-12)
    kept = screens[screens["outcome"] != "excluded"]
    for side, name in (("L", "left"), ("R", "right")):
        event = (screens["event"] == 1) & (screens["cancer_side"] == side)
        assert screens[f"event_{name}"].tolist() == event.tolist()
        cancer = kept["outcome"].isin([DETECTED, INTERVAL]) & (kept["cancer_side"] == side)
        assert kept[f"cancer_{name}"].tolist() == cancer.tolist()


def assert_calibrated(happened, chances, strata, women):
    """Within four standard errors in each stratum, a woman's screens counting together."""
    excess = (happened - chances).groupby([strata, women], observed=True).sum()
    variance = (excess**2).groupby(level=0, observed=True).sum()
    binomial = (chances * (1 - chances)).groupby(strata, observed=True).sum()
    z = excess.groupby(level=0, observed=True).sum() / np.maximum(variance, binomial) ** 0.5
    assert z.abs().max() < 4, z


def bands(values):
    """Eight of equal width on the log scale, so that rare high risks have their own."""
    return pd.cut(np.log(values), 8, labels=False)


def assert_unrelated(first, second):
    assert stats.chi2_contingency(pd.crosstab(first, second)).pvalue > 0.001


def test_label_finds_every_kind_of_outcome(mixed):
    assert mixed[1]["outcome"].nunique() == 6
    assert_label_finds_the_truth(mixed[1])


@pytest.mark.parametrize(
    "options",
    [
        {"scenario": "screening", "women": 600, "seed": 9_999_999},
        {"scenario": "change", "women": 300, "visits": 1},
        {"scenario": "no-signal", "women": 200, "visits": 3, "site": "south"},
    ],
    ids=lambda options: options["scenario"],
)
def test_label_finds_the_truth(tmp_path, options):
    screens = simulated(tmp_path, **options)
    assert_label_finds_the_truth(screens)
    visits = screens.groupby("patient_id").size()
    assert (len(visits), visits.max()) == (options["women"], options.get("visits", 8))
    sites = set(pd.read_csv(tmp_path / "phantom/manifest.csv")["site"])
    assert "site" not in options or sites == {options["site"]}


def test_a_registry_sees_the_cancers_of_women_who_left(tmp_path):
    api.simulate(tmp_path / "phantom", women=300, scenario="mixed", exports=True)
    api.import_dataset("tables", tmp_path / "phantom/mapping.yaml", out=tmp_path / "cohort")
    screens = labelled(tmp_path / "phantom", tmp_path / "cohort")
    known = screens[screens["outcome"] != "excluded"]
    assert known["outcome_found"].tolist() == known["outcome"].tolist()
    soon = screens[(screens["event_found"] == 1) & (screens["time_years_found"] <= 5)]
    assert (soon["event"] == 0).any()
    np.testing.assert_allclose(soon["time_years_found"].to_numpy(float), soon["years_to_cancer"])
    missed = screens.drop(soon.index).dropna(subset="years_to_cancer")
    assert (missed["time_years_found"] < missed["years_to_cancer"]).all()


def test_kaplan_meier_from_label_is_the_true_risk(mixed):
    screens = mixed[1]
    curve = KaplanMeierFitter().fit(
        screens["time_years_found"].to_numpy(float), screens["event_found"].to_numpy(int)
    )
    risks = (1 - curve.predict(YEARS)).tolist()
    assert risks == pytest.approx([(screens["years_to_cancer"] <= n).mean() for n in YEARS], 0.05)
    assert risks == pytest.approx([screens[f"oracle_{n}"].mean() for n in YEARS], 0.05)


def test_audit_finds_the_planted_gaps_and_no_others(mixed):
    folder = mixed[0]
    options = {"score": "Score", "unit": "Accession", "threshold": 0.1, "resamples": 100}
    by = ["density", "age", "race", "ethnicity", "site"]
    vendor, cohort = folder / "phantom/vendor.csv", folder / "cohort"
    result = api.audit(vendor, cohort=cohort, by=by, out=folder / "audit", **options)
    gaps = result.comparisons.set_index(["factor", "a", "metric"]).sort_index()
    assert gaps.loc[("density", "D", "sensitivity"), "upper"] < 0
    assert gaps.loc[("cancer_type", "in_situ", "sensitivity"), "upper"] < 0
    assert gaps.loc[("age", "75+", "specificity"), "upper"] < 0
    unplanted = gaps.loc[["race", "ethnicity", "site"], "p_adjusted"].dropna()
    assert len(unplanted) >= 10 and unplanted.min() > 0.05


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_oracles_are_calibrated_and_rise_with_the_year(scenario):
    programme, truth = large(scenario)
    women = programme.screens["row"]
    for oracle in ("oracle", "oracle_current"):
        risks = truth[[f"{oracle}_{year}" for year in YEARS]]
        assert (np.diff(risks, prepend=0, append=1) >= 0).all()
        for year, name in zip(YEARS, risks, strict=True):
            happened = truth["years_to_cancer"] <= year
            assert_calibrated(happened, risks[name], bands(risks[name]), women)
        # Nor does the number of her visit, which a header shows, add anything.
        assert_calibrated(happened, risks[name], truth["visit"], women)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_oracles_rank_as_well_as_they_should(scenario):
    truth = large(scenario)[1]
    full, current = (
        roc_auc_score(truth["years_to_cancer"].notna(), truth[name])
        for name in ("oracle_5", "oracle_current_5")
    )
    assert full == 0.5 if scenario == "no-signal" else 0.75 < full < 0.9
    assert (current == 0.5) == (scenario in ("change", "no-signal"))
    priors_help = scenario in ("screening", "change", "mixed")
    assert full > current + 0.02 if priors_help else full == current
    without = truth[truth["visit"] == 0] if priors_help else truth
    assert all(without[f"oracle_{n}"].equals(without[f"oracle_current_{n}"]) for n in YEARS)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_cancers_come_at_the_stated_hazards(scenario):
    programme, truth = large(scenario)
    women, hazard = programme.screens["row"], truth["hazard_left"] + truth["hazard_right"]
    assert_calibrated(truth["cancer"], -np.expm1(-hazard), bands(hazard), women)
    cases = truth[truth["cancer"]]
    left = (truth["hazard_left"] / hazard)[cases.index]
    assert_calibrated(cases["cancer_side"] == "L", left, left.round(1), women[cases.index])
    assert truth["cancer"].mean() == pytest.approx(0.006 if scenario == "screening" else 0.05, 0.1)


@pytest.mark.parametrize("scenario", SCENARIOS[1:])
def test_two_thousand_women_give_over_three_hundred_cases(scenario):
    women = large(scenario)[1].drop_duplicates("patient_id")
    assert (women["event"].to_numpy().reshape(-1, 2000).sum(axis=1) > 300).all()
    assert (women["years_to_cancer"].count() / len(women)) * 2000 > 300


@pytest.mark.parametrize(
    ("scenario", "signs"),
    [(name, {name}) for name in ("lesion", "asymmetry", "change")]
    + [(name, {"density", "lesion", "asymmetry", "change"}) for name in ("screening", "mixed")]
    + [("no-signal", set())],
)
def test_the_hazard_depends_on_the_named_signs_alone(scenario, signs):
    truth = large(scenario)[1]
    logs = [np.log(truth[f"dense_share_{side}"]) for side in ("left", "right")]
    values = pd.DataFrame(
        {
            "density": truth["dense_share"],
            "asymmetry": (logs[0] - logs[1]).abs() / (1 - truth["dense_share"] / 0.85),
            "lesion": truth["lesion_left"] + truth["lesion_right"],
            "change": truth["change_left"] + truth["change_right"],
        }
    )
    hazard = np.log(truth["hazard_left"] + truth["hazard_right"])
    effects = np.linalg.lstsq(values.assign(constant=1), hazard, rcond=None)[0][:-1] * values.std()
    assert set(effects.index[effects.abs() > 0.05]) == signs


def test_the_signs_of_no_signal_are_as_common_as_those_of_mixed():
    signs = ["lesion_left", "lesion_right", "change_left", "change_right", "dense_share_left"]
    harmless, harmful = (large(name)[1][signs].mean() for name in ("no-signal", "mixed"))
    assert harmless.tolist() == pytest.approx(harmful.tolist(), 0.1)


def test_a_patch_is_uniform_at_one_visit_whether_or_not_it_changes():
    programme, truth = large("change")
    patch = pd.Series(programme.of_screens(programme.disease.patches)[:, 0])
    for _, group in patch.groupby([truth["change_left"], truth["visit"]]):
        assert stats.kstest(group, "uniform").pvalue > 0.001
    step = patch.diff().abs()[truth["visit"] > 0].groupby(truth["change_left"])
    assert step.max()[0] == 0 and step.min()[1] >= 0.35


def test_missing_views_retakes_and_headers_give_no_outcome_away():
    programme, truth = large("mixed")
    images = list_images(programme, ["ffdm"])
    counts = images.assign(kept=~images["rejected"]).groupby("exam_id")[["kept", "rejected"]].sum()
    screens = programme.screens.join(counts, on="exam_id")
    assert screens["kept"].value_counts(normalize=True).to_dict() == pytest.approx(
        {4: 0.97, 3: 0.03}, abs=0.003
    )
    assert screens["rejected"].mean() == pytest.approx(0.04, abs=0.003)
    dates = screens["date"].dt
    for shown in ("kept", "rejected", "vendor", "site"):
        assert_unrelated(screens[shown], truth["outcome"])
    for shown in (dates.day_of_week, dates.month, screens["woman"] % 10):
        assert_unrelated(shown, truth["cancer"])
    odd = images[images["rejected"]].merge(truth[truth["cancer"]], on="exam_id")
    assert_unrelated(odd["side"], odd["cancer_side"])


def test_the_programme_is_as_documented():
    programme, truth = large("screening")
    screens = programme.screens
    first, well = screens[screens["visit"] == 0], screens[~truth["cancer"]]
    gaps = screens.groupby("row")["date"].diff().dropna().dt.days
    assert set(first["date"].dt.year) == {2012, 2013, 2014, 2015}
    assert screens["date"].max().year == 2023
    assert (round(first["age"].min()), round(first["age"].max())) == (40, 78)
    assert gaps.min() == 352 and gaps[gaps < 700].mean() == pytest.approx(390, abs=3)
    shares = {
        "miss a year": ((gaps > 700).mean(), 0.15),
        "leave": (well.loc[well["visit"] < 3, "is_last"].mean(), 0.18),
        "recalled": (well["recalled"].mean(), 1 / 11),
        "biopsied": (well.loc[well["recalled"], "biopsy"].notna().mean(), 0.18),
        "van": ((screens["vendor"] == "Phantom V").mean(), 0.15),
    }
    for letter, share in zip("ABCD", (0.10, 0.42, 0.38, 0.10), strict=True):
        shares[letter] = (first["density"] == letter).mean(), share
    for name, (found, stated) in shares.items():
        assert found == pytest.approx(stated, abs=0.008), name
    assert first["age"].corr(first["denseness"]) < -0.3


def test_cancers_are_as_documented():
    programme, truth = large("mixed")
    cases = truth[truth["cancer"]]
    days = (cases["time_years"] * 365.25).round().groupby(cases["outcome"])
    assert days.agg(["min", "max"]).loc[DETECTED].tolist() == [14, 42]
    assert 45 <= days.min()[INTERVAL] < 50 and 345 < days.max()[INTERVAL] <= 350
    assert (cases["outcome"] == DETECTED).mean() == pytest.approx(0.82, abs=0.02)
    assert programme.women["in_situ"].mean() == pytest.approx(0.28, abs=0.02)
    assert not truth["patient_id"].duplicated(keep="last")[cases.index].any()


def test_the_sites_readers_differ(mixed):
    exams = pd.read_csv(mixed[0] / "phantom/manifest.csv").drop_duplicates("patient_id")
    called = pd.crosstab(exams["site"], exams["density"], normalize="index")
    assert called.loc["north"].tolist() == pytest.approx([0.10, 0.42, 0.38, 0.10], abs=0.025)
    assert called.loc["south", ["A", "D"]].tolist() == pytest.approx([0.24, 0.17], abs=0.025)


def test_a_woman_is_the_same_in_any_cohort(mixed, tmp_path):
    api.simulate(tmp_path, women=20, scenario="mixed", site="south", images=False)
    for name in ("truth.csv", "vendor.csv", "manifest.csv", "tables/EMBED_OpenData_clinical.csv"):
        few, many = ((folder / name).read_text() for folder in (tmp_path, mixed[0] / "phantom"))
        assert set(few.splitlines()) < set(many.splitlines()), name


def test_the_scenarios_are_frozen():
    """Published figures rest on these. A different world needs a new name."""
    found = {}
    for name in SCENARIOS:
        programme = programme_of(name, 400)
        truth, screens = truth_table(programme), programme.screens
        history = [*truth["outcome"], *screens["date"].dt.strftime("%F"), *screens["reading"]]
        found[name] = [
            crc32(" ".join(history).encode()),
            truth.select_dtypes("number").sum().sum(),
            vendor_table(programme)["Score"].sum(),
        ]
    assert found == {name: pytest.approx(values, abs=0.002) for name, values in FROZEN.items()}
    assert list(scenarios.SCENARIOS)[:6] == SCENARIOS  # Their order is in the UIDs.
