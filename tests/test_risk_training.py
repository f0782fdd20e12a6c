"""Training, adapting and predicting risk. Nothing here needs the network to learn."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from lifelines import KaplanMeierFitter
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mammokit import api
from mammokit.cohort.cohort import CASE_CONTROL, open_cohort
from mammokit.cohort.samples import Inputs, build_samples
from mammokit.core.errors import MammokitError
from mammokit.inference import runtime
from mammokit.models.model import Model, load_model
from mammokit.models.survival.targets import Observed
from mammokit.models.tasks import risk
from mammokit.training.recipe import load_recipe
from mammokit.training.train import training_parts
from mammokit.training.trainer import Trainer

SMALL = {"preset": "small", "size": [32, 32], "epochs": 1}
BRIEF = SMALL | {"frozen": True, "samples_per_epoch": 32}
RISKS = [f"risk_{year}" for year in range(1, 6)]
ENDS = ("", "_left", "_right")


@pytest.fixture(scope="module")
def women(tmp_path_factory):
    folder = tmp_path_factory.mktemp("risk")
    api.simulate(folder / "phantoms", women=100, scenario="lesion", visits=3, height=64, workers=1)
    api.import_dataset("embed", folder / "phantoms", out=folder / "cohort", workers=1)
    api.label(folder / "cohort")
    cohort = open_cohort(folder / "cohort")
    # Follow-up is set here, so that these tests do not move with the simulator.
    labels, random = cohort.table("labels").copy(), np.random.default_rng(0)
    number = labels["patient_id"].str[-3:].astype(int)
    event = number % 4 == 0
    time = random.uniform(0.1, np.where(event, 5, 9))
    for end, own in zip(ENDS, (event, number % 8 == 0, number % 8 == 4), strict=True):
        labels[f"event{end}"] = own.astype("Int64").where(labels["time_reason"].isna())
        years = pd.Series(np.where(event & ~own, 6, time))
        labels[f"time_years{end}"] = years.where(labels["time_reason"].isna())
    cohort.with_table("labels", labels).save_table("labels", cohort.folder)
    api.split(cohort.folder, validation=0.3, test=0.2, folds=2, seed=1)
    return open_cohort(cohort.folder)


@pytest.fixture(scope="module")
def few(women):
    """A dozen women to train on, half with cancer, whom the other models never saw."""
    part = women.of_split("test")
    cases = part.table("labels").groupby("patient_id")["event"].max()
    return changed(part.of_women(cases.groupby(cases).head(6).index), "splits", split="train")


def fit(cohort, out, recipe="mirai", log_to=None, **settings):
    settings = (BRIEF if recipe == "mirai" else SMALL) | settings
    return api.train(recipe, cohort, out=out, settings=settings, log_to=log_to, workers=1)


def predict(model, cohort, split="test"):
    table = api.predict(model, cohort, split=split, precision="float32", workers=1)
    return table.set_index("exam_id")


def scored(model, cohort, split="test"):
    return predict(model, cohort, split).query("reason.isna()")


def adapt(model, cohort, out, **options):
    return api.adapt(model, cohort, out=out, workers=1, **options)


@pytest.fixture(scope="module")
def trained(women):
    fit(women, women.folder.parent / "model")
    return women.folder.parent / "model"


@pytest.fixture(scope="module")
def ensemble(women):
    return fit(women, women.folder.parent / "ensemble", folds=2)


def changed(cohort, table, **columns):
    return cohort.with_table(table, cohort.table(table).assign(**columns))


def women_of(cohort, *splits):
    return set(cohort.table("splits").query("split in @splits")["patient_id"])


def observed_over_expected(table, cohort, weight=None):
    labels = cohort.table("labels").set_index("exam_id").loc[table.index].dropna(subset="event")
    weight = np.ones(len(labels)) if weight is None else weight[labels.index].to_numpy(float)
    curve = KaplanMeierFitter().fit(labels["time_years"], labels["event"], weights=weight)
    return (1 - curve.predict(5)) / np.average(table.loc[labels.index, "risk_5"], weights=weight)


def weights(folder):
    return safetensors.torch.load_file(folder / "weights.safetensors")


def history(folder):
    return pd.read_csv(folder / "training.csv").drop(columns="seconds")


def assert_same_model(one, other):
    torch.testing.assert_close(weights(one), weights(other), rtol=0, atol=0)
    assert load_model(one).description.calibration == load_model(other).description.calibration
    pd.testing.assert_frame_equal(history(one), history(other))


@pytest.mark.parametrize("head", ["additive", "softplus", "discrete"])
def test_balanced_training_ends_in_risks_at_the_validation_level(women, tmp_path, head):
    table = scored(fit(women, tmp_path, head=head), women, "validation")
    assert observed_over_expected(table, women) == pytest.approx(1, abs=0.1)
    assert (np.diff(table[RISKS], prepend=0, append=1) > 0).all()
    assert table["seen_in_training"].all()


def test_adapting_refits_the_level_and_leaves_the_weights(trained, women, tmp_path):
    site = changed(women, "labels", time_years=lambda t: t["time_years"] * 2)
    table = scored(adapt(trained, site, tmp_path / "once"), site, "train")
    assert observed_over_expected(table, site) == pytest.approx(1, abs=0.1)
    assert observed_over_expected(scored(trained, site, "train"), site) < 0.8
    torch.testing.assert_close(weights(tmp_path / "once"), weights(trained), rtol=0, atol=0)
    twice = adapt(tmp_path / "once", site, tmp_path / "twice")
    pd.testing.assert_frame_equal(scored(twice, site, "train"), table)


def test_an_answer_does_not_depend_on_the_other_exams(trained, few, empty_cache):
    whole = scored(trained, few, None)
    assert not whole["seen_in_training"].any()
    shutil.rmtree(empty_cache)
    some = few.of_exams(whole.index[::3])
    some = replace(some, tables={name: table[::-1] for name, table in some.tables.items()})
    part = scored(trained, some, None)
    np.testing.assert_allclose(part[RISKS], whole.loc[part.index, RISKS], rtol=1e-4)


def test_short_follow_up_leaves_later_risks_empty_and_can_be_audited(trained, women, tmp_path):
    short = changed(
        women,
        "labels",
        event=lambda t: t["event"].mask(t["time_years"] > 3.5, 0),
        time_years=lambda t: t["time_years"].clip(upper=3.5),
    )
    api.predict(fit(short, tmp_path / "m"), women, split="test", out=tmp_path / "p.csv", workers=1)
    table = pd.read_csv(tmp_path / "p.csv").query("reason.isna()")
    assert table[RISKS].notna().sum().tolist() == [len(table)] * 3 + [0, 0]
    api.audit(tmp_path / "p.csv", cohort=women, out=tmp_path / "report", resamples=20)
    metrics = pd.read_csv(tmp_path / "report" / "metrics.csv")
    brier = metrics.query("metric == 'brier' and factor == 'overall'").dropna(subset="estimate")
    assert brier["horizon"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("why", ["asked", "no cancers"])
def test_an_uncalibrated_model_gives_a_score_until_adapted(women, tmp_path, caplog, why):
    held = women.table("labels")["patient_id"].isin(women_of(women, "validation"))
    if why == "asked":
        model = fit(women, tmp_path / "m", recalibrate=False)
    else:
        model = fit(
            changed(women, "labels", event=lambda t: t["event"].mask(held, 0)), tmp_path / "m"
        )
        assert "needs women with cancer" in caplog.text
    table = scored(model, women)
    assert table["score"].between(0, 1).all() and "risk_5" not in table
    assert "mammokit adapt" in caplog.text
    table = scored(adapt(model, women, tmp_path / "adapted"), women)
    assert table[RISKS].notna().all(axis=None) and "score" not in table


def test_a_cohort_without_follow_up_is_refused(trained, women, tmp_path):
    unlabelled = replace(women, tables={n: t for n, t in women.tables.items() if n != "labels"})
    with pytest.raises(MammokitError, match="mammokit label"):
        fit(unlabelled, tmp_path)
    with pytest.raises(MammokitError, match="none has a time to cancer"):
        adapt(trained, changed(women, "labels", time_years=np.nan), tmp_path)
    with pytest.raises(MammokitError, match="the same label"):
        fit(changed(women, "labels", event=0), tmp_path)


def test_an_epoch_without_a_cancer_trains(women, tmp_path):
    labels = women.table("labels")
    case = labels[labels["patient_id"].isin(women_of(women, "train"))].query("event == 1").index[0]
    rare = changed(women, "labels", event=(labels.index == case).astype(int))
    fit(rare, tmp_path, class_shares=None, samples_per_epoch=2)
    assert np.isfinite(history(tmp_path)["training_loss"]).all()


@pytest.mark.parametrize("unit", ["exam", "breast"])
def test_exams_that_cannot_be_scored_keep_their_rows(ensemble, women, unit):
    model = ensemble.described(inputs=ensemble.description.inputs.override({"unit": unit}))
    table = predict(model, women.with_table("images", women.images.query("view == 'CC'")))
    assert len(table) == len(women.of_split("test").exams)
    assert table["reason"].notna().all() and table[RISKS].isna().all(axis=None)


@pytest.mark.parametrize(
    "damage",
    [{"slopes": [1]}, {"slopes": None}, {"method": "magic"}, {"intercepts": [np.nan] * 5}],
)
def test_a_damaged_calibration_is_named(trained, women, tmp_path, damage):
    file = shutil.copytree(trained, tmp_path / "model") / "model.json"
    description = json.loads(file.read_text())
    description["calibration"][-1] |= damage
    file.write_text(json.dumps(description))
    with pytest.raises(MammokitError, match="calibration"):
        predict(file.parent, women)


@pytest.fixture(scope="module")
def case_control(women):
    cases = women.table("labels").query("event == 1")["patient_id"]
    weighted = changed(women, "exams", w=lambda t: np.where(t["patient_id"].isin(cases), 1, 12))
    return replace(weighted, notes=(*women.notes, CASE_CONTROL))


def as_real(cohort):
    return replace(changed(cohort, "images", phantom=False), notes=())


@pytest.mark.parametrize("known_by", ["note", "rate"])
def test_a_case_control_cohort_gives_no_risks_unaided(women, case_control, tmp_path, known_by):
    cohort = case_control if known_by == "note" else as_real(women)
    model = fit(cohort, tmp_path / "m")
    assert "risk_5" not in predict(model, cohort)
    with pytest.raises(MammokitError, match="`incidence` nor `weight`"):
        adapt(model, cohort, tmp_path / "adapted")


def test_a_weight_column_sets_the_level_for_its_own_cohort_only(women, case_control, tmp_path):
    model = fit(case_control, tmp_path / "m", weight="w")
    table, weight = scored(model, women, "validation"), case_control.exams.set_index("exam_id")["w"]
    assert observed_over_expected(table, women, weight) == pytest.approx(1, abs=0.1)
    assert model.description.calibration[-1]["weight"] == "w"
    with pytest.raises(MammokitError, match="cannot be adapted"):
        adapt(model, case_control, tmp_path / "next")
    table = scored(adapt(model, women, tmp_path / "next"), women, "train")
    assert observed_over_expected(table, women) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("w", [0, np.nan, "heavy"])
def test_a_wrong_weight_is_named(trained, women, tmp_path, w):
    with pytest.raises(MammokitError, match=r"\bw\b"):
        adapt(trained, changed(women, "exams", w=w), tmp_path, weight="w")


def with_exams_that_lack_images(cohort, copies=20):
    """As where a whole population's tables come with the images of a case-control sample."""
    controls = cohort.table("labels").query("event == 0")["exam_id"]
    for name in ("exams", "labels"):
        table = cohort.tables[name]
        rows = table[table["exam_id"].isin(controls)]
        more = [rows.assign(exam_id=rows["exam_id"] + f"+{n}") for n in range(copies)]
        cohort = cohort.with_table(name, pd.concat([table, *more], ignore_index=True))
    return cohort


