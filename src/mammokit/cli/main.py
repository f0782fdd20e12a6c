"""The command's entry point: a user's mistake is one message and status 2."""

import atexit
import gc
import logging
import sys
from importlib import import_module

import typer

from mammokit import __version__
from mammokit.core.errors import MammokitError
from mammokit.core.progress import log
from mammokit.core.signals import TERMINATED, on_sigterm

# In the order of the work. Each has a module here, with a function named `command`.
COMMANDS = (
    *("demo", "simulate", "index", "import", "label", "split", "export", "render"),
    *("train", "adapt", "import-mirai", "embed", "predict", "register", "audit", "study", "doctor"),
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for name in COMMANDS:
    module = "import_" if name == "import" else name.replace("-", "_")
    app.command(name)(import_module(f"mammokit.cli.{module}").command)


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, help="Print the version."
    ),
) -> None:
    """From a breast-screening archive to density, risk and an audit of whom a model works for.

    Research software, not a medical device.
    """


def main() -> None:
    # PyTorch's imports make a million objects, and collecting among them takes over a second.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with on_sigterm(lambda: sys.exit(TERMINATED)):  # So finished work is stored on the way out.
            app(prog_name="mammokit")
    except (MammokitError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
