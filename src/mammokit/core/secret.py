"""The user's random key, which is kept apart from the cache."""

import os
from contextlib import suppress

from platformdirs import user_state_path

from mammokit.core.errors import MammokitError
from mammokit.core.output import atomic
from mammokit.core.progress import log

KEY_BYTES = 32


def stored_key() -> bytes | None:
    """Made on first use, or None if there is nowhere to keep it.

    Two first runs may each make one. Whatever is saved under a key names it, so they never mix.
    """
    path = user_state_path("mammokit") / "key"
    with suppress(OSError):
        if len(key := path.read_bytes()) == KEY_BYTES:
            return key
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic(path) as partial:
            partial.touch(0o600)
            partial.write_bytes(key := os.urandom(KEY_BYTES))
    except (OSError, MammokitError):
        log.info(
            "%s cannot be written, so headers are not saved for the next run. "
            "Set XDG_STATE_HOME to a folder of your own.",
            path,
        )
        return None
    return key
