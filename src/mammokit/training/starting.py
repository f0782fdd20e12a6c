"""The network that training starts from: new, or with another model's weights."""

from mammokit.cohort.cohort import Cohort
from mammokit.core.errors import MammokitError
from mammokit.models.backbones import TRUNK
from mammokit.models.model import Blueprint, Description, Model, Provenance, load_model
from mammokit.training.recipe import Recipe


def untrained(recipe: Recipe, cohort: Cohort) -> Model:
    source = recipe.start_from or recipe.encoder_from
    parent = load_model(source) if source else None
    if parent:
        if parent.description.trained_on.data == "phantom" and not cohort.is_phantom:
            raise MammokitError(f"{source} learned from phantoms, so it cannot start a real model.")
        theirs = parent.description.architecture.model_dump()
        if recipe.encoder_from:
            theirs = {name: theirs[name] for name in TRUNK}
        elif parent.description.task.outputs != recipe.task.outputs:
            raise MammokitError(f"{source} has another task or head. Take encoder_from it instead.")
        ours = recipe.architecture.model_dump()
        kept = {"pretrained": False, "frozen": ours["frozen"]}
        architecture = (ours if recipe.encoder_from else {}) | theirs | kept
        recipe = recipe.override({"architecture": architecture})
    description = Description(
        **{name: getattr(recipe, name) for name in Blueprint.model_fields},
        needs_adaptation=recipe.needs_adaptation,
        recipe=recipe.model_dump(mode="json"),
        trained_on=parent.description.trained_on if parent else Provenance(),
    )
    network = recipe.build(for_training=True)
    if parent and recipe.encoder_from:
        network.encoder.load_state_dict(parent.members[0].encoder.state_dict())
    elif parent:
        network.load_state_dict(parent.network.state_dict())
    return Model(description, (network,))
