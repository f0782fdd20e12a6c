"""Adapting a classifier's last layer to a new site's labels.

Every method adds a linear function of the old logits and features to those logits, so zero
coefficients mean the unadapted model, and a ridge penalty shrinks toward it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from mammokit.stats.arrays import Flags, Floats, Integers

FOLDS = 5
_COMPONENTS = 64


@dataclass(frozen=True)
class Labelled:
    """Images, each with the model's last layer's input and output, and its exam's class."""

    features: Floats
    logits: Floats
    classes: Integers
    exams: Integers
    women: Integers

    def __getitem__(self, rows: Flags | Integers) -> "Labelled":
        return Labelled(*(getattr(self, name)[rows] for name in self.__dataclass_fields__))

    @cached_property
    def bags(self) -> Integers:
        """Each image's exam, numbered from 0."""
        return np.unique(self.exams, return_inverse=True)[1]


@dataclass(frozen=True)
class Adjustment:
    """new logits = matrix · logits + weights · features + bias."""

    method: str
    parameters: int
    matrix: Floats
    weights: Floats
    bias: Floats

    def apply(self, logits: Floats, features: Floats) -> Floats:
        return logits @ self.matrix.T + features @ self.weights.T + self.bias


def exam_probabilities(logits: Floats, exams: Integers) -> Floats:
    """The mean of each exam's images' probabilities. `exams` counts from 0."""
    sums = [np.bincount(exams, column) for column in softmax(logits, axis=1).T]
    return np.transpose(sums) / np.bincount(exams)[:, None]


def unadapted(data: Labelled) -> Adjustment:
    classes, width = data.logits.shape[1], data.features.shape[1]
    return Adjustment("none", 0, np.eye(classes), np.zeros((classes, width)), np.zeros(classes))


# The paper's methods: cross-entropy per image, with nothing to hold them back.


def fit_vector(data: Labelled, seed: int = 0) -> Adjustment:
    return _fit_calibration("vector", data, np.eye(data.logits.shape[1]))


def fit_matrix(data: Labelled, seed: int = 0) -> Adjustment:
    return _fit_calibration("matrix", data, np.ones((data.logits.shape[1],) * 2))


def _fit_calibration(method: str, data: Labelled, free: Floats) -> Adjustment:
    inputs = np.column_stack([data.logits, np.ones(len(data.logits))])
    free = np.column_stack([free, np.ones(len(free))])
    change = _minimise(
        data, np.arange(len(inputs)), inputs, free.shape, lambda c: c * free, lambda g: g * free, 0
    )
    start = unadapted(data)
    return Adjustment(
        method, int(free.sum()), start.matrix + change[:, :-1], start.weights, change[:, -1]
    )


def fit_last_layer(data: Labelled, seed: int = 0) -> Adjustment:
    """From the present weights. A light ridge gives the fit an optimum: with more features than
    images it would have none."""
    centre = data.features.mean(axis=0)
    spread = np.sqrt(data.features.var(axis=0).sum()) or 1.0
    inputs = np.column_stack([(data.features - centre) / spread, np.full(len(data.logits), 10.0)])
    shape = data.logits.shape[1], inputs.shape[1]
    change = _minimise(data, np.arange(len(inputs)), inputs, shape, np.asarray, np.asarray, 0.1)
    weights = change[:, :-1] / spread
    bias = 10 * change[:, -1] - weights @ centre
    return Adjustment("last-layer", change.size, np.eye(len(change)), weights, bias)


def fit_new_last_layer(data: Labelled, seed: int = 0) -> Adjustment:
    """From random weights, by Adam at 1e-4 with decay 1e-5: 100 epochs in batches of 64."""
    random = np.random.default_rng(seed)
    inputs = np.column_stack([data.features, np.ones(len(data.features))])
    onehot = np.eye(data.logits.shape[1])[data.classes]
    layer = random.uniform(-1, 1, (onehot.shape[1], inputs.shape[1])) / np.sqrt(inputs.shape[1] - 1)
    mean, square, step = np.zeros_like(layer), np.zeros_like(layer), 0
    for _ in range(100):
        for rows in np.split(random.permutation(len(inputs)), range(64, len(inputs), 64)):
            errors = softmax(inputs[rows] @ layer.T, axis=1) - onehot[rows]
            gradient, step = errors.T @ inputs[rows] / len(rows) + 1e-5 * layer, step + 1
            mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
            layer -= 1e-4 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    nothing = np.zeros((len(layer), len(layer)))
    return Adjustment("new-last-layer", layer.size, nothing, layer[:, :-1], layer[:, -1])


# Ours: the likelihood of the exam, shrunk toward the unadapted model, chosen by cross-validation.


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

        change = _minimise(data, data.bags, inputs, (1 + trends * len(sizes),), expand, contract, 1)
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


def _minimise(
    data: Labelled,
    bags: Integers,
    inputs: Floats,
    shape: tuple[int, ...],
    expand: Callable[[Floats], Floats],
    contract: Callable[[Floats], Floats],
    ridge: float,
) -> Floats:
    """The [class, input] change to the logits that best explains each bag's mean probability.

    `expand` is a linear map from free coefficients to that change, and `contract` its transpose.
    """
    rows = np.arange(len(inputs))

    def objective(flat: Floats) -> tuple[float, Floats]:
        logits = data.logits.T + expand(flat.reshape(shape)) @ inputs.T
        probabilities = np.exp(logits - logits.max(axis=0))
        probabilities /= probabilities.sum(axis=0)
        right = probabilities[data.classes, rows] + 1e-300
        totals = np.bincount(bags, right)
        probabilities[data.classes, rows] -= 1
        gradient = contract((probabilities * (right / totals[bags])) @ inputs).ravel()
        return ridge * flat @ flat / 2 - np.log(totals).sum(), gradient + ridge * flat

    options = {"maxiter": 500, "gtol": 1e-6, "ftol": 1e-7 if ridge else 1e-12}
    found = minimize(
        objective, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B", options=options
    )
    return expand(found.x.reshape(shape))


METHODS: dict[str, Callable[[Labelled, int], Adjustment]] = {
    "auto": fit_auto,
    "vector": fit_vector,
    "matrix": fit_matrix,
    "last-layer": fit_last_layer,
    "new-last-layer": fit_new_last_layer,
}


def fit_each(draw: tuple[Labelled, int]) -> dict[str, Adjustment]:
    """Every method on one draw of images and its seed."""
    return {name: fit(*draw) for name, fit in METHODS.items()}
