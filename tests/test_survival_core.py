"""Targets, heads, recalibration, weights and samplers, against answers worked another way."""

from math import exp, log

import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import KaplanMeierFitter

from mammokit.core.errors import MammokitError
from mammokit.models.survival.heads import HEADS, as_risk
from mammokit.models.survival.recalibration import Curve, fit_hazards
from mammokit.models.survival.targets import Observed, observe, yearly
from mammokit.models.task import Answered
from mammokit.models.tasks.risk import ONE_BREAST, Settings
from mammokit.training.sampling import draw_epoch

YEARS = np.arange(1, 6)
RISKS = [f"risk_{year}" for year in YEARS]
HAZARDS = np.array([0.03, 0.008, 0.015, 0.01, 0.02])


def targets(time, event, weight=1.0):
    time = np.asarray(time, float)
    return observe(time, np.asarray(event, bool), np.ones(len(time)) * weight)


def observed(*columns):
    return Observed.of(targets(*columns))


@pytest.mark.parametrize(
    ("time", "event", "had", "known", "survived"),
    [
        (0.0, 1, "11111", "11111", [0, 0, 0, 0, 0]),
        (1.0, 1, "11111", "11111", [0, 0, 0, 0, 0]),
        (366 / 365.25, 1, "01111", "11111", [1, 0, 0, 0, 0]),
        (5.0, 1, "00001", "11111", [1, 1, 1, 1, 0]),
        (1827 / 365.25, 1, "00000", "11111", [1, 1, 1, 1, 1]),
        (0.25, 0, "00000", "00000", [0.25, 0, 0, 0, 0]),
        (1.0, 0, "00000", "10000", [1, 0, 0, 0, 0]),
        (2.5, 0, "00000", "11000", [1, 1, 0.5, 0, 0]),
        (1826 / 365.25, 0, "00000", "11110", [1, 1, 1, 1, 365 / 365.25]),
        (5.0, 0, "00000", "11111", [1, 1, 1, 1, 1]),
        (9.0, 0, "00000", "11111", [1, 1, 1, 1, 1]),
    ],
)
def test_yearly_targets_at_the_boundaries(time, event, had, known, survived):
    truth = yearly(observed([time, 8], [event, 0]))
    assert truth.had[0].tolist() == list(map(int, had))
    assert truth.known[0].tolist() == list(map(int, known))
    assert truth.diagnosed[0].tolist() == [year == had.find("1") for year in range(5)]
    assert truth.survived[0].tolist() == pytest.approx(survived, abs=1e-5)


def test_a_part_of_a_year_counts_by_the_share_of_its_cancers_that_have_come():
    # In year 2 Kaplan-Meier risk is 1/5 at 1.2, and 1 − (4/5)(2/3) = 7/15 at 1.9.
    truth = yearly(observed([1.1, 1.2, 1.5, 1.9, 6, 6], [0, 1, 0, 1, 0, 0]))
    assert truth.survived[:, 1].tolist() == pytest.approx([0, 0, 3 / 7, 0, 1, 1], abs=1e-6)


def sigmoid(x):
    return 1 / (1 + exp(-x))


def entropy(risk, had):
    return -log(risk if had else 1 - risk)


def plain_risks(head, outputs):
    if head == "additive":
        return [sigmoid(outputs[0] + sum(max(x, 0) for x in outputs[1 : k + 1])) for k in YEARS]
    if head == "softplus":
        return [1 - exp(-sum(log(1 + exp(x)) for x in outputs[:k])) for k in YEARS]
    return [1 - np.prod([1 - sigmoid(x) for x in outputs[:k]]) for k in YEARS]


def plain_loss(head, logits, exams):
    """`exams` holds each one's labels for its known years."""
    if head != "softplus":
        exams = [had[: had.index(1) + 1] if 1 in had else had for had in exams]
    terms = []
    for outputs, had in zip(logits, exams, strict=True):
        chances = map(sigmoid, outputs) if head == "discrete" else plain_risks(head, outputs)
        terms.append(list(map(entropy, chances, had)))
    if head == "softplus":
        return np.mean([np.mean(each) for each in terms])
    return sum(map(sum, terms)) / (sum(map(len, terms)) if head == "additive" else len(terms))


