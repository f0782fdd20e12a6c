"""Each recipe at its paper's settings takes a real training step, and then predicts."""

import time

import numpy as np
import torch
from scenarios import OUT

from mammokit import api
from mammokit.inference.images import PixelSource
from mammokit.training.examples import load_examples
from mammokit.training.recipe import load_recipe
from mammokit.training.starting import untrained
from mammokit.training.trainer import Trainer

ONE_STEP = {"batch_size": 1, "samples_per_epoch": 1, "class_shares": None, "warm_up": 0}
RECIPES = {
    "longimam-step1": {"fewest_visits": None},
    "mammoregnet": {},
    "lmv-net": {"pretrained": False},
}

if __name__ == "__main__":
    archive = api.simulate(OUT / "full-size", women=2, visits=2, scenario="mixed", height=2294)
    cohort = api.import_dataset("embed", archive, out=archive / "cohort")
    api.label(cohort)
    for name, settings in RECIPES.items():
        recipe = load_recipe(name, settings | ONE_STEP)
        model, source = untrained(recipe, {}, cohort), PixelSource(recipe.preprocessing, None)
        examples = load_examples(recipe, cohort, source, "train", most=1)
        trainer = Trainer(recipe, model.network, examples, examples, encoded=False)
        weights, began = model.network.parameters, time.perf_counter()
        before = torch.nn.utils.parameters_to_vector(each.contiguous() for each in weights())
        loss, seconds = trainer._train_epoch(1), time.perf_counter() - began
        moved = (
            torch.nn.utils.parameters_to_vector(each.contiguous() for each in weights()) != before
        )
        outputs = trainer._answer_validation().outputs
        finite = all(np.isfinite(each.numpy()).all() for each in outputs.values())
        print(
            f"{name}: a step in {seconds:.0f} s, loss {loss:.3f}; {moved.sum():,} of "
            f"{len(moved):,} weights moved; prediction finite: {finite}"
        )
