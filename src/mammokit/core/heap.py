"""When freed memory goes back to the system."""

import ctypes
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 2**28


@cache
def keep_heap() -> None:
    """glibc hands each large buffer back to the kernel and faults it in again, which costs a
    small network a third of its time."""
    if platform.libc_ver()[0] == "glibc":
        for parameter in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, _KEPT_BYTES)


def release_heap() -> None:
    """Between two large steps, so that the second does not come on top of what the first freed."""
    import pyarrow

    pyarrow.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
