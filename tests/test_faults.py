"""Whatever goes wrong, nothing is lost, nothing stale is used, and the message says what to do.

Newer formats are in `test_import.py` and `test_training.py`.
"""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
import pytest
from dicom_files import breast, rewrite, write_exam, write_volume
from PIL import Image
from pydicom import dcmread

from mammokit import api
from mammokit.cohort.archive import REPLACED
from mammokit.cohort.cohort import open_cohort
from mammokit.core import runner, table_output
from mammokit.core.cache import Journal
from mammokit.core.hashing import file_state
from mammokit.core.output import PARTIAL, output_file, scratch_folder
from mammokit.core.store import Store
from mammokit.inference import decoding, images, runtime
from mammokit.models.model import Model
from mammokit.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("empty_cache")

BRIEF = {"preset": "small", "size": [40, 32], "epochs": 2, "batch_size": 16, "width": 4}
SET = [part for key, value in BRIEF.items() for part in ("--set", f"{key}={value}")]
ONE = {"workers": 1, "precision": "float32"}
# The command, which runs `{action}` just before the nth time that it does `{event}` to such a file.
SCRIPT = """
import os, signal, sys, time
from pathlib import Path
from mammokit.cli.main import main

if sys.argv[1] != "index":
    from mammokit.inference import images
    from mammokit.training import trainer
    images._SHARD_SECONDS = trainer._SECONDS_BETWEEN_CHECKPOINTS = -1
left = {nth}

def hook(event, arguments):
    global left
    if event == {event!r} and str(arguments[0]).endswith({ending!r}):
        left -= 1
        if not left:
            {action}

sys.addaudithook(hook)
main()
"""
KILL = "os.kill(os.getpid(), signal.SIGKILL)"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """An archive, its cohort and a model, with what unbroken runs make of them."""
    folder = tmp_path_factory.mktemp("faults")
    api.simulate(folder / "archive", women=24, visits=1, height=64, workers=1)
    api.import_dataset("manifest", folder / "archive", out=folder / "cohort", workers=1)
    api.split(folder / "cohort", validation=0.2, test=0.1)
    api.train("density", folder / "cohort", out=folder / "model", settings=BRIEF, workers=1)
    api.predict(folder / "model", folder / "cohort", out=folder / "scores.csv", **ONE)
    return folder


def predict(small, out):
    line = "predict", small / "model", small / "cohort", "--out", out
    return *line, "--workers", 1, "--precision", "float32"


def train(small, out):
    return "train", "density", small / "cohort", "--out", out, "--workers", 1, *SET


def assert_same_scores(one, other):
    pd.testing.assert_frame_equal(pd.read_csv(one), pd.read_csv(other), atol=1e-5)


def assert_same_model(one, other):
    for name in ("weights.safetensors", "model.json"):
        assert (one / name).read_bytes() == (other / name).read_bytes()
    logs = (pd.read_csv(each / "training.csv").drop(columns="seconds") for each in (one, other))
    pd.testing.assert_frame_equal(*logs, check_exact=True)


@contextmanager
def started(line, event, ending, nth, action=KILL):
    script = SCRIPT.format(event=event, ending=ending, nth=nth, action=action)
    process = subprocess.Popen(
        [sys.executable, "-c", script, *map(str, line)], start_new_session=True
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):  # With its workers.
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def kill(line, event, ending, moments):
    """Returns the moment that it chose."""
    nth = random.Random(line[0]).choice(moments)
    with started(line, event, ending, nth) as process:
        assert process.wait(300) == -signal.SIGKILL
    return nth


def calls(monkeypatch, owner, name):
    """The arguments of each call from now on."""
    seen, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: seen.append(given) or real(*given))
    return seen


def left_over(folder):
    return list(folder.rglob(f"{PARTIAL}*"))


def age(folder, days):
    for path in folder.rglob("*"):
        os.utime(path, (then := time.time() - days * 86_400, then))


def test_index_goes_on_after_sigkill(small, tmp_path, monkeypatch):
    archive, out = small / "archive/images", tmp_path / "cohort"
    kill(("index", archive, "--out", out, "--workers", 1), "sqlite3.connect", "", [3, 4])
    files = list(map(str, archive.rglob("*.dcm")))
    (journal,) = (tmp_path / "cache/journals").glob("headers-*")
    saved = Journal(journal.stem).get(map(file_state, files))
    assert 0 < len(saved) < len(files)

    sent = calls(monkeypatch, runner.pools.Pool, "submit")
    resumed = api.index(archive, out=out, workers=1)
    read = [path for _, call, *rest in sent if call is runner._work_on for path in rest[1]]
    assert sorted(read) == sorted(path for path in files if file_state(path) not in saved)
    monkeypatch.setenv("MAMMOKIT_CACHE", str(tmp_path / "another"))
    for name, table in api.index(archive, out=tmp_path / "unbroken", workers=1).tables.items():
        pd.testing.assert_frame_equal(resumed.tables[name], table)
    assert not left_over(out)


