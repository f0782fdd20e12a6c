import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, cohen_kappa_score, roc_auc_score
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from mammokit.stats import agreement, differences, ranking
from mammokit.stats.bootstrap import Design, Draw, estimate
from mammokit.stats.intervals import interval, score_interval

seeds = st.integers(0, 10_000)


def readings(seed, rows=60):
    random = np.random.default_rng(seed)
    truth = np.r_[np.arange(4), random.integers(4, size=rows - 4)]
    votes = random.multinomial(6, [0.25] * 4, rows) + 2 * np.eye(4)[truth]  # Many ties.
    design = Design(random.integers(rows // 2, size=rows), random.uniform(0.5, 2, rows), rows // 2)
    return truth, votes / 8, design, random


@given(seeds)
def test_a_resample_gives_what_scikit_learn_gives_on_its_rows(seed):
    truth, probabilities, design, random = readings(seed)
    predicted = probabilities.argmax(axis=1)
    counts = random.integers(3, size=(design.population, 1)).astype(float)
    weights = {"sample_weight": design.weights * counts[design.women, 0]}
    assume(np.bincount(truth, weights["sample_weight"]).all())
    pairs = [
        (agreement.accuracy(truth, predicted, design), accuracy_score(truth, predicted, **weights)),
        (
            agreement.linear_kappa(truth, predicted, 4, design),
            cohen_kappa_score(truth, predicted, weights="linear", **weights),
        ),
        (
            ranking.auc(truth > 1, probabilities[:, 0], design),
            roc_auc_score(truth > 1, probabilities[:, 0], **weights),
        ),
        (
            ranking.macro_auc(truth, probabilities, design),
            roc_auc_score(truth, probabilities, multi_class="ovr", **weights),
        ),
    ]
    for measure, expected in pairs:
        assert measure.compute(Draw(counts))[0] == pytest.approx(expected)


@given(seeds)
def test_kappas_variance_is_statsmodels(seed):
    truth, probabilities, *_ = readings(seed)
    table = agreement.confusion(truth, probabilities.argmax(axis=1), 4)
    assert agreement.kappa_variance(table) == pytest.approx(
        cohens_kappa(table, wt="linear").var_kappa
    )


def share(successes, trials, copies=1, resamples=4000):
    women = np.arange(trials).repeat(copies)
    measure = agreement.proportion(women < successes, Design(women, np.ones(len(women)), trials))
    return estimate([measure], trials, resamples, seed=0)[0]


@pytest.mark.parametrize("copies", [1, 5])
@pytest.mark.parametrize(("successes", "trials"), [(0, 10), (10, 10), (7, 20), (180, 200)])
def test_a_proportion_gets_wilsons_interval_however_often_each_woman_is_repeated(
    successes, trials, copies
):
    expected = proportion_confint(successes, trials, method="wilson")
    assert score_interval(share(successes, trials, copies)) == pytest.approx(expected, abs=0.005)


def test_the_pivotal_interval_mirrors_the_percentile_one():
    found = share(170, 200)
    low, high = interval(found, "percentile")
    assert interval(found, "pivotal") == pytest.approx((1.7 - high, 1.7 - low))
    assert interval(share(10, 10), "pivotal") is None


def test_a_perfect_auc_or_kappa_still_has_an_interval_of_some_width():
    truth, design = np.arange(20) % 2, Design.independent(20)
    measures = [
        ranking.auc(truth == 1, truth * 1.0, design),
        agreement.linear_kappa(truth, truth, 2, design),
    ]
    for found in estimate(measures, 20, 200, seed=0):
        low, high = score_interval(found)
        assert 0.6 < low < 0.9 and high == 1


def test_a_gap_between_groups_gets_newcombes_interval():
    found = differences.between_groups(share(56, 70), share(48, 80))
    expected = confint_proportions_2indep(56, 70, 48, 80, method="newcomb")
    assert found.interval == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("order", [1, -1])
def test_a_paired_difference_of_aucs_stays_within_one(order):
    truth, design = np.arange(12) >= 6, Design.independent(12)
    scores = np.arange(12.0), -np.array([0, 1, 2, 3, 4, 7, 5, 6, 8, 9, 10, 11.0])
    aucs = estimate([ranking.auc(truth, each, design) for each in scores], 12, 500, seed=0)
    found = differences.paired(*aucs[::order])
    near, far = order * np.array(found.interval)[::order]
    assert found.value == pytest.approx(order * 34 / 36) and 0.7 < near < 0.9 and far == 1


def test_max_t_corrects_for_independent_tests_and_not_for_repeated_ones():
    noise = np.random.default_rng(0).normal(size=(5, 20_000))
    independent = [differences.Difference(0, None, 2.0, row) for row in noise]
    p = independent[0].p
    assert differences.adjust(independent)[0] == pytest.approx(1 - (1 - p) ** 5, abs=0.01)
    assert differences.adjust(independent[:1] * 5)[0] == pytest.approx(p, abs=0.005)
