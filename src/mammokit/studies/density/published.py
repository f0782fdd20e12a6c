"""Figures given in the density paper's text. Each comes from its own test set and readers."""

from math import nan
from typing import Any

# Estimate and 95% limits.
_FIGURES: dict[str, dict[str, tuple[float, float, float]]] = {
    "The paper: site 1, FFDM": {
        "accuracy": (0.822, 0.816, 0.829),
        "kappa_linear": (0.75, 0.74, 0.76),
        "off_by_two": (4 / 13_262, nan, nan),
        "dense_accuracy": (0.911, 0.906, 0.916),
        "dense_kappa": (0.81, 0.80, 0.82),
        "dense_auc": (0.971, 0.968, 0.973),
    },
    "The paper: site 1, synthetic 2D": {
        "accuracy": (0.79, 0.74, 0.84),
        "kappa_linear": (0.71, 0.64, 0.78),
        "dense_accuracy": (0.88, 0.84, 0.92),
        "dense_kappa": (0.75, 0.67, 0.83),
        "dense_auc": (0.97, 0.96, 0.99),
    },
    "The paper: site 1, synthetic 2D, matrix on 500 images": {
        "accuracy": (0.80, 0.76, 0.85),
        "kappa_linear": (0.72, 0.66, 0.79),
        "dense_accuracy": (0.91, 0.88, 0.95),
        "dense_kappa": (0.82, 0.76, 0.90),
    },
    "The paper: site 2, synthetic 2D": {
        "accuracy": (0.76, 0.74, 0.78),
        "kappa_linear": (0.72, 0.70, 0.75),
        "dense_accuracy": (0.92, 0.91, 0.93),
        "dense_kappa": (0.84, 0.81, 0.87),
        "dense_auc": (0.980, 0.976, 0.986),
    },
    "The paper: site 2, synthetic 2D, matrix on 500 images": {
        "accuracy": (0.80, 0.78, 0.82),
        "kappa_linear": (0.79, 0.76, 0.81),
        "dense_accuracy": (0.92, 0.91, 0.94),
        "dense_kappa": (0.84, 0.82, 0.87),
    },
    "Lehman et al., FFDM": {"kappa_linear": (0.67, 0.66, 0.68)},
    "Volpara, FFDM": {"kappa_linear": (0.57, 0.55, 0.59)},
    "Quantra, FFDM": {"kappa_linear": (0.46, 0.44, 0.47)},
}

PUBLISHED: dict[str, dict[str, dict[str, Any]]] = {
    source: {
        metric: {"metric": metric, "estimate": estimate, "lower": lower, "upper": upper}
        for metric, (estimate, lower, upper) in figures.items()
    }
    for source, figures in _FIGURES.items()
}