@pytest.mark.parametrize("head", ["additive", "softplus", "discrete"])
def test_each_head_follows_its_formula(head):
    truth = yearly(observed([0, 2.5, 2, 7, 6, 4.2], [1, 1, 0, 0, 1, 1]))
    exams = [[1] * 5, [0, 0, 1, 1, 1], [0, 0], [0] * 5, [0] * 5, [0, 0, 0, 0, 1]]
    logits = torch.tensor(np.random.default_rng(0).normal(-0.5, 1.5, (6, HEADS[head].outputs)))
    risks = as_risk(HEADS[head].cumulative(logits))
    np.testing.assert_allclose(risks, [plain_risks(head, row) for row in logits.tolist()])
    loss = HEADS[head].loss(logits.float(), truth)
    assert loss.item() == pytest.approx(plain_loss(head, logits.tolist(), exams), rel=1e-5)


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("logit", [-1e4, -90, -30, 30, 1e4])
def test_extreme_logits_give_finite_losses_and_gradients(head, logit):
    logits = torch.full((4, HEADS[head].outputs), float(logit), requires_grad=True)
    loss = HEADS[head].loss(logits, yearly(observed([0, 2.5, 0.5, 7], [1, 1, 0, 0])))
    loss.backward()
    assert loss.isfinite() and logits.grad.isfinite().all()


@pytest.mark.parametrize("head", HEADS)
def test_a_batch_with_no_known_year_has_a_finite_loss(head):
    truth = yearly(observed([0.2, 0.7], [0, 0]))
    assert HEADS[head].loss(torch.zeros(2, HEADS[head].outputs), truth).isfinite()


def population(women, censoring, timing="even", hazards=HAZARDS, seed=0):
    """Each woman's true cumulative hazards, and what is seen of her."""
    random = np.random.default_rng(seed)
    cumulative = np.exp(random.normal(-0.3, 0.8, (women, 1))) * hazards.cumsum()
    year = (cumulative < random.exponential(size=(women, 1))).sum(axis=1)
    part = random.uniform(*{"even": (0, 1), "early": (0, 0.1), "late": (0.9, 1)}[timing], women)
    diagnosis = np.where(year < 5, year + part, np.inf)
    end = {
        "none": np.full(women, 6.0),
        "heavy": random.uniform(0, 6, women),
        "mid-year": random.integers(0, 6, women) + 0.5,
    }[censoring]
    return cumulative, np.minimum(diagnosis, end), diagnosis <= end


def recalibrated(given, *follow_up):
    given = torch.tensor(given)
    return as_risk(fit_hazards(given, observed(*follow_up)).apply(given)).numpy()


def kaplan_meier(time, event):
    return 1 - KaplanMeierFitter().fit(time, event).predict(YEARS).to_numpy()


@pytest.mark.parametrize(
    ("censoring", "timing"),
    [("none", "even"), ("heavy", "even"), ("mid-year", "early"), ("mid-year", "late")],
)
def test_recalibration_recovers_true_risks_from_inflated_ones(censoring, timing):
    true, time, event = population(30_000, censoring, timing)
    risks, true_risks = recalibrated(9 * true**0.5, time, event), 1 - np.exp(-true)
    np.testing.assert_allclose(risks.mean(axis=0), kaplan_meier(time, event), rtol=0.02)
    for third in np.array_split(np.argsort(true[:, 0]), 3):
        assert true_risks[third, 4].mean() / risks[third, 4].mean() == pytest.approx(1, abs=0.12)
    np.testing.assert_allclose(true_risks.mean(axis=0) / risks.mean(axis=0), 1, atol=0.08)


def test_masked_cross_entropy_overstates_where_the_likelihood_does_not():
    true, time, event = population(30_000, "heavy")
    truth, true_risk = yearly(observed(time, event)), 1 - np.exp(-true[:, 4]).mean()
    # The constant that minimises masked cross-entropy is the mean of the known labels.
    assert truth.had[:, 4].sum() / truth.known[:, 4].sum() > 2 * true_risk
    risks = recalibrated(np.ones_like(true), time, event)
    assert np.ptp(risks, axis=0).max() < 1e-9
    np.testing.assert_allclose(risks[0], kaplan_meier(time, event), rtol=0.02)
    assert risks[0, 4] == pytest.approx(true_risk, rel=0.08)


def test_weights_undo_case_control_sampling_whatever_their_scale():
    true, time, event = population(60_000, "heavy")
    kept = event | (np.arange(len(time)) % 10 == 0)
    given, seen = torch.tensor(true[kept]), (time[kept], event[kept])
    weight = np.where(event[kept], 1.0, 10.0)
    curve, scaled = (fit_hazards(given, observed(*seen, weight * k)) for k in (1, 1000))
    risks = as_risk(curve.apply(torch.tensor(true))).mean(dim=0)
    np.testing.assert_allclose(risks, kaplan_meier(time, event), rtol=0.05)
    np.testing.assert_allclose(curve.intercepts, scaled.intercepts, atol=1e-3)


def test_an_ensembles_repeated_rows_are_no_more_evidence():
    true, time, event = population(150, "heavy")
    once = fit_hazards(torch.tensor(true), observed(time, event))
    rows = np.tile(np.arange(150), 4)
    again = fit_hazards(torch.tensor(true[rows]), observed(time[rows], event[rows]), 4)
    np.testing.assert_allclose(again.intercepts, once.intercepts, atol=0.02)


