"""Outputs are written, then renamed, and never replace what mammokit did not make."""

import errno
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import time
from typing import Any
from uuid import uuid4

from mammokit.core.cache import Journal, cache_folder, cache_root
from mammokit.core.errors import MammokitError
from mammokit.core.hashing import hash_file

# Lists the files that mammokit put in a folder, by the kind of output they belong to.
INVENTORY = ".mammokit"
PARTIAL = ".mammokit-partial-"
_EDITABLE = (".csv", ".html")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_DAY = 86_400


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """The system's own message for a full disk does not say which disk."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise MammokitError(
            f"There is no room to write in {folder} ({error.strerror}). Finished work is kept: "
            f"free some space, and run the command again. The cache, {cache_root()}, only grows: "
            "`du -sh` shows its size, and it is safe to delete between runs."
        ) from None


def sweep(folder: Path, others: Iterable[Path] = ()) -> None:
    """Remove what killed runs left unfinished, once it is too old to be a live run's."""
    for path in (*folder.glob(f"{PARTIAL}*"), *others):
        with suppress(OSError):  # Another run may be sweeping too.
            days = (time() - path.lstat().st_mtime) / _DAY
            if path.is_file() and days > 1:
                path.unlink()
            elif days > 30:  # A folder serves a whole run, and a file one write.
                shutil.rmtree(path)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """In the cache, which every machine sees."""
    sweep(cache := cache_folder())
    with writing_in(cache), TemporaryDirectory(prefix=PARTIAL, dir=cache) as folder:
        yield Path(folder)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path, which takes the place of `path` only if the block succeeds."""
    partial = path.with_name(f"{PARTIAL}{uuid4().hex}{path.suffix}")
    try:
        with writing_in(path.parent):
            yield partial
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def output_file(path: Path, *, force: bool = False) -> Iterator[Path]:
    """Like `atomic`, but an existing file must be one that mammokit wrote and nobody edited."""

    def key(content: Path) -> str:  # So a run killed before the renaming still knows the last file.
        return f"{path.resolve()} {hash_file(content)}"

    written = Journal("outputs")
    if path.is_dir():
        raise MammokitError(f"{path} is a folder. Give a file name.")
    if path.exists() and not force and not written.get([key(path)]):
        raise _not_ours(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    sweep(path.parent)
    with atomic(path) as partial:
        yield partial
        written.put({key(partial): True})


def _not_ours(path: Path) -> MammokitError:
    return MammokitError(
        f"{path} exists, and mammokit did not write it as it stands. "
        "Choose another name, or add --force to replace it."
    )


def claim_folder(folder: Path, kind: str, *, force: bool = False) -> None:
    """Make `folder` the home of one kind of output, unless it holds something else."""
    _check_folder(folder, kind, force)
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / INVENTORY, {kind: {}} | _inventory(folder))


def _check_folder(folder: Path, kind: str, force: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise MammokitError(f"{folder} is a file. Give a folder name.")
    in_use = folder.exists() and any(not p.name.startswith(PARTIAL) for p in folder.iterdir())
    if in_use and not force and kind not in _inventory(folder):
        raise MammokitError(
            f"{folder} exists and is not a mammokit {kind}. "
            "Choose another folder, or add --force to write into it."
        )


@contextmanager
def output_folder(folder: Path, kind: str, *, force: bool = False) -> Iterator[Path]:
    """A staging folder whose files replace the last run's. Files that users added stay."""
    _check_folder(folder, kind, force)
    is_new, before = not folder.exists(), _inventory(folder).get(kind, {})
    if not force:
        _check_unedited(folder, before, before)
    for abandoned in folder.glob(f"{PARTIAL}*/"):  # What a killed run left.
        shutil.rmtree(abandoned, ignore_errors=True)
    sweep(folder)
    staging = folder / f"{PARTIAL}{uuid4().hex}"
    staging.mkdir(parents=True)
    try:
        with writing_in(folder):
            yield staging
        names = [
            path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file()
        ]
        if not force:
            _check_unedited(folder, names, before)
        _publish(staging, names, folder, kind)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _edit_mark(path: Path) -> str | None:
    return hash_file(path) if path.suffix in _EDITABLE and path.is_file() else None


def _check_unedited(folder: Path, names: Iterable[str], written: dict[str, str | None]) -> None:
    for name in names:
        if _edit_mark(folder / name) not in (None, written.get(name)):
            raise _not_ours(folder / name)


def _publish(staging: Path, names: list[str], folder: Path, kind: str) -> None:
    inventory = _inventory(folder)
    # The JSON description goes first and comes last, so a half-replaced folder never opens.
    names = sorted(names, key=lambda name: (name.endswith(".json"), name))
    for name in reversed(inventory.get(kind, {})):
        if (folder / name).resolve().is_relative_to(folder.resolve()):
            (folder / name).unlink(missing_ok=True)
    write_json(folder / INVENTORY, inventory | {kind: {n: _edit_mark(staging / n) for n in names}})
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).replace(folder / name)


def _inventory(folder: Path) -> dict[str, dict[str, str | None]]:
    path = folder / INVENTORY
    with suppress(ValueError):  # A damaged one vouches for nothing.
        if path.is_file():
            return json.loads(path.read_bytes())
    return {}


def write_json(path: Path, value: Any) -> None:
    with atomic(path) as partial:
        partial.write_text(json.dumps(value, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def read_description(folder: Path, kind: str, newest_format: int, remedy: str) -> dict[str, Any]:
    """The `<kind>.json` of a stored cohort or model, if this release can read it."""
    path = folder / f"{kind}.json"
    if not path.is_file():
        raise MammokitError(f"{folder} is not a {kind}: it has no {path.name}. {remedy}")
    try:
        description = json.loads(path.read_bytes())
        version = int(description["format_version"])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise MammokitError(f"{path} is damaged ({error}). {remedy}") from None
    if version > newest_format:
        raise MammokitError(
            f"{folder} has {kind} format {version}, and this mammokit reads up to "
            f"{newest_format}. Upgrade mammokit."
        )
    return description
