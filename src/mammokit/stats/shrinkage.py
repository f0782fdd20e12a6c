"""`auto`: the exam's likelihood, shrunk toward the unadapted model and cross-validated."""

from dataclasses import dataclass

import numpy as np

from mammokit.stats.adjustment import Adjustment, Labelled, exam_probabilities, minimise, unadapted
from mammokit.stats.arrays import Floats

FOLDS = 5
_COMPONENTS = 64


@dataclass(frozen=True)
class _Prior:
    """How far each kind of coefficient may stray, as a standard deviation."""

    method: str
    shift: float
    matrix: float = 0.0
    features: float = 0.0


_CANDIDATES = (
    _Prior("shift", 0.3),
    _Prior("shift", 1.0),
    _Prior("shift", 3.0),
    _Prior("matrix", 3.0, matrix=1.0),
    _Prior("last-layer", 3.0, matrix=1.0, features=3.0),
    _Prior("last-layer", 3.0, matrix=1.0, features=7.0),
)


class _Basis:
    """Inputs of unit scale. It uses no labels, so one serves every fold."""

    def __init__(self, data: Labelled) -> None:
        classes = data.logits.shape[1]
        self.centring = np.eye(classes) - 1 / classes
        self.logits_mean = data.logits.mean(axis=0)
        self.features_mean = data.features.mean(axis=0)
        spread = data.features.std(axis=0)
        # Nearly constant features must not be blown up to the size of the others.
        spread = np.maximum(spread, 0.1 * spread.mean() + 1e-12) * np.sqrt(len(spread))
        standard = (data.features - self.features_mean) / spread
        self.projection = (
            np.linalg.eigh(standard.T @ standard)[1][:, -_COMPONENTS:] / spread[:, None]
        )
        # The classes are ordered: a slide along them is likelier than a bend or a kink.
        trends = np.linalg.qr(np.vander(np.arange(classes), increasing=True))[0][:, 1:]
        self.trends = trends * 0.35 ** np.arange(classes - 1)

    def fit(self, data: Labelled, prior: _Prior) -> Adjustment:
        classes, trends = self.trends.shape
        logits = (data.logits - self.logits_mean) @ self.centring
        blocks = [np.ones((len(logits), 1)), logits]
        if prior.features:
            blocks.append((data.features - self.features_mean) @ self.projection)
        inputs = np.column_stack(blocks)
        sizes = np.r_[
            3 * prior.shift,
            [prior.matrix] * classes,
            [prior.features] * (inputs.shape[1] - classes - 1),
        ]
        sharpen = np.zeros((classes, inputs.shape[1]))
        sharpen[:, 1 : classes + 1] = 0.25 * prior.shift * np.eye(classes)

        def expand(free: Floats) -> Floats:
            return self.trends @ free[1:].reshape(trends, -1) * sizes + free[0] * sharpen

        def contract(gradient: Floats) -> Floats:
            return np.r_[np.vdot(gradient, sharpen), (self.trends.T @ gradient * sizes).ravel()]

        change = minimise(data, data.bags, inputs, (1 + trends * len(sizes),), expand, contract, 1)
        matrix = change[:, 1 : classes + 1] @ self.centring
        weights = np.zeros((classes, len(self.projection)))
        if prior.features:
            weights = change[:, classes + 1 :] @ self.projection.T
        bias = change[:, 0] - matrix @ self.logits_mean - weights @ self.features_mean
        count = 1 + trends * np.count_nonzero(sizes)
        return Adjustment(
            f"shrunk {prior.method}", int(count), np.eye(classes) + matrix, weights, bias
        )


def fit_auto(data: Labelled, seed: int = 0, trusted: bool = True) -> Adjustment:
    """The candidate that predicts held-out women best. A `trusted` model must be clearly beaten."""
    women = np.unique(data.women, return_inverse=True)[1]
    count = int(women.max()) + 1
    if count < FOLDS:
        return unadapted(data)
    basis = _Basis(data)
    folds = (np.random.default_rng(seed).permutation(count) % FOLDS)[women]
    held_out = np.empty((len(_CANDIDATES), *data.logits.shape))
    for fold in range(FOLDS):
        rest, rows = data[folds != fold], folds == fold
        for logits, prior in zip(held_out, _CANDIDATES, strict=True):
            logits[rows] = basis.fit(rest, prior).apply(data.logits[rows], data.features[rows])

    def losses(logits: Floats) -> Floats:
        """Each woman's."""
        likelihood = exam_probabilities(logits, data.bags)[data.bags, data.classes]
        share = 1 / np.bincount(data.bags)[data.bags]
        return np.asarray(np.bincount(women, -np.log(likelihood + 1e-12) * share), float)

    gains = losses(data.logits) - np.array([losses(logits) for logits in held_out])
    # Each gain is marked down by its standard error, which favours the cautious candidates.
    assured = gains.mean(axis=1) - gains.std(axis=1, ddof=1) / np.sqrt(count)
    if trusted and assured.max() <= 0:
        return unadapted(data)
    return basis.fit(data, _CANDIDATES[int(assured.argmax())])
