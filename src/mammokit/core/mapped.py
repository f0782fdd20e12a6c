"""Values that take memory only while the system can spare it."""

import mmap
from collections.abc import Iterable
from tempfile import TemporaryFile
from typing import Any
from weakref import WeakSet

from numpy.typing import NDArray

from mammokit.core.cache import cache_folder
from mammokit.core.output import writing_in

_SET_ASIDE: WeakSet[mmap.mmap] = WeakSet()


def mapped(arrays: Iterable[NDArray[Any]]) -> mmap.mmap:
    """Their bytes end to end, in a nameless file in the cache."""
    with writing_in(cache_folder()), TemporaryFile(dir=cache_folder()) as file:
        file.writelines(array.data for array in arrays)
        file.flush()
        return mmap.mmap(file.fileno(), 0)


def set_aside(arrays: Iterable[NDArray[Any]]) -> mmap.mmap:
    """The same, for values that are seldom read."""
    _SET_ASIDE.add(memory := mapped(arrays))
    return memory


def page_out() -> None:
    """After reading what was set aside. Its files keep the values for the next time."""
    if hasattr(mmap, "MADV_DONTNEED"):
        for memory in list(_SET_ASIDE):
            memory.madvise(mmap.MADV_DONTNEED)
