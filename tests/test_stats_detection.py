import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from rates import rates_of
from scipy.stats import binom
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score, roc_curve
from statsmodels.stats.proportion import proportion_confint

from mammokit.stats import bootstrap, classification, delong, operating
from mammokit.stats.bootstrap import Design, Draw, draw_counts, estimate
from mammokit.stats.intervals import interval
from mammokit.stats.ranking import Ranking

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
seeds = st.integers(0, 10_000)
targets = st.tuples(
    st.sampled_from(["sensitivity", "specificity", "flag_rate"]), st.floats(0.01, 0.99)
)


def scored(seed, rows=60, levels=None):
    """Weighted rows, several to a woman, and mostly with few distinct scores."""
    random = np.random.default_rng(seed)
    positive = np.r_[True, False, random.random(rows - 2) < 0.4]
    levels = levels or random.choice([1, 2, 5, 1000])
    score = np.floor(levels * (random.random(rows) + 0.3 * positive) / 1.3) - 2
    design = Design(random.integers(rows // 2, size=rows), random.uniform(0.5, 2, rows), rows // 2)
    return positive, score, design


def resampled(seed, design):
    """A draw of the data itself and of two resamples, and the rows that each repeats."""
    counts = draw_counts(np.random.default_rng(seed), design.population, 3).astype(float)
    counts[:, 0] = 1
    copies = counts[design.women].astype(int).T
    return Draw(counts), [np.arange(len(each)).repeat(each) for each in copies]


@given(seeds)
@settings(max_examples=20)
def test_ranking_is_scikit_learns_on_the_repeated_rows(seed):
    positive, score, design = scored(seed)
    ranking, (draw, resamples) = Ranking(positive, score, design), resampled(seed, design)
    auc, average_precision = ranking.auc_and_average_precision()
    for measure, theirs in [
        (ranking.auc(), roc_auc_score),
        (auc, roc_auc_score),
        (average_precision, average_precision_score),
    ]:
        expected = [
            theirs(positive[rows], score[rows], sample_weight=design.weights[rows])
            for rows in resamples
        ]
        assert measure.compute(draw) == approx(expected)


@given(seeds)
def test_the_auc_and_its_placements_are_shares_of_weighted_pairs(seed):
    positive, score, design = scored(seed)
    wins = (1 + np.sign(np.subtract.outer(score[positive], score[~positive]))) / 2
    cases, controls = design.weights[positive], design.weights[~positive]
    area = np.average(wins, weights=np.outer(cases, controls))
    assert Ranking(positive, score, design).auc().value(design.population) == approx(area)
    placed = delong.placements(positive, score, design)
    assert placed[positive] == approx(np.average(wins, 1, controls))
    assert placed[~positive] == approx(np.average(wins, 0, cases))


def test_copying_each_womans_exam_does_not_shrink_delongs_variance():
    positive, score, _ = scored(0, levels=5)
    found = []
    for copies in (1, 3):
        rows = np.arange(60).repeat(copies)
        design = Design.independent(60)[rows]
        placed = delong.placements(positive[rows], score[rows], design)
        found.append(delong.variance(positive[rows], placed, design))
        assert np.isnan(delong.paired_z(positive[rows], placed, placed, design))
    assert found[1] == approx(found[0])


def test_delongs_clustered_variance_is_near_the_resamples():
    positive, score, design = scored(1, rows=2000, levels=5)
    (found,) = estimate([Ranking(positive, score, design).auc()], design.population, 4000, 0)
    variance = delong.variance(positive, delong.placements(positive, score, design), design)
    assert found.error == approx(variance**0.5, rel=0.05)


@given(seeds)
@settings(max_examples=20)
def test_rates_are_scikit_learns_on_the_repeated_rows(seed):
    positive, score, design = scored(seed, rows=100, levels=5)
    flagged = score >= 0
    rates, (draw, resamples) = (
        classification.rates(positive, flagged, design),
        resampled(seed, design),
    )
    tn, fp, fn, tp = np.transpose(
        [
            confusion_matrix(positive[r], flagged[r], sample_weight=design.weights[r]).ravel()
            for r in resamples
        ]
    )
    total, expected = tn + fp + fn + tp, rates_of(tn, fp, fn, tp)
    assert rates.keys() == expected.keys()
    for name, values in expected.items():
        assert rates[name].compute(draw) == approx(values)
    given = (expected["sensitivity"][0], expected["specificity"][0], (tp + fn)[0] / total[0])
    restated = classification.predictive_values(*given)
    assert restated == approx({name: expected[name][0] for name in restated})


def test_a_rate_with_nothing_below_the_line_has_a_reason():
    nobody = np.zeros(4, bool)
    rates = classification.rates(nobody, nobody, Design.independent(4))
    assert (rates["sensitivity"], rates["ppv"]) == ("no cancers", "no exam is flagged")
    assert rates["specificity"].value(4) == 1


@pytest.mark.parametrize("found", [0, 3, 20, 39, 40])
def test_a_sensitivitys_interval_is_wilsons(found):
    positive, flagged = np.arange(200) < 40, np.arange(200) < found
    measure = classification.rates(positive, flagged, Design.independent(200))["sensitivity"]
    limits = interval(estimate([measure], 200, 4000, 0)[0], "score")
    assert limits == approx(proportion_confint(found, 40, method="wilson"), abs=0.006)


@given(seeds)
def test_the_roc_curve_is_scikit_learns(seed):
    positive, score, design = scored(seed)
    rows = np.r_[True, True, design.women[2:] % 3 > 0]
    curve = operating.Scores(positive, score, design).curve(rows)
    fpr, tpr, thresholds = roc_curve(
        positive[rows], score[rows], sample_weight=design.weights[rows], drop_intermediate=False
    )
    assert curve.thresholds.tolist() == thresholds.tolist()
    assert (curve.fpr, curve.sensitivity) == (approx(fpr), approx(tpr))
    kept = curve.corners
    assert np.trapezoid(tpr[kept], fpr[kept]) == approx(np.trapezoid(tpr, fpr))


@given(seeds, targets)
def test_a_threshold_is_the_nearest_that_meets_its_target(seed, aim):
    positive, score, design = scored(seed, rows=24)
    metric, target = aim

    def meets(threshold):
        rates = classification.rates(positive, score >= threshold, design)
        value = rates[metric].value(design.population)
        return value <= target + 1e-9 if metric == "flag_rate" else value >= target - 1e-9

    offered = np.r_[np.inf, np.unique(score)]
    nearest = max if metric == "sensitivity" else min
    found = operating.Scores(positive, score, design).curve().threshold_for(metric, target)
    assert found == nearest(filter(meets, offered))


@given(seeds, targets)
def test_cross_fitting_never_uses_a_womans_own_rows(seed, aim):
    positive, score, design = scored(seed, levels=1000)
    folds = operating.deal_folds(positive, design, seed)
    assert len({*zip(design.women, folds, strict=True)}) == design.count_women()
    women_with_cancer = np.unique(design.women[positive], return_index=True)[1]
    assert np.ptp(np.bincount(folds[positive][women_with_cancer], minlength=5)) <= 1

    flags, chosen = operating.Scores(positive, score, design).cross_fit(*aim, folds)
    assert (flags == (score >= chosen[folds])).all()
    for fold, threshold in enumerate(chosen):
        rest = folds != fold
        curve = operating.Scores(positive[rest], score[rest], design[rest]).curve()
        assert threshold == curve.threshold_for(*aim)


@pytest.mark.parametrize("women", [1, 2, 16, 17, 50, 700])
def test_counts_are_multinomial(women):
    resamples = 4_000_000 // (women + 100)
    random = np.random.default_rng(women)
    counts = np.hstack([draw_counts(random, women, 500) for _ in range(resamples // 500)])
    assert (counts.sum(axis=0) == women).all()
    counts, noise = counts.astype(float), counts.shape[1] ** -0.5
    assert counts.mean(axis=1) == approx(1, abs=5 * noise)
    assert counts.var(axis=1) == approx(1 - 1 / women, abs=9 * noise)
    shares = np.bincount(counts.astype(int).ravel(), minlength=5)[:5] / counts.size
    assert shares == approx(binom.pmf(range(5), women, 1 / women), abs=2.5 * counts.size**-0.5)
    half = women // 2  # The variance of a sum shows the covariances.
    assert counts[:half].sum(axis=0).var() == approx(half * (1 - half / women), rel=7 * noise)


def test_measures_that_are_resampled_together_each_get_their_own_rows(monkeypatch):
    positive, score, design = scored(0)
    draw, resamples = resampled(0, design)
    monkeypatch.setattr(bootstrap, "draw_counts", lambda *_: draw.counts.astype(np.float32))
    groups = np.random.default_rng(0).random((12, len(score))) < 0.8
    measures = [Ranking(positive[own], score[own], design[own]).auc() for own in groups]
    for own, found in zip(groups, estimate(measures, design.population, 3, 0), strict=True):
        expected = [
            roc_auc_score(positive[rows], score[rows], sample_weight=(design.weights * own)[rows])
            for rows in resamples
        ]
        assert found.replicates == approx(expected, rel=1e-5)
        assert found.value == approx(expected[0], rel=1e-12)


def test_resamples_are_the_same_for_any_number_of_threads_and_differ_by_seed():
    positive, score, design = scored(0, levels=5)
    measures = [Ranking(positive, score, design).auc()]
    one, three, other = (
        estimate(measures, design.population, 2500, seed, threads)[0].replicates
        for seed, threads in [(0, 1), (0, 3), (1, 1)]
    )
    assert one.tobytes() == three.tobytes() != other.tobytes()
    assert (one[:500] != one[1000:1500]).any()


def test_a_resample_that_misses_a_class_has_no_value():
    positive = np.arange(10) == 0
    measure = Ranking(positive, np.arange(10.0), Design.independent(10)).auc()
    (found,) = estimate([measure], 10, 2000, 0)
    assert np.isnan(found.replicates).mean() == approx(0.9**10, abs=0.04)
    assert (found.value, found.error) == (0, 0)
