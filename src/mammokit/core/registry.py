"""Datasets, networks, tasks and studies are found by their module's name.

Another package adds one through an entry point in the group `mammokit.networks` and so on.
"""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType
from typing import TYPE_CHECKING

from mammokit.core.errors import MammokitError, unknown

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


def built_in(package: str) -> list[str]:
    """Where they are packages, the plain modules beside them are only their helpers."""
    modules = list(iter_modules(import_module(package).__path__))
    packages = [module for module in modules if module.ispkg]
    return sorted(module.name.replace("_", "-") for module in packages or modules)


def added(package: str) -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points  # It would slow every start-up.

    return {each.name: each for each in entry_points(group=f"mammokit.{package.split('.')[-1]}")}


def find(package: str, name: str, what: str) -> ModuleType:
    """Ours come first, so no other package can change what a stored model means."""
    if name in built_in(package):
        return import_module(f"{package}.{name.replace('-', '_')}")
    if name not in (others := added(package)):
        raise unknown(what, name, [*built_in(package), *others])
    try:
        module: ModuleType = others[name].load()
    except ImportError as error:
        raise MammokitError(f"The {what} {name} is installed, but does not load: {error}") from None
    return module
