"""Whether predicted risks are too extreme or too timid, and how far they are from the truth."""

from dataclasses import dataclass

import numpy as np

from mammokit.stats import cox
from mammokit.stats.arrays import Floats, quantiles
from mammokit.stats.intervals import Figure, Z
from mammokit.stats.survival import FollowUp

_KNOTS = (0.1, 0.5, 0.9)
_SIMULATIONS, _GRID = 2000, 200


def _log_hazard(risk: Floats) -> Floats:
    return np.log(-np.log1p(-np.clip(risk, 1e-9, 1 - 1e-9)))


def has_certainties(follow_up: FollowUp, risk: Floats, horizon: int) -> bool:
    """Whether a fit would rest on where an infinite log hazard is cut off.

    A risk of 0 without cancer does no harm, since it leaves the risk sets.
    """
    is_case = follow_up.event & (follow_up.time <= horizon)
    return bool((risk == 1).any() or (risk[is_case] == 0).any())


def _fit(follow_up: FollowUp, covariates: Floats, horizon: int) -> cox.Fit | None:
    is_case = follow_up.event & (follow_up.time <= horizon)
    return cox.fit(follow_up.time, is_case, covariates, follow_up.design)


def slope(follow_up: FollowUp, risk: Floats, horizon: int) -> Figure | None:
    """Cox's coefficient of log(−log(1 − risk)). It is 1 when risks are rightly spread."""
    fit, design = _fit(follow_up, _log_hazard(risk)[:, None], horizon), follow_up.design
    if fit is None:
        return None
    is_plain = design.count_women() == len(risk) and (design.weights == 1).all()
    value, error = fit.parameters[0], np.sqrt((fit.covariance if is_plain else fit.robust)[0, 0])
    return Figure(value, (value - Z * error, value + Z * error))


@dataclass(frozen=True)
class Smooth:
    """Observed against predicted risk: Cox's model on a cubic spline with three knots."""

    fit: cox.Fit
    knots: Floats
    risk: Floats
    weights: Floats

    def observed(self, risk: Floats) -> Floats:
        return self.fit.risk(_spline(risk, self.knots), self.fit.parameters[:, None])[:, 0]

    def simulated(self, risk: Floats) -> Floats:
        """[risk, simulation], under the fit's own uncertainty."""
        random = np.random.default_rng(0)
        draws = random.multivariate_normal(
            self.fit.parameters, self.fit.robust, _SIMULATIONS, check_valid="ignore", method="eigh"
        )
        return self.fit.risk(_spline(risk, self.knots), draws.T)

    def ici(self) -> Figure:
        """The mean distance of the curve from the diagonal.

        Noise alone makes that positive, so the lower limit takes off all that noise could add.
        """
        distances = np.abs(self.observed(self.risk) - self.risk)
        value = float(np.average(distances, weights=self.weights))
        grid = quantiles(self.risk, self.weights, (np.arange(_GRID) + 0.5) / _GRID)
        fitted, simulated = self.observed(grid)[:, None], self.simulated(grid)
        noise = np.quantile(np.abs(simulated - fitted).mean(axis=0), 0.975)
        gaps = np.abs(simulated - grid[:, None]).mean(axis=0) - np.abs(fitted[:, 0] - grid).mean()
        low, high = np.clip([value - noise, value + max(0, np.quantile(gaps, 0.975))], 0, 1)
        return Figure(value, (low, high))


def smooth(follow_up: FollowUp, risk: Floats, horizon: int) -> Smooth | None:
    x, weights = _log_hazard(risk), follow_up.design.weights
    knots = np.quantile(x, _KNOTS) if np.ptp(weights) == 0 else quantiles(x, weights, _KNOTS)
    fit = _fit(follow_up, _spline(risk, knots), horizon)
    return None if fit is None else Smooth(fit, knots, risk, weights)


def _spline(risk: Floats, knots: Floats) -> Floats:
    """A straight line where the risks take too few values for three knots."""
    x, (low, middle, high) = _log_hazard(risk), knots
    if not low < middle < high:
        return x[:, None]
    a, b, c = (np.maximum(x - knot, 0) ** 3 for knot in knots)
    bend = a - (b * (high - low) - c * (middle - low)) / (high - middle)
    return np.c_[x, bend / (high - low) ** 2]
