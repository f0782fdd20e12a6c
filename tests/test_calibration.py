import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score

from mammokit.stats import calibration
from mammokit.stats.adjustment import Labelled, exam_probabilities, unadapted
from mammokit.stats.shrinkage import fit_auto


def site(women, seed, thresholds=(-1.3, 0, 1.3), width=32, views=4):
    """A model that suits readers with the default thresholds, at a site with these."""
    random = np.random.default_rng(seed)
    exams = np.arange(women).repeat(views)
    density = random.normal(size=women)
    classes = np.searchsorted(thresholds, density + random.normal(0, 0.3, women))[exams]
    features = random.normal(size=(len(exams), width))
    features[:, 0] = density[exams] + random.normal(0, 0.2, len(exams))
    logits = np.cumsum(np.c_[np.zeros(len(exams)), 5 * (features[:, :1] - [-1.3, 0, 1.3])], axis=1)
    return Labelled(features, logits, classes, exams, exams)


def kappa(adjustment, test):
    probabilities = exam_probabilities(adjustment.apply(test.logits, test.features), test.exams)
    return cohen_kappa_score(test.classes[::4], probabilities.argmax(axis=1), weights="linear")


def test_the_papers_methods_have_its_parameter_counts():
    fits = calibration.fit_each((site(20, 0, width=512), 0))
    counts = {
        name: fits[name].parameters for name in ("vector", "matrix", "last-layer", "new-last-layer")
    }
    assert counts == {"vector": 8, "matrix": 20, "last-layer": 2052, "new-last-layer": 2052}
    assert np.count_nonzero(fits["vector"].matrix) == 4 and not fits["matrix"].weights.any()


def test_matrix_calibration_is_multinomial_regression_on_the_logits():
    data = site(300, 0, (-0.6, 0.3, 0.9))
    ours = softmax(calibration.fit_matrix(data).apply(data.logits, data.features), axis=1)
    theirs = LogisticRegression(C=1e9, max_iter=5000, tol=1e-9).fit(data.logits, data.classes)
    np.testing.assert_allclose(ours, theirs.predict_proba(data.logits), atol=2e-3)


def test_the_new_last_layer_is_what_pytorchs_adam_reaches():
    import torch

    data = site(10, 0, width=8)  # One batch, so the order of rows plays no part.
    layer = torch.tensor(
        np.random.default_rng(0).uniform(-1, 1, (4, 9)) / np.sqrt(8), requires_grad=True
    )
    adam = torch.optim.Adam([layer], 1e-4, weight_decay=1e-5)
    for _ in range(100):
        adam.zero_grad()
        logits = torch.tensor(data.features) @ layer[:, :-1].T + layer[:, -1]
        torch.nn.functional.cross_entropy(logits, torch.tensor(data.classes)).backward()
        adam.step()
    ours = calibration.fit_new_last_layer(data, seed=0)
    np.testing.assert_allclose(np.c_[ours.weights, ours.bias], layer.detach(), atol=1e-9)


@pytest.mark.parametrize("method", ["auto", "vector", "matrix", "last-layer"])
def test_adaptation_learns_a_sites_thresholds(method):
    shifted = (-0.5, 0.5, 1.0)
    train, test = site(300, 0, shifted), site(2000, 1, shifted)
    before = kappa(unadapted(train), test)
    assert kappa(calibration.METHODS[method](train, 0), test) > before + 0.1


def test_on_few_images_auto_avoids_the_harm_that_matrix_calibration_does():
    test = site(2000, 99)
    before = kappa(unadapted(test), test)
    draws = [site(40, seed, views=1) for seed in range(10)]
    assert np.mean([kappa(calibration.fit_matrix(draw), test) for draw in draws]) < before - 0.02
    assert np.mean([kappa(fit_auto(draw), test) for draw in draws]) > before - 0.01


def test_a_class_that_the_draw_lacks_breaks_no_method():
    data = site(30, 0)
    data = data[data.classes < 3]
    for adjustment in calibration.fit_each((data, 0)).values():
        assert np.isfinite(adjustment.apply(data.logits, data.features)).all()
