"""Fitting a trained model to a new site's images and readers."""

from copy import deepcopy

from mammokit.cohort.cohort import Cohort
from mammokit.core.errors import MammokitError, unknown
from mammokit.core.progress import log
from mammokit.inference.images import FeatureSource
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
    if seed < 0 or (max_images is not None and max_images < 1):
        raise MammokitError("--max-images must be at least 1, and --seed at least 0.")
    source, train = FeatureSource(model, workers), cohort.of_split("train")
    examples = load_examples(model.description, train, source, "train", max_images, seed)
    if examples.women < FEWEST_WOMEN or len(set(task.strata(examples.targets))) < 2:
        raise MammokitError(
            f"Adaptation needs at least {FEWEST_WOMEN} labelled women, of more than one class. "
            f"It got {examples.women} from the train split of {cohort.name}."
        )
    if seen := len(set(examples.hashes()) & set(model.description.trained_on.image_hashes)):
        log.warning(
            "The model has already learned from %d of these %d images, so its probabilities may "
            "come out too confident. Images that are new to it serve better.",
            *(seen, len(examples.samples.images)),
        )
    adapted = calibrate(model, examples, method, seed)
    if adapted.description.calibration[-1]["method"] == "none":
        log.info("No adaptation clearly beat the model as it is, so its weights are unchanged.")
    return adapted.described(needs_adaptation=False, validation={})  # Those were other readers.


def calibrate(model: Model, examples: Examples, method: str, seed: int) -> Model:
    """A copy of the model with its last layer fitted to examples that hold its features."""
    description, model = model.description, deepcopy(model)
    answered, trusted = examples.answered_by(model.network), not description.needs_adaptation
    record = description.task.calibrate(model.network, answered, method, seed, trusted)
    record |= {"images": len(examples.samples.images), "women": examples.women}
    return model.described(
        calibration=(*description.calibration, record),
        trained_on=description.trained_on | examples.provenance(),
    )