@pytest.mark.parametrize(("command", "ending"), [("predict", ".npy"), ("embed", ".json")])
def test_encoding_goes_on_after_sigkill(
    small, tmp_path, empty_cache, mammokit, monkeypatch, command, ending
):
    """One dies as a shard is about to get its name, and the other between it and its listing."""
    line = command, *predict(small, tmp_path / "resumed.csv")[1:]
    nth = kill(line, "os.rename", ending, range(10, 80))
    debris = left_over(empty_cache)
    encoded = calls(monkeypatch, runtime.Encoding, "__call__")
    assert mammokit(*line)[0] == 0
    total = open_cohort(small / "cohort").images["selected"].sum()
    assert sum(len(pixels) for _, pixels in encoded) == total - (nth - 1)

    assert debris and left_over(empty_cache) == debris  # It could be a live run's.
    age(empty_cache, days=2)
    encoded.clear()
    assert mammokit(*line)[0] == 0
    assert not encoded and not left_over(empty_cache)
    shards = list(empty_cache.rglob("*.npy"))
    assert len(shards) == len(list(empty_cache.rglob("*.json"))) == nth

    monkeypatch.setenv("MAMMOKIT_CACHE", str(tmp_path / "another"))
    assert mammokit(command, *predict(small, tmp_path / "unbroken.csv")[1:])[0] == 0
    assert_same_scores(tmp_path / "resumed.csv", tmp_path / "unbroken.csv")


def test_sigterm_stores_the_features_in_hand(small, tmp_path, mammokit, monkeypatch):
    line, encode, encoded = predict(small, tmp_path / "scores.csv"), runtime.Encoding.__call__, []

    def counted(own, pixels):
        encoded.append(len(pixels))
        if len(encoded) == 3:
            signal.raise_signal(signal.SIGTERM)
        return encode(own, pixels)

    monkeypatch.setattr(images, "_PIXELS_PER_CORE", 1)
    monkeypatch.setattr(runtime.Encoding, "__call__", counted)
    assert mammokit(*line)[0] == 143 and not left_over(tmp_path)
    assert mammokit(*line)[0] == 0
    assert sum(encoded) - encoded[2] == pd.read_csv(small / "scores.csv")["n_images"].sum()
    assert_same_scores(tmp_path / "scores.csv", small / "scores.csv")


def test_train_goes_on_after_sigkill(small, tmp_path, empty_cache, mammokit, monkeypatch):
    line = train(small, tmp_path / "model")
    # An epoch of four steps makes five checkpoints: these are within the second.
    nth = kill(line, "os.rename", ".pt", [7, 8, 9])
    assert left_over(empty_cache) and left_over(tmp_path / "model")
    age(empty_cache, days=2)
    steps, decoded = calls(monkeypatch, Trainer, "_step"), calls(monkeypatch, Store, "_write")
    status, printed = mammokit(*line)
    assert status == 0 and "Resuming after epoch 1 of 2, and" in printed
    assert len(steps) == 8 - (nth - 2)
    assert not [store for store, _ in decoded if "pixels" in store._folder.parts]
    assert_same_model(tmp_path / "model", small / "model")
    assert not left_over(tmp_path)


def test_old_scratch_folders_and_unfinished_outputs_are_cleared(tmp_path, empty_cache):
    with scratch_folder() as folder:
        (abandoned := folder.with_name(folder.name + "x")).mkdir()
    (abandoned / "weights").touch()
    (tmp_path / f"{PARTIAL}x.csv").touch()
    for days, left in ((0, 2), (5, 1), (31, 0)):
        age(tmp_path, days)
        with scratch_folder(), output_file(tmp_path / "out.csv") as partial:
            partial.touch()
        assert len(left_over(tmp_path)) == left


def test_a_run_killed_as_it_replaces_a_table_needs_no_force(tmp_path, monkeypatch):
    def write(text):
        with output_file(tmp_path / "out.csv") as partial:
            partial.write_text(text)

    write("first")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(type(tmp_path), "replace", lambda *_: sys.exit())
        write("second")
    write("third")
    assert (tmp_path / "out.csv").read_text() == "third"


