"""From a recipe and a cohort to a model."""

from copy import deepcopy

import torch

from mammokit import __version__
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.splits import hold_out
from mammokit.core.cache import cache_folder
from mammokit.core.errors import MammokitError
from mammokit.core.hashing import fingerprint, hash_bytes
from mammokit.inference import runtime
from mammokit.inference.images import FeatureSource, PixelSource
from mammokit.models.model import Blueprint, Description, Model, Provenance
from mammokit.training.adaptation import calibrate
from mammokit.training.examples import Examples, load_examples
from mammokit.training.recipe import Recipe
from mammokit.training.sampling import oversampling
from mammokit.training.trainer import Trainer


def training_parts(recipe: Recipe, cohort: Cohort) -> tuple[Cohort, Cohort]:
    """The women to train on and to validate on. Without a validation split, one is drawn."""
    train = cohort.of_split("train")
    if (cohort.table("splits")["split"] == "validation").any():
        return train, cohort.of_split("validation")
    labelled = train.exams["exam_id"].isin(recipe.task.labelled(train))
    if labelled.any():
        train = train.of_women(train.exams.loc[labelled, "patient_id"])
    return hold_out(train, recipe.training.validation_share, recipe.training.seed)


def train_model(recipe: Recipe, cohort: Cohort, workers: int | None) -> Model:
    return train_stages(recipe, cohort, workers)[-1]


def train_stages(recipe: Recipe, cohort: Cohort, workers: int | None) -> list[Model]:
    """The model as training left it and then, if the recipe says so, recalibrated."""
    settings = recipe.training
    train_part, validation_part = training_parts(recipe, cohort)

    def load_validation(source: PixelSource) -> Examples:
        most = settings.validation_samples
        return load_examples(recipe, validation_part, source, "validation", most, settings.seed)

    with torch.random.fork_rng(), runtime.threads(workers):
        torch.manual_seed(settings.seed)
        model = _untrained(recipe)
        encoded = model.network.frozen and recipe.augmentation.is_off
        source = (
            FeatureSource(model, workers) if encoded else PixelSource(recipe.preprocessing, workers)
        )
        train = load_examples(recipe, train_part, source, "train")
        if len(set(recipe.task.strata(train.targets))) < 2:
            raise MammokitError(f"Every training exam of {cohort.name} has the same label.")
        validation = load_validation(source)
        # The examples stand for `inputs`: recipes that choose the same images share a checkpoint.
        method = recipe.model_dump(mode="json", exclude={"inputs"})
        key = fingerprint(
            __version__, method, model.encoder_fingerprint(), *map(_key, (train, validation))
        )
        trainer = Trainer(recipe, model.network, train, validation, encoded)
        trainer.fit(cache_folder("checkpoints") / f"{key}.pt")

    if settings.half_precision_weights:
        for weight in model.network.encoder.parameters():
            weight.data = weight.data.half().float()
    validation = load_validation(FeatureSource(model, workers))
    model = model.described(trained_on=train.provenance() | validation.provenance())
    if not settings.recalibrate:
        return [_validated(model, validation)]
    corrected = deepcopy(model)
    if settings.class_shares:
        excess = oversampling(recipe.task.strata(train.targets), settings.class_shares)
        recipe.task.undo_sampling(corrected.network, excess)
    # The figures are taken first: after a fit to the same women they would flatter.
    corrected = _validated(corrected, validation)
    return [model, calibrate(corrected, validation, recipe.task.METHODS[0], settings.seed)]


def _untrained(recipe: Recipe) -> Model:
    description = Description(
        **{name: getattr(recipe, name) for name in Blueprint.model_fields},
        needs_adaptation=recipe.needs_adaptation,
        recipe=recipe.model_dump(mode="json"),
        trained_on=Provenance(),
    )
    return Model(description, recipe.build(for_training=True))


def _key(examples: Examples) -> list[object]:
    samples = examples.samples
    arrays = samples.index, samples.years_before, samples.covariates, examples.targets.numpy()
    return [examples.hashes(), *(hash_bytes(array.tobytes()) for array in arrays)]


def _validated(model: Model, validation: Examples) -> Model:
    figures = model.description.task.figures(validation.answered_by(model.network))
    return model.described(validation={"women": validation.women, **figures})
