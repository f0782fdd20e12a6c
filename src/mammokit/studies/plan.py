"""What a study will train, on whom, and the disk that it needs, before any of it is run."""

from dataclasses import dataclass
from itertools import product
from math import prod

import pandas as pd
import torch

from mammokit.cohort.samples import build_samples
from mammokit.core.hashing import fingerprint
from mammokit.core.vocabulary import SPLITS
from mammokit.core.wording import count
from mammokit.inference.parts import MOST_STORED_BYTES
from mammokit.studies.bench import Bench, Step
from mammokit.training.recipe import Recipe

_COPIES_OF_WEIGHTS = 4  # in a checkpoint: the last, the kept, and Adam's two moments
_ROLES = {"train": "fit", "validation": "tune", "test": "judge"}
_UNSEEN = "unseen"


@dataclass(frozen=True)
class Plan:
    steps: pd.DataFrame  # `step`, `name`, `wave`, `after`, `samples` and `disk_gb`
    splits: pd.DataFrame  # `split`, `role`, `women`, `women_with_cancer` and `exams`

    def __str__(self) -> str:
        waves = self.steps.groupby("wave")["step"].agg(lambda each: ",".join(map(str, each)))
        disk = self.steps["disk_gb"].sum()
        return "\n".join(
            [
                self.splits.dropna(axis="columns").to_string(index=False),
                "",
                self.steps.to_string(index=False, float_format="%.2f") if len(waves) else "",
                "",
                f"{count(len(self.steps), 'step')}, and about {disk:,.1f} GB of disk. "
                "The steps of a wave can run at once, after those of the wave before.",
                *(f"Wave {wave}: {steps}" for wave, steps in waves.items()),
            ]
        )


def make_plan(bench: Bench) -> Plan:
    numbers = {name: number for number, name in enumerate(bench.steps, start=1)}
    waves: dict[str, int] = {}
    stores: dict[str, float] = {}
    rows = []
    for name, step in bench.steps.items():
        after = sorted(
            {each for names in step.after.values() for each in names}, key=list(numbers).index
        )
        waves[name], before = (
            1 + max(map(waves.__getitem__, after), default=0),
            sum(stores.values()),
        )
        samples, sizes = _sizes(name, step)
        stores |= {key: max(size, stores.get(key, 0)) for key, size in sizes.items()}
        listed, added = (
            " ".join(str(numbers[each]) for each in after),
            sum(stores.values()) - before,
        )
        rows.append((numbers[name], name, waves[name], listed, samples, added / 1e9))
    columns = ["step", "name", "wave", "after", "samples", "disk_gb"]
    return Plan(pd.DataFrame(rows, columns=columns), _splits(bench))


def _splits(bench: Bench) -> pd.DataFrame:
    """By the split that the user knows, and by what the study does with its women."""
    cohort, rows = bench.before_recast or bench.cohort, []
    splits, cases = cohort.table("splits"), None
    if cohort.is_current("labels"):
        labels = cohort.table("labels")
        cases = labels.loc[labels[["cancer", "event"]].isin([1]).any(axis=1), "patient_id"]
    used_as = bench.cohort.table("splits").set_index("patient_id")["split"]
    roles = splits["patient_id"].map(used_as).map(_ROLES).fillna(_UNSEEN)
    for split, role in product(SPLITS, [*_ROLES.values(), _UNSEEN]):
        women = splits.loc[splits["split"].isin([split]) & roles.isin([role]), "patient_id"]
        if len(women):
            exams = cohort.exams["patient_id"].isin(women).sum()
            with_cancer = None if cases is None else women.isin(cases).sum()
            rows.append((split, role, len(women), with_cancer, exams))
    return pd.DataFrame(rows, columns=["split", "role", "women", "women_with_cancer", "exams"])


def _sizes(name: str, step: Step) -> tuple[int, dict[str, float]]:
    """Its training samples, and the bytes of each store that it fills, which steps may share."""
    recipe, cohort = step.recipe, step.recipe.task.eligible(step.cohort)
    samples, size = build_samples(cohort, recipe.inputs), recipe.preprocessing.size
    split = cohort.table("splits").set_index("patient_id")["split"]
    in_train = samples.table["patient_id"].map(split).isin(["train"]).to_numpy(bool)
    images = samples.images.assign(split=samples.images["patient_id"].map(split))
    learned = images[~images["split"].isin(["test"])]
    if isinstance(stage := recipe.parents.get("registration_from"), Recipe):
        recipe = recipe.override({"architecture.registration": {"size": stage.preprocessing.size}})
    network = recipe.outline().eval()
    with torch.device("meta"):
        features = 4 * network.encode(torch.empty(1, *size)).numel()
    weights = sum(
        4 * each.numel() * (1 + _COPIES_OF_WEIGHTS * each.requires_grad)
        for each in network.parameters()
    )
    preprocessing = recipe.preprocessing.model_dump(), recipe.inputs.kinds
    sizes = {name: float(weights * (recipe.training.folds or 1))}
    if recipe.stores_features(network):
        # While it trains there is a second, packed copy of small ones.
        stored = len(images) + len(learned) if features <= MOST_STORED_BYTES else len(learned)
        sizes[fingerprint(preprocessing, repr(network.encoder), step.after)] = features * stored
    else:
        sizes[fingerprint(preprocessing)] = 2 * prod(size) * learned["frames"].fillna(1).sum()
        kept = ["validation", *["test"] * (features <= MOST_STORED_BYTES)]
        sizes[name] += features * images["split"].isin(kept).sum()
    return int((in_train & recipe.task.labelled(cohort, samples.table)).sum()), sizes
