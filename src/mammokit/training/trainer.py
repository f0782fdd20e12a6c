"""The one training loop. It knows no task and no network in particular."""

from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from math import ceil, inf, isfinite
from pathlib import Path
from pickle import UnpicklingError
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from mammokit.core.errors import MammokitError
from mammokit.core.output import atomic
from mammokit.core.progress import log, progress
from mammokit.core.wording import count
from mammokit.inference import runtime
from mammokit.models.batch import Fetch, make_batch
from mammokit.models.network import Network, Outputs, concatenate
from mammokit.models.task import Answered
from mammokit.stats.arrays import Integers
from mammokit.training.boxes import draw_boxes
from mammokit.training.examples import Examples
from mammokit.training.recipe import Recipe
from mammokit.training.sampling import draw_epoch


class _Learning(NamedTuple):
    """A network without its frozen encoder, which may be a thousand times the size of the rest."""

    network: Network

    def state_dict(self) -> dict[str, torch.Tensor]:
        fixed = ("encoder.",) * self.network.frozen
        return {k: v for k, v in self.network.state_dict().items() if not k.startswith(fixed)}

    def load_state_dict(self, state: dict[str, torch.Tensor]) -> None:
        self.network.load_state_dict(state, strict=False)


class Trainer:
    """`encoded` says that the examples hold a frozen encoder's features, not pixels."""

    def __init__(
        self, recipe: Recipe, network: Network, train: Examples, validation: Examples, encoded: bool
    ) -> None:
        self.recipe, self.settings, self.network = recipe, recipe.training, network
        self.train, self.validation, self.encoded = train, validation, encoded
        self.device = runtime.place(network)
        size = min(len(train.samples), self.settings.samples_per_epoch or 2**62)
        # Only whole batches keep the classes' shares.
        self.steps = max(1, size // self.settings.batch_size)
        self.epoch_size = min(size, self.steps * self.settings.batch_size)
        images = train.samples.images
        self.breasts = pd.factorize(images["patient_id"] + "/" + images["side"])[0]
        self.halvings = 0
        self.optimiser = self._optimiser()
        self.schedule = self._schedule()

    def fit(self, checkpoint: Path, report: Callable[[dict[str, float]], None]) -> None:
        """Leave the kept weights in the network. A rerun goes on from the last whole epoch."""
        settings = self.settings
        state = _read_checkpoint(checkpoint) or {"epochs": [], "best": -inf, "stalled": 0}
        learning = _Learning(self.network)
        parts: dict[str, Any] = {
            "network": learning,
            "optimiser": self.optimiser,
            "schedule": self.schedule,
        }

        def is_over() -> bool:
            return len(state["epochs"]) >= settings.epochs or state["stalled"] == settings.patience

        self.halvings = state.get("halvings", 0)
        if state["epochs"]:
            log.info("Resuming after epoch %d of %d.", len(state["epochs"]), settings.epochs)
        elif "start_from" not in self.recipe.parents:
            drawn = self._draw(self.train, self.epoch_size, np.random.default_rng(settings.seed))
            self.recipe.task.start(self.network, self.train.targets[drawn])
        for name, saved in state.get("parts", {}).items():
            parts[name].load_state_dict(saved)
        for row in state["epochs"]:
            report(row)
        while not is_over():
            row = self._run_epoch(len(state["epochs"]) + 1)
            # Too few validation women leave a figure undefined, and then in every epoch.
            merit = row.get(settings.monitor, -row["validation_loss"])
            state["epochs"].append(row)
            state["stalled"] += 1
            if merit > state["best"] + settings.min_gain:
                state |= {"best": merit, "stalled": 0}
            is_warm = len(state["epochs"]) * self.steps >= settings.warm_up
            is_flat = state["stalled"] and not state["stalled"] % settings.plateau
            if settings.schedule == "plateau" and is_warm and is_flat:
                state["halvings"] = self.halvings = self.halvings + 1
                self.schedule.last_epoch -= 1  # The next step's rate was set before this halving.
                self.schedule.step()
            if not state["stalled"] or settings.keep == "last":
                state["kept"] = deepcopy(learning.state_dict())
            state["parts"] = {} if is_over() else {n: p.state_dict() for n, p in parts.items()}
            with atomic(checkpoint) as partial:
                torch.save(state, partial)
            report(row)
        if len(state["epochs"]) < settings.epochs:
            log.info("Stopped early, after %s without a gain.", count(state["stalled"], "epoch"))
        learning.load_state_dict(state["kept"])
        self.network.eval()

    def _run_epoch(self, epoch: int) -> dict[str, float]:
        began, rate = monotonic(), float(self.schedule.get_last_lr()[0])
        training_loss, answered = self._train_epoch(epoch), self._answer_validation()
        losses = {"training_loss": training_loss, "validation_loss": self._loss_on(answered)}
        if not isfinite(sum(losses.values())):
            raise MammokitError(f"Training diverged in epoch {epoch}. Lower learning_rate.")
        row = losses | self.recipe.task.figures(answered)
        shown = (name for name in (*losses, self.settings.monitor) if name in row)
        said = ", ".join(f"{name.replace('_loss', ' loss')} {row[name]:.3f}" for name in shown)
        log.info("Epoch %d of %d: %s", epoch, self.settings.epochs, said)
        return {"epoch": epoch, **row, "learning_rate": rate, "seconds": monotonic() - began}

    def _draw(self, examples: Examples, size: int, random: np.random.Generator) -> Integers:
        strata = self.recipe.task.strata(examples.targets)
        return draw_epoch(strata, size, self.settings.class_shares, random)

    def _train_epoch(self, epoch: int) -> float:
        # Seeded by epoch, so that a resumed run equals an unbroken one.
        random = np.random.default_rng([self.settings.seed, epoch])
        torch.manual_seed(random.integers(2**62))
        order = self._draw(self.train, self.epoch_size, random)
        fetch, total = self.train.loaded.fetcher(), 0.0
        task, targets = self.recipe.task, self.train.targets
        self.network.train()
        with progress(f"Epoch {epoch}", len(order)) as advance:
            for batch in np.split(order, self.steps):
                self.optimiser.zero_grad()
                parts = self._parts(batch)
                for rows in parts:
                    outputs = self._forward(self.train, rows, fetch)
                    loss = task.loss(outputs, targets[rows].to(self.device))
                    if len(parts) > 1:
                        terms = max(1, task.loss_terms(targets[batch]))
                        loss = loss * task.loss_terms(targets[rows]) / terms
                    loss.backward()
                    total += loss.item() * len(batch)
                if limit := self.settings.gradient_limit:
                    torch.nn.utils.clip_grad_norm_(self.network.parameters(), limit)
                self.optimiser.step()
                self.schedule.step()
                advance(len(batch))
        return total / len(order)

    @torch.no_grad()
    def _answer_validation(self) -> Answered:
        self.network.eval()
        examples, fetch = self.validation, self.validation.loaded.fetcher()
        parts = self._parts(np.arange(len(examples.samples)))
        each_part = (self._forward(examples, rows, fetch).items() for rows in parts)
        outputs = concatenate([{k: v.cpu() for k, v in p if k != "features"} for p in each_part])
        return Answered(outputs, examples.targets, examples.samples.table)

    def _loss_on(self, answered: Answered) -> float:
        rows = np.arange(len(answered.targets))
        if self.settings.balance_validation:  # Long enough to hold nearly all of each class.
            rows = self._draw(self.validation, 4 * len(rows), np.random.default_rng(0))
        outputs = {name: each[rows] for name, each in answered.outputs.items()}
        return self.recipe.task.loss(outputs, answered.targets[rows]).item()

    def _parts(self, rows: Integers) -> list[Integers]:
        return np.array_split(rows, ceil(len(rows) / self.settings.samples_at_once))

    def _forward(self, examples: Examples, rows: Integers, fetch: Fetch) -> Outputs:
        batch = make_batch(examples.samples, rows, fetch, self.device)
        features = batch.images
        if self.network.training and examples.boxes:
            boxes = draw_boxes(examples.boxes, batch, self.recipe.preprocessing.size)
            batch = replace(batch, boxes=boxes)
        if not self.encoded:
            if self.network.training:
                breasts = np.unique(self.breasts[batch.rows], return_inverse=True)[1]
                batch = self.recipe.augmentation.apply_to(
                    batch, torch.tensor(breasts).to(self.device)
                )
            mixed = self.network.training and self.settings.mixed_precision
            mixed = mixed and runtime.has_bfloat16(self.device)
            with torch.autocast(self.device.type, torch.bfloat16, enabled=mixed):
                features = self.network.encode_batch(batch)
        return self.network.head(features.float(), batch)

    def _optimiser(self) -> torch.optim.Optimizer:
        settings, encoder = self.settings, set(self.network.encoder.parameters())
        kinds = defaultdict(list)
        for weight in self.network.parameters():
            if weight.requires_grad:
                kinds[weight in encoder, weight.ndim > 1].append(weight)
        groups = [
            {
                "params": weights,
                "lr": settings.learning_rate * (settings.encoder_rate if in_encoder else 1),
                "weight_decay": settings.weight_decay * is_matrix,  # none on norms and biases
            }
            for (in_encoder, is_matrix), weights in sorted(kinds.items())
        ]
        kind = torch.optim.Adam if self.settings.optimiser == "adam" else torch.optim.AdamW
        return kind(groups, self.settings.learning_rate, fused=True)

    def _schedule(self) -> torch.optim.lr_scheduler.LRScheduler:
        settings, total = self.settings, self.steps * self.settings.epochs
        is_cycle = settings.schedule == "one-cycle"
        warm_up = ceil(0.15 * total) if is_cycle else settings.warm_up
        least = 0 if is_cycle else min(1, settings.least_rate / settings.learning_rate)

        def factor(step: int) -> float:
            if step < warm_up:
                return (step + 1) / warm_up
            if settings.schedule in ("constant", "plateau"):
                return max(least, 0.5**self.halvings)
            fall = float(1 + np.cos(np.pi * (step - warm_up) / max(1, total - warm_up))) / 2
            return least + (1 - least) * fall

        return torch.optim.lr_scheduler.LambdaLR(self.optimiser, factor)


def _read_checkpoint(path: Path) -> dict[str, Any] | None:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, UnpicklingError):
        return None
