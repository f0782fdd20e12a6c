"""Opening DICOM files, and finding attributes wherever a vendor put them."""

import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from pydicom import Dataset, Sequence, dcmread
from pydicom.filereader import read_dataset, read_preamble
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from mammokit.core.errors import UnusableError
from mammokit.dicom.elements import DAMAGED, DEFLATED, NOT_DICOM, dataset_start

_LARGEST_READ = 2**20  # A longer value stays in the file until it is asked for.
MOST_INFLATED = 10**9


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return dataset_start(file.read(132)) is not None


@contextmanager
def open_dicom(path: Path) -> Iterator[Dataset]:
    """pydicom parses values on first use, so damage found anywhere in the block is the file's."""
    if not is_dicom(path):
        raise UnusableError(NOT_DICOM)
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            _check_inflated_size(file)
            yield dcmread(file, defer_size=_LARGEST_READ, force=True)
        except UnusableError:
            raise
        except Exception as error:
            detail = " ".join(str(error).split())[:120]
            raise UnusableError(f"{DAMAGED}: {detail}") from error


def _check_inflated_size(file: BinaryIO) -> None:
    """pydicom inflates a deflated file whole, and deflation can shrink it a thousandfold."""
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == DEFLATED:
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while not inflater.eof and (part := file.read(4096)):
            size += len(inflater.decompress(part))
            if size > MOST_INFLATED:
                raise UnusableError(f"a deflated file that holds over {MOST_INFLATED // 10**9} GB")
    file.seek(0)


_tag = cache(Tag)


def values(dataset: Dataset, keyword: str) -> list[Any]:
    """An attribute's values. An empty attribute counts as absent."""
    tag = _tag(keyword)
    value = dataset[tag].value if tag in dataset.keys() else None  # noqa: SIM118 (it is faster)
    if value is None or value in ("", b""):
        return []
    return list(value) if isinstance(value, MultiValue | Sequence | list) else [value]


def first(dataset: Dataset, keyword: str) -> Any:
    found = values(dataset, keyword)
    return found[0] if found and found[0] != "" else None


def text(dataset: Dataset, keyword: str) -> str:
    return "\\".join(str(value).strip() for value in values(dataset, keyword))


def functional_group(dataset: Dataset, keyword: str, frame: int) -> Dataset:
    """A frame's item of a functional group, or the top level where there is none."""
    own = values(dataset, "PerFrameFunctionalGroupsSequence")[frame : frame + 1]
    for groups in own + values(dataset, "SharedFunctionalGroupsSequence"):
        item = first(groups, keyword)
        if item and not all(element.is_empty for element in item):
            return item
    return dataset


def count_frames(dataset: Dataset) -> int:
    return max(1, int(first(dataset, "NumberOfFrames") or 1))
