"""Both longitudinal studies, and the schedules that they train by, too small to learn."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from mammokit import api
from mammokit.cohort.cohort import CASE_CONTROL, open_cohort
from mammokit.cohort.current_visits import IS_CURRENT, current_visits
from mammokit.core.errors import MammokitError
from mammokit.core.hashing import hash_file
from mammokit.training.trainer import Trainer

TINY = {"preset": "small", "epochs": 1, "samples_per_epoch": 32, "size": [48, 32]}
STUDY = TINY | {"resamples": 50, "explained": 2}
SETTINGS = {
    "longimam": STUDY
    | {"fewest_visits": 3, "folds": 2, "scenarios": ["1C", "2P1C", "1P"]}
    | {"variants": ["full-fixed", "partial-cosine"]},
    "lmv-net": STUDY
    | {"others": ["mirai", "vmra-mar", "oa-breacr", "img-feat-align"]}
    | {"validation_samples": 30, "registration_from.architecture.swin_layers": 0},
}
MODELS = {
    "longimam": {"backbone", "full-fixed", "partial-cosine", "1C", "2P1C", "1P"},
    "lmv-net": {"mammoregnet", "lmv-net", *SETTINGS["lmv-net"]["others"]},
}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("priors")
    api.simulate(folder / "archive", women=60, scenario="mixed", height=64, seed=3, workers=1)
    api.label(api.import_dataset("embed", folder / "archive", out=folder / "cohort", workers=1))
    api.split(folder / "cohort", validation=0.2, test=0.35)
    return open_cohort(folder / "cohort")


def study(name, cohort, out, **changes):
    return api.study(name, cohort, out=out, settings=SETTINGS[name] | changes, workers=1)


@pytest.fixture(scope="module")
def finished(cohort):
    def folder(name):
        if not (out := cohort.folder.parent / name).exists():
            study(name, cohort, out)
        return out

    return folder


def hashes(cohort, split):
    return set(map(hash_file, cohort.paths(cohort.of_split(split).images)))


@pytest.mark.parametrize("name", MODELS)
def test_one_split_serves_every_model(cohort, finished, name):
    train, validation, test = (hashes(cohort, each) for each in ("train", "validation", "test"))
    files = {path.parent.name: path for path in finished(name).glob("models/*/model.json")}
    assert set(files) == MODELS[name]
    for model, file in files.items():
        seen = set(json.loads(file.read_text())["trained_on"]["image_hashes"])
        assert seen & train and not seen & test, model
        assert bool(seen & validation) == (model != "mammoregnet"), model


@pytest.mark.parametrize("name", MODELS)
def test_reports_name_nobody(cohort, finished, name):
    reports = [path for path in finished(name).glob("*.*") if path.suffix in (".html", ".csv")]
    for path in [*reports, *finished(name).glob("**/*.json")]:
        if not path.name.startswith((".", "split")):
            text = path.read_text()
            assert not any(each in text for each in cohort.exams["patient_id"].unique()), path
            assert not any(each in text for each in cohort.exams["exam_id"]), path


def test_longimams_auc_is_that_of_its_saved_model(cohort, finished):
    folder, test = finished("longimam"), current_visits(cohort, 3)[0].of_split("test")
    current = test.exams.loc[test.exams[IS_CURRENT], "exam_id"]
    cancer = test.table("labels").set_index("exam_id")["cancer"][current].astype(int)
    metrics = pd.read_csv(folder / "metrics.csv").query("metric == 'auc' and factor == 'overall'")
    for name in ("2P1C", "1P"):
        scores = api.predict(folder / "models" / name, test, workers=1).set_index("exam_id")
        expected = roc_auc_score(cancer, scores["score"][current]), len(current), cancer.sum()
        row = metrics.set_index("model").loc[name, ["estimate", "n", "n_positive"]]
        assert tuple(row) == pytest.approx(expected)
    assert len(list(folder.glob("grad-cam/*.png"))) == min(2, cancer.sum())


def test_longimam_claims_no_test_that_it_could_not_make(finished):
    folder = finished("longimam")
    test = pd.read_csv(folder / "comparisons.csv").query("a == '2P1C' and b == '1C'").iloc[0]
    page = (folder / "report.html").read_text()
    assert "not tested" in test["note"]
    assert "too few women to test what priors add in 2P1C" in page and "no gain or loss" not in page


def test_lmv_net_and_its_rivals_are_judged_on_the_same_exams(finished):
    metrics, paper = (
        pd.read_csv(finished("lmv-net") / f"{name}.csv") for name in ("metrics", "metrics-paper")
    )
    for table, index in ((metrics, "c_uno"), (paper, "c_lmv")):
        rows = table[(table["metric"] == index) & (table["factor"] == "overall")]
        assert set(rows["model"]) == MODELS["lmv-net"] - {"mammoregnet"}
        assert rows["n"].nunique() == 1 and rows["estimate"].between(0, 1).all()
    assert "c_lmv" not in set(metrics["metric"])
    assert {"density", "cancer_type"} <= set(metrics["factor"])


def no_training(monkeypatch):
    monkeypatch.setattr(Trainer, "_run_epoch", lambda *_: pytest.fail("It trained again."))


def test_a_rerun_of_longimam_trains_nothing(cohort, finished, tmp_path, monkeypatch):
    before = pd.read_csv(finished("longimam") / "metrics.csv").query("model == '1P'")
    no_training(monkeypatch)
    study("longimam", cohort, tmp_path / "out", scenarios=["1P"], explained=0)
    after = pd.read_csv(tmp_path / "out" / "metrics.csv").query("model == '1P'")
    np.testing.assert_allclose(after["estimate"], before["estimate"])


@pytest.mark.parametrize("incidence", [None, 0.005])
def test_a_case_control_cohort_with_few_facts(cohort, finished, tmp_path, monkeypatch, incidence):
    finished("lmv-net")
    tables = {name: each for name, each in cohort.tables.items() if name != "findings"}
    tables["exams"] = cohort.exams.assign(density=pd.NA).astype({"density": "string"})
    bare = replace(cohort, tables=tables, notes=(*cohort.notes, CASE_CONTROL))
    bare = bare.with_table("labels", cohort.table("labels").drop(columns="pathology"))
    if incidence:  # As in CSAW-CC.
        bare.exams["percent_density"] = np.arange(len(bare.exams))
    result = study("lmv-net", bare, tmp_path / "out", others=[], incidence=incidence)
    metrics = result.tables["metrics"]
    assert "c_uno" in set(metrics["metric"]) and not {"brier", "oe_ratio"} & set(metrics["metric"])
    assert "cancer_type" not in set(metrics["factor"]) and result.tables["attention"].empty
    assert ({"1: low", "2: medium", "3: high"} <= set(metrics["group"])) == bool(incidence)
    model = json.loads((tmp_path / "out/models/lmv-net/model.json").read_text())
    assert model["needs_adaptation"] == (incidence is None)


def test_a_rerun_of_lmv_net_trains_nothing(cohort, finished, tmp_path, monkeypatch):
    before = pd.read_csv(finished("lmv-net") / "metrics.csv").query("model == 'lmv-net'")
    no_training(monkeypatch)
    after = study("lmv-net", cohort, tmp_path / "out", others=[], explained=0).tables["metrics"]
    np.testing.assert_allclose(after["estimate"].astype(float), before["estimate"])


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("longimam", {"scenarios": ["5P"]}, "5P"),
        ("longimam", {"scenarios": ["4P"]}, "4 priors need fewest_visits=5"),
        ("longimam", {"fewest_visits": 20}, "lacks cases or controls|has no test split"),
        ("longimam", {"encoder_from": "model"}, "start_from.encoder_from"),
        ("lmv-net", {"others": ["asymmirai"]}, "choose from"),
        ("lmv-net", {"epoch": 3}, "no such setting"),
    ],
)
def test_a_study_refuses_before_it_trains(cohort, tmp_path, monkeypatch, name, changes, message):
    no_training(monkeypatch)
    with pytest.raises(MammokitError, match=message):
        study(name, cohort, tmp_path / "out", **changes)


def train(cohort, out, **settings):
    """Each epoch is two steps, and only the first is a gain."""
    fixed = {"epochs": 5, "samples_per_epoch": 8, "batch_size": 4, "learning_rate": 0.01}
    fixed |= {"validation_samples": 8, "min_gain": 1e6, "keep": "last", "mixed_precision": False}
    settings = TINY | fixed | settings
    model = api.train("longimam-backbone", cohort, out=out, settings=settings, workers=1)
    return model.network.state_dict(), pd.read_csv(out / "training.csv")["learning_rate"] / 0.01


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"schedule": "constant", "warm_up": 5}, [0.2, 0.6, 1, 1, 1]),
        ({"schedule": "cosine", "least_rate": 0.002}, 0.6 + 0.4 * np.cos(np.arange(5) * np.pi / 5)),
        ({"schedule": "plateau", "plateau": 2}, [1, 1, 1, 0.5, 0.5]),
        (
            {"schedule": "plateau", "plateau": 1, "warm_up": 5, "least_rate": 0.003},
            [0.2, 0.6, 1, 0.5, 0.3],
        ),
    ],
)
def test_the_rate_at_the_start_of_each_epoch(cohort, tmp_path, settings, expected):
    np.testing.assert_allclose(train(cohort, tmp_path / "model", **settings)[1], expected)


def test_a_stopped_run_keeps_its_halvings(cohort, tmp_path, monkeypatch):
    settings, run_epoch = {"schedule": "plateau", "plateau": 1}, Trainer._run_epoch
    unbroken, rates = train(cohort, tmp_path / "unbroken", **settings)
    assert rates.tolist() == pytest.approx([1, 1, 0.5, 0.25, 0.125])

    def stopping(trainer, epoch):
        if epoch == 4:
            raise KeyboardInterrupt
        return run_epoch(trainer, epoch)

    monkeypatch.setenv("MAMMOKIT_CACHE", str(tmp_path / "cache"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_run_epoch", stopping)
        train(cohort, tmp_path / "resumed", **settings)
    resumed, later_rates = train(cohort, tmp_path / "resumed", **settings)
    assert later_rates.equals(rates)
    assert all(torch.equal(resumed[name], unbroken[name]) for name in unbroken)
