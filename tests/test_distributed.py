"""Training in two real processes, stopping within an epoch, and studies a step at a time."""

import json
import os
import signal
import socket
import subprocess
import sys
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec

import pandas as pd
import pytest
import torch
from conftest import missing
from safetensors.torch import load_file

from mammokit import api
from mammokit.cohort.cohort import open_cohort
from mammokit.core.output import PARTIAL
from mammokit.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("empty_cache")

# It has group normalisation. An odd batch in parts of 3 gives the processes unequal shares.
PLAIN = {"preset": "small", "size": [40, 32], "width": 4, "mixed_precision": False}
PLAIN |= {"epochs": 2, "samples_per_epoch": 27, "batch_size": 9, "samples_at_once": 3}
PLAIN |= {"horizontal_flip": False, "vertical_flip": False, "learning_rate": 1e-4}
PLAIN |= {"validation_samples": 14}
TINY = {"preset": "small", "size": [48, 32], "epochs": 1, "samples_per_epoch": 16}
TINY |= {"mixed_precision": False}
LMV_NET = TINY | {"validation_samples": 10, "registration_from.architecture.swin_layers": 0}

# The command. Each process notes its samples, the files that it writes, and its last weights.
SCRIPT = """
import json, os, signal, sys
from mammokit.cli.main import main
from mammokit.models.model import fingerprint_of
from mammokit.training.trainer import Trainer

rank, steps = os.environ.get("LOCAL_RANK", "0"), 0
notes = open(f"{__file__}.{rank}", "w", buffering=1)
step, forward, fit = Trainer._step, Trainer._forward, Trainer.fit

def note(kind, value):
    print(json.dumps([kind, value]), file=notes)

def noted_step(self, batch, fetch):
    global steps
    steps, self.rows = steps + 1, []
    if os.environ["STOP"] == f"{rank} {steps}":
        os.kill(os.getpid(), signal.SIGTERM)
    result = step(self, batch, fetch)
    note("steps", [batch.tolist(), self.rows])
    return result

def noted_forward(self, examples, rows, fetch):
    if self.network.training:
        self.rows += rows.tolist()
    else:
        note("validated", rows.tolist())
    return forward(self, examples, rows, fetch)

def noted_fit(self, *given):
    fit(self, *given)
    note("weights", fingerprint_of(self.network))

Trainer._step, Trainer._forward, Trainer.fit = noted_step, noted_forward, noted_fit
sys.addaudithook(lambda event, given: event == "os.rename" and note("wrote", str(given[1])))
main()
"""


@pytest.fixture(scope="module")
def women(tmp_path_factory):
    folder = tmp_path_factory.mktemp("distributed")
    options = {"scenario": "mixed", "height": 64, "seed": 3, "imaged": 3, "workers": 1}
    api.simulate(folder / "archive", women=40, **options)
    api.label(api.import_dataset("embed", folder / "archive", out=folder / "cohort", workers=1))
    api.split(folder / "cohort", validation=0.2, test=0.35)
    return folder / "cohort"


