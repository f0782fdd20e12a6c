"""The one training loop. It knows no task and no network in particular."""

from copy import deepcopy
from math import ceil, inf, isfinite
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch

from mammokit.core.errors import MammokitError
from mammokit.core.output import atomic
from mammokit.core.progress import log, progress
from mammokit.inference import runtime
from mammokit.inference.outputs import concatenate
from mammokit.models.batch import Fetch, make_batch
from mammokit.models.network import Network, Outputs
from mammokit.stats.arrays import Integers
from mammokit.training.examples import Examples
from mammokit.training.recipe import Recipe
from mammokit.training.sampling import draw_epoch


class Trainer:
    """`encoded` says that the examples hold a frozen encoder's features, not pixels."""

    def __init__(
        self, recipe: Recipe, network: Network, train: Examples, validation: Examples, encoded: bool
    ) -> None:
        self.recipe, self.settings, self.network = recipe, recipe.training, network
        self.train, self.validation, self.encoded = train, validation, encoded
        self.device = runtime.place(network)
        self.epoch_size = min(len(train.samples), self.settings.samples_per_epoch or 2**62)
        self.steps = ceil(self.epoch_size / self.settings.batch_size)
        self.optimiser = self._optimiser()
        self.schedule = self._schedule()

    def fit(self, checkpoint: Path) -> None:
        """Leave the kept weights in the network. A rerun goes on from the last whole epoch."""
        state = _read_checkpoint(checkpoint) or {"epoch": 0, "loss": inf}
        parts: dict[str, Any] = {
            "network": self.network,
            "optimiser": self.optimiser,
            "schedule": self.schedule,
        }
        if state["epoch"]:
            log.info("Resuming after epoch %d of %d.", state["epoch"], self.settings.epochs)
        for name, saved in state.get("parts", {}).items():
            parts[name].load_state_dict(saved)
        for epoch in range(state["epoch"] + 1, self.settings.epochs + 1):
            training_loss, loss = self._train_epoch(epoch), self._validate()
            if not isfinite(training_loss + loss):
                raise MammokitError(f"Training diverged in epoch {epoch}. Lower learning_rate.")
            log.info(
                "Epoch %d of %d: training loss %.3f, validation loss %.3f",
                *(epoch, self.settings.epochs, training_loss, loss),
            )
            if loss < state["loss"] or self.settings.keep == "last":
                state |= {"loss": loss, "kept": deepcopy(self.network.state_dict())}
            unfinished = parts.items() if epoch < self.settings.epochs else ()
            state |= {
                "epoch": epoch,
                "parts": {name: part.state_dict() for name, part in unfinished},
            }
            with atomic(checkpoint) as partial:
                torch.save(state, partial)
        self.network.load_state_dict(state["kept"])
        self.network.eval()

    def _train_epoch(self, epoch: int) -> float:
        # Seeded by epoch, so that a resumed run equals an unbroken one.
        random = np.random.default_rng([self.settings.seed, epoch])
        torch.manual_seed(random.integers(2**62))
        strata = self.recipe.task.strata(self.train.targets)
        order = draw_epoch(strata, self.epoch_size, self.settings.class_shares, random)
        fetch, total = self.train.loaded.fetcher(), 0.0
        self.network.train()
        with progress(f"Epoch {epoch}", len(order)) as advance:
            for batch in np.array_split(order, self.steps):
                self.optimiser.zero_grad()
                for rows in self._parts(batch):
                    outputs = self._forward(self.train, rows, fetch)
                    loss = self.recipe.task.loss(outputs, self.train.targets[rows].to(self.device))
                    (loss * len(rows) / len(batch)).backward()
                    total += loss.item() * len(rows)
                self.optimiser.step()
                self.schedule.step()
                advance(len(batch))
        return total / len(order)

    @torch.no_grad()
    def _validate(self) -> float:
        self.network.eval()
        fetch, everything = (
            self.validation.loaded.fetcher(),
            np.arange(len(self.validation.samples)),
        )
        parts = [self._forward(self.validation, rows, fetch) for rows in self._parts(everything)]
        return self.recipe.task.loss(
            concatenate(parts), self.validation.targets.to(self.device)
        ).item()

    def _parts(self, rows: Integers) -> list[Integers]:
        return np.array_split(rows, ceil(len(rows) / self.settings.samples_at_once))

    def _forward(self, examples: Examples, rows: Integers, fetch: Fetch) -> Outputs:
        batch = make_batch(examples.samples, rows, fetch, self.device)
        features = batch.images
        if not self.encoded:
            pixels = self.recipe.augmentation.apply(features) if self.network.training else features
            mixed = self.network.training and runtime.has_bfloat16(self.device)
            with torch.autocast(self.device.type, torch.bfloat16, enabled=mixed):
                features = self.network.encode(pixels)
        return self.network.head(features.float(), batch)

    def _optimiser(self) -> torch.optim.Optimizer:
        weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        groups = [
            {
                "params": [w for w in weights if w.ndim > 1],
                "weight_decay": self.settings.weight_decay,
            },
            {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0.0},  # norms, biases
        ]
        kind = torch.optim.Adam if self.settings.optimiser == "adam" else torch.optim.AdamW
        return kind(groups, self.settings.learning_rate, fused=True)

    def _schedule(self) -> torch.optim.lr_scheduler.LRScheduler:
        total = self.steps * self.settings.epochs
        warm_up = ceil(0.15 * total)

        def factor(step: int) -> float:
            if self.settings.schedule == "constant":
                return 1.0
            if step < warm_up:
                return (step + 1) / warm_up
            return float(1 + np.cos(np.pi * (step - warm_up) / max(1, total - warm_up))) / 2

        return torch.optim.lr_scheduler.LambdaLR(self.optimiser, factor)


def _read_checkpoint(path: Path) -> dict[str, Any] | None:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, UnpicklingError):
        return None