@pytest.mark.parametrize("lacking", [False, True])
def test_a_stated_incidence_sets_the_level(trained, case_control, tmp_path, lacking):
    cohort = with_exams_that_lack_images(case_control) if lacking else case_control
    table = scored(adapt(trained, cohort, tmp_path, incidence=0.004), case_control, "train")
    controls = table.index.isin(case_control.exams.query("w > 1")["exam_id"])
    assert table.loc[controls, "risk_5"].mean() == pytest.approx(1 - np.exp(-0.02), rel=0.2)


def test_enrichment_is_judged_on_the_exams_that_have_images(women, tmp_path):
    assert fit(with_exams_that_lack_images(as_real(women)), tmp_path).description.needs_adaptation


@pytest.mark.parametrize("unit", ["breast", "image"])
def test_breasts_are_scored_apart_and_give_the_womans_risk(women, tmp_path, unit):
    model = fit(women, tmp_path, unit=unit)
    table = scored(model, women, "validation")
    assert observed_over_expected(table, women) == pytest.approx(1, abs=0.2)
    expected = 1 - (1 - table["risk_left_3"]) * (1 - table["risk_right_3"])
    np.testing.assert_allclose(table["risk_3"], expected)
    one_sided = women.with_table("images", women.images.query("side == 'R'"))
    right = predict(model, one_sided, "validation").loc[table.index]
    assert (right["reason"] == risk.ONE_BREAST).all() and right[RISKS].isna().all(axis=None)
    np.testing.assert_allclose(right["risk_right_5"], table["risk_right_5"], rtol=1e-4)


