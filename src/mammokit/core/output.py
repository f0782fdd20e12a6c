"""Outputs are written, then renamed, and never replace what mammokit did not make."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from mammokit.core.cache import Journal
from mammokit.core.errors import MammokitError
from mammokit.core.hashing import hash_file

# Lists the files that mammokit put in a folder, by the kind of output they belong to.
INVENTORY = ".mammokit"
PARTIAL = ".mammokit-partial-"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path, which takes the place of `path` only if the block succeeds."""
    partial = path.with_name(f"{PARTIAL}{uuid4().hex}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def output_file(path: Path, *, force: bool = False) -> Iterator[Path]:
    """Like `atomic`, but an existing file must be one that mammokit wrote and nobody edited."""
    written, key = Journal("outputs"), str(path.resolve())
    if path.is_dir():
        raise MammokitError(f"{path} is a folder. Give a file name.")
    if path.exists() and not force and written.get([key]).get(key) != hash_file(path):
        raise MammokitError(
            f"{path} exists, and mammokit did not write it as it stands. "
            "Choose another name, or add --force to replace it."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as partial:
        yield partial
        written.put({key: hash_file(partial)})


def claim_folder(folder: Path, kind: str, *, force: bool = False) -> None:
    """Make `folder` the home of one kind of output, unless it holds something else."""
    if folder.exists() and not folder.is_dir():
        raise MammokitError(f"{folder} is a file. Give a folder name.")
    inventory = _inventory(folder)
    if kind in inventory:
        return
    if not force and folder.exists() and any(folder.iterdir()):
        raise MammokitError(
            f"{folder} exists and is not a mammokit {kind}. "
            "Choose another folder, or add --force to write into it."
        )
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / INVENTORY, inventory | {kind: []})


@contextmanager
def output_folder(folder: Path, kind: str, *, force: bool = False) -> Iterator[Path]:
    """A staging folder whose files replace the last run's. Files that users added stay."""
    is_new = not folder.exists()
    claim_folder(folder, kind, force=force)
    staging = folder / f"{PARTIAL}{uuid4().hex}"
    staging.mkdir()
    try:
        yield staging
        _publish(staging, folder, kind)
    except BaseException:
        if is_new and {path.name for path in folder.iterdir()} == {INVENTORY, staging.name}:
            shutil.rmtree(folder)
        raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _publish(staging: Path, folder: Path, kind: str) -> None:
    inventory = _inventory(folder)
    files = [path.relative_to(staging) for path in staging.rglob("*") if path.is_file()]
    # The JSON description goes first and comes last, so a half-replaced folder never opens.
    files.sort(key=lambda file: (file.suffix == ".json", file))
    for name in reversed(inventory[kind]):
        if (folder / name).resolve().is_relative_to(folder.resolve()):
            (folder / name).unlink(missing_ok=True)
    write_json(folder / INVENTORY, inventory | {kind: [file.as_posix() for file in files]})
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (staging / file).replace(folder / file)


def _inventory(folder: Path) -> dict[str, list[str]]:
    path = folder / INVENTORY
    return json.loads(path.read_bytes()) if path.is_file() else {}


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
    except (ValueError, KeyError, TypeError):
        raise MammokitError(f"{path} is damaged. {remedy}") from None
    if version > newest_format:
        raise MammokitError(
            f"{folder} has {kind} format {version}, and this mammokit reads up to "
            f"{newest_format}. Upgrade mammokit."
        )
    return description
