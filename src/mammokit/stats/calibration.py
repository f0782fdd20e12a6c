"""The methods of adaptation. The density paper's minimise cross-entropy image by image."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from mammokit.stats.adjustment import Adjustment, Labelled, minimise, unadapted
from mammokit.stats.arrays import Floats
from mammokit.stats.shrinkage import fit_auto


def fit_vector(data: Labelled, seed: int = 0) -> Adjustment:
    return _fit_calibration("vector", data, np.eye(data.logits.shape[1]))


def fit_matrix(data: Labelled, seed: int = 0) -> Adjustment:
    return _fit_calibration("matrix", data, np.ones((data.logits.shape[1],) * 2))


def _fit_calibration(method: str, data: Labelled, free: Floats) -> Adjustment:
    inputs = np.column_stack([data.logits, np.ones(len(data.logits))])
    free = np.column_stack([free, np.ones(len(free))])
    change = minimise(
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
    change = minimise(data, np.arange(len(inputs)), inputs, shape, np.asarray, np.asarray, 0.1)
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
