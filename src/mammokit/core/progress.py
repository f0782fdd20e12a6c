"""Progress of long work: a bar on a terminal, an occasional line in a log."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

log = logging.getLogger("mammokit")
SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress(label: str | None, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each number of items finished. No label, no display."""
    if label and total and sys.stderr.isatty() and log.level < logging.ERROR:
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=total)
            yield lambda count: bar.advance(task, count)
        return

    done, last_line = 0, monotonic()

    def advance(count: int) -> None:
        nonlocal done, last_line
        done += count
        if label and monotonic() - last_line > SECONDS_BETWEEN_LINES:
            log.info("%s: %d of %d", label, done, total)
            last_line = monotonic()

    yield advance
