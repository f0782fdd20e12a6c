"""Whether bfloat16 may stand in for float32: only where a trial shows that it agrees."""

import numpy as np
import torch
from torch.nn import functional

from mammokit.cohort.cohort import Cohort
from mammokit.core.runner import run
from mammokit.inference import runtime
from mammokit.models.model import Model

LEAST_COSINE = 0.999
_TRIAL_IMAGES = 4


def could_be_faster(precision: str) -> bool:
    """Whether `precision` leaves the choice open, and there is anything to gain."""
    runtime.check_precision(precision)
    return precision == "auto" and runtime.has_bfloat16(runtime.best_device())


def for_features(model: Model, cohort: Cohort, precision: str, workers: int | None) -> str:
    """Where there are no answers to compare yet, the features of a few slices are."""
    if not could_be_faster(precision) or model.network.standardises:
        return precision.replace("auto", "float32")
    preprocessing, images = model.description.preprocessing, cohort.images
    images = images[images["selected"] & images["kind"].isin(model.description.inputs.kinds)]
    scans = cohort.scans(images.iloc[:: max(1, len(images) // _TRIAL_IMAGES)][:_TRIAL_IMAGES])
    results = run(preprocessing.middle, scans, label=None, workers=workers)
    slices = [result.value.pixels for result in results if result.value]
    if not slices:
        return "float32"
    with runtime.threads(workers):
        exact, fast = (
            torch.from_numpy(runtime.Encoding(model.network, preprocessing.size, each)(pixels))
            for pixels in [np.stack(slices)]
            for each in ("float32", "bfloat16")
        )
    agreement = functional.cosine_similarity(exact.flatten(1), fast.flatten(1)).min()
    return "bfloat16" if agreement > LEAST_COSINE else "float32"
