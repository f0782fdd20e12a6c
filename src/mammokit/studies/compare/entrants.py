"""Who takes part: recipes to train, models to take, and tables from outside."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mammokit.cohort.cohort import Cohort
from mammokit.core.errors import MammokitError
from mammokit.core.vocabulary import VOLUME
from mammokit.models.model import Model, is_model, load_model
from mammokit.studies.request import Entry
from mammokit.training.recipe import Recipe, load_recipe

RESERVED = "missing-pattern"
_OF_2D = ("mirai", "lmv-net", "longimam")


def usual(cohort: Cohort) -> list[str]:
    """Ours, and each paper's that the cohort has the kind of image for."""
    kinds = set(cohort.images.loc[cohort.images["selected"], "kind"])
    has_2d = bool(kinds & {"ffdm", "synthetic"})
    return ["history", *_OF_2D * has_2d, *["dbt-risk"] * (VOLUME in kinds)]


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
    return re.sub(r"[^\w -]", "-", Path(entry).resolve().stem), entry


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
            opened[name] = first = load_model(entry)
            task = first.description.task
        else:
            try:
                recipes, used = _recipes(name, entry, overrides, seeds)
            except MammokitError as error:
                raise MammokitError(f"--model {name}: {error}") from None
            opened[name], task, unused = recipes, recipes[0].task, unused - used
        if task.name not in ("risk", "detection"):
            raise MammokitError(f"{name} is a model of {task.name}, and not of risk.")
    if unused:
        raise MammokitError(f"--set {min(unused)}: no recipe that is trained has such a setting.")
    return opened


def _recipes(
    name: str, source: str | Path, overrides: Mapping[str, Any], seeds: Sequence[int]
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
