"""Agreement against the number of images adapted on: the paper's Figure 4."""

import io
from base64 import b64encode
from collections.abc import Mapping

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure

from mammokit.audit.formats import title
from mammokit.core.errors import MammokitError
from mammokit.core.runner import run
from mammokit.models.tasks.density import exam_readings
from mammokit.stats.adjustment import Labelled
from mammokit.stats.calibration import fit_each
from mammokit.studies.density.settings import StudySettings
from mammokit.training.sampling import draw

METRICS = ("macro_auc", "kappa_linear")
_COLOURS = ("#1c2733", "#0072b2", "#e69f00", "#009e73", "#cc79a7")


def measure_curve(
    train: Labelled,
    samples: pd.DataFrame,
    test: Labelled,
    settings: StudySettings,
    workers: int | None,
) -> pd.DataFrame:
    """One row per size, draw and method. The largest size is every image, which has one draw."""
    available, rows = len(train.classes), []
    for size in sorted({min(size, available) for size in settings.sizes} | {available}):
        seeds = range(settings.seed, settings.seed + (settings.draws if size < available else 1))
        draws = [(train[draw(samples, size, seed)], seed) for seed in seeds]
        fits = run(fit_each, draws, label=f"Adapting on {size} images", workers=workers)
        for number, result in enumerate(fits, start=1):
            if result.value is None:
                raise MammokitError(f"Adapting on {size} images failed: {result.reason}.")
            for method, adjustment in result.value.items():
                values = exam_readings(test, adjustment.apply(test.logits, test.features)).values()
                figures = {metric: values.get(metric, float("nan")) for metric in METRICS}
                rows.append({"method": method, "images": size, "draw": number, **figures})
    return pd.DataFrame(rows)


def plot_curve(curve: pd.DataFrame, references: Mapping[str, Mapping[str, float]]) -> str:
    """A data URL of the mean and its standard error, with a level line for each reference."""
    metrics = [metric for metric in METRICS if curve[metric].notna().any()] or METRICS[:1]
    with rc_context({"text.parse_math": False, "font.size": 9, "svg.hashsalt": "mammokit"}):
        figure = Figure(figsize=(10, 3.3), layout="constrained")
        for axes, metric in zip(
            figure.subplots(1, len(metrics), squeeze=False)[0], metrics, strict=True
        ):
            for (method, rows), colour in zip(
                curve.groupby("method", sort=False), _COLOURS, strict=False
            ):
                points = rows.groupby("images")[metric].agg(["mean", "sem"])
                width = 2.2 if method == "auto" else 1.1
                axes.errorbar(
                    points.index,
                    points["mean"],
                    points["sem"].fillna(0),
                    label=method,
                    color=colour,
                    linewidth=width,
                    marker="o",
                    markersize=3,
                )
            for (name, values), style in zip(references.items(), ("--", ":", "-."), strict=False):
                if metric in values:
                    axes.axhline(
                        values[metric], label=name, color="#5a6876", linestyle=style, linewidth=1
                    )
            sizes = sorted(curve["images"].unique())
            axes.set(xscale="log", xlabel="Images adapted on", ylabel=title(metric))
            axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
            axes.minorticks_off()
            axes.spines[["top", "right"]].set_visible(False)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
        picture = io.BytesIO()
        figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + b64encode(picture.getvalue()).decode()
