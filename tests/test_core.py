import os
import subprocess
import sys

import numpy as np
import pytest

from mammokit.core.cache import Journal
from mammokit.core.errors import MammokitError, UnusableError
from mammokit.core.output import PARTIAL, output_file, output_folder
from mammokit.core.runner import WORKER_DIED, Result, run
from mammokit.core.store import Store


def test_results_keep_their_order_and_a_crash_costs_one_item():
    def work(number):
        if number == 13:
            os._exit(1)
        if number == 20:
            raise UnusableError("twenty")
        return number * 2

    expected = [Result(number * 2) for number in range(60)]
    expected[13], expected[20] = Result(reason=WORKER_DIED), Result(reason="twenty")
    assert list(run(work, range(60), label=None)) == expected


def test_finished_batches_are_not_done_again(empty_cache):
    resume = Journal("test"), str
    interrupted = run(lambda _: "first", range(100), label=None, resume=resume)
    for _ in range(30):
        next(interrupted)
    values = [r.value for r in run(lambda _: "second", range(100), label=None, resume=resume)]
    assert set(values[:30]) == {"first"} and set(values[50:]) == {"second"}


def test_workers_import_neither_torch_nor_the_users_script(tmp_path, archive):
    script = f"""
import sys, torch
from pathlib import Path
from mammokit.core.runner import run
from mammokit.imaging.preprocessing import Preprocessing
print("started")
files = sorted(Path({str(archive)!r}).rglob("*.dcm"))[:4]
one = dict(label=None, workers=1)
assert not any(r.reason for r in run(Preprocessing(size=(32, 32)).load, files, **one))
print(*(r.value for r in run(lambda name: name in sys.modules, ["cv2", "torch"], **one)))
"""
    (tmp_path / "script.py").write_text(script)
    printed = subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True)
    assert printed.split() == ["started", "True", "False"]


def test_the_store_is_keyed_by_how_arrays_were_made(empty_cache):
    Store("pixels", size=1).put({"a": np.arange(3.0), "b": np.ones(3)})
    assert Store("pixels", size=1).get("a").tolist() == [0, 1, 2]
    assert Store("pixels", size=2).get("a") is None


@pytest.mark.parametrize("damage", [lambda data: data[:-8] + b"\xff" * 8, lambda data: data[:-8]])
def test_a_damaged_entry_is_absent_and_can_be_made_again(empty_cache, damage):
    Store("pixels").put({"a": np.ones(3)})
    (shard,) = empty_cache.rglob("*.npy")
    shard.write_bytes(damage(shard.read_bytes()))
    assert Store("pixels").get("a") is None
    Store("pixels").put({"a": np.ones(3)})
    assert Store("pixels").get("a").tolist() == [1, 1, 1]


def write(path, text, **options):
    with output_file(path, **options) as partial:
        partial.write_text(text)


def test_only_our_own_unedited_files_are_replaced(tmp_path):
    path = tmp_path / "table.csv"
    write(path, "first")
    write(path, "second")
    path.write_text("edited by hand")
    with pytest.raises(MammokitError, match="--force"):
        write(path, "third")
    assert path.read_text() == "edited by hand"
    write(path, "third", force=True)
    assert path.read_text() == "third"


def fill(folder, kind, *names, **options):
    with output_folder(folder, kind, **options) as staging:
        for name in names:
            (staging / name).write_text(kind)
    return sorted(path.name for path in folder.glob("[!.]*"))


def test_a_folder_keeps_what_users_put_in_it(tmp_path):
    fill(tmp_path, "audit", "old.csv")
    (tmp_path / "notes.txt").write_text("mine")
    assert fill(tmp_path, "audit", "new.csv") == ["new.csv", "notes.txt"]
    with pytest.raises(MammokitError, match="not a mammokit model"):
        fill(tmp_path, "model", "weights")
    assert fill(tmp_path, "model", "weights", force=True) == ["new.csv", "notes.txt", "weights"]


def test_an_edited_table_in_a_folder_is_not_replaced(tmp_path):
    fill(tmp_path, "audit", "metrics.csv")
    (tmp_path / "metrics.csv").write_text("my notes")
    with pytest.raises(MammokitError, match="--force"):
        fill(tmp_path, "audit", "metrics.csv")
    assert (tmp_path / "metrics.csv").read_text() == "my notes"


def test_a_failed_forced_run_does_not_make_the_folder_ours(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(KeyError), output_folder(tmp_path, "audit", force=True):
        raise KeyError
    with pytest.raises(MammokitError, match="not a mammokit audit"):
        fill(tmp_path, "audit", "notes.txt")


def test_what_a_killed_run_left_is_cleared(tmp_path):
    (tmp_path / f"{PARTIAL}old/images").mkdir(parents=True)
    fill(tmp_path, "simulation", "truth.csv")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".mammokit", "truth.csv"]


def test_a_failed_run_leaves_the_last_output_whole(tmp_path):
    fill(tmp_path, "audit", "report.html")
    before = sorted(tmp_path.iterdir())
    with pytest.raises(KeyboardInterrupt), output_folder(tmp_path, "audit") as staging:
        (staging / "report.html").write_text("half")
        raise KeyboardInterrupt
    assert sorted(tmp_path.iterdir()) == before
    assert (tmp_path / "report.html").read_text() == "audit"