def breast_targets(cohort):
    task, samples = risk.Settings(name="risk"), build_samples(cohort, Inputs(unit="breast"))
    samples = samples.take(np.flatnonzero(task.labelled(cohort, samples.table)))
    return samples.table, Observed.of(task.targets(cohort, samples))


def test_each_breast_has_its_own_target(women):
    table, observed = breast_targets(women)
    number, is_left = table["patient_id"].str[-3:].astype(int), table["side"] == "L"
    assert observed.is_case.tolist() == (number % 8 == np.where(is_left, 0, 4)).tolist()
    with pytest.raises(MammokitError, match="Set unit=exam"):
        breast_targets(changed(women, "labels", time_years_left=np.nan, time_years_right=np.nan))


def test_cancers_of_unknown_side_still_count_towards_the_level(women):
    labels = women.table("labels").copy()
    per_breast = [name + end for name in ("event", "time_years") for end in ENDS[1:]]
    labels.loc[labels.query("event == 1").index[::2], per_breast] = np.nan
    totals = []
    for cohort in (women, women.with_table("labels", labels)):
        observed = breast_targets(cohort)[1]
        totals.append(observed.weight[observed.is_case].sum().item())
    assert totals[1] == pytest.approx(totals[0], rel=0.05)


@pytest.mark.parametrize("folds", [2, 3])
def test_folds_share_out_the_women_outside_test(women, folds):
    parts = training_parts(load_recipe("mirai", {"folds": folds}), women)
    trains, helds = ([set(part[at].exams["patient_id"]) for part in parts] for at in (0, 1))
    everyone = women_of(women, "train", "validation")
    assert sorted(woman for held in helds for woman in held) == sorted(everyone)
    assert trains == [everyone - held for held in helds]
    own = [set(each) for _, each in women.table("splits").groupby("fold")["patient_id"]]
    assert (helds == own) == (folds == 2)


