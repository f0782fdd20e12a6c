import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from mammokit import api

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parents[1]
TINY = {"preset": "small", "size": [48, 40], "epochs": 8}


def missing(what):
    """Skip where something is absent, except in CI, where that would hide a gap."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available")


def program(name):
    return shutil.which(name) or missing(name)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("MAMMOKIT_DATA", ROOT.parent / "shared" / "data")).resolve()
    return folder if folder.is_dir() else missing("the public data (MAMMOKIT_DATA)")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MAMMOKIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MAMMOKIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    """160 women at two sites, each with FFDM and synthetic 2D."""
    folder = tmp_path_factory.mktemp("phantoms") / "archive"
    return api.simulate(folder, women=160, visits=1, kinds=["ffdm", "synthetic"], height=96)


@pytest.fixture(scope="session")
def cohort(archive):
    folder = archive.parent / "cohort"
    api.import_dataset("manifest", archive, out=folder)
    api.split(folder, test=0.3)
    return folder


@pytest.fixture(scope="session")
def model(cohort):
    api.train("density", cohort, out=cohort.parent / "model", settings=TINY)
    return cohort.parent / "model"


@pytest.fixture
def mammokit(monkeypatch, capsys, caplog):
    """Run the command in this process: its status, and all that it printed."""
    from mammokit.cli import main

    monkeypatch.setattr(main, "log", main.logging.Logger("unused"))
    caplog.set_level("INFO", "mammokit")

    def run(*arguments):
        caplog.clear()
        monkeypatch.setattr(sys, "argv", ["mammokit", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main.main()
        return stopped.value.code, "".join(capsys.readouterr()) + caplog.text

    return run
