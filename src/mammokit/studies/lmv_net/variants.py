"""The models of the paper's Tables 2 and 3, each a recipe and its presets."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, field_validator

from mammokit.audit.settings import Uncertainty
from mammokit.core.settings import OneOrMore
from mammokit.training.recipe import Recipe, as_presets, load_recipe

OURS, FROZEN = "lmv-net", "lmv-net-frozen"
RIVALS = ("mirai-frozen", "mirai", "vmra-mar", "oa-breacr", "img-feat-align")
ABLATIONS = {
    "current-repeated": "(i) No prior: current repeated",
    "zero-padded": "(ii) No prior: zeros",
    "one-view": "(iii) One view",
    "same-view": "(iv) The same view twice",
    "no-attention": "(v) No dual-stream attention",
    "fused-only": "(vi) Only the fused head",
    FROZEN: "(vii) Frozen encoder",
}


class StudySettings(Uncertainty):
    others: OneOrMore[str] = (*RIVALS, *ABLATIONS)  # to train beside LMV-Net itself
    explained: int = Field(48, ge=0)  # test cancers to draw the attention for

    @field_validator("others")
    @classmethod
    def _known(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not set(names) <= {*RIVALS, *ABLATIONS}:
            raise ValueError(f"choose from {', '.join([*RIVALS, *ABLATIONS])}")
        return names


def recipe_of(name: str, overrides: Mapping[str, Any]) -> Recipe:
    """A rival takes the preset `small`, and those of the overrides that it has a setting for."""
    overrides = dict(overrides)
    presets = as_presets(overrides.pop("preset", None))
    base, frozen = name.removesuffix("-frozen"), ["frozen"] * name.endswith("-frozen")
    if name not in RIVALS:
        own = [] if base == OURS else [base]
        return load_recipe(OURS, overrides | {"preset": [*presets, *own, *frozen]})
    chosen = {"preset": [*{"small"}.intersection(presets), *frozen]}
    plain = load_recipe(base, chosen)
    return load_recipe(base, chosen | {k: v for k, v in overrides.items() if plain.has_setting(k)})