def test_an_ensemble_is_calibrated_out_of_fold_and_answers_with_its_mean(ensemble, women):
    members = [Model(ensemble.description, (each,)) for each in ensemble.members]
    tables = [scored(member, women, None) for member in members]
    fold = tables[0]["patient_id"].map(women.table("splits").set_index("patient_id")["fold"])
    out_of_fold = pd.concat(table[fold.isin([at])] for at, table in enumerate(tables))
    assert observed_over_expected(out_of_fold, women) == pytest.approx(1, abs=0.1)
    (record,) = ensemble.description.calibration
    assert record["women"] == out_of_fold["patient_id"].nunique()
    whole = scored(ensemble, women, None)
    assert not np.allclose(tables[0][RISKS], tables[1][RISKS])
    np.testing.assert_allclose(whole[RISKS], (tables[0][RISKS] + tables[1][RISKS]) / 2)
    assert whole["seen_in_training"].tolist() == fold.notna().tolist()


def test_an_ensemble_is_saved_with_one_frozen_encoder_and_can_be_adapted(ensemble, women, tmp_path):
    folder = women.folder.parent / "ensemble"
    later = [name for name in weights(folder) if "/" in name]
    assert later and not any("encoder" in name for name in later)
    pd.testing.assert_frame_equal(predict(folder, women), predict(ensemble, women))
    table = scored(adapt(folder, women, tmp_path), women, "train")
    assert observed_over_expected(table, women) == pytest.approx(1, abs=0.1)


