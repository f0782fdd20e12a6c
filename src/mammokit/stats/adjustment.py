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


def minimise(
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
