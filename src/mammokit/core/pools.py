"""Where the work runner's batches go: this machine's processes, a Dask cluster, or this thread."""

import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from socket import gethostname
from typing import Any

import loky

from mammokit import __version__
from mammokit.core.errors import MammokitError, require
from mammokit.core.heap import keep_heap
from mammokit.core.progress import log

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
# A large image's buffers are kept for the next, which loky would take for a leak.
_ENVIRONMENT = _ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "2e9"}
_SECONDS_TO_CONNECT = 10


class Pool:
    """Worker processes on this machine."""

    death: type[Exception] = BrokenExecutor  # what a batch gives if its worker dies

    def __init__(self, workers: int) -> None:
        self._workers = workers

    @property
    def width(self) -> int:
        """How many batches run at once."""
        return self._workers

    def submit(self, call: Callable[..., Any], *arguments: object) -> Future[Any]:
        def attempt() -> Future[Any]:
            # Unlike multiprocessing's, these neither inherit PyTorch nor rerun the user's script.
            executor = loky.get_reusable_executor(
                self._workers, timeout=60, initializer=keep_heap, env=_ENVIRONMENT
            )
            return executor.submit(call, *arguments)

        try:
            return attempt()
        except BrokenExecutor:  # It broke just now, on an earlier batch.
            return attempt()


class ThisThread(Pool):
    """For work that a cluster's worker does within one of its own batches."""

    def submit(self, call: Callable[..., Any], *arguments: object) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(call(*arguments))
        return future


class Cluster(Pool):
    def __init__(self, client: Any, shared: Sequence[Path]) -> None:
        from distributed import KilledWorker

        self.death, self._client, self._shared = KilledWorker, client, shared

    @property
    def width(self) -> int:
        """As it is now, since workers come and go."""
        return max(1, sum(self._client.nthreads().values()))

    def submit(self, call: Callable[..., Any], *arguments: object) -> Future[Any]:
        from distributed.protocol.pickle import dumps

        def fetch(sent: Any) -> None:  # Dask's own executor waits for ever if this fails.
            try:
                future.set_result(sent.result())
            except BaseException as error:
                future.set_exception(error)

        future: Future[Any] = Future()
        # As bytes, or the scheduler would unpack it, and stand still while it imports PyTorch.
        job = __version__, self._shared, dumps((call, arguments))
        self._client.submit(_on_worker, *job, pure=False).add_done_callback(fetch)
        return future


chosen: ContextVar[Pool | None] = ContextVar("pool", default=None)


@contextmanager
def using(pool: Pool) -> Iterator[None]:
    token = chosen.set(pool)
    try:
        yield
    finally:
        chosen.reset(token)


def _on_worker(version: str, shared: Sequence[Path], job: bytes) -> object:
    """A worker that cannot see the archive would otherwise report every file as lost."""
    if version != __version__:
        raise MammokitError(
            f"The worker on {gethostname()} has mammokit {__version__}. Install {version} there."
        )
    if unseen := [folder for folder in shared if not _has_files(folder)]:
        raise MammokitError(
            f"The worker on {gethostname()} cannot see {unseen[0]}. The archive and MAMMOKIT_CACHE "
            "must be at the same paths on every machine."
        )
    keep_heap()
    call, arguments = pickle.loads(job)
    with using(ThisThread(1)):
        return call(*arguments)


def _has_files(folder: Path) -> bool:
    """A disk that is not mounted leaves an empty folder."""
    try:
        with os.scandir(folder) as entries:
            return any(entries)
    except OSError:
        return False


@contextmanager
def cluster(scheduler: str | Path | None, *shared: Path) -> Iterator[None]:
    """Send the block's work to a Dask scheduler, by its address or its file, if one is given."""
    if scheduler is None:
        yield
        return
    require("cluster", "distributed")
    from distributed import Client
    from distributed.comm import CommClosedError

    is_file = str(scheduler).endswith(".json")
    if is_file and not Path(scheduler).is_file():  # Dask would wait for it without a word.
        raise MammokitError(f"--scheduler: {scheduler} does not exist.")
    try:
        where = {"scheduler_file" if is_file else "address": str(scheduler)}
        client = Client(**where, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MammokitError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    try:
        if not client.nthreads():
            log.info("Waiting for the cluster's first worker.")
            client.wait_for_workers(1)
        with using(Cluster(client, [each.absolute() for each in shared if _has_files(each)])):
            yield
    except Exception as error:  # Which kind Dask raises depends on the moment of the loss.
        if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
            raise
        raise MammokitError(
            f"The scheduler at {scheduler} was lost. Finished work is kept: start the "
            "cluster, and run the command again."
        ) from None
    finally:
        client.close()
