"""The processes that share one training. Each takes its part of every batch."""

import logging
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from datetime import timedelta
from io import StringIO
from time import sleep
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from mammokit.core.errors import MammokitError, require
from mammokit.core.progress import log
from mammokit.inference import runtime

Value = TypeVar("Value")
_PATIENCE = timedelta(days=30)  # The others wait while the first fills the store.
_SECONDS_FOR_LEADER = 20


class Team:
    """Of one."""

    rank, size = 0, 1

    def leader_first(self) -> AbstractContextManager[object]:
        return nullcontext()

    def gather(self, value: Value) -> list[Value]:
        """Everyone's, by rank."""
        return [value]

    def follow_leader(self, network: nn.Module) -> None:
        """Take its weights and batch statistics."""

    def add_gradients(self, weights: list[Tensor], *numbers: Tensor | float) -> list[Any]:
        """In place. Returns the sums of everyone's `numbers` too."""
        return list(numbers)


class Distributed(Team):
    def __init__(self, devices: int, nodes: int) -> None:
        from lightning_fabric import Fabric
        from lightning_fabric.strategies import DDPStrategy

        logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
        kind, strategy = runtime.best_device().type, DDPStrategy(timeout=_PATIENCE)
        self._fabric = Fabric(accelerator=kind, strategy=strategy, devices=devices, num_nodes=nodes)
        self._fabric.launch()
        self.rank, self.size = self._fabric.global_rank, self._fabric.world_size

    def break_up(self) -> None:
        """The first process ends the others, so that there is one message and its status."""
        if self.rank:
            sleep(_SECONDS_FOR_LEADER)  # If it outlives this, the trouble is its own.
        # Off Lightning's list first: it kills this process if one on the list fails.
        started = getattr(self._fabric.strategy.launcher, "procs", [])
        while started:
            (process := started.pop()).kill()
            process.wait()

    def leader_first(self) -> AbstractContextManager[object]:
        return self._fabric.rank_zero_first()

    def gather(self, value: Value) -> list[Value]:
        values = [value] * self.size
        distributed.all_gather_object(values, value)
        return values

    def follow_leader(self, network: nn.Module) -> None:
        for tensor in network.state_dict().values():
            distributed.broadcast(copy := tensor.contiguous(), 0)
            tensor.copy_(copy)

    def add_gradients(self, weights: list[Tensor], *numbers: Tensor | float) -> list[Any]:
        """In one message, since a process may have used any of the weights, or none."""
        used = [weight.grad is not None for weight in weights]
        own = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
        flat = torch.cat([*(each.flatten() for each in own), own[0].new_tensor([*used, *numbers])])
        distributed.all_reduce(flat)
        *sums, rest = flat.split([*map(torch.numel, own), len(used) + len(numbers)])
        counts = rest.tolist()
        for weight, gradient, total, users in zip(weights, own, sums, counts, strict=False):
            weight.grad = gradient.copy_(total.view(gradient.shape)) if users else None
        return counts[len(used) :]


current: ContextVar[Team] = ContextVar("team", default=Team())  # noqa: B039 (it has no state)


@contextmanager
def assemble(devices: int, nodes: int) -> Iterator[Team]:
    """Lightning starts the other processes by running this program again, unless SLURM has."""
    if min(devices, nodes) < 1:
        raise MammokitError("--devices and --nodes must be at least 1.")
    if devices * nodes == 1:
        yield current.get()
        return
    require("cluster", "lightning_fabric")
    if runtime.best_device().type != "cpu" and devices > torch.accelerator.device_count():
        raise MammokitError(f"--devices: this machine has {torch.accelerator.device_count()}.")
    team = Distributed(devices, nodes)
    token = current.set(team)
    if team.rank:  # Only the first speaks, for the rest of the program.
        log.setLevel(logging.ERROR)
        sys.stdout = StringIO()
    try:
        yield team
        distributed.barrier()
    except BaseException:
        team.break_up()
        raise
    finally:
        current.reset(token)
