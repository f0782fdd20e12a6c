"""Recipes: a model's blueprint and how to train it, from YAML."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from mammokit.core.errors import MammokitError, unknown
from mammokit.core.settings import Settings, merge, read_yaml
from mammokit.models.model import Blueprint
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
    schedule: Literal["constant", "one-cycle"] = "constant"
    keep: Literal["best", "last"] = "best"  # by validation loss
    validation_share: float = Field(0.1, gt=0, lt=1)  # of `train`, if there is no such split
    validation_samples: PositiveInt | None = None  # at most, after each epoch
    recalibrate: bool = True
    half_precision_weights: bool = False
    seed: int = Field(0, ge=0)


class Recipe(Blueprint):
    augmentation: Augmentation = Augmentation()
    training: Training
    needs_adaptation: bool = False


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def load_recipe(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A built-in name or a YAML file, then its `preset`, then the other overrides."""
    overrides = dict(overrides or {})
    values = _read(source)
    if "extends" in values:
        parent = str(values.pop("extends"))
        if parent not in recipe_names():
            raise unknown(f"recipe for {source} to extend:", parent, recipe_names())
        values = merge(_read(parent), values)
    presets = values.pop("presets", {})
    preset = overrides.pop("preset", values.pop("preset", None))
    if preset is not None:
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
