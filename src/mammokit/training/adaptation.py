"""Fitting a trained model to a new site's images, readers and incidence."""

from collections.abc import Sequence
from copy import deepcopy

from mammokit.cohort.cohort import Cohort
from mammokit.core.errors import MammokitError, unknown
from mammokit.core.progress import log
from mammokit.inference.features import for_each_member
from mammokit.inference.images import PixelSource
from mammokit.models.model import Model
from mammokit.models.task import Answered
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
    description, task = model.description, model.description.task
    task.check_answers()
    if method not in task.METHODS:
        raise unknown("method", method, task.METHODS)
    if seed < 0 or (max_images is not None and max_images < 1):
        raise MammokitError("--max-images must be at least 1, and --seed at least 0.")
    train = cohort.of_split("train")
    most = max_images and max(1, max_images // description.inputs.most_images)

    def load(source: PixelSource) -> Examples:
        return load_examples(description, train, source, "train", most, seed)

    of_members = for_each_member(model, load, workers)
    examples = of_members[0]
    if examples.women < FEWEST_WOMEN or len(set(task.strata(examples.targets))) < 2:
        raise MammokitError(
            f"Adaptation needs at least {FEWEST_WOMEN} labelled women, of more than one class. "
            f"It got {examples.women} from the train split of {cohort.name}."
        )
    if why_not := task.why_uncalibrated(cohort, examples.targets):
        raise MammokitError(f"The model cannot be adapted: {why_not}.")
    if seen := len(set(examples.hashes()) & set(description.trained_on.image_hashes)):
        log.warning(
            "The model has already learned from %d of these %d images, so its probabilities may "
            "come out too confident. Images that are new to it serve better.",
            *(seen, len(examples.samples.images)),
        )
    adapted = calibrate(model, of_members, answers_of(model, of_members), method, seed)
    if adapted.description.calibration[-1]["method"] == "none":
        log.info("No adaptation clearly beat the model as it is, so its weights are unchanged.")
    return adapted.described(needs_adaptation=False, validation={})  # Those were another site's.


def answers_of(model: Model, of_members: Sequence[Examples]) -> list[Answered]:
    """For each member's examples, which hold that member's features."""
    return list(map(Examples.answered_by, of_members, model.members))


def calibrate(
    model: Model, of_members: Sequence[Examples], answers: list[Answered], method: str, seed: int
) -> Model:
    """A copy of the model, fitted to its answers to these examples."""
    description, model = model.description, deepcopy(model)
    members = list(zip(model.members, answers, strict=True))
    record = description.task.calibrate(members, method, seed, description.trusted_calibration)
    trained_on, images = description.trained_on, set()
    for examples in of_members:
        trained_on |= examples.provenance()
        images.update(examples.samples.images["image_id"])
    record |= {"images": len(images), "women": Answered.join(answers).women}
    return model.described(calibration=(*description.calibration, record), trained_on=trained_on)
