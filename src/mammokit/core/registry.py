"""Datasets, networks, tasks and studies are found by their module's name."""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

from mammokit.core.errors import unknown


def names(package: str) -> list[str]:
    """Where they are packages, the plain modules beside them are only their helpers."""
    modules = list(iter_modules(import_module(package).__path__))
    packages = [module for module in modules if module.ispkg]
    return sorted(module.name.replace("_", "-") for module in packages or modules)


def find(package: str, name: str, what: str) -> ModuleType:
    if name not in names(package):
        raise unknown(what, name, names(package))
    return import_module(f"{package}.{name.replace('-', '_')}")
