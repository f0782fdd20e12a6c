"""The study's own settings. Any other `--set` key goes to the recipe."""

from collections.abc import Mapping
from typing import Any

from pydantic import PositiveInt

from mammokit.audit.settings import Uncertainty
from mammokit.core.errors import MammokitError
from mammokit.core.settings import OneOrMore
from mammokit.training.recipe import Recipe, load_recipe

PAPER_UNCERTAINTY = Uncertainty(interval="pivotal", resample_by="exam", resamples=8000)


class StudySettings(Uncertainty):
    recipe: str = "density"
    source_site: str | None = None
    images: PositiveInt = 500  # for the adaptation that the tables report
    sizes: tuple[PositiveInt, ...] = (25, 50, 100, 250, 500, 1000, 2500, 10_000)
    draws: PositiveInt = 10
    scratch: bool = True
    four_views: bool = False  # The paper tests only on exams with all four standard views.
    by: OneOrMore[str] = ("age", "race", "ethnicity")


def split_settings(overrides: Mapping[str, Any]) -> tuple[StudySettings, Recipe]:
    ours = {key: value for key, value in overrides.items() if key in StudySettings.model_fields}
    if ours.get("source_site") is not None:
        ours["source_site"] = str(ours["source_site"])  # Sites are often numbered.
    settings = StudySettings.parse(ours, "--set")
    theirs = {key: value for key, value in overrides.items() if key not in ours or key == "seed"}
    recipe = load_recipe(settings.recipe, theirs)
    if recipe.task.name != "density":
        raise MammokitError(f"--set recipe={settings.recipe}: that is not a density recipe.")
    if recipe.training.folds:
        raise MammokitError("The study adapts one network, so its recipe cannot have folds.")
    return settings, recipe
