"""Recipes: a model's blueprint and how to train it, from YAML."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from mammokit.core.errors import MammokitError, unknown
from mammokit.core.settings import Settings, merge, read_yaml
from mammokit.models.model import MOST_MEMBERS, Blueprint
from mammokit.training.augmentation import Augmentation

RECIPES = Path(__file__).parent / "recipes"


class Training(Settings):
    epochs: PositiveInt
    samples_per_epoch: PositiveInt | None = None  # at most; else as many as there are
    batch_size: PositiveInt
    samples_at_once: PositiveInt = 32  # larger batches are added up in parts, to bound memory
    class_shares: tuple[PositiveFloat, ...] | None = None  # how often each class is drawn
    optimiser: Literal["adam", "adamw"] = "adamw"
    learning_rate: PositiveFloat
    weight_decay: float = Field(0.0, ge=0)
    gradient_limit: PositiveFloat | None = None  # on the norm of a whole step's gradient
    schedule: Literal["constant", "one-cycle"] = "constant"
    keep: Literal["best", "last"] = "best"
    monitor: str = "loss"  # on validation, or one of the task's figures: what makes an epoch best
    patience: PositiveInt | None = None  # stop after this many epochs without a gain
    min_gain: float = Field(0.0, ge=0)
    balance_validation: bool = False  # take the validation loss in `class_shares` too
    folds: int | None = Field(None, ge=2, le=MOST_MEMBERS)  # an ensemble, one member for each
    mixed_precision: bool = True  # where the hardware has bfloat16
    augment_frozen: bool = False  # The price is to encode every image again in every epoch.
    validation_share: float = Field(0.1, gt=0, lt=1)  # of `train`, if there is no such split
    validation_samples: PositiveInt | None = None  # at most, after each epoch
    recalibrate: bool = True
    half_precision_weights: bool = False
    seed: int = Field(0, ge=0)


class Recipe(Blueprint):
    augmentation: Augmentation = Augmentation()
    training: Training
    needs_adaptation: bool = False
    encoder_from: str | None = None  # a model whose encoder to start from
    start_from: str | None = None  # a model whose whole network to start from

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.training.monitor not in ("loss", *self.task.FIGURES):
            raise ValueError(f"monitor: choose from loss, {', '.join(self.task.FIGURES)}")
        if self.encoder_from and self.start_from:
            raise ValueError("give encoder_from or start_from, not both")
        return self


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def load_recipe(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A built-in name or a YAML file, then each `preset`, then the other overrides."""
    overrides = dict(overrides or {})
    values = _read(source)
    if "extends" in values:
        parent = str(values.pop("extends"))
        if parent not in recipe_names():
            raise unknown(f"recipe for {source} to extend:", parent, recipe_names())
        values = merge(_read(parent), values)
    presets = values.pop("presets", {})
    chosen = overrides.pop("preset", values.pop("preset", None)) or []
    for preset in chosen if isinstance(chosen, list) else [chosen]:
        if not isinstance(presets, dict) or not isinstance(presets.get(str(preset)), dict):
            raise unknown("preset", preset, map(str, presets))
        values = merge(values, presets[preset])
    return Recipe.parse(values, str(source)).override(overrides)


def _read(source: str | Path) -> dict[str, Any]:
    if str(source) in recipe_names():
        return read_yaml(RECIPES / f"{source}.yaml")
    if not Path(source).is_file():
        raise MammokitError(
            f"{source} is neither a YAML file nor a built-in recipe ({', '.join(recipe_names())})."
        )
    return read_yaml(Path(source))
