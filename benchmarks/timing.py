"""What the benchmarks share: empty caches, clocks and peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

DATA = Path(os.environ.get("MAMMOKIT_DATA", "../shared/data")).resolve()
SCRATCH = tempfile.TemporaryDirectory(prefix="mammokit-bench-")


def precisions():
    from mammokit.inference import runtime

    return ["float32", *["bfloat16"] * runtime.has_bfloat16(runtime.best_device())]


def scratch():
    return Path(tempfile.mkdtemp(dir=SCRATCH.name))


def timed(call, *arguments, empty_cache=True, **options):
    """Seconds, and the result."""
    if empty_cache:
        os.environ["MAMMOKIT_CACHE"] = str(scratch())
    start = time.perf_counter()
    result = call(*arguments, **options)
    return time.perf_counter() - start, result


def command(*arguments, memory=False):
    """Seconds from a cold start with an empty cache and, if asked, its peak memory in GB.

    That is all that the command has resident, libraries included, and its workers' own memory.
    """
    line = [Path(sys.executable).with_name("mammokit"), *map(str, arguments)]
    environment = os.environ | {"MAMMOKIT_CACHE": str(scratch())}
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(line, env=environment, stdout=subprocess.DEVNULL)
    while memory and process.poll() is None:
        with suppress(psutil.Error):
            workers = (each.memory_info() for each in process.children(recursive=True))
            own = sum(each.rss - each.shared for each in workers)
            peak = max(peak, process.memory_info().rss + own)
        time.sleep(0.1)
    if process.wait():
        raise SystemExit(f"failed: {line}")
    return time.perf_counter() - start, peak / 1e9
