"""A real scheduler and two workers, started on this machine as docs/scale.md starts them."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from conftest import missing
from dicom_files import write_exam

from mammokit import api
from mammokit.core import pools, runner
from mammokit.core.cache import Journal
from mammokit.core.output import PARTIAL
from mammokit.inference import runtime

try:
    import distributed
except ImportError:
    distributed = None

pytestmark = pytest.mark.usefixtures("empty_cache")

# Each worker notes the images that it opens. Some folders' names make it misbehave.
PRELOAD = """
import os, signal, sys

def hook(event, arguments):
    path = str(arguments[0]) if event in ("open", "os.scandir") else ""
    if path.endswith("/unmounted"):
        raise FileNotFoundError(path)
    if path.endswith(".dcm"):
        with open(os.environ["NOTES"], "a") as notes:
            print(os.getpid(), path, file=notes)
        if is_lit := os.path.exists(path + ".once"):
            os.remove(path + ".once")
        if is_lit or "/fatal/LCC" in path:
            os.kill(os.getpid(), signal.SIGKILL)

def dask_setup(worker):
    sys.addaudithook(hook)
"""
LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
ENCODER = {"pretrained": False, "size": [48, 32], "backbone": "test_vit"}
ONE = {"workers": 1, "precision": "float32"}


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def dask_process(folder, *arguments):
    settings = {
        "NOTES": str(folder / "notes"),
        "DASK_TEMPORARY_DIRECTORY": str(folder),
        "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1",  # Each death costs a start.
    }
    line = sys.executable, "-m", "dask", *arguments, *LOOPBACK, "--scheduler-file", "dask.json"
    process = subprocess.Popen(line, cwd=folder, env=os.environ | settings, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def answers(file):
    with suppress(OSError, ValueError):
        return json.loads(file.read_text())["address"]


@contextmanager
def dask_cluster(folder, *options):
    if distributed is None:
        missing("distributed")
    (folder / "preload.py").write_text(PRELOAD)
    (folder / "notes").touch()
    worker = "worker", "--nthreads", "1", "--preload", "preload.py", *options
    with dask_process(folder, "scheduler", "--port", "0") as scheduler, ExitStack() as stack:
        stack.enter_context(dask_process(folder, *worker))
        wait_for(lambda: answers(folder / "dask.json"))
        file = folder / "dask.json"
        yield SimpleNamespace(
            scheduler=scheduler, file=file, address=answers(file), notes=folder / "notes"
        )


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask"), "--nworkers", "2") as cluster:
        yield cluster


@pytest.fixture
def cluster(running):
    """With both workers up, and nothing noted yet."""
    with distributed.Client(running.address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=300)
    running.notes.write_text("")
    return running


def opened(cluster):
    """The workers that opened images, and how often each image was opened."""
    notes = [line.split(" ", 1) for line in cluster.notes.read_text().splitlines()]
    return {pid for pid, _ in notes}, Counter(Path(path) for _, path in notes)


@contextmanager
def elsewhere(tmp_path):
    """With a cache of its own, and no way to read or encode an image on this side."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MAMMOKIT_CACHE", str(tmp_path / "shared-cache"))
        submit = pools.Pool.submit

        def only_warm_up(pool, call, *given):
            assert call is runner._import, "It worked here."
            return submit(pool, call, *given)

        patch.setattr(pools.Pool, "submit", only_warm_up)
        patch.setattr(runtime.Encoding, "__call__", lambda *_: pytest.fail("It encoded here."))
        yield


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """2D images and volumes, one of each cut short."""
    folder = tmp_path_factory.mktemp("cluster")
    options = {"scenario": "lesion", "height": 64, "slices": 10, "imaged": 1, "workers": 1}
    api.simulate(folder / "archive", women=14, kinds=["ffdm", "tomosynthesis"], **options)
    for kind in ("ffdm", "tomosynthesis"):
        path = min(folder.rglob(f"{kind}*.dcm"))
        path.write_bytes(path.read_bytes()[:-100])
    api.label(api.import_dataset("embed", folder / "archive", out=folder / "cohort", workers=1))
    api.split(folder / "cohort", validation=0.3, test=0.1)
    return folder


def assert_same_cohort(one, other):
    assert one.tables.keys() == other.tables.keys()
    for name, table in one.tables.items():
        pd.testing.assert_frame_equal(table, other.tables[name])


def test_index_is_that_of_one_machine(small, cluster, tmp_path, mammokit):
    archive = small / "archive/images"
    with elsewhere(tmp_path):
        line = "index", archive, "--out", tmp_path / "there", "--scheduler", cluster.file
        assert mammokit(*line)[0] == 0
        there = api.index(archive, out=tmp_path / "there", scheduler=cluster.address)
    workers, files = opened(cluster)
    assert len(workers) == 2 and files == Counter(archive.rglob("*.dcm"))  # once, in two runs
    assert_same_cohort(there, api.index(archive, out=tmp_path / "here", workers=1))


def test_embed_is_that_of_one_machine(small, cluster, tmp_path):
    def embed(name, **options):
        options |= ONE | {"settings": ENCODER, "kinds": ["ffdm", "tomosynthesis"]}
        return api.embed("dbt-risk", small / "cohort", out=tmp_path / f"{name}.parquet", **options)

    with elsewhere(tmp_path):
        there = embed("there", scheduler=cluster.address)
    assert len(opened(cluster)[0]) == 2 and not list(tmp_path.rglob(f"{PARTIAL}*"))
    assert there.groupby("kind")["reason"].count().to_dict() == {"ffdm": 1, "tomosynthesis": 1}
    pd.testing.assert_frame_equal(there, embed("here"), atol=1e-5)


