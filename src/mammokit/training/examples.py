"""A cohort's labelled samples, loaded for training or adaptation."""

from dataclasses import dataclass, field, replace

import numpy as np
from torch import Tensor

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import Samples
from mammokit.core.errors import MammokitError
from mammokit.core.progress import log
from mammokit.core.wording import count, tally
from mammokit.inference.features import PHANTOM_MODEL
from mammokit.inference.images import Loaded, PixelSource
from mammokit.inference.outputs import run_head
from mammokit.inference.prediction import real_images_refused
from mammokit.models.model import Blueprint, Provenance
from mammokit.models.network import Network
from mammokit.models.task import Answered, Task
from mammokit.training.boxes import Boxes
from mammokit.training.sampling import draw


@dataclass(frozen=True)
class Examples:
    loaded: Loaded
    targets: Tensor
    boxes: Boxes = field(default_factory=dict)

    @property
    def samples(self) -> Samples:
        return self.loaded.samples

    @property
    def women(self) -> int:
        return int(self.samples.table["patient_id"].nunique())

    def counted(self, task: Task, *, held_out: bool) -> "Examples":
        rows = np.flatnonzero(task.counted(self.targets, held_out=held_out))
        if not len(rows):
            raise MammokitError(
                f"No {'validation' if held_out else 'training'} exam is followed for long enough. "
                "Lower least_follow_up or washout."
            )
        return Examples(replace(self.loaded, samples=self.samples.take(rows)), self.targets[rows])

    def answered_by(self, network: Network) -> Answered:
        """For examples that hold the features of this network's encoder."""
        return Answered(run_head(network, self.loaded), self.targets, self.samples.table)

    def hashes(self) -> list[str]:
        return [self.loaded.hashes[image] for image in self.samples.images["image_id"].tolist()]

    def provenance(self) -> Provenance:
        images = self.samples.images
        return Provenance(
            data="phantom" if images["phantom"].any() else "real",
            kinds=tuple(sorted(set(images["kind"]))),
            boxes=bool(self.boxes),
            image_hashes=tuple(sorted(set(self.hashes()))),
        )


def load_examples(
    blueprint: Blueprint,
    cohort: Cohort,
    source: PixelSource,
    split: str,
    most: int | None = None,
    seed: int = 0,
) -> Examples:
    """`split` only names the cohort's part in messages."""
    task = blueprint.task
    cohort = task.eligible(cohort)

    def choose(samples: Samples) -> Samples:
        rows = np.flatnonzero(task.labelled(cohort, samples.table))
        return samples.take(rows[draw(samples.table.iloc[rows], most, seed)])

    loaded = source.load(cohort, blueprint.inputs, choose)
    if not len(loaded.samples):
        if PHANTOM_MODEL in loaded.unusable.values():
            raise real_images_refused(cohort)
        any_label = task.labelled(cohort, cohort.exams[["exam_id"]]).any()
        why = tally(loaded.samples.reasons) if any_label else f"none has a {task.LABEL}"
        raise MammokitError(f"No exam in the {split} split of {cohort.name} can be used: {why}.")
    if loaded.unusable:
        log.info(
            "Left out of %s, %s: %s.",
            *(split, count(len(loaded.unusable), "image"), tally(loaded.unusable.values())),
        )
    return Examples(loaded, task.targets(cohort, loaded.samples))
