"""Run commands under a memory cap, and print what each said and tried. Linux only.

The argument names a module to import before the cap is set. Each line of input is a command.
"""

import io
import json
import resource
import sys
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module

import psutil

from mammokit.cli import main

ROOM = 800_000_000
FORBIDDEN = ("socket.connect", "socket.getaddrinfo", "os.system")
tried = []


def forbid(event, _):
    if event in FORBIDDEN:
        tried.append(event)
        raise PermissionError(event)


def run(line):
    sys.argv, printed = ["mammokit", *line.split()], io.StringIO()
    main.log.handlers.clear()
    tried.clear()
    try:
        with redirect_stdout(printed), redirect_stderr(printed):
            main.main()
    except SystemExit as stopped:
        status = stopped.code
    except Exception as error:
        status = repr(error)
    return {"status": status, "printed": printed.getvalue(), "tried": tried.copy()}


if __name__ == "__main__":
    import_module(sys.argv[1])
    cap = psutil.Process().memory_info().data + ROOM
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    sys.addaudithook(forbid)
    print(json.dumps({line: run(line) for line in sys.stdin.read().splitlines()}))
