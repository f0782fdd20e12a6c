"""Fitting a trained model to a new site's images and readers."""

from copy import deepcopy

from mammokit.cohort.cohort import Cohort
from mammokit.core.errors import MammokitError, unknown
from mammokit.core.progress import log
from mammokit.inference.images import FeatureSource
from mammokit.inference.outputs import run_head
from mammokit.models.model import Model
from mammokit.training.examples import Examples, load_examples

FEWEST_WOMEN = 5


def adapt_model(
    model: Model,
    cohort: Cohort,
    method: str,
    max_images: int | None,
    seed: int,
    workers: int | None,
) -> Model:
    task = model.description.task
    if method not in task.METHODS:
        raise unknown("method", method, task.METHODS)
    if max_images is not None and max_images < 1:
        raise MammokitError("--max-images must be at least 1.")
    source = FeatureSource(model, workers)
    examples = load_examples(
        model.description, cohort.of_split("train"), source, "train", max_images, seed
    )
    if examples.women < FEWEST_WOMEN or len(set(task.strata(examples.targets))) < 2:
        raise MammokitError(
            f"Adaptation needs at least {FEWEST_WOMEN} labelled women, of more than one class. "
            f"It got {examples.women} from the train split of {cohort.name}."
        )
    adapted = calibrate(model, examples, method, seed)
    if adapted.description.calibration[-1]["method"] == "none":
        log.info("No adaptation clearly beat the model as it is, so its weights are unchanged.")
    # The old figures describe other readers.
    changes = {"needs_adaptation": False, "validation": {}}
    return Model(adapted.description.model_copy(update=changes), adapted.network)


def calibrate(model: Model, examples: Examples, method: str, seed: int) -> Model:
    """A copy of the model with its last layer fitted to examples that hold its features."""
    description, network = model.description, deepcopy(model.network)
    outputs = run_head(network, examples.loaded)
    record = description.task.calibrate(
        network, outputs, examples.targets, examples.samples, method, seed
    )
    record |= {"images": len(examples.samples.images), "women": examples.women}
    changes = {
        "calibration": (*description.calibration, record),
        "trained_on": description.trained_on | examples.provenance(),
    }
    return Model(description.model_copy(update=changes), network)
