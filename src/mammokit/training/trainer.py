"""The one training loop. It knows no task and no network in particular."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from io import BytesIO
from math import ceil, inf, isfinite
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple
from zipfile import ZipFile

import numpy as np
import pandas as pd
import torch

from mammokit.core.errors import MammokitError
from mammokit.core.output import atomic, sweep
from mammokit.core.progress import log, progress
from mammokit.core.signals import TERMINATED, on_sigterm
from mammokit.core.wording import count
from mammokit.inference import runtime
from mammokit.models.batch import Fetch, batch_among, make_batch
from mammokit.models.network import Network, Outputs, concatenate
from mammokit.models.task import Answered
from mammokit.stats.arrays import Integers
from mammokit.training import team
from mammokit.training.boxes import draw_boxes
from mammokit.training.examples import Examples
from mammokit.training.optimisers import make_optimiser, rate_factor
from mammokit.training.recipe import Recipe
from mammokit.training.sampling import draw_epoch

_START_OF_EPOCH = {"step": 0, "loss": 0.0, "seconds": 0.0}
_SECONDS_BETWEEN_CHECKPOINTS = 600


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
        self.team, self.is_told_to_stop = team.current.get(), False
        self.state: dict[str, Any] = {"epochs": [], "best": -inf, "stalled": 0, "halvings": 0}
        self.state |= _START_OF_EPOCH
        self.optimiser = make_optimiser(network, self.settings)
        self.schedule = torch.optim.lr_scheduler.LambdaLR(
            self.optimiser,
            lambda step: rate_factor(self.settings, self.steps, self.state["halvings"], step),
        )
        self.parts: dict[str, Any] = {"network": _Learning(network)}
        self.parts |= {"optimiser": self.optimiser, "schedule": self.schedule}
        self.checkpoint: Path | None = None

    @property
    def is_over(self) -> bool:
        epochs, stalled = len(self.state["epochs"]), self.state["stalled"]
        return epochs >= self.settings.epochs or stalled == self.settings.patience

    def fit(self, checkpoint: Path, report: Callable[[dict[str, float]], None]) -> None:
        """Leave the kept weights in the network. A rerun goes on from the last checkpoint."""
        self.checkpoint, settings, state = checkpoint, self.settings, self.state
        self._resume(self.team.gather({} if self.team.rank else _read_checkpoint(checkpoint))[0])
        for row in state["epochs"]:
            report(row)
        with on_sigterm(partial(setattr, self, "is_told_to_stop", True)):
            while not self.is_over:
                self._take_stock(row := self._run_epoch(len(state["epochs"]) + 1))
                self._save()
                report(row)
        self._stop_if(any(self.team.gather(self.is_told_to_stop)))
        if len(state["epochs"]) < settings.epochs:
            log.info("Stopped early, after %s without a gain.", count(state["stalled"], "epoch"))
        self.parts["network"].load_state_dict(state["kept"])
        self.network.eval()

    def _resume(self, saved: dict[str, Any]) -> None:
        settings = self.settings
        if saved:
            done = len(saved["epochs"]), settings.epochs, f", and {count(saved['step'], 'step')}"
            log.info("Resuming after epoch %d of %d%s.", *done[:2], done[2] * bool(saved["step"]))
        elif "start_from" not in self.recipe.parents:
            drawn = self._draw(self.train, self.epoch_size, np.random.default_rng(settings.seed))
            self.recipe.task.start(self.network, self.train.targets[drawn])
        for name, part in saved.pop("parts", {}).items():
            self.parts[name].load_state_dict(part)
        self.state |= saved
        self.team.follow_leader(self.network)

    def _take_stock(self, row: dict[str, float]) -> None:
        settings, state = self.settings, self.state
        # Too few validation women leave a figure undefined, and then in every epoch.
        merit = row.get(settings.monitor, -row["validation_loss"])
        state["epochs"].append(row)
        state |= _START_OF_EPOCH | {"stalled": state["stalled"] + 1}
        if merit > state["best"] + settings.min_gain:
            state |= {"best": merit, "stalled": 0}
        is_warm = len(state["epochs"]) * self.steps >= settings.warm_up
        is_flat = state["stalled"] and not state["stalled"] % settings.plateau
        if settings.schedule == "plateau" and is_warm and is_flat:
            state["halvings"] += 1
            self.schedule.last_epoch -= 1  # The next step's rate was set before this halving.
            self.schedule.step()
        if not state["stalled"] or settings.keep == "last":
            state["kept"] = deepcopy(self.parts["network"].state_dict())

    def _save(self) -> None:
        if self.checkpoint and not self.team.rank:
            parts = {} if self.is_over else {n: p.state_dict() for n, p in self.parts.items()}
            # Given a path, PyTorch reports a full disk as an error of its own.
            torch.save(self.state | {"parts": parts}, buffer := BytesIO())
            with atomic(self.checkpoint) as unfinished:
                unfinished.write_bytes(buffer.getbuffer())

    def _stop_if(self, is_asked: bool) -> None:
        if is_asked:
            self._save()
            self.team.gather(None)  # Nobody leaves before it is saved.
            log.warning("Stopped, with a checkpoint. The same command goes on from here.")
            raise SystemExit(TERMINATED)

    def _run_epoch(self, epoch: int) -> dict[str, float]:
        if not self.state["step"]:
            self.state["learning_rate"] = float(self.schedule.get_last_lr()[0])
        training_loss, began = self._train_epoch(epoch), monotonic()
        self.team.follow_leader(self.network)
        answered = self._answer_validation()
        losses = {"training_loss": training_loss, "validation_loss": self._loss_on(answered)}
        if not isfinite(sum(losses.values())):
            raise MammokitError(f"Training diverged in epoch {epoch}. Lower learning_rate.")
        row = losses | self.recipe.task.figures(answered)
        shown = (name for name in (*losses, self.settings.monitor) if name in row)
        said = ", ".join(f"{name.replace('_loss', ' loss')} {row[name]:.3f}" for name in shown)
        log.info("Epoch %d of %d: %s", epoch, self.settings.epochs, said)
        seconds = self.state["seconds"] + monotonic() - began
        row = {"epoch": epoch, **row, "learning_rate": self.state["learning_rate"]}
        return self.team.gather(row | {"seconds": seconds})[0]

    def _draw(self, examples: Examples, size: int, random: np.random.Generator) -> Integers:
        strata = self.recipe.task.strata(examples.targets)
        return draw_epoch(strata, size, self.settings.class_shares, random)

    def _train_epoch(self, epoch: int) -> float:
        # Seeded by epoch and step, so that a resumed run equals an unbroken one.
        random, state = np.random.default_rng([self.settings.seed, epoch]), self.state
        order = self._draw(self.train, self.epoch_size, random)
        seeds = random.integers(2**62, size=self.steps) + self.team.rank
        steps = list(zip(np.split(order, self.steps), seeds.tolist(), strict=True))[state["step"] :]
        fetch, saved = self.train.loaded.fetcher(), monotonic()
        self.network.train()
        with progress(f"Epoch {epoch}", sum(len(batch) for batch, _ in steps)) as advance:
            for batch, seed in steps:
                began = monotonic()
                runtime.seed(seed, self.device)
                loss, stopping = self._step(batch, fetch)
                state["step"] += 1
                state["loss"] = state["loss"] + loss / self.steps
                state["seconds"] += monotonic() - began
                self._stop_if(stopping > 0)
                if monotonic() - saved > _SECONDS_BETWEEN_CHECKPOINTS:
                    self._save()
                    saved = monotonic()
                advance(len(batch))
        return float(state["loss"])

    def _step(self, batch: Integers, fetch: Fetch) -> list[Any]:
        """The batch's loss, and how many processes have been told to stop."""
        task, targets = self.recipe.task, self.train.targets
        total = torch.zeros((), device=self.device)
        self.optimiser.zero_grad()
        for rows in self._parts(np.array_split(batch, self.team.size)[self.team.rank]):
            outputs = self._forward(self.train, rows, fetch)
            loss = task.loss(outputs, targets[rows].to(self.device))
            if len(rows) < len(batch):
                terms = max(1, task.loss_terms(targets[batch]))
                loss = loss * task.loss_terms(targets[rows]) / terms
            loss.backward()
            total += loss.detach()  # Reading it now would leave a GPU idle for the next batch.
        weights = [weight for group in self.optimiser.param_groups for weight in group["params"]]
        sums = self.team.add_gradients(weights, total, self.is_told_to_stop)
        if limit := self.settings.gradient_limit:
            torch.nn.utils.clip_grad_norm_(weights, limit)
        self.optimiser.step()
        self.schedule.step()
        return sums

    @torch.no_grad()
    def _answer_validation(self) -> Answered:
        """Each process takes whole parts, so the answers are those that one alone would give."""
        self.network.eval()
        examples, fetch = self.validation, self.validation.loaded.fetcher()
        parts = self._parts(np.arange(len(examples.samples)))
        own = np.array_split(range(len(parts)), self.team.size)[self.team.rank]
        each_part = (self._forward(examples, parts[at], fetch).items() for at in own)
        found = [{k: v.cpu() for k, v in p if k != "features"} for p in each_part]
        outputs = concatenate([part for each in self.team.gather(found) for part in each])
        return Answered(outputs, examples.targets, examples.samples.table)

    def _loss_on(self, answered: Answered) -> float:
        rows = np.arange(len(answered.targets))
        if self.settings.balance_validation:  # Long enough to hold nearly all of each class.
            rows = self._draw(self.validation, 4 * len(rows), np.random.default_rng(0))
        outputs = {name: each[rows] for name, each in answered.outputs.items()}
        return self.recipe.task.loss(outputs, answered.targets[rows]).item()

    def _parts(self, rows: Integers) -> list[Integers]:
        parts = ceil(len(rows) / self.settings.samples_at_once)
        return np.array_split(rows, parts) if parts else []

    def _forward(self, examples: Examples, rows: Integers, fetch: Fetch) -> Outputs:
        matrix = examples.loaded.matrix
        if self.network.PICKS and matrix is not None and self.device.type == "cpu":
            batch = batch_among(examples.samples, rows, matrix, self.device)
        else:
            batch = make_batch(examples.samples, rows, fetch, self.device)
        mixed = self.network.training and self.settings.mixed_precision
        batch = replace(batch, mixed=mixed and runtime.has_bfloat16(self.device))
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
            with torch.autocast(self.device.type, torch.bfloat16, batch.mixed):
                features = self.network.encode_batch(batch)
        return self.network.head(features.float(), batch)


def _read_checkpoint(path: Path) -> dict[str, Any]:
    sweep(path.parent)
    if not path.exists():
        return {}
    saved = BytesIO(path.read_bytes())
    # PyTorch does not look at its archive's checksums. Damage raises errors of many kinds.
    with suppress(Exception), ZipFile(saved) as archive:
        if archive.testzip() is None:
            saved.seek(0)
            return torch.load(saved, map_location="cpu", weights_only=True)
    log.warning("The checkpoint %s is damaged, so this training starts again.", path)
    return {}