def assigned(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def train(recipe, cohort, out, settings):
    return "train", recipe, cohort, "--out", out, "--workers", 1, *assigned(settings)


Run = namedtuple("Run", "status printed notes model")  # each process's notes, by kind


def in_two(folder, recipe, cohort, settings, stop=""):
    line = train(recipe, cohort, folder / "model", settings)
    (script := folder / "script.py").write_text(SCRIPT)
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    variables = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": loopback, "STOP": stop}
    variables |= {"MAMMOKIT_CACHE": str(folder / "cache"), "CUDA_VISIBLE_DEVICES": ""}
    with (folder / "printed").open("w") as file:
        process = subprocess.Popen(
            [sys.executable, script, *map(str, line), "--devices", "2"],
            env=os.environ | variables,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        status, notes = process.wait(600), [{}, {}]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    printed = (folder / "printed").read_text()
    assert "Traceback" not in printed, printed
    for rank, own in enumerate(notes):
        for text in (folder / f"script.py.{rank}").read_text().splitlines():
            kind, value = json.loads(text)
            own.setdefault(kind, []).append(value)
    return Run(status, printed, notes, folder / "model")


def assert_same_training(one, other, tolerance=0.0):
    weights = (load_file(each / "weights.safetensors") for each in (one, other))
    torch.testing.assert_close(*weights, rtol=10 * tolerance, atol=tolerance)
    logs = (pd.read_csv(each / "training.csv").drop(columns="seconds") for each in (one, other))
    pd.testing.assert_frame_equal(*logs, rtol=0, atol=tolerance)
    ours, theirs = (json.loads((each / "model.json").read_text()) for each in (one, other))
    assert ours["validation"] == pytest.approx(theirs["validation"], rel=0, abs=tolerance)
    assert ours["trained_on"] == theirs["trained_on"]


@pytest.fixture(scope="module")
def runs(women, tmp_path_factory):
    """All at once, since most of a run is one process waiting for the other to start."""
    if find_spec("lightning_fabric") is None:
        missing("lightning-fabric")
    plain, stages, mistake = map(tmp_path_factory.mktemp, ("plain", "stages", "mistake"))
    (mistake / "model").mkdir()
    (mistake / "model/notes.txt").touch()
    with ThreadPoolExecutor(2) as pool:
        found = {
            # The second process gets SIGTERM in its fifth step.
            "plain": pool.submit(
                lambda: [in_two(plain, "density", women, PLAIN, stop) for stop in ("1 5", "")]
            ),
            "stages": pool.submit(in_two, stages, "lmv-net", women, LMV_NET),
            "mistake": pool.submit(in_two, mistake, "density", women, PLAIN),
        }
    return {name: each.result() for name, each in found.items()}


def assert_shared_out(notes):
    for (batch, first), (same, second) in zip(*(own["steps"] for own in notes), strict=True):
        assert first and second and first + second == batch == same


def test_sigterm_to_one_process_stops_both_and_no_step_is_taken_twice(runs):
    stopped, resumed = runs["plain"]
    assert stopped.status == 143 and stopped.printed.count("Stopped, with a checkpoint") == 1
    assert resumed.status == 0 and "after epoch 1 of 2, and 2 steps" in resumed.printed
    assert [len(own["steps"]) for run in runs["plain"] for own in run.notes] == [5, 5, 1, 1]


def test_the_shares_of_each_batch_and_of_validation_are_disjoint_and_whole(runs):
    for run in runs["plain"]:
        assert_shared_out(run.notes)
        first, second = ([row for rows in own["validated"] for row in rows] for own in run.notes)
        assert first and second and first + second == list(range(PLAIN["validation_samples"]))


def test_two_processes_learn_what_one_does_unbroken(runs, women, tmp_path):
    api.train("density", women, out=tmp_path / "one", settings=PLAIN, workers=1)
    assert_same_training(runs["plain"][1].model, tmp_path / "one", 2e-5)


def test_only_the_first_process_writes_and_prints(runs):
    for run, expected in zip(
        runs["plain"], (["Epoch", "Stopped,"], ["Resuming", "Epoch", "Wrote"]), strict=True
    ):
        assert [line.split()[0] for line in run.printed.splitlines()] == expected
        first, second = (
            [path for path in own.get("wrote", []) if str(run.model.parent) in path]
            for own in run.notes
        )
        assert first and not second


def test_a_recipe_with_a_stage_and_batch_normalisation(runs, women):
    status, printed, notes, model = runs["stages"]
    assert status == 0 and printed.count("First, training mammoregnet") == 1, printed
    assert_shared_out(notes)
    assert len(notes[0]["weights"]) == 2 and notes[0]["weights"] == notes[1]["weights"]
    assert api.predict(model, women, split="validation", workers=1)["reason"].isna().any()


def test_a_mistake_is_one_message_from_two_processes(runs):
    status, printed, *_ = runs["mistake"]
    assert status == 2 and len(printed.splitlines()) == 1 and "--force" in printed, printed


@pytest.mark.parametrize("stop", [2, 6])  # within an epoch, and in the very last step
def test_sigterm_saves_the_step_in_hand(women, tmp_path, empty_cache, mammokit, monkeypatch, stop):
    settings, steps, step = PLAIN | {"horizontal_flip": True}, [], Trainer._step

    def counted(*given):
        steps.append(given[1].tolist())
        if len(steps) == stop:
            signal.raise_signal(signal.SIGTERM)
        return step(*given)

    monkeypatch.setattr(Trainer, "_step", counted)
    line = train("density", women, tmp_path / "resumed", settings)
    status, printed = mammokit(*line)
    assert status == 143 and "The same command goes on" in printed and len(steps) == stop
    assert mammokit(*line)[0] == 0
    next(empty_cache.rglob("*.pt")).unlink()
    assert mammokit(*train("density", women, tmp_path / "unbroken", settings))[0] == 0
    assert steps[:6] == steps[6:]
    assert_same_training(tmp_path / "resumed", tmp_path / "unbroken")


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("volumes")
    options = {"scenario": "lesion", "height": 64, "slices": 4, "imaged": 1, "workers": 1}
    api.simulate(folder / "archive", women=30, kinds=["tomosynthesis"], **options)
    api.label(api.import_dataset("embed", folder / "archive", out=folder / "cohort", workers=1))
    api.split(folder / "cohort", validation=0.3, test=0.35)
    return folder / "cohort"


STUDY = TINY | {"resamples": 50}
ENCODER = {"pretrained": False, "backbone": "test_vit", "size": [48, 32]}
STUDIES = {
    "compare": ("women", {"settings": STUDY, "models": ["mirai"], "seeds": 2}),
    "dbt-risk": (
        "volumes",
        {"settings": ENCODER | {"epochs": 1, "resamples": 50, "precision": "float32"}},
    ),
    "density": ("women", {"settings": STUDY | {"width": 4, "sizes": [8], "draws": 1}}),
    "lmv-net": ("women", {"settings": STUDY | LMV_NET | {"others": ["mirai"], "explained": 0}}),
    "longimam": (
        "women",
        {
            "settings": STUDY
            | {"fewest_visits": 2, "folds": 2, "scenarios": ["1P1C"], "explained": 0}
            | {"variants": ["full-fixed", "partial-cosine"]}
        },
    ),
}


@pytest.mark.parametrize("name", STUDIES)
def test_after_the_planned_steps_a_study_trains_nothing(
    request, tmp_path, empty_cache, monkeypatch, name
):
    cohort, options = request.getfixturevalue(STUDIES[name][0]), STUDIES[name][1] | {"workers": 1}
    used, trained, fit, run_epoch = set(), set(), Trainer.fit, Trainer._run_epoch
    monkeypatch.setattr(Trainer, "fit", lambda own, *a: used.add(a[0]) or fit(own, *a))
    monkeypatch.setattr(
        Trainer, "_run_epoch", lambda own, n: trained.add(own.checkpoint) or run_epoch(own, n)
    )
    plan = api.study_plan(name, cohort, **options)
    assert not used and len(plan.steps) and (plan.steps["disk_gb"] > 0).all()

    by_step = {}
    # Within a wave any order will do.
    for step in plan.steps.sort_values(["wave", "step"], ascending=[True, False]).itertuples():
        assert api.study_step(name, cohort, step.step, **options) == step.name
        folds = 2 if step.name == "1P1C" else 1
        assert len(trained) == folds, step.name
        by_step[step.name] = set(trained)
        trained.clear()
    assert not list(empty_cache.rglob(f"{PARTIAL}*"))

    used.clear()
    api.study(name, cohort, out=tmp_path / "study", **options)
    assert not trained and used == set().union(*by_step.values())


def test_the_plan_counts_women_and_cancers_and_names_its_waves(women, mammokit):
    settings = STUDIES["lmv-net"][1]["settings"]
    cohort, plan = open_cohort(women), api.study_plan("lmv-net", women, settings=settings)
    for row in plan.splits.itertuples():
        part = cohort.of_split(row.split)
        cases = part.table("labels").query("cancer == 1 or event == 1", engine="python")
        counts = part.exams["patient_id"].nunique(), cases["patient_id"].nunique(), len(part.exams)
        assert (row.women, row.women_with_cancer, row.exams) == counts
    line = "study", "lmv-net", women, *assigned(settings)
    status, printed = mammokit(*line, "--plan")
    assert status == 0 and "Wave 1: 1,2\nWave 2: 3\n" in printed
    for more, message in ((["--step", 4], "from 1 to 3"), ([], "Give --out")):
        status, printed = mammokit(*line, *more)
        assert status == 2 and message in printed
    assert "has no steps" in mammokit("study", "subgroup-audit", women, "--plan")[1]
