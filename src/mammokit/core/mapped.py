"""Arrays that take memory only while the system can spare it."""

from collections.abc import Iterable
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mammokit.core.cache import cache_folder
from mammokit.core.output import writing_in


def mapped(arrays: Iterable[NDArray[Any]], dtype: DTypeLike) -> NDArray[Any]:
    """Their values end to end, mapped from a nameless file in the cache."""
    with writing_in(cache_folder()), TemporaryFile(dir=cache_folder()) as file:
        file.writelines(array.data for array in arrays)
        file.flush()
        return np.asarray(np.memmap(file, dtype, "c"))
