from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.utils import concordance_index
from pytest import approx
from statsmodels.duration.hazard_regression import PHReg

from mammokit.stats import concordance, cox, risk_calibration
from mammokit.stats.bootstrap import Design, Draw, draw_counts
from mammokit.stats.survival import FollowUp, kaplan_meier
from mammokit.stats.yearly import Year

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:::lifelines")
seeds, horizons = st.integers(0, 10_000), st.integers(1, 3)
few, some = settings(max_examples=4), settings(max_examples=20)


@dataclass
class Rows:
    """With every definition written out the slow way."""

    time: np.ndarray
    event: np.ndarray
    risks: np.ndarray
    weights: np.ndarray

    def __getitem__(self, rows):
        return Rows(self.time[rows], self.event[rows], self.risks[rows], self.weights[rows])

    def survival(self, until):
        chance = 1.0
        for t in np.unique(self.time[self.event & (self.time <= until)]):
            lost = self.weights[self.event & (self.time == t)].sum()
            chance *= 1 - lost / self.weights[self.time >= t].sum()
        return chance

    def followed(self, before):
        chance = 1.0
        for t in np.unique(self.time[~self.event & (self.time < before)]):
            lost = self.weights[~self.event & (self.time == t)].sum()
            chance *= 1 - lost / (lost + self.weights[self.time > t].sum())
        return chance

    def pairs(self, weight, column):
        wins = total = 0.0
        for i, j in product(np.flatnonzero(self.event), range(len(self.time))):
            if each := weight(i, j) * self.weights[i] * self.weights[j]:
                own, other = self.risks[[i, j], column(j)]
                wins, total = wins + each * ((own > other) + (own == other) / 2), total + each
        return wins / total if total else np.nan

    def outlasts(self, i, j):
        return self.time[j] > self.time[i] or (self.time[j] == self.time[i] and not self.event[j])


