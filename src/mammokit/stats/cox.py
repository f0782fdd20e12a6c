"""Cox's model for a few covariates, with Efron's rule for ties and errors clustered by woman."""

from dataclasses import dataclass

import numpy as np

from mammokit.stats.arrays import Flags, Floats
from mammokit.stats.bootstrap import Design

_MOST_STEPS = 30


@dataclass(frozen=True)
class Fit:
    """The risk by the last time is 1 − exp(−exp(parameters · (covariates − centre, 1)))."""

    parameters: Floats  # the coefficients, then the log of the cumulative hazard
    centre: Floats
    covariance: Floats  # of the coefficients, were the rows independent
    robust: Floats  # of all the parameters, by woman

    def risk(self, covariates: Floats, parameters: Floats) -> Floats:
        """[row, set], for parameters [parameter, set]."""
        linear = (covariates - self.centre) @ parameters[:-1] + parameters[-1]
        return -np.expm1(-np.exp(np.minimum(linear, 30)))


class _Likelihood:
    def __init__(self, time: Floats, event: Flags, x: Floats, weights: Floats) -> None:
        times, self.tie, ties = np.unique(time[event], return_inverse=True, return_counts=True)
        self.x, self.event, self.weights, self.size = x, event, weights, len(times)
        self.until = np.searchsorted(times, time, "right")  # She is at risk at earlier places.
        # Efron: each of d tied events has a slot, with a risk set with a further 1/d of them gone.
        self.slot = np.repeat(np.arange(len(times)), ties)
        self.gone = (np.arange(ties.sum()) - (np.cumsum(ties) - ties)[self.slot]) / ties[self.slot]
        self.share = (np.bincount(self.tie, weights[event]) / ties)[self.slot]

    def faced(self, values: Floats) -> Floats:
        """For each slot, the sum of the rows' `values` over its risk set."""
        leaving = np.bincount(self.until, values, self.size + 1)
        at_risk = np.cumsum(leaving[::-1], dtype=np.float64)[::-1][1:]
        tied = np.bincount(self.tie, values[self.event])
        return at_risk[self.slot] - self.gone * tied[self.slot]

    def while_at_risk(self, values: Floats) -> Floats:
        """For each row, the sum of the slots' `values` over the risk sets that hold it."""
        sums = np.r_[0, np.bincount(self.slot, values).cumsum()][self.until]
        sums[self.event] -= np.bincount(self.slot, self.gone * values)[self.tie]
        return sums

    def at_event(self, values: Floats) -> Floats:
        """For each row with an event, the mean of the slots' `values` at its time. Else 0."""
        means = np.zeros(len(self.event))
        means[self.event] = (np.bincount(self.slot, values) / np.bincount(self.slot))[self.tie]
        return means

    def __call__(self, beta: Floats) -> tuple[float, Floats, Floats]:
        """The log likelihood, its gradient and the information."""
        linear = self.x @ beta
        hazard = self.weights * np.exp(linear)
        total = self.faced(hazard)
        means = np.array([self.faced(hazard * column) for column in self.x.T]) / total
        squares = [
            [self.share @ (self.faced(hazard * a * b) / total) for a in self.x.T] for b in self.x.T
        ]
        of_cases = self.weights * self.event
        return (
            float(of_cases @ linear - self.share @ np.log(total)),
            of_cases @ self.x - means @ self.share,
            np.array(squares) - (means * self.share) @ means.T,
        )


def fit(time: Floats, event: Flags, covariates: Floats, design: Design) -> Fit | None:
    """None where there is no finite answer, as when a covariate orders the events perfectly."""
    centre = np.average(covariates, axis=0, weights=design.weights)
    likelihood = _Likelihood(time, event, covariates - centre, design.weights)
    beta, least = np.zeros(covariates.shape[1]), 1e-9 * design.weights.mean()
    with np.errstate(all="ignore"):
        value, gradient, information = likelihood(beta)
        for _ in range(_MOST_STEPS):
            if not np.isfinite(information).all() or np.linalg.eigvalsh(information)[0] < least:
                return None
            step = np.linalg.solve(information, gradient)
            if np.abs(step).max() < 1e-8:
                return _with_errors(likelihood, beta, centre, design)
            while not (trial := likelihood(beta + step))[0] >= value - 1e-9 * abs(value):
                step /= 2
            beta, (value, gradient, information) = beta + step, trial
    return None


def _with_errors(model: _Likelihood, beta: Floats, centre: Floats, design: Design) -> Fit:
    """From each row's influence on the coefficients and on the cumulative hazard."""
    covariance = np.linalg.inv(model(beta)[2]).astype(np.float64)
    relative = np.exp(model.x @ beta)
    total = model.faced(design.weights * relative)
    means = np.array([model.faced(design.weights * relative * x) / total for x in model.x.T])
    steps = model.share / total
    expected = model.while_at_risk(steps)
    scores = [
        model.event * x
        - model.at_event(mean)
        - relative * (x * expected - model.while_at_risk(mean * steps))
        for x, mean in zip(model.x.T, means, strict=True)
    ]
    on_beta = covariance @ np.array(scores)
    on_hazard = model.at_event(1 / total) - relative * model.while_at_risk(steps / total)
    influence = [*on_beta, (on_hazard - means @ steps @ on_beta) / steps.sum()]
    by_woman = np.array([np.bincount(design.women, design.weights * each) for each in influence])
    return Fit(np.append(beta, np.log(steps.sum())), centre, covariance, by_woman @ by_woman.T)
