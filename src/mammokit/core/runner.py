"""The one way that long work is spread over processes."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from dataclasses import dataclass
from importlib import import_module
from itertools import islice
from typing import Generic, TypeVar

import loky

from mammokit.core.cache import Journal
from mammokit.core.errors import MammokitError, UnusableError
from mammokit.core.heap import keep_heap
from mammokit.core.progress import progress

Item = TypeVar("Item")
Value = TypeVar("Value")

WORKER_DIED = "the process that handled this file crashed"
NOT_FOUND = "file not found"
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
# A large image's buffers are kept for the next, which loky would take for a leak.
_ENVIRONMENT = _ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "2e9"}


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
    count = count_workers(workers)
    for _ in range(count):
        _executor(count).submit(_import, module)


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
    count = count_workers(workers)
    keys = [resume[1](item) for item in items] if resume else []
    saved = resume[0].get(keys) if resume else {}
    todo = [at for at in range(len(items)) if not resume or keys[at] not in saved]
    size = max(1, min(batch_size, len(todo) // (4 * count)))
    batches = [todo[start : start + size] for start in range(0, len(todo), size)]

    def computed() -> Iterator[Result[Value]]:
        loads = ([items[at] for at in batch] for batch in batches)
        for batch, results in zip(batches, _map_batches(work, loads, count), strict=True):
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
    work: Callable[[Item], Value], batches: Iterator[list[Item]], workers: int
) -> Iterator[list[Result[Value]]]:
    def submit(batch: list[Item]) -> Future[list[Result[Value]]]:
        try:
            return _executor(workers).submit(_work_on, work, batch)
        except BrokenExecutor:  # It broke just now, on an earlier batch.
            return _executor(workers).submit(_work_on, work, batch)

    def alone(item: Item) -> Result[Value]:
        try:
            return submit([item]).result()[0]
        except BrokenExecutor:
            return Result(reason=WORKER_DIED)

    in_flight: deque[tuple[list[Item], Future[list[Result[Value]]]]] = deque()
    while True:
        room = 4 * workers - len(in_flight)
        in_flight.extend((batch, submit(batch)) for batch in islice(batches, room))
        if not in_flight:
            return
        batch, future = in_flight.popleft()
        if isinstance(future.exception(), BrokenExecutor):
            # Any batch in flight may have killed the pool: only an item that runs alone is blamed.
            for _, other in in_flight:
                other.exception()
            yield [alone(item) for item in batch]
            in_flight = deque((later, submit(later)) for later, _ in in_flight)
        else:
            yield future.result()


def _executor(workers: int) -> Executor:
    # Unlike multiprocessing's, loky's workers neither inherit PyTorch nor rerun the user's script.
    return loky.get_reusable_executor(workers, timeout=60, initializer=keep_heap, env=_ENVIRONMENT)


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