@pytest.mark.parametrize("kind", ["ffdm", "tomosynthesis"])
def test_predict_is_that_of_one_machine(small, cluster, tmp_path, mammokit, kind):
    """Of a folder with a built-in model, and of a cohort with one that has learned from volumes."""
    model, source = "density-base", min((small / "archive/images").iterdir())
    if kind == "tomosynthesis":
        model, source = tmp_path / "model", small / "cohort"
        settings = ENCODER | {"epochs": 1, "precision": "float32"}
        api.train("dbt-risk", source, out=model, settings=settings, workers=1)
    line = "predict", model, source, "--precision", "float32", "--workers", 1, "--out"
    with elsewhere(tmp_path):
        assert mammokit(*line, tmp_path / "there.csv", "--scheduler", cluster.address)[0] == 0
    assert any(path.name.startswith(kind) for path in opened(cluster)[1])
    assert mammokit(*line, tmp_path / "here.csv")[0] == 0
    there, here = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("there", "here"))
    assert there["reason"].isna().any()
    pd.testing.assert_frame_equal(there, here, atol=1e-5)


def test_a_worker_that_cannot_see_the_archive_stops_the_run(cluster, tmp_path, mammokit):
    write_exam(archive := tmp_path / "unmounted", "1")
    line = "index", archive, "--out", tmp_path / "cohort", "--scheduler", cluster.address
    status, printed = mammokit(*line)
    assert status == 2 and f"cannot see {archive}" in printed and "same paths" in printed
    assert not (tmp_path / "cohort").exists()


def test_an_empty_mount_point_is_not_the_archive(cluster, tmp_path):
    write_exam(archive := tmp_path / "archive", "1")
    with pools.cluster(cluster.address, archive), pytest.raises(api.MammokitError, match="see"):
        archive.rename(tmp_path / "gone")
        archive.mkdir()
        list(runner.run(abs, [1], label=None))


def test_a_worker_with_another_mammokit_stops_the_run(cluster, tmp_path, monkeypatch):
    write_exam(tmp_path / "archive", "1")
    monkeypatch.setattr(pools, "__version__", "99.0")
    with pytest.raises(api.MammokitError, match=r"Install 99\.0 there"):
        api.index(tmp_path / "archive", out=tmp_path / "cohort", scheduler=cluster.address)


def ten_exams(archive):
    for number in range(10):
        write_exam(archive / str(number), f"woman-{number}")
    return archive


def test_a_killed_workers_batch_goes_to_another(cluster, tmp_path):
    archive = ten_exams(tmp_path / "archive")
    (fuse := archive / "5/LCC.dcm.once").touch()
    with elsewhere(tmp_path):
        there = api.index(archive, out=tmp_path / "there", scheduler=cluster.address)
    assert not fuse.exists() and opened(cluster)[1][fuse.with_suffix("")] == 2
    assert there.images["selected"].sum() == 40
    pd.testing.assert_frame_equal(
        there.exams, api.index(archive, out=tmp_path / "here", workers=1).exams
    )


def test_a_file_that_kills_every_worker_gets_a_reason(cluster, tmp_path):
    write_exam((archive := ten_exams(tmp_path / "archive")) / "fatal", "woman-10")
    images = api.index(archive, out=tmp_path / "cohort", scheduler=cluster.address).images
    reasons = images.set_index("path")["reason"].dropna().to_dict()
    assert reasons == {"fatal/LCC.dcm": runner.WORKER_DIED} and images["selected"].sum() == 43


def test_finished_work_outlives_the_scheduler(tmp_path, mammokit, monkeypatch):
    archive, put, saved = ten_exams(tmp_path / "archive"), Journal.put, []
    line = "index", archive, "--out", tmp_path / "cohort"
    with dask_cluster(tmp_path, "--no-nanny") as cluster, monkeypatch.context() as patch:

        def put_and_kill(journal, entries):
            put(journal, entries)
            saved.extend(entries)
            cluster.scheduler.kill()
            cluster.scheduler.wait()

        patch.setattr(Journal, "put", put_and_kill)
        patch.setattr(pools, "_SECONDS_TO_CONNECT", 3)  # It tries as long to connect again.
        status, printed = mammokit(*line, "--scheduler", cluster.address)
    assert status == 2 and "was lost" in printed and "run the command again" in printed
    again = []
    monkeypatch.setattr(Journal, "put", lambda _, entries: again.extend(entries))
    assert mammokit(*line, "--workers", 1)[0] == 0
    assert saved and again and len(saved) + len(again) == len({*saved, *again}) == 40


def test_no_scheduler_answers(tmp_path, mammokit, monkeypatch):
    if distributed is None:
        missing("distributed")
    monkeypatch.setattr(pools, "_SECONDS_TO_CONNECT", 0.2)
    write_exam(tmp_path / "archive", "1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
    (tmp_path / "stale.json").write_text(json.dumps({"address": address}))
    for scheduler, message in (
        (address, f"No Dask scheduler answers at {address}"),
        (tmp_path / "stale.json", "No Dask scheduler answers at"),
        (tmp_path / "absent.json", "absent.json does not exist"),
    ):
        line = "index", tmp_path / "archive", "--out", tmp_path / "out", "--scheduler", scheduler
        status, printed = mammokit(*line)
        assert status == 2 and message in printed