def test_two_runs_share_one_cache(small, tmp_path, mammokit, monkeypatch):
    # Each waits at its third shard until the other is there too.
    meet = (
        f"here = Path({str(tmp_path)!r}); (here / f'{{os.getpid()}}.met').touch()\n"
        "            while len(list(here.glob('*.met'))) < 2: time.sleep(0.01)"
    )
    with (
        started(predict(small, tmp_path / "a.csv"), "os.rename", ".npy", 3, meet) as first,
        started(predict(small, tmp_path / "b.csv"), "os.rename", ".npy", 3, meet) as second,
    ):
        assert first.wait(300) == second.wait(300) == 0
    assert len(list(tmp_path.glob("*.met"))) == 2
    encoded = calls(monkeypatch, runtime.Encoding, "__call__")
    assert mammokit(*predict(small, tmp_path / "c.csv"))[0] == 0 and not encoded
    for name in "abc":
        assert_same_scores(tmp_path / f"{name}.csv", small / "scores.csv")


def test_a_decoder_that_crashes_costs_one_image_and_only_that_once(small, tmp_path, monkeypatch):
    cohort = open_cohort(small / "cohort")
    cohort = cohort.of_women(cohort.exams["patient_id"][:2])
    fatal = cohort.paths(cohort.images.query("selected"))[1]

    def run(decode, items, **options):
        def crash(item):
            return os._exit(139) if fatal in item[0].paths else decode(item)

        return runner.run(crash, items, **options)

    with monkeypatch.context() as patch:
        patch.setattr(decoding, "run", run)
        table = api.predict(small / "model", cohort, **ONE)
    (skipped,) = table["skipped"].dropna()
    assert skipped == f"{fatal.relative_to(cohort.root)}: {runner.WORKER_DIED}"
    assert table["density_score"].notna().all()
    again = api.predict(small / "model", cohort, **ONE)
    assert again["n_images"].sum() == table["n_images"].sum() + 1


@contextmanager
def full_disk(owner, name, after=0):
    """From that many calls on, the system lets this function write no file of over 200 bytes."""
    real, limits = getattr(owner, name), resource.getrlimit(resource.RLIMIT_FSIZE)
    turns = iter(range(after))

    def limited(*given):
        if next(turns, None) is None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
        try:
            return real(*given)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, limited)
        yield


def assert_no_room(result, folder):
    status, printed = result
    assert status == 2 and f"no room to write in {folder}" in printed and "free some" in printed
    assert f"The cache, {os.environ['MAMMOKIT_CACHE']}," in printed and "safe to delete" in printed


def test_a_full_disk_under_the_store(small, tmp_path, empty_cache, mammokit, monkeypatch):
    line = predict(small, tmp_path / "scores.csv")
    monkeypatch.setattr(images, "_SHARD_SECONDS", -1)
    with full_disk(Store, "_write", after=20):
        assert_no_room(mammokit(*line), empty_cache)
    assert not left_over(tmp_path) and not (tmp_path / "scores.csv").exists()
    written = calls(monkeypatch, Store, "_write")
    assert mammokit(*line)[0] == 0
    assert len(written) == pd.read_csv(small / "scores.csv")["n_images"].sum() - 20
    assert_same_scores(tmp_path / "scores.csv", small / "scores.csv")


def test_a_full_disk_under_a_journal(small, tmp_path, mammokit):
    line = "index", small / "archive/images", "--out", tmp_path / "cohort", "--workers", 1
    with full_disk(Journal, "put", after=2):
        status, printed = mammokit(*line)
    assert status == 2 and "has room" in printed and "Delete" not in printed
    assert mammokit(*line)[0] == 0


def test_a_full_disk_under_a_checkpoint_and_then_the_model(
    small, tmp_path, empty_cache, mammokit, monkeypatch
):
    line = train(small, tmp_path / "model")
    with full_disk(Trainer, "_save", after=1):
        assert_no_room(mammokit(*line), empty_cache / "checkpoints")
    epochs = calls(monkeypatch, Trainer, "_run_epoch")
    with full_disk(Model, "save"):
        assert_no_room(mammokit(*line), tmp_path / "model")
    assert not left_over(tmp_path) and not (tmp_path / "model").exists()
    assert mammokit(*line)[0] == 0
    assert [epoch for _, epoch in epochs] == [2]
    assert_same_model(tmp_path / "model", small / "model")


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_a_full_disk_leaves_the_last_table_whole(small, tmp_path, mammokit, suffix):
    out = (tmp_path / "exams").with_suffix(suffix)
    line = "export", small / "cohort", "exams", "--out", out
    assert mammokit(*line)[0] == 0
    before = out.read_bytes()
    with full_disk(table_output, "write_table"):
        assert_no_room(mammokit(*line), tmp_path)
    assert out.read_bytes() == before and not left_over(tmp_path)
    assert mammokit(*line)[0] == 0


