"""Who takes part: recipes to train, models to take, and tables from outside."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mammokit.cohort.cohort import Cohort
from mammokit.core import registry
from mammokit.core.errors import MammokitError
from mammokit.core.vocabulary import VOLUME
from mammokit.models.model import NETWORKS, Model, is_model, load_model
from mammokit.studies.request import Entry
from mammokit.training.recipe import Recipe, load_recipe, recipe_names

RESERVED = "missing-pattern"
_RECIPE = "recipe:"  # before a name that a model's folder has too
_OF_2D = ("mirai", "lmv-net", "longimam")


def usual(cohort: Cohort) -> list[str]:
    """Ours, and each paper's that the cohort has the kind of image for."""
    kinds = set(cohort.images.loc[cohort.images["selected"], "kind"])
    has_2d = bool(kinds & {"ffdm", "synthetic"})
    names = ["history", *_OF_2D * has_2d, *["dbt-risk"] * (VOLUME in kinds)]
    return [_RECIPE + name for name in names]


def by_name(entries: Sequence[Entry] | Mapping[str, Entry], taken: Sequence[str]) -> dict[str, Any]:
    """`NAME=SOURCE` gives one its name. Otherwise it has its file's."""
    named: dict[str, Entry] = {}
    for name, entry in entries.items() if isinstance(entries, Mapping) else map(_named, entries):
        if not re.fullmatch(r"\w[\w -]{0,59}", name):
            raise MammokitError(f"{name!r} cannot name a model. Give it a plain one: NAME=SOURCE.")
        if name.casefold() in map(str.casefold, (*named, *taken, RESERVED)):
            raise MammokitError(f"Two models would be called {name}. Rename one: NAME=SOURCE.")
        named[name] = entry
    return named


def _named(entry: Entry) -> tuple[str, Entry]:
    if isinstance(entry, Model | pd.DataFrame):
        raise MammokitError("Give models and tables that are in memory as a dict, by their names.")
    name, equals, source = str(entry).partition("=")
    if equals and not Path(entry).exists():
        return name, source
    stem = Path(str(entry).removeprefix(_RECIPE)).resolve().stem
    return re.sub(r"[^\w -]", "-", stem), entry


def open_models(
    entries: Mapping[str, Entry], overrides: Mapping[str, Any], seeds: Sequence[int]
) -> dict[str, Model | list[Recipe]]:
    """Each trained model, or its recipe for each seed.

    `NAME.KEY` is for that recipe, and any other key for every recipe that has it.
    """
    opened: dict[str, Model | list[Recipe]] = {}
    unused = set(overrides) - {"seed"}
    for name, entry in entries.items():
        if isinstance(entry, pd.DataFrame):
            raise MammokitError(f"{name} is a table. Give it as predictions.")
        if isinstance(entry, Model) or is_model(entry):
            _refuse_if_also_a_recipe(entry)
            opened[name] = first = load_model(entry)
            task = first.description.task
        else:
            try:
                recipes, used = _recipes(name, str(entry).removeprefix(_RECIPE), overrides, seeds)
            except MammokitError as error:
                raise MammokitError(f"--model {name}: {error}") from None
            opened[name], task, unused = recipes, recipes[0].task, unused - used
        if task.name not in ("risk", "detection"):
            raise MammokitError(f"{name} is a model of {task.name}, and not of risk.")
    if unused:
        raise MammokitError(f"--set {min(unused)}: no recipe that is trained has such a setting.")
    return opened


def _refuse_if_also_a_recipe(entry: Entry) -> None:
    """Either guess would report one model's figures under a name that meant the other."""
    recipes = (*recipe_names(), *registry.added(NETWORKS))
    if isinstance(entry, str) and entry in recipes and Path(entry).is_dir():
        raise MammokitError(
            f"{entry} is both a recipe and a model's folder here. Write ./{entry} to take the "
            f"model as it is, or {_RECIPE}{entry} to train the recipe."
        )


def _recipes(
    name: str, source: str, overrides: Mapping[str, Any], seeds: Sequence[int]
) -> tuple[list[Recipe], set[str]]:
    """One for each seed, and the keys that they took."""
    prefix = f"{name}."
    own = {k.removeprefix(prefix): v for k, v in overrides.items() if k.startswith(prefix)}
    # A preset may bring stages, and with them more settings.
    plain = load_recipe(source, {k: v for k, v in (dict(overrides) | own).items() if k == "preset"})
    shared = {k: v for k, v in overrides.items() if k == "preset" or plain.has_setting(k)}
    if "seed" in own or "training.seed" in shared | own:
        raise MammokitError("every recipe has the same seeds. Use --set seed=N and --seeds.")
    recipes = [load_recipe(source, shared | own | {"seed": seed}) for seed in seeds]
    return recipes, {*shared, *(prefix + key for key in own)}