def test_density_starts_from_a_risk_models_encoder_and_makes_an_ensemble(trained, few, tmp_path):
    model = fit(few, tmp_path / "m", "density", encoder_from=str(trained), frozen=True, folds=2)
    for member in load_model(tmp_path / "m").members:
        theirs = load_model(trained).network.encoder.state_dict()
        torch.testing.assert_close(member.encoder.state_dict(), theirs, rtol=0, atol=0)
    shares = ["p_a", "p_b", "p_c", "p_d"]
    parts = [scored(Model(model.description, (m,)), few, None)[shares] for m in model.members]
    np.testing.assert_allclose(scored(tmp_path / "m", few, None)[shares], sum(parts) / 2, atol=1e-5)
    inherited = load_model(trained).description.trained_on.image_hashes
    assert set(inherited) < set(model.description.trained_on.image_hashes)
    assert len(adapt(model, few, tmp_path / "adapted", method="vector").members) == 2


def test_a_model_starts_from_another_and_inherits_its_women(trained, women, few, tmp_path):
    child = fit(few, tmp_path, start_from=str(trained), learning_rate=1e-9, hidden=64)
    torch.testing.assert_close(weights(tmp_path), weights(trained), rtol=0, atol=1e-6)
    assert scored(child, women, "validation")["seen_in_training"].all()


def test_an_unfit_parent_is_refused(trained, ensemble, women, tmp_path):
    with pytest.raises(MammokitError, match="learned from phantoms"):
        fit(as_real(women), tmp_path, encoder_from=str(trained))
    with pytest.raises(MammokitError, match="another task or head"):
        fit(women, tmp_path, start_from=str(trained), head="discrete")
    with pytest.raises(MammokitError, match="not an ensemble"):
        fit(women, tmp_path, start_from=str(women.folder.parent / "ensemble"))


def test_a_frozen_encoder_sees_each_image_once(few, tmp_path, empty_cache, monkeypatch):
    encoded, encode = [], runtime.Encoding.__call__

    def counting(self, pixels):
        encoded.extend(image.tobytes() for image in pixels)
        return encode(self, pixels)

    monkeypatch.setattr(runtime.Encoding, "__call__", counting)
    model = fit(few, tmp_path / "m", folds=2, epochs=2)
    assert len(encoded) == len(model.description.trained_on.image_hashes)
    fit(few, tmp_path / "m", head="discrete", priors=1)
    predict(adapt(model, few, tmp_path / "adapted"), few, None)
    assert len(encoded) == len(set(encoded))


