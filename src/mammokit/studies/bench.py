"""What the studies that train many models share: one split, kept models, and pictures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from mammokit.audit.run import hash_table
from mammokit.audit.settings import Uncertainty
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import build_samples
from mammokit.cohort.splits import hold_out, split_cohort
from mammokit.core.progress import log
from mammokit.core.table_output import write_table
from mammokit.inference.explanation import write_explanations
from mammokit.inference.prediction import predict
from mammokit.models.breasts import own_labels
from mammokit.models.model import Model, load_model
from mammokit.training.logs import TrainingLog
from mammokit.training.recipe import Recipe
from mammokit.training.train import Shelf, train_model

Recast = Callable[[Cohort], Cohort]
StudySettings = TypeVar("StudySettings", bound=Uncertainty)


def split_settings(
    kind: type[StudySettings], overrides: Mapping[str, Any], workers: int | None
) -> tuple[StudySettings, dict[str, Any]]:
    """The study's own settings, and the rest, which are for its recipes. Both take `seed`."""
    ours = {key: value for key, value in overrides.items() if key in kind.model_fields}
    theirs = {key: value for key, value in overrides.items() if key not in ours or key == "seed"}
    return kind.parse(ours | {"workers": workers}, "--set"), theirs


class Step(NamedTuple):
    """One training."""

    recipe: Recipe
    cohort: Cohort
    # For each of its parents, the earlier steps to choose from: the lowest validation loss wins.
    after: dict[str, tuple[str, ...]]


@dataclass
class Bench:
    """Every model is trained through it, so all learn from the same women."""

    cohort: Cohort
    folder: Path
    workers: int | None
    steps: dict[str, Step] = field(default_factory=dict, repr=False)
    notes: list[str] = field(default_factory=list)
    costs: dict[str, dict[str, float]] = field(default_factory=dict)
    recipes: dict[str, dict[str, Any]] = field(default_factory=dict)
    shelf: Shelf = field(default_factory=dict, repr=False)
    before_recast: Cohort | None = field(default=None, repr=False)

    def settle_split(
        self, validation: float, test: float, seed: int, recast: Recast | None = None
    ) -> None:
        """The cohort's own if it has one; else the paper's shares. `recast` may then change it."""
        self.cohort.table("labels")
        if "splits" in self.cohort.tables:
            self.notes.append("The split is the cohort’s own, and serves every model.")
        else:
            self.cohort = split_cohort(self.cohort, validation=validation, test=test, seed=seed)
        self.cohort = with_validation(self.cohort, validation, seed)
        write_table(self.cohort.table("splits")[["patient_id", "split"]], self.folder / "split.csv")
        if recast:
            self.before_recast = self.cohort
            self.cohort = with_validation(recast(self.cohort), validation, seed)
        self.test = self.cohort.of_split("test")

    def add(
        self, name: str, recipe: Recipe, cohort: Cohort | None = None, **after: tuple[str, ...]
    ) -> None:
        """A step. Each of its stages that is not to come from `after` becomes a step before it."""
        cohort, chosen = cohort or self.cohort, {}
        for key, parent in recipe.parents.items():
            if key in after:
                chosen[key] = after[key]
            elif isinstance(parent, Recipe):
                self.add(f"{name}.{key}", parent, cohort)
                chosen[key] = (f"{name}.{key}",)
        self.steps[name] = Step(recipe, cohort, chosen)

    def best_of(self, names: Sequence[str]) -> str:
        for name in names:
            if name not in self.costs:
                self.model(name)
        return min(names, key=lambda name: self.costs[name]["validation_loss"])

    def model(self, name: str) -> Model:
        """Trained now if it has not been, or else resumed from the cache's checkpoint."""
        place, (recipe, cohort, after) = self.folder / "models" / name, self.steps[name]
        if name in self.costs:
            return load_model(place)
        given = {key: self.model(self.best_of(names)) for key, names in after.items()}
        log.info("Training %s.", name)
        history = TrainingLog()
        model = train_model(recipe, cohort, self.workers, history, given, self.shelf)
        place.mkdir(parents=True)
        model.save(place)
        write_table(history.table, place / "training.csv")
        self.recipes[name] = model.description.recipe
        self.costs[name] = {
            "parameters": sum(weight.numel() for weight in model.members[0].parameters()),
            "seconds": history.table["seconds"].sum(),
            "validation_loss": history.table["validation_loss"].min(),
        }
        return model

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def score(
        self, model: Model, test: Cohort | None = None, precision: str = "auto"
    ) -> pd.DataFrame:
        """By exam id. A given encoder may have learned from test women, who then get no row."""
        table = predict(model, test or self.test, precision, self.workers).dropna(subset="exam_id")
        seen = table["seen_in_training"].astype(bool)
        if seen.any():
            self.note("Women whose images a given model had learned from are left out.")
        return table[~seen].set_index("exam_id")

    def explain(
        self, model: Model, test: Cohort, exam_ids: pd.Series, most: int, name: str
    ) -> pd.DataFrame:
        """Pictures of up to `most` of these exams, those with boxes first, in the folder `name`."""
        samples = build_samples(test, model.description.inputs)
        findings = test.tables.get("findings", pd.DataFrame(columns=["exam_id", "x"]))
        wanted = exam_ids[exam_ids.isin(samples.table["exam_id"])]
        is_boxed = wanted.isin(findings.loc[findings["x"].notna(), "exam_id"])
        chosen = pd.concat([wanted[is_boxed], wanted[~is_boxed]]).iloc[:most]
        samples = samples.take(np.flatnonzero(samples.table["exam_id"].isin(chosen)))
        (self.folder / name).mkdir()
        maps = write_explanations(model, test, samples, self.folder / name, self.workers)
        write_table(maps, self.folder / name / "maps.csv")
        # A box on a prior, or on a breast without cancer, is not a cancer's.
        elsewhere = (maps["visit"] > 0) | (own_labels(test, maps, "cancer") == 0)
        return maps.assign(density_in_box=maps["density_in_box"].mask(elsewhere))

    def record(self, study: str, settings: Uncertainty) -> dict[str, Any]:
        return {
            "study": study,
            "settings": settings.model_dump(mode="json"),
            "recipes": self.recipes,
            "inputs": {name: hash_table(self.cohort.table(name)) for name in ("labels", "splits")},
            "notes": self.notes,
        }


def with_validation(cohort: Cohort, share: float, seed: int) -> Cohort:
    """Drawn once if the split has none, so that no stage learns from another's validation women."""
    splits = cohort.table("splits")
    if splits["split"].isin(["validation"]).any():
        return cohort
    held = hold_out(cohort.of_split("train"), share, seed)[1].exams["patient_id"]
    split = splits["split"].mask(splits["patient_id"].isin(held), "validation")
    return cohort.with_table("splits", splits.assign(split=split))


def density_in_boxes(maps: pd.DataFrame) -> pd.DataFrame:
    """For each map and view: how much denser it is in a cancer's box than over the breast."""
    boxed = maps.dropna(subset="density_in_box").astype({"density_in_box": float})
    ratios = boxed.groupby(["map", "view"])["density_in_box"]
    return ratios.agg(images="size", mean="mean", sd="std", median="median").reset_index()
