"""The errors that users meet."""

from collections.abc import Iterable
from importlib.util import find_spec

MODELS_EXTRA = ("torch", "timm", "safetensors", "openvino")


class MammokitError(Exception):
    """A mistake that the user can mend. The message names the cause and the fix."""


class UnusableError(MammokitError):
    """One file cannot be used. The message becomes its reason, and the run goes on."""


def unknown(what: str, value: object, accepted: Iterable[str]) -> MammokitError:
    return MammokitError(f"Unknown {what} {value!r}. Choose from: {', '.join(accepted)}.")


def require(extra: str, *modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise MammokitError(
            f"This needs mammokit[{extra}] ({', '.join(missing)} not installed). "
            + how_to_install(extra)
        )


def how_to_install(extra: str) -> str:
    return f"In mammokit's folder, run: pip install '.[{extra}]'"


def require_models() -> None:
    require("models", *MODELS_EXTRA)
