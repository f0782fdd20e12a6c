"""The network that training starts from: new, or with other models' weights."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from mammokit.cohort.cohort import Cohort
from mammokit.core.errors import MammokitError
from mammokit.models.backbones import RESNET18, TRUNK
from mammokit.models.model import Blueprint, Description, Model, Provenance
from mammokit.models.registration.mammoregnet import RegistrationSettings
from mammokit.training.recipe import Recipe

# The models that it starts from, by the recipe's key for each.
Parents = Mapping[str, Model]


@contextmanager
def seeded(recipe: Recipe) -> Iterator[None]:
    """The caller's own random numbers are left as they were."""
    with torch.random.fork_rng():
        torch.manual_seed(recipe.training.seed)
        yield


def untrained(recipe: Recipe, parents: Parents, cohort: Cohort) -> Model:
    architecture, trained_on = recipe.architecture.model_dump(), Provenance()
    for key, parent in parents.items():
        if parent.description.trained_on.data == "phantom" and not cohort.is_phantom:
            raise MammokitError(
                f"{key}: a model that learned from phantoms cannot start a real one."
            )
        architecture = _SETTINGS[key](architecture, parent, recipe)
        trained_on |= parent.description.trained_on
    recipe = recipe.override({"architecture": architecture})
    description = Description(
        **{name: getattr(recipe, name) for name in Blueprint.model_fields},
        needs_adaptation=recipe.needs_adaptation,
        recipe=recipe.model_dump(mode="json"),
        trained_on=trained_on,
    )
    network = recipe.build(for_training=True)
    for key, parent in parents.items():
        if key == "start_from":
            network.load_state_dict(network.state_dict() | parent.network.state_dict())
        elif key == "encoder_from":
            theirs, ours = parent.members[0].encoder.state_dict(), network.encoder.state_dict()
            network.encoder.load_state_dict({name: theirs[name] for name in ours})
        else:
            network.get_submodule("registration").load_state_dict(parent.registration.state_dict())
    return Model(description, (network,))


def _whole(ours: dict[str, Any], parent: Model, recipe: Recipe) -> dict[str, Any]:
    if parent.description.task.outputs != recipe.task.outputs:
        raise MammokitError("start_from: it has another task or head. Use encoder_from instead.")
    theirs = parent.description.architecture.model_dump()
    kept = {"pretrained": False, "frozen": ours.get("frozen", False)}
    return theirs | {name: value for name, value in kept.items() if name in theirs}


def _trunk(ours: dict[str, Any], parent: Model, recipe: Recipe) -> dict[str, Any]:
    theirs = parent.description.architecture.model_dump()
    if "backbone" not in theirs or "backbone" not in ours:
        raise MammokitError("encoder_from: a model of registration has no encoder.")
    trunk = {name: theirs[name] for name in TRUNK}
    if ours["depth"] and ours["backbone"] == theirs["backbone"] == RESNET18:  # Its first stages.
        trunk["depth"] = min(ours["depth"], theirs["depth"] or ours["depth"])
    return ours | trunk | {"pretrained": False}


def _registration(ours: dict[str, Any], parent: Model, recipe: Recipe) -> dict[str, Any]:
    size, theirs = parent.registration.size, parent.description.architecture.model_dump()
    theirs = theirs.get("registration", theirs)
    settings = {name: theirs[name] for name in RegistrationSettings.model_fields}
    return ours | {"registration": settings | {"size": size}}


_SETTINGS = {"start_from": _whole, "encoder_from": _trunk, "registration_from": _registration}
