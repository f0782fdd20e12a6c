"""The geometry of the reports' figures, which the templates draw as SVG."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil, floor, log10

import numpy as np
from numpy.typing import ArrayLike

_MOST_POINTS = 400


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    step: float
    is_share: bool = False
    title: str = ""

    @classmethod
    def around(
        cls, values: Iterable[float], *, is_share: bool = False, title: str = "", ticks: int = 4
    ) -> "Axis":
        """From a round number below the values to one above."""
        known = [value for value in values if np.isfinite(value)] or [0, 1]
        low, high = min(known), max(known)
        rough = (high - low or abs(high) / 10 or 1) / ticks
        unit = 10.0 ** floor(log10(rough))
        step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= rough * 0.999)
        low, high = floor(low / step + 1e-9) * step, ceil(high / step - 1e-9) * step
        return cls(min(low, high - step), high, step, is_share, title)

    def at(self, value: ArrayLike) -> np.ndarray:
        """In percent of its length."""
        return np.round(
            100 * np.clip((np.asarray(value) - self.low) / (self.high - self.low), 0, 1), 2
        )

    @property
    def ticks(self) -> list[tuple[float, str]]:
        values = self.low + self.step * np.arange(round((self.high - self.low) / self.step) + 1)
        scale, mark = (100, "%") if self.is_share else (1, "")
        return [
            (float(self.at(v)), f"{round(scale * v, 10):zg}{mark}".replace("-", "−"))
            for v in values
        ]


@dataclass(frozen=True)
class Series:
    name: str
    x: ArrayLike
    y: ArrayLike
    colour: int = 0  # a place in the palette, or -1 for a grey reference
    style: str = "line"  # or dots, or mark
    lower: ArrayLike | None = None
    upper: ArrayLike | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series] = field(default_factory=list)

    def points(self, series: Series, y: ArrayLike | None = None) -> list[tuple[float, float]]:
        """From the top left, in percent. Points too close to tell apart are dropped."""
        xs, ys = np.asarray(series.x, float), np.asarray(series.y if y is None else y, float)
        known = ~np.isnan(xs + ys)
        across, down = self.x.at(xs[known]), np.round(100 - self.y.at(ys[known]), 2)
        if len(across) > _MOST_POINTS:
            walked = np.r_[0, np.cumsum(np.abs(np.diff(across)) + np.abs(np.diff(down)))]
            kept = np.r_[np.unique(walked // 0.4, return_index=True)[1], len(across) - 1]
            across, down = across[kept], down[kept]
        return list(zip(across.tolist(), down.tolist(), strict=True))

    def path(self, series: Series) -> str:
        return _joined(self.points(series))

    def band(self, series: Series) -> str:
        return _joined(self.points(series, series.lower) + self.points(series, series.upper)[::-1])

    def whiskers(self, series: Series) -> list[tuple[tuple[float, float], tuple[float, float]]]:
        return list(
            zip(self.points(series, series.lower), self.points(series, series.upper), strict=True)
        )


def _joined(points: list[tuple[float, float]]) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in points)


def diagonal(axis: Axis) -> Series:
    return Series("", [axis.low, axis.high], [axis.low, axis.high], colour=-1)
