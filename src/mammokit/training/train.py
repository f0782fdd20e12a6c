"""From a recipe and a cohort to a model."""

from copy import deepcopy
from dataclasses import replace
from functools import cache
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
from mammokit.inference.features import FeatureSource
from mammokit.inference.images import PIXELS_VERSION, PixelSource
from mammokit.inference.parts import MOST_STORED_BYTES
from mammokit.inference.precision import for_features
from mammokit.models.model import Model, fingerprint_of, load_model
from mammokit.models.network import Network
from mammokit.models.task import Answered
from mammokit.training.adaptation import answers_of, calibrate
from mammokit.training.boxes import place_boxes
from mammokit.training.examples import Examples, load_examples
from mammokit.training.logs import TrainingLog
from mammokit.training.recipe import PARENTS, Recipe
from mammokit.training.sampling import oversampling
from mammokit.training.starting import Parents, seeded, untrained
from mammokit.training.team import current
from mammokit.training.trainer import Trainer

# The stored features that the last training learned from and watched, in case the next can too.
Shelf = dict[str, tuple[Examples, Examples]]


class _Member(NamedTuple):
    network: Network
    train: Examples
    validation: Examples  # all of them, as this network's features
    precision: str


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
    shelf: Shelf | None = None,
) -> Model:
    return train_stages(recipe, cohort, workers, history, given, shelf)[-1]


def train_stages(
    recipe: Recipe,
    cohort: Cohort,
    workers: int | None,
    history: TrainingLog | None = None,
    given: Parents | None = None,
    shelf: Shelf | None = None,
) -> list[Model]:
    """The model as training left it and then, if it can be, recalibrated.

    `given` holds those of the recipe's parents that are at hand already.
    """
    settings, task, members = recipe.training, recipe.task, []
    parts, history = training_parts(recipe, cohort), history or TrainingLog()
    given, shelf = given or {}, {} if shelf is None else shelf
    parents = {
        key: given.get(key) or _parent(key, parent, _for_stages(cohort, parts), workers)
        for key, parent in recipe.parents.items()
    }
    with seeded(recipe), runtime.threads(workers):
        start = untrained(recipe, parents, cohort)
        for fold, part in enumerate(parts):
            if settings.folds:
                log.info("Fold %d of %d.", fold + 1, settings.folds)
            history.fold = fold if settings.folds else None
            members.append(_train_member(recipe, deepcopy(start), *part, workers, history, shelf))

    trained_on = start.description.trained_on
    for member in members:
        trained_on |= member.train.provenance() | member.validation.provenance()
    model = Model(start.description, tuple(member.network for member in members))
    model = model.described(
        members=len(members), trained_on=trained_on, precision=members[0].precision
    )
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
    shelf: Shelf,
) -> _Member:
    settings, network = recipe.training, model.network
    encoded = recipe.stores_features(network)
    team = current.get()
    asked = settings.precision if encoded else "float32"
    precision = for_features(model, train_part, asked, workers)

    @cache
    def source() -> PixelSource:
        if encoded:
            return FeatureSource(model, workers, precision)
        return PixelSource(recipe.preprocessing, workers)

    key = _examples_key(recipe, network, precision, train_part, validation_part)
    if not encoded or key not in shelf:
        shelf.clear()
        with team.leader_first():  # The others then find everything in the store.
            shelf[key] = _load(recipe, source(), train_part, validation_part, encoded)
    train, watched = shelf[key] if encoded else shelf.pop(key)
    # The examples stand for `inputs`: recipes that choose the same images share a checkpoint.
    method = recipe.model_dump(mode="json", exclude={"inputs", *PARENTS})
    made_by = __version__, PIXELS_VERSION, precision, method
    key = fingerprint(made_by, fingerprint_of(network), _key(train), _key(watched))
    trainer = Trainer(recipe, network, train, watched, encoded)
    trainer.fit(cache_folder("checkpoints") / f"{key}.pt", history.add)

    if settings.half_precision_weights:
        for weight in network.encoder.parameters():
            weight.data = weight.data.half().float()
    is_bare = isinstance(network.encoder, torch.nn.Identity)  # Its pixels are its features.
    is_same = is_bare or (encoded and not settings.half_precision_weights)
    if team.rank:  # Only a new source sees what the leader is about to store.
        source.cache_clear()
    with team.leader_first():
        features = source() if is_same else FeatureSource(model, workers)
        validation = load_examples(recipe, validation_part, features, "validation")
    return _Member(network, train, validation, precision if is_same else "float32")


def _examples_key(recipe: Recipe, network: Network, precision: str, *parts: Cohort) -> str:
    chosen_by = recipe.model_dump(mode="json", include={"task", "inputs", "preprocessing"})
    watched = recipe.training.validation_samples and recipe.training.model_dump(mode="json")
    exams = [(str(part.root), part.exams["exam_id"].tolist()) for part in parts]
    how = recipe.architecture.uses_boxes, precision
    return fingerprint(chosen_by, watched, how, fingerprint_of(network.encoder), exams)


def _load(
    recipe: Recipe, source: PixelSource, train_part: Cohort, validation_part: Cohort, encoded: bool
) -> tuple[Examples, Examples]:
    """The examples to learn from, and those to watch after each epoch."""
    task, most, seed = recipe.task, recipe.training.validation_samples, recipe.training.seed
    train = load_examples(recipe, train_part, source, "train").counted(task, held_out=False)
    if task.outputs and len(set(task.strata(train.targets))) < 2:
        raise MammokitError(f"Every training exam of {train_part.name} has the same label.")
    watched = load_examples(recipe, validation_part, source, "validation", most, seed)
    watched = watched.counted(task, held_out=True)
    if recipe.architecture.uses_boxes:
        boxes = place_boxes(train_part, train.samples.images, recipe.preprocessing, source.workers)
        train = replace(train, boxes=boxes)
    if encoded and train.loaded.fetcher()(0).nbytes <= MOST_STORED_BYTES:
        train, watched = (replace(each, loaded=each.loaded.packed()) for each in (train, watched))
    return train, watched


def _key(examples: Examples) -> list[object]:
    samples = examples.samples
    arrays = samples.index, samples.years_before, samples.covariates, examples.targets.numpy()
    boxes = {row: each.tolist() for row, each in examples.boxes.items()}
    return [examples.hashes(), boxes, *(hash_bytes(array.tobytes()) for array in arrays)]


def _validated(model: Model, answers: list[Answered]) -> Model:
    answered = Answered.join(answers)
    task = model.description.task
    answered = answered.take(task.counted(answered.targets, held_out=True))
    figures = task.figures(answered)
    return model.described(validation={"women": answered.women, **figures})