def cohort(seed, rows=40, steps=None):
    """Times tie with each other and with the horizons, unless there are many `steps` a year."""
    random = np.random.default_rng(seed)
    steps = steps or random.choice([1, 2, 12])
    level = random.integers(1, 6, (rows, 1))
    risks = np.cumsum(level + random.integers(2, size=(rows, 3)), axis=1) / 25
    onset, end = random.exponential(12 / level[:, 0]), random.uniform(0, 8, rows)
    time = np.floor(np.minimum(onset, end) * steps) / steps
    weights = random.uniform(0.5, 2, rows)
    design = Design(random.integers(rows // 2, size=rows), weights, rows // 2)
    return Rows(time, onset < end, risks, weights), design


def follow(rows, design):
    return FollowUp(rows.time, rows.event, design, [1, 2, 3])


def agree(measure, slowly, rows, design, seed):
    """On the data, and on a resample's rows, each repeated as often as its woman was drawn."""
    counts = draw_counts(np.random.default_rng(seed), design.population, 2).astype(float)
    counts[:, 0] = 1
    copies = counts[design.women].astype(int).T
    with np.errstate(invalid="ignore", divide="ignore"):
        expected = [slowly(rows[np.arange(len(each)).repeat(each)]) for each in copies]
        return measure.compute(Draw(counts)) == approx(expected, nan_ok=True)


@given(seeds)
@few
def test_kaplan_meier_is_lifelines(seed):
    rows, _ = cohort(seed)
    rows.weights = np.ceil(4 * rows.weights) / 4  # Else its last risk set may round below zero.
    times = np.linspace(0, rows.time.max(), 9)
    theirs = KaplanMeierFitter().fit(rows.time, rows.event, weights=rows.weights).predict(times)
    ours = kaplan_meier(rows.time, rows.event, rows.weights, times.tolist())
    assert ours == approx(1 - theirs.to_numpy())
    assert ours == approx([1 - rows.survival(t) for t in times])


def test_the_risk_is_unknown_after_the_last_woman_leaves_unless_she_has_cancer():
    time, weights = np.array([1.0, 2.0]), np.ones(2)
    risks = [kaplan_meier(time, np.array([True, last]), weights, [2, 3]) for last in (False, True)]
    np.testing.assert_equal(risks, [[0.5, np.nan], [1, 1]])


@given(seeds, horizons)
@some
def test_yearly_aucs_are_shares_of_pairs(seed, horizon):
    def weighted(r):
        is_case = r.event & (r.time <= horizon)
        own = is_case / np.array([r.followed(t) for t in r.time])
        is_control = ~is_case & (r.time >= horizon)
        return r.pairs(lambda i, j: own[i] * is_control[j], lambda _: horizon - 1)

    def mirais(r):
        index, is_case = mirais_labels(r)
        positive = is_case & (index < horizon)
        negative = ~positive & (index >= horizon - 1)
        return r.pairs(lambda i, j: positive[i] and negative[j], lambda _: horizon - 1)

    rows, design = cohort(seed)
    year = Year(follow(rows, design), rows.risks[:, horizon - 1], horizon)
    assert agree(year.auc(), weighted, rows, design, seed)
    assert agree(year.mirai_auc(), mirais, rows, design, seed)


def mirais_labels(rows, years=3):
    whole = rows.time.astype(int)
    is_case = rows.event & (whole < years)
    return np.where(is_case, whole, np.minimum(whole, years) - 1), is_case


@given(seeds, horizons)
@some
def test_calibration_and_net_benefit_follow_their_definitions(seed, horizon):
    def brier(r, risk=None):
        risk = r.risks[:, horizon - 1] if risk is None else risk
        is_case = r.event & (r.time <= horizon)
        known = is_case | (r.time >= horizon)
        chance = np.array([r.followed(min(t, horizon)) for t in r.time])
        errors = np.average(known * (is_case - risk) ** 2 / chance, weights=r.weights)
        return errors if r.followed(horizon) else np.nan

    def ipa(r):
        return 1 - brier(r) / brier(r, 1 - r.survival(horizon))

    def ratio(r):
        return (1 - r.survival(horizon)) / np.average(r.risks[:, horizon - 1], weights=r.weights)

    def net_benefit(r):
        flagged = r[r.risks[:, horizon - 1] >= 0.12]
        spared = flagged.survival(horizon)
        return flagged.weights.sum() / r.weights.sum() * (1 - spared - spared * 0.12 / 0.88)

    rows, design = cohort(seed, rows=60)
    year = Year(follow(rows, design), rows.risks[:, horizon - 1], horizon)
    assert agree(year.brier, brier, rows, design, seed)
    assert agree(year.ipa(), ipa, rows, design, seed)
    assert agree(year.observed_over_expected(), ratio, rows, design, seed)
    assert agree(year.net_benefit(0.12), net_benefit, rows, design, seed)


@given(seeds, horizons)
@some
def test_harrells_c_is_lifelines(seed, horizon):
    def theirs(r):
        is_case = r.event & (r.time <= horizon)
        return concordance_index(r.time, -r.risks[:, 2], is_case) if is_case.any() else np.nan

    rows, design = cohort(seed, rows=80)
    design = design.weighted(1 / design.weights)
    harrell, _ = concordance.harrell_and_uno(follow(rows, design), rows.risks[:, 2], horizon)
    assert agree(harrell, theirs, rows, design, seed)


@given(seeds, horizons)
@some
def test_harrells_and_unos_c_are_shares_of_weighted_pairs(seed, horizon):
    def slowly(power):
        def index(r):
            own = (r.time <= horizon) / np.array([r.followed(t) for t in r.time]) ** power
            return r.pairs(lambda i, j: own[i] * r.outlasts(i, j), lambda _: 2)

        return index

    rows, design = cohort(seed)
    harrell, uno = concordance.harrell_and_uno(follow(rows, design), rows.risks[:, 2], horizon)
    assert agree(harrell, slowly(0), rows, design, seed)
    assert agree(uno, slowly(2), rows, design, seed)


@given(seeds)
@some
def test_mirais_c_is_a_share_of_pairs_scored_in_the_later_year(seed):
    def slowly(r):
        index, is_case = mirais_labels(r)
        r = Rows(index, is_case, r.risks, r.weights)[index >= 0]
        weight = np.array([r.survival(year) for year in range(3)]) ** -2.0
        return r.pairs(lambda i, j: r.outlasts(i, j) * weight[r.time[j]], lambda j: r.time[j])

    rows, design = cohort(seed)
    assert agree(concordance.mirai(follow(rows, design), rows.risks), slowly, rows, design, seed)


def mirais_c(index, event, first):
    event = np.array(event, bool)
    time = np.array(index) + np.where(event, 0.5, 1.0)
    follow_up = FollowUp(time, event, Design.independent(len(time)), [5])
    risks = np.add.outer(first, 0.04 * np.arange(5))
    return concordance.mirai(follow_up, risks).value(len(time))


def test_mirais_c_is_the_authors():
    first = [0.30, 0.10, 0.20, 0.16, 0.05, 0.13, 0.18]
    found = mirais_c([0, 1, 1, 2, 3, 4, 4], [1, 1, 0, 1, 0, 0, 0], first)
    assert found == approx(0.6403940887, abs=1e-10)


def test_mirais_c_is_not_defined_when_its_weights_are_infinite():
    assert np.isnan(mirais_c([0, 1, 1, 2], [1, 0, 0, 1], [0.3, 0.1, 0.1, 0.4]))


def regression(seed, steps):
    rows, design = cohort(seed, rows=80, steps=steps)
    x = np.c_[np.log(rows.risks[:, 2]), np.random.default_rng(seed).normal(size=80)]
    frame = pd.DataFrame(x, columns=["a", "b"]).assign(
        time=rows.time, event=rows.event, weight=rows.weights, woman=design.women
    )
    return rows, x, design, frame


@given(seeds)
@few
def test_cox_with_ties_and_weights_is_lifelines(seed):
    rows, x, design, frame = regression(seed, steps=2)
    ours = cox.fit(rows.time, rows.event, x, design)
    theirs = CoxPHFitter().fit(frame.drop(columns="woman"), "time", "event", weights_col="weight")
    assert ours.parameters[:2] == approx(theirs.params_.to_numpy(), abs=1e-3)
    assert ours.covariance == approx(theirs.variance_matrix_.to_numpy(), abs=1e-4)


@given(seeds)
@few
def test_clustered_errors_are_lifelines(seed):
    rows, x, design, frame = regression(seed, steps=10**9)  # Its errors ignore ties.
    ours = cox.fit(rows.time, rows.event, x, design)
    options = {"weights_col": "weight", "cluster_col": "woman", "robust": True}
    theirs = CoxPHFitter().fit(frame, "time", "event", **options)
    assert np.diag(ours.robust)[:2] ** 0.5 == approx(theirs.standard_errors_.to_numpy(), rel=2e-3)


@given(seeds)
@few
def test_cox_with_ties_is_statsmodels(seed):
    rows, x, *_ = regression(seed, steps=2)
    ours = cox.fit(rows.time, rows.event, x, Design.independent(len(x)))
    theirs = PHReg(rows.time, x, rows.event, ties="efron").fit()
    assert ours.parameters[:2] == approx(theirs.params, abs=1e-6)
    assert ours.covariance == approx(theirs.cov_params(), abs=1e-6)


@given(seeds)
@few
def test_clustered_errors_with_ties_are_how_far_each_woman_moves_the_fit(seed):
    rows, x, design, _ = regression(seed, steps=1)
    whole, moves = cox.fit(rows.time, rows.event, x, design), []
    for woman in range(design.population):
        heavier = design.weighted(1 + 1e-3 * (design.women == woman))
        fit = cox.fit(rows.time, rows.event, x, heavier)
        recentred = np.r_[0, 0, fit.parameters[:2] @ (whole.centre - fit.centre)]
        moves.append((fit.parameters + recentred - whole.parameters) / 1e-3)
    assert whole.robust == approx(np.transpose(moves) @ moves, rel=3e-3, abs=5e-5)


@pytest.mark.parametrize("weight", [1e-12, 1, 1e9])
def test_the_scale_of_the_weights_does_not_decide_whether_there_is_a_fit(weight):
    rows, x, design, _ = regression(0, steps=10**9)
    scaled = design.weighted(np.full(len(x), weight))
    plain, found = (cox.fit(rows.time, rows.event, x, each) for each in (design, scaled))
    assert (found.parameters, found.robust) == (approx(plain.parameters), approx(plain.robust))
    for hopeless in (np.ones(len(x)), -rows.time, rows.time < 1):
        assert cox.fit(rows.time, rows.event, 1.0 * hopeless[:, None], scaled) is None


def test_right_risks_have_a_slope_of_one_and_extreme_ones_less():
    random = np.random.default_rng(1)
    hazard = 0.05 * np.exp(random.normal(size=20_000) * 0.7)
    onset, end = random.exponential(1 / hazard), random.uniform(0, 6, len(hazard))
    follow_up = FollowUp(np.minimum(onset, end), onset < end, Design.independent(len(end)), [3])
    right, extreme = -np.expm1(-3 * hazard), -np.expm1(-60 * hazard**2)
    for risk, slope, ici in [(right, 1, 0), (extreme, 0.5, abs(right - extreme).mean())]:
        low, high = risk_calibration.slope(follow_up, risk, 3).interval
        assert low < slope < high < low + 0.15
        low, high = risk_calibration.smooth(follow_up, risk, 3).ici().interval
        assert low <= ici < high < low + 0.03
