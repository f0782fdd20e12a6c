"""The one way that long work is spread over processes."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from importlib import import_module
from itertools import islice
from typing import Generic, TypeVar

import loky

from mammokit.core import pools
from mammokit.core.cache import Journal
from mammokit.core.errors import MammokitError, UnusableError
from mammokit.core.progress import progress

Item = TypeVar("Item")
Value = TypeVar("Value")

WORKER_DIED = "the process that handled this file crashed"
NOT_FOUND = "file not found"


@dataclass(frozen=True)
class Result(Generic[Value]):
    """A value, or the reason why there is none."""

    value: Value | None = None
    reason: str | None = None


def count_workers(workers: int | None) -> int:
    """Every core that this process may use, or fewer if asked."""
    if workers is not None and workers < 1:
        raise MammokitError("--workers must be at least 1.")
    cores = loky.cpu_count()
    return min(workers or cores, cores)


def warm_up(module: str, workers: int | None) -> None:
    """Have the workers start and import `module`, while the caller does its own slow imports."""
    pool = pools.Pool(count_workers(workers))
    for _ in range(pool.width):
        pool.submit(_import, module)


def _import(module: str) -> None:
    import_module(module)


def run(
    work: Callable[[Item], Value],
    items: Sequence[Item],
    *,
    label: str | None,
    workers: int | None = None,
    batch_size: int = 8,
    resume: tuple[Journal, Callable[[Item], str]] | None = None,
) -> Generator[Result[Value], None, None]:
    """Apply `work` to each item in worker processes, and yield the results in the items' order.

    With `resume`, a journal and each item's key in it, values are saved as batches finish and
    are never computed again.
    """
    pool = pools.chosen.get() or pools.Pool(count_workers(workers))
    keys = [resume[1](item) for item in items] if resume else []
    saved = resume[0].get(keys) if resume else {}
    todo = [at for at in range(len(items)) if not resume or keys[at] not in saved]
    size = max(1, min(batch_size, len(todo) // (4 * pool.width)))
    batches = [todo[start : start + size] for start in range(0, len(todo), size)]

    def computed() -> Iterator[Result[Value]]:
        loads = ([items[at] for at in batch] for batch in batches)
        for batch, results in zip(batches, _map_batches(work, loads, pool), strict=True):
            if resume:
                pairs = zip(batch, results, strict=True)
                resume[0].put({keys[at]: each.value for at, each in pairs if not each.reason})
            advance(len(batch))
            yield from results

    with progress(label, len(todo)) as advance:
        fresh = computed()
        for at in range(len(items)):
            yield Result(saved[keys[at]]) if resume and keys[at] in saved else next(fresh)


def _map_batches(
    work: Callable[[Item], Value], batches: Iterator[list[Item]], pool: pools.Pool
) -> Iterator[list[Result[Value]]]:
    def submit(batch: list[Item]) -> Future[list[Result[Value]]]:
        return pool.submit(_work_on, work, batch)

    def alone(item: Item) -> Result[Value]:
        try:
            return submit([item]).result()[0]
        except pool.death:
            return Result(reason=WORKER_DIED)

    in_flight: deque[tuple[list[Item], Future[list[Result[Value]]]]] = deque()
    while True:
        room = max(0, 4 * pool.width - len(in_flight))
        in_flight.extend((batch, submit(batch)) for batch in islice(batches, room))
        if not in_flight:
            return
        batch, future = in_flight.popleft()
        if isinstance(future.exception(), pool.death):
            # Any batch in flight may have killed the pool: only an item that runs alone is blamed.
            for _, other in in_flight:
                other.exception()
            yield [alone(item) for item in batch]
            in_flight = deque(
                (later, submit(later) if other.exception() else other) for later, other in in_flight
            )
        else:
            yield future.result()


def _work_on(work: Callable[[Item], Value], batch: list[Item]) -> list[Result[Value]]:
    return [_attempt(work, item) for item in batch]


def _attempt(work: Callable[[Item], Value], item: Item) -> Result[Value]:
    try:
        return Result(work(item))
    except UnusableError as error:
        return Result(reason=str(error))
    except FileNotFoundError:
        return Result(reason=NOT_FOUND)
    except OSError as error:
        return Result(reason=error.strerror or str(error))
