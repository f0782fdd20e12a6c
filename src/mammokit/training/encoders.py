"""The frozen encoder that a name stands for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import Kind
from mammokit.core.errors import MammokitError
from mammokit.models.model import BUILT_IN, Model, load_model
from mammokit.training.recipe import Recipe, load_recipe, recipe_names
from mammokit.training.starting import seeded, untrained


def open_encoder(source: str | Path | Model, settings: Mapping[str, Any], cohort: Cohort) -> Model:
    """A model's; a recipe's; or a timm backbone as `dbt-risk` uses it, on any kind of image."""
    if isinstance(source, Model) or Path(source).is_dir() or (BUILT_IN / source).is_dir():
        if settings:
            raise MammokitError("--set is for a recipe or a timm name. A model's encoder is fixed.")
        model = load_model(source)
        return Model(model.description, model.members[:1])
    if str(source) in recipe_names() or Path(source).suffix in (".yaml", ".yml"):
        recipe = load_recipe(source, settings)
    else:
        own = {"backbone": str(source), "kinds": get_args(Kind)}
        recipe = load_recipe("dbt-risk", own | dict(settings))
    is_frozen = getattr(recipe.architecture, "frozen", False)
    if not is_frozen or any(isinstance(each, Recipe) for each in recipe.parents.values()):
        raise MammokitError(
            f"{source} trains its encoder first. Train it, and then give the model's folder."
        )
    with seeded(recipe):
        parents = {key: load_model(str(each)) for key, each in recipe.parents.items()}
        return untrained(recipe, parents, cohort)