def test_a_year_without_cancers_adds_a_little_risk():
    true, time, event = population(10_000, "none", hazards=HAZARDS * [1, 1, 0, 1, 1])
    risks = recalibrated(true, time, event).mean(axis=0)
    assert 0 < risks[2] - risks[1] < 0.001
    np.testing.assert_allclose(risks, kaplan_meier(time, event), rtol=0.03)


@pytest.mark.parametrize("case", [0, 100, 199], ids=["lowest", "middle", "highest"])
def test_one_cancer_gives_about_one_expected_and_keeps_the_order(case):
    event = np.arange(200) == case
    risks = recalibrated(np.geomspace(0.01, 1, 200)[:, None] * YEARS, 6 - 4.5 * event, event)
    assert risks[:, 4].sum() == pytest.approx(1, abs=0.1)
    assert (np.diff(risks, axis=0) > 0).all()


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("method", ["hazards", "published"])
def test_risks_are_probabilities_that_never_fall(head, method):
    random = np.random.default_rng(0)
    scales = np.repeat([1, 10, 1e4], 100)[:, None]
    logits = torch.tensor(scales * random.normal(size=(300, HEADS[head].outputs)))
    curve = Curve(method=method, slopes=(5, 0.1, 20, 1, 0.01), intercepts=(0, -9, 3, -2, -30))
    risks = as_risk(curve.apply(HEADS[head].cumulative(logits)))
    assert ((risks >= 0) & (risks <= 1)).all() and (risks.diff(dim=1) >= 0).all()


def calibrated(true, time, event):
    ids = np.arange(len(time)).astype(str)
    samples = pd.DataFrame({"patient_id": ids, "exam_id": ids})
    outputs = {"logits": torch.tensor(np.diff(true, prepend=0)).log()}
    task, answered = Settings(name="risk"), Answered(outputs, targets(time, event), samples)
    return task.columns(outputs, samples, (task.calibrate([(None, answered)], "auto", 0, None),))


def test_risks_end_with_the_follow_up(caplog):
    true, time, event = population(10_000, "heavy")
    table = calibrated(true, np.minimum(time, 3.6), event & (time <= 3.6))
    np.testing.assert_allclose(table[RISKS[:3]].mean(), kaplan_meier(time, event)[:3], rtol=0.02)
    assert table[[*RISKS[3:], "reason"]].isna().all(axis=None)
    assert "risks end at 3" in caplog.text


def test_late_years_that_rest_on_few_women_are_warned_of(caplog):
    true, time, event = population(3000, "none")
    calibrated(true, time, event)
    assert not caplog.text
    end = np.where(np.arange(3000) < 3, 6, 2.5)
    calibrated(true, np.minimum(time, end), event & (time <= end))
    assert "followed for 3 years" in caplog.text


def test_a_womans_risk_comes_from_the_mean_of_each_breasts_images():
    samples = pd.DataFrame({"exam_id": list("aaab"), "side": list("LLRR")})
    hazards = -np.log(1 - np.array([0.1, 0.3, 0.5, 0.4]))
    logits = torch.tensor(np.log(np.expm1(hazards))[:, None].repeat(5, axis=1))
    first_as_it_is = {"method": "hazards", "slopes": [1], "intercepts": [0]}
    table = Settings(name="risk").columns({"logits": logits}, samples, (first_as_it_is,))
    columns = ["risk_left_1", "risk_right_1", "risk_1"]
    np.testing.assert_allclose(table[columns], [[0.2, 0.5, 0.6], [np.nan, 0.4, np.nan]])
    assert table["reason"].fillna("").tolist() == ["", ONE_BREAST]


@pytest.mark.parametrize("shares", [(1, 1), (3, 1), (2, 1), (7, 3), (1, 2.5)])
@pytest.mark.parametrize("batch", [8, 20])
def test_every_batch_holds_its_share_of_cases(shares, batch):
    strata = (np.arange(400) % 40 == 0).astype(int)
    rows = draw_epoch(strata, 400, shares, np.random.default_rng(0))
    cases, share = strata[rows].reshape(-1, batch).sum(axis=1), shares[1] / sum(shares)
    assert (abs(cases - batch * share) < 1 - 1e-9).all()
    assert abs(cases.sum() - 400 * share) < 1
    for stratum in (0, 1):
        assert np.ptp(np.bincount(rows, minlength=400)[strata == stratum]) <= 1


@pytest.mark.parametrize("stated", [{"weight": "w", "incidence": 0.01}, {"incidence": 3}])
def test_a_wrong_statement_of_the_sampling_is_refused(stated):
    with pytest.raises(MammokitError, match="incidence"):
        Settings(name="risk").for_sample(stated.get("weight"), stated["incidence"])