def test_a_batch_in_parts_is_divided_by_the_whole_batchs_years(few, tmp_path):
    for parts in (32, 2):
        fit(few, tmp_path / str(parts), samples_at_once=parts)
    whole, in_parts = (history(tmp_path / name)["training_loss"][0] for name in ("32", "2"))
    assert in_parts == pytest.approx(whole, rel=1e-5)


@pytest.mark.parametrize(
    ("settings", "epochs", "kept"),
    [
        ({"patience": 2}, 6, 4),
        ({"patience": 2, "min_gain": 0.05}, 4, 2),
        ({"patience": 2, "keep": "last"}, 6, 6),
        ({}, 7, 7),
    ],
)
def test_the_monitored_figure_stops_training_and_chooses_the_epoch(
    few, tmp_path, monkeypatch, settings, epochs, kept
):
    figures, ran = [0.5, 0.7, 0.6, 0.72, 0.72, 0.1, 0.9], []

    def scripted(self, epoch):
        ran.append(epoch)
        self.network.last_layer.bias.data.fill_(-epoch)
        return {"epoch": epoch, "validation_loss": epoch, "c_mirai": figures[epoch - 1]}

    monkeypatch.setattr(Trainer, "_run_epoch", scripted)
    for _ in range(2):  # The second run finds the first one's end.
        model = fit(few, tmp_path, epochs=7, recalibrate=False, **settings)
        assert ran == list(range(1, epochs + 1))
        assert model.network.last_layer.bias[0] == -kept


def test_interrupted_folds_resume_to_the_same_model(few, tmp_path, empty_cache, monkeypatch):
    settings = {"folds": 2, "epochs": 4, "patience": 2, "min_gain": 9, "keep": "last"}
    settings |= {"dropout": 0.2}
    fit(few, tmp_path / "unbroken", **settings)
    shutil.rmtree(empty_cache / "checkpoints")
    epochs, train_epoch = [], Trainer._train_epoch

    def interrupted_once(self, epoch):
        epochs.append(epoch)
        if len(epochs) == 6:
            raise KeyboardInterrupt
        return train_epoch(self, epoch)

    monkeypatch.setattr(Trainer, "_train_epoch", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        fit(few, tmp_path / "resumed", log_to=tmp_path / "log.csv", **settings)
    assert pd.read_csv(tmp_path / "log.csv")["fold"].tolist() == [0, 0, 0, 1, 1]
    fit(few, tmp_path / "resumed", log_to=tmp_path / "log.csv", **settings)
    assert epochs == [1, 2, 3, 1, 2, 3, 3]
    assert_same_model(tmp_path / "resumed", tmp_path / "unbroken")
    assert (tmp_path / "log.csv").read_text() == (tmp_path / "resumed/training.csv").read_text()


def test_tensorboard_shows_each_epoch_once_after_a_rerun(few, tmp_path):
    for _ in range(2):  # The second writes every epoch again, within a moment.
        fit(few, tmp_path / "m", log_to=tmp_path / "board", epochs=8)
    shown = EventAccumulator(str(tmp_path / "board")).Reload().Scalars("validation_loss")
    assert [each.step for each in shown] == list(range(1, 9))
    losses = history(tmp_path / "m")["validation_loss"]
    np.testing.assert_allclose([each.value for each in shown], losses, rtol=1e-6)


@pytest.mark.parametrize("log", ["mine/notes.csv", "mine", "m/training.csv", "m/board"])
def test_a_log_is_refused_where_it_would_do_harm(women, tmp_path, log):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.csv").write_text("mine")
    with pytest.raises(MammokitError, match="--force" if "mine" in log else "--log"):
        fit(women, tmp_path / "m", log_to=tmp_path / log)
    assert [path.name for path in tmp_path.rglob("*")] == ["mine", "notes.csv"]
    assert (tmp_path / "mine" / "notes.csv").read_text() == "mine"
