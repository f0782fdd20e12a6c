"""From a recipe and a cohort to a model."""

from copy import deepcopy
from typing import NamedTuple

import torch

from mammokit import __version__
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.splits import find_folds, hold_out
from mammokit.core.cache import cache_folder
from mammokit.core.errors import MammokitError
from mammokit.core.hashing import fingerprint, hash_bytes
from mammokit.core.progress import log
from mammokit.inference import runtime
from mammokit.inference.images import FeatureSource, PixelSource
from mammokit.models.model import Model, fingerprint_of, load_model
from mammokit.models.network import Network
from mammokit.models.task import Answered
from mammokit.training.adaptation import answers_of, calibrate
from mammokit.training.examples import Examples, load_examples
from mammokit.training.logs import TrainingLog
from mammokit.training.recipe import PARENTS, Recipe
from mammokit.training.sampling import oversampling
from mammokit.training.starting import Parents, untrained
from mammokit.training.trainer import Trainer


class _Member(NamedTuple):
    network: Network
    train: Examples
    validation: Examples  # all of them, as this network's features


def training_parts(recipe: Recipe, cohort: Cohort) -> list[tuple[Cohort, Cohort]]:
    """For each member, the women to train on and to validate on."""
    settings, cohort = recipe.training, recipe.task.eligible(cohort)
    train = cohort.of_split("train")
    if settings.folds:
        fold = find_folds(cohort, settings.folds, settings.seed)
        return [
            (cohort.of_women(fold.index[fold != held]), cohort.of_women(fold.index[fold == held]))
            for held in range(settings.folds)
        ]
    if not settings.own_validation and (cohort.table("splits")["split"] == "validation").any():
        return [(train, cohort.of_split("validation"))]
    labelled = recipe.task.labelled(train, train.exams[["exam_id"]])
    if labelled.any():
        train = train.of_women(train.exams.loc[labelled, "patient_id"])
    return [hold_out(train, settings.validation_share, settings.seed)]


def train_model(
    recipe: Recipe,
    cohort: Cohort,
    workers: int | None,
    history: TrainingLog | None = None,
    given: Parents | None = None,
) -> Model:
    return train_stages(recipe, cohort, workers, history, given)[-1]


def train_stages(
    recipe: Recipe,
    cohort: Cohort,
    workers: int | None,
    history: TrainingLog | None = None,
    given: Parents | None = None,
) -> list[Model]:
    """The model as training left it and then, if it can be, recalibrated.

    `given` holds those of the recipe's parents that are at hand already.
    """
    settings, task, members = recipe.training, recipe.task, []
    parts, history = training_parts(recipe, cohort), history or TrainingLog()
    given = given or {}
    parents = {
        key: given.get(key) or _parent(key, parent, _for_stages(cohort, parts), workers)
        for key, parent in recipe.parents.items()
    }
    with torch.random.fork_rng(), runtime.threads(workers):
        torch.manual_seed(settings.seed)
        start = untrained(recipe, parents, cohort)
        for fold, part in enumerate(parts):
            if settings.folds:
                log.info("Fold %d of %d.", fold + 1, settings.folds)
            history.fold = fold if settings.folds else None
            members.append(_train_member(recipe, deepcopy(start), *part, workers, history))

    trained_on = start.description.trained_on
    for member in members:
        trained_on |= member.train.provenance() | member.validation.provenance()
    model = Model(start.description, tuple(member.network for member in members))
    model = model.described(members=len(members), trained_on=trained_on)
    validation = [member.validation for member in members]
    why_not = task.why_uncalibrated(cohort, torch.cat([each.targets for each in validation]))
    if why_not:
        log.warning("The model will give a score and no risks: %s.", why_not)
    if why_not or not settings.recalibrate:
        uncalibrated = recipe.needs_adaptation or task.MUST_CALIBRATE
        return [
            _validated(
                model.described(needs_adaptation=uncalibrated), answers_of(model, validation)
            )
        ]
    corrected = deepcopy(model)
    if settings.class_shares:
        for network, member in zip(corrected.members, members, strict=True):
            excess = oversampling(task.strata(member.train.targets), settings.class_shares)
            task.undo_sampling(network, excess)
    # The figures are taken first: after a fit to the same women they would flatter.
    answers = answers_of(corrected, validation)
    corrected = _validated(corrected, answers)
    return [model, calibrate(corrected, validation, answers, task.METHODS[0], settings.seed)]


def _for_stages(cohort: Cohort, parts: list[tuple[Cohort, Cohort]]) -> Cohort:
    """Validation women who were drawn from `train` must not train a stage either."""
    splits = cohort.table("splits")
    is_held = splits["patient_id"].isin(parts[0][1].exams["patient_id"]) & (len(parts) == 1)
    return cohort.with_table(
        "splits", splits.assign(split=splits["split"].mask(is_held, "validation"))
    )


def _parent(key: str, parent: str | Recipe, cohort: Cohort, workers: int | None) -> Model:
    if isinstance(parent, str):
        return load_model(parent)
    log.info("First, training %s for %s.", parent.architecture.name, key)
    return train_model(parent, cohort, workers)


def _train_member(
    recipe: Recipe,
    model: Model,
    train_part: Cohort,
    validation_part: Cohort,
    workers: int | None,
    history: TrainingLog,
) -> _Member:
    settings, network = recipe.training, model.network
    encoded = network.frozen and (recipe.augmentation.is_off or not settings.augment_frozen)
    source = (
        FeatureSource(model, workers) if encoded else PixelSource(recipe.preprocessing, workers)
    )
    train = load_examples(recipe, train_part, source, "train")
    if recipe.task.outputs and len(set(recipe.task.strata(train.targets))) < 2:
        raise MammokitError(f"Every training exam of {train_part.name} has the same label.")
    most = settings.validation_samples
    watched = load_examples(recipe, validation_part, source, "validation", most, settings.seed)
    # The examples stand for `inputs`: recipes that choose the same images share a checkpoint.
    method = recipe.model_dump(mode="json", exclude={"inputs", *PARENTS})
    key = fingerprint(__version__, method, fingerprint_of(network), _key(train), _key(watched))
    trainer = Trainer(recipe, network, train, watched, encoded)
    trainer.fit(cache_folder("checkpoints") / f"{key}.pt", history.add)

    if settings.half_precision_weights:
        for weight in network.encoder.parameters():
            weight.data = weight.data.half().float()
    is_bare = isinstance(network.encoder, torch.nn.Identity)  # Its pixels are its features.
    features = source if is_bare else FeatureSource(model, workers)
    return _Member(network, train, load_examples(recipe, validation_part, features, "validation"))


def _key(examples: Examples) -> list[object]:
    samples = examples.samples
    arrays = samples.index, samples.years_before, samples.covariates, examples.targets.numpy()
    return [examples.hashes(), *(hash_bytes(array.tobytes()) for array in arrays)]


def _validated(model: Model, answers: list[Answered]) -> Model:
    answered = Answered.join(answers)
    figures = model.description.task.figures(answered)
    return model.described(validation={"women": answered.women, **figures})
