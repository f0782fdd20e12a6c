"""Recipes: a model's blueprint and how to train it, from YAML."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from mammokit.core import registry
from mammokit.core.errors import MammokitError, unknown
from mammokit.core.settings import Settings, merge, read_yaml
from mammokit.models.backbones import TRUNK
from mammokit.models.model import MOST_MEMBERS, NETWORKS, Blueprint
from mammokit.models.network import Network
from mammokit.training.augmentation import Augmentation

RECIPES = Path(__file__).parent / "recipes"
PARENTS = ("start_from", "encoder_from", "registration_from")
MOST_STAGES = 16
# Given without a section, these reach a recipe's stages too.
_FOR_EVERY_STAGE = ("seed", "epochs", "samples_per_epoch", "kinds", "mixed_precision")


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
    schedule: Literal["constant", "one-cycle", "cosine", "plateau"] = "constant"
    warm_up: int = Field(0, ge=0)  # steps; `one-cycle` has its own
    plateau: PositiveInt = 5  # epochs without a gain that halve the rate, under that schedule
    least_rate: float = Field(1e-7, ge=0)  # of `cosine` and `plateau`
    encoder_rate: PositiveFloat = 1.0  # the encoder's learning rate, as a share of the rest's
    keep: Literal["best", "last"] = "best"
    monitor: str = "loss"  # on validation, or one of the task's figures: what makes an epoch best
    patience: PositiveInt | None = None  # stop after this many epochs without a gain
    min_gain: float = Field(0.0, ge=0)
    balance_validation: bool = False  # take the validation loss in `class_shares` too
    folds: int | None = Field(None, ge=2, le=MOST_MEMBERS)  # an ensemble, one member for each
    mixed_precision: bool = True  # where the hardware has bfloat16
    # Of a frozen encoder's stored features.
    precision: Literal["auto", "float32", "bfloat16"] = "float32"
    augment_frozen: bool = False  # The price is to encode every image again in every epoch.
    validation_share: float = Field(0.1, gt=0, lt=1)  # of `train`, if there is no such split
    own_validation: bool = False  # Draw it from `train` even so, and leave that split unseen.
    validation_samples: PositiveInt | None = None  # at most, after each epoch
    recalibrate: bool = True
    half_precision_weights: bool = False
    seed: int = Field(0, ge=0)


class Recipe(Blueprint):
    augmentation: Augmentation = Augmentation()
    training: Training
    needs_adaptation: bool = False
    # Each is a model's folder, or a stage: a recipe that is trained first, on the same women.
    start_from: "str | Recipe | None" = None  # for the whole network
    encoder_from: "str | Recipe | None" = None
    registration_from: "str | Recipe | None" = None

    @property
    def parents(self) -> dict[str, "str | Recipe"]:
        is_inherited = self.architecture.aligns and self.start_from
        needed = PARENTS if self.architecture.may_align and not is_inherited else PARENTS[:2]
        # A folder that is given for the weights takes the place of the recipe's own stage.
        given = {key: getattr(self, key) for key in needed if getattr(self, key)}
        if any(isinstance(given.get(key), str) for key in PARENTS[:2]):
            stages = [key for key in PARENTS[:2] if isinstance(given.get(key), Recipe)]
            given = {key: parent for key, parent in given.items() if key not in stages}
        return given

    def count_stages(self) -> int:
        stages = (getattr(self, key) for key in PARENTS)
        return sum(1 + stage.count_stages() for stage in stages if isinstance(stage, Recipe))

    def stores_features(self, network: Network) -> bool:
        """Whether it learns from its encoder's stored features, and not from pixels."""
        return network.frozen and (self.augmentation.is_off or not self.training.augment_frozen)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.training.monitor not in ("loss", *self.task.FIGURES):
            raise ValueError(f"monitor: choose from loss, {', '.join(self.task.FIGURES)}")
        if self.architecture.aligns and not (self.registration_from or self.start_from):
            raise ValueError(f"{self.architecture.name} needs registration_from")
        if {"start_from", "encoder_from"} <= self.parents.keys():
            raise ValueError("give encoder_from or start_from, not both")
        return self


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def as_presets(given: Any) -> list[Any]:
    """`preset` is none, one name, or a list of them."""
    if isinstance(given, list):
        return given
    return [given] if given else []


def load_recipe(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A built-in name or a YAML file, then each `preset`, then the other overrides."""
    overrides, values = dict(overrides or {}), _read(source)
    if not isinstance(presets := values.pop("presets", {}), dict):
        raise MammokitError(f"{source}: presets must hold `name: settings` lines.")
    chosen = as_presets(overrides.pop("preset", values.pop("preset", None)))
    for preset in sorted(chosen, key=lambda name: name != "small"):  # The others refine it.
        if not isinstance(presets.get(str(preset)), dict):
            raise unknown("preset", preset, map(str, presets))
        values = merge(values, presets[str(preset)])
    passed = {key: overrides[key] for key in _FOR_EVERY_STAGE if key in overrides}
    passed["preset"] = ["small"] * ("small" in chosen)
    for key in PARENTS:
        if isinstance(stage := values.get(key), dict) and "recipe" in stage:
            name = _built_in(stage.pop("recipe"), f"recipe for {key}:")
            values[key] = load_recipe(name, passed | {str(k): v for k, v in stage.items()})
    recipe = Recipe.parse(values, str(source)).override(overrides)
    if (stages := recipe.count_stages()) > MOST_STAGES:
        raise MammokitError(
            f"{source} has {stages:,} stages, and the limit is {MOST_STAGES}. "
            "Train some of them first, and give their folders."
        )
    return _with_fitting_stages(recipe)


def _with_fitting_stages(recipe: Recipe) -> Recipe:
    """A stage sees the images as the recipe will, and has the layers that it is to hand on."""
    own, fitted = recipe.model_dump(mode="json"), {}
    for key, stage in recipe.parents.items():
        if not isinstance(stage, Recipe):
            continue
        changes = {"preprocessing": dict(own["preprocessing"])}
        if key == "registration_from":
            canvas = recipe.preprocessing.working_size or recipe.preprocessing.size
            changes["preprocessing"] |= {"working_size": canvas, "size": stage.preprocessing.size}
        else:
            handed = TRUNK if key == "encoder_from" else own["architecture"].keys() - {"frozen"}
            changes |= {f"architecture.{name}": own["architecture"][name] for name in handed}
        fitted[key] = _with_fitting_stages(stage.override(changes))
    return recipe.model_copy(update=fitted)


def _built_in(name: object, what: str) -> str:
    if name not in recipe_names():
        raise unknown(what, name, recipe_names())
    return str(name)


def _read(source: str | Path) -> dict[str, Any]:
    """With what it extends. A preset of its own replaces one of the same name."""
    if str(source) in recipe_names():
        values = read_yaml(RECIPES / f"{source}.yaml")
    elif str(source) in registry.added(NETWORKS):
        values = deepcopy(getattr(registry.find(NETWORKS, str(source), "network"), "RECIPE", {}))
    elif Path(source).is_file():
        values = read_yaml(Path(source))
    else:
        names = ", ".join([*recipe_names(), *registry.added(NETWORKS)])
        raise MammokitError(f"{source} is neither a YAML file nor a built-in recipe ({names}).")
    if "extends" not in values:
        return values
    base = _read(_built_in(values.pop("extends"), f"recipe for {source} to extend:"))
    if isinstance(own := values.get("presets"), dict):
        base["presets"] = {name: each for name, each in base["presets"].items() if name not in own}
    return merge(base, values)
