"""The study's own settings. Any other `--set` key goes to the recipe."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, PositiveInt

from mammokit.audit.settings import Uncertainty
from mammokit.core.errors import MammokitError
from mammokit.core.settings import OneOrMore
from mammokit.studies.bench import split_settings
from mammokit.training.recipe import Recipe, load_recipe

PAPER_UNCERTAINTY = Uncertainty(interval="pivotal", resample_by="exam", resamples=8000)


class StudySettings(Uncertainty):
    recipe: str = "density"
    source_site: str | None = Field(None, coerce_numbers_to_str=True)  # Sites are often numbered.
    images: PositiveInt = 500  # for the adaptation that the tables report
    sizes: tuple[PositiveInt, ...] = (25, 50, 100, 250, 500, 1000, 2500, 10_000)
    draws: PositiveInt = 10
    scratch: bool = True
    four_views: bool = False  # The paper tests only on exams with all four standard views.
    by: OneOrMore[str] = ("age", "race", "ethnicity")


def read_settings(
    overrides: Mapping[str, Any], workers: int | None
) -> tuple[StudySettings, Recipe]:
    settings, theirs = split_settings(StudySettings, overrides, workers)
    recipe = load_recipe(settings.recipe, theirs)
    if recipe.task.name != "density":
        raise MammokitError(f"--set recipe={settings.recipe}: that is not a density recipe.")
    if recipe.training.folds:
        raise MammokitError("The study adapts one network, so its recipe cannot have folds.")
    return settings, recipe
