"""The errors that users meet."""

from collections.abc import Iterable
from importlib.util import find_spec

MODELS_EXTRA = ("torch", "timm", "safetensors")
MODELS_REMEDY = "In mammokit's folder, run: pip install '.[models]'"


class MammokitError(Exception):
    """A mistake that the user can mend. The message names the cause and the fix."""


class UnusableError(MammokitError):
    """One file cannot be used. The message becomes its reason, and the run goes on."""


def unknown(what: str, value: object, accepted: Iterable[str]) -> MammokitError:
    return MammokitError(f"Unknown {what} {value!r}. Choose from: {', '.join(accepted)}.")


def require_models() -> None:
    missing = [name for name in MODELS_EXTRA if find_spec(name) is None]
    if missing:
        raise MammokitError(
            f"This needs mammokit[models] ({', '.join(missing)} not installed). {MODELS_REMEDY}"
        )