@pytest.mark.parametrize(
    ("ending", "damage"),
    [
        ("npy", lambda data: data.replace(b"<f8", b">f8")),
        ("npy", lambda data: data.replace(b"(1, 2, 3)", b"(1, 3, 2)")),
        ("npy", lambda data: data.replace(b"}", b"(")),
        ("npy", lambda _: b""),
        ("json", lambda data: data[:-4]),
        ("json", lambda _: b"7"),
        ("json", lambda _: b"\xff\x00"),
    ],
)
def test_a_damaged_shard_or_listing_is_made_again(empty_cache, ending, damage):
    array = np.arange(6.0).reshape(2, 3)
    Store("pixels").put({"a": array})
    (path,) = empty_cache.rglob(f"*.{ending}")
    path.write_bytes(damage(path.read_bytes()))
    assert Store("pixels").get("a") is None
    Store("pixels").put({"a": array})
    np.testing.assert_array_equal(Store("pixels").get("a"), array)


def flip_a_weight(data, model):
    at = data.index(model.network.last_layer.weight.detach().numpy().tobytes())
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize("damage", [flip_a_weight, lambda data, _: data[: len(data) // 2]])
def test_a_damaged_checkpoint_is_trained_again(small, tmp_path, empty_cache, mammokit, damage):
    options = {"settings": BRIEF | {"recalibrate": False}, "workers": 1}
    model = api.train("density", small / "cohort", out=tmp_path / "first", **options)
    (path,) = empty_cache.rglob("*.pt")
    path.write_bytes(damage(path.read_bytes(), model))
    status, printed = mammokit(*train(small, tmp_path / "second"), "--set", "recalibrate=false")
    assert status == 0 and f"{path} is damaged" in printed
    assert_same_model(tmp_path / "first", tmp_path / "second")


def test_a_damaged_journal_names_no_other_woman(tmp_path, empty_cache, mammokit):
    write_exam(tmp_path / "archive", "woman-1")
    line = "index", tmp_path / "archive", "--out", tmp_path / "cohort", "--workers", 1
    assert mammokit(*line)[0] == 0
    (journal,) = empty_cache.rglob("headers-*.sqlite")
    data = journal.read_bytes()
    assert b"woman-1" in data
    journal.write_bytes(data.replace(b"woman-1", b"woman-3"))
    assert mammokit(*line)[0] == 0
    assert open_cohort(tmp_path / "cohort").exams["patient_id"].tolist() == ["woman-1"]

    journal.write_bytes(bytes(100) + data[100:])
    status, printed = mammokit(*line)
    assert status == 2 and str(journal) in printed and "Delete it" in printed
    journal.unlink()
    assert mammokit(*line)[0] == 0


def test_a_folder_with_a_damaged_inventory_is_replaced_only_by_force(small, tmp_path, mammokit):
    line = "import", "manifest", small / "archive", "--out", tmp_path / "cohort", "--workers", 1
    shutil.copytree(small / "cohort", tmp_path / "cohort")
    (tmp_path / "cohort/.mammokit").write_text("{")
    status, printed = mammokit(*line)
    assert status == 2 and "--force" in printed
    assert mammokit(*line, "--force")[0] == 0


def two_women(folder, **attributes):
    """Each has one image, and these are their files."""
    for number, name in enumerate("ab"):
        write_exam(folder / "archive" / name, name, ["LCC"], number, **attributes)
    api.index(folder / "archive", out=folder / "cohort", workers=1)
    return sorted(folder.rglob("*.dcm"))


def scores(folder):
    return api.predict("density-base", folder / "cohort", **ONE).set_index("patient_id")


@pytest.mark.parametrize(
    ("uids", "is_cached"),
    [({}, True), ({"SOPInstanceUID": "1.2.3", "StudyInstanceUID": "1.2"}, False)],
)
def test_another_womans_file_is_not_scored_under_the_old_exam(tmp_path, uids, is_cached):
    hers, other = two_women(tmp_path)
    for path in (hers, other):  # An anonymiser may give every file the same.
        rewrite(path, **uids)
    api.index(tmp_path / "archive", out=tmp_path / "cohort", workers=1)
    if is_cached:
        assert scores(tmp_path)["reason"].isna().all()
    shutil.copy2(other, hers)
    table = scores(tmp_path)
    assert table["density_score"].isna().to_dict() == {"a": True, "b": False}
    assert REPLACED in table.loc["a", "reason"]


def test_a_replaced_picture_is_not_scored(tmp_path):
    for number, name in enumerate("ab"):
        Image.fromarray(breast(number=number)).save(tmp_path / f"{name}.png")
    rows = {"path": ["a.png", "b.png"], "patient_id": ["a", "b"], "side": "L", "view": "CC"}
    pd.DataFrame(rows).to_csv(tmp_path / "manifest.csv", index=False)
    api.import_dataset("manifest", tmp_path / "manifest.csv", out=tmp_path / "cohort", workers=1)
    shutil.copy2(tmp_path / "b.png", tmp_path / "a.png")
    table = scores(tmp_path)
    assert REPLACED in table.loc["a", "reason"] and pd.notna(table.loc["b", "density_score"])


def test_one_replaced_slice_rules_out_its_volume(tmp_path):
    stack = np.stack([breast(size=(48, 32), number=number) for number in range(12)])
    files = write_volume(tmp_path / "archive/v", stack, series=True)
    cohort = api.index(tmp_path / "archive", out=tmp_path / "cohort", workers=1)
    volume = cohort.images.query("selected").drop_duplicates("image_id")
    assert len(cohort.scans(volume)[0].paths) == 12 and images.hash_images(cohort, volume, 1)[0]
    rewrite(files[7], PatientID="another")
    assert images.hash_images(cohort, volume, 1) == ({}, {volume["image_id"].item(): REPLACED})


def test_an_image_that_was_corrected_is_read_again(tmp_path):
    hers, other = two_women(tmp_path)
    before = scores(tmp_path)["density_score"]
    rewrite(hers, PixelData=("OW", dcmread(other).PixelData))
    assert before["a"] != pytest.approx(before["b"], abs=0.01)
    assert scores(tmp_path).loc["a", "density_score"] == pytest.approx(before["b"], abs=1e-5)


def test_a_file_that_changes_between_hashing_and_decoding_poisons_nothing(tmp_path, monkeypatch):
    hers, other = two_women(tmp_path)
    own, stream = hers.read_bytes(), images.stream_slices
    with monkeypatch.context() as patch:
        patch.setattr(
            images, "stream_slices", lambda *given: shutil.copy(other, hers) and stream(*given)
        )
        assert images.CHANGED_MEANWHILE in scores(tmp_path).loc["a", "reason"]
    hers.write_bytes(own)
    after = scores(tmp_path)["density_score"]
    assert abs(after["a"] - after["b"]) > 0.01


def test_a_moved_file_gets_a_reason_and_a_moved_archive_a_remedy(tmp_path, mammokit, monkeypatch):
    hers, _ = two_women(tmp_path)
    before = scores(tmp_path)
    hers.rename(elsewhere := hers.with_name("moved.dcm"))
    assert runner.NOT_FOUND in scores(tmp_path).loc["a", "reason"]
    elsewhere.rename(hers)

    (tmp_path / "archive").rename(tmp_path / "moved")
    line = "predict", "density-base", tmp_path / "cohort", "--out", tmp_path / "out.csv"
    status, printed = mammokit(*line)
    assert status == 2 and '"root" in its cohort.json' in printed
    description = tmp_path / "cohort/cohort.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"root": "../moved"}))
    encoded = calls(monkeypatch, runtime.Encoding, "__call__")
    pd.testing.assert_frame_equal(scores(tmp_path), before)
    assert not encoded


def test_a_read_only_archive_is_never_written(small, tmp_path, mammokit):
    archive = shutil.copytree(small / "archive", tmp_path / "archive")
    for path in (archive, *archive.rglob("*")):
        path.chmod(0o555)
    # The superuser could write there all the same, but not without a trace.
    before = [file_state(path) for path in (archive, *archive.rglob("*"))]
    for line in (
        ("index", archive / "images", "--out", tmp_path / "index"),
        ("import", "manifest", archive, "--out", tmp_path / "cohort"),
        ("train", "density", tmp_path / "cohort", "--out", tmp_path / "model", *SET),
        ("predict", tmp_path / "model", archive / "images", "--out", tmp_path / "scores.csv"),
    ):
        assert mammokit(*line, "--workers", 1)[0] == 0
        if line[0] == "import":
            api.split(tmp_path / "cohort")
    assert [file_state(path) for path in (archive, *archive.rglob("*"))] == before
    assert pd.read_csv(tmp_path / "scores.csv")["density_score"].count() == 24
