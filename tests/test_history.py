"""Recipe `history`: whom it scores, what an answer may depend on, its loss and its explanations."""

import math
from copy import deepcopy
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from mammokit import api
from mammokit.cohort.cohort import open_cohort
from mammokit.cohort.samples import ABSENT
from mammokit.models.batch import Batch
from mammokit.models.model import load_model
from mammokit.models.network import BREAST_LOGITS
from mammokit.models.survival import sides
from mammokit.training.recipe import load_recipe

TINY = {"preset": "small", "epochs": 1, "size": [48, 32], "start_from": None, "raw": True}
TINY |= {"batch_size": 2}
KINDS = ["ffdm", "synthetic", "tomosynthesis"]
RISKS, LEFT, RIGHT, RAW = (
    [f"{name}_{year}" for year in range(1, 6)]
    for name in ("risk", "risk_left", "risk_right", "raw")
)


def changed(cohort, **tables):
    return replace(cohort, tables=cohort.tables | tables)


def showing(cohort, rows):
    return changed(cohort, images=cohort.images[rows(cohort.images)])


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Each woman's first four screens have images, of each kind in turn."""
    folder = tmp_path_factory.mktemp("history")
    sizes = {"women": 36, "visits": 7, "imaged": 4, "height": 64, "slices": 4}
    api.simulate(folder / "archive", scenario="mixed", kinds=KINDS, seed=3, workers=1, **sizes)
    api.label(api.import_dataset("embed", folder / "archive", out=folder / "cohort", workers=1))
    api.split(folder / "cohort", validation=0.35, test=0.2)
    whole = open_cohort(folder / "cohort")
    exams = whole.exams[whole.exams["exam_id"].isin(whole.images["exam_id"])].sort_values("date")
    turn = exams.groupby("patient_id").cumcount().set_axis(exams["exam_id"]) % 3
    kind = turn.map(dict(enumerate(KINDS)))
    return showing(whole, lambda images: images["kind"] == images["exam_id"].map(kind))


@pytest.fixture(scope="module")
def women(cohort):
    return cohort.of_split("test")


def train(cohort, out, **changes):
    api.train("history", cohort, out=out, settings=TINY | changes, workers=1)
    model = load_model(out)
    for member in model.members:  # One epoch leaves it too flat for a wrong input to show.
        member.last_layer.weight.data *= 20
    return model


@pytest.fixture(scope="module")
def model(cohort, tmp_path_factory):
    return train(cohort, tmp_path_factory.mktemp("model") / "model")


def predict(model, cohort, **options):
    table = api.predict(model, cohort, precision="float32", workers=1, **options)
    return table[table["reason"].isna()].set_index("exam_id").sort_index()


@pytest.fixture(scope="module")
def answers(model, women):
    table = predict(model, women)
    assert table["raw_5"].std() > 0.01
    return table


def assert_same(found, expected, columns=RISKS + LEFT + RIGHT + RAW):
    np.testing.assert_allclose(found[columns], expected.loc[found.index, columns], rtol=1e-4)


def assert_all_have_risks(table, cohort):
    assert set(table.index) == set(cohort.images.loc[cohort.images["selected"], "exam_id"])
    risks, left, right = (table[names].to_numpy(float) for names in (RISKS, LEFT, RIGHT))
    for each in (risks, left, right):
        assert ((each > 0) & (each < 1)).all() and (np.diff(each) >= 0).all()
    np.testing.assert_allclose(risks, 1 - (1 - left) * (1 - right), rtol=1e-9)


def first_exams(cohort):
    return cohort.exams.sort_values("date").groupby("patient_id")["exam_id"].first()


def one_image(images):
    return images.index == images.index[images["selected"]][0]


LESS = {
    "everything": lambda c: c,
    "one breast": lambda c: showing(c, lambda i: i["side"] == "R"),
    "one view": lambda c: showing(c, lambda i: (i["side"] == "L") & (i["view"] == "MLO")),
    "one image in all": lambda c: showing(c, one_image),
    "no prior": lambda c: c.of_exams(first_exams(c)),
    "no age or density": lambda c: changed(c, exams=c.exams.assign(age=np.nan, density=None)),
    "no dates": lambda c: changed(
        c, exams=c.exams.assign(date=c.exams["date"].where(lambda d: d != d))
    ),
    "only volumes": lambda c: showing(c, lambda i: i["kind"] == "tomosynthesis"),
}


@pytest.mark.parametrize("case", LESS)
def test_every_exam_with_a_usable_image_gets_a_risk(model, women, case):
    less = LESS[case](women)
    assert_all_have_risks(predict(model, less), less)


def test_one_history_uses_every_kind_and_every_image(women, answers):
    last = answers.sort_values("n_priors").iloc[-1]
    own = women.images[women.images["selected"] & (women.images["patient_id"] == last.patient_id)]
    assert set(own["kind"]) == set(KINDS)
    assert last["n_images"] == own["image_id"].nunique()


@pytest.mark.parametrize("column", ["age", "density"])
def test_age_and_density_count_where_they_are_known(model, women, answers, column):
    blank = women.exams[column].where(lambda each: each.isna())
    without = predict(model, changed(women, exams=women.exams.assign(**{column: blank})))
    is_known = women.exams.set_index("exam_id")[column].notna()[answers.index]
    assert is_known.any()
    assert ((without["raw_5"] - answers["raw_5"]).abs() > 1e-6).equals(is_known.rename("raw_5"))


def test_an_ensembles_breasts_still_make_up_the_woman(cohort, women, tmp_path):
    model = train(cohort, tmp_path / "model", folds=2)
    table = predict(model, women)
    assert_all_have_risks(table, women)
    single = model.described(members=1)
    each = [predict(replace(single, members=(member,)), women)[LEFT] for member in model.members]
    assert not np.allclose(*each)
    np.testing.assert_allclose(table[LEFT], sum(each) / 2)


def test_an_uncalibrated_model_gives_scores_and_no_risks(cohort, women, answers, tmp_path):
    table = predict(train(cohort, tmp_path / "model", recalibrate=False), women)
    assert table.index.equals(answers.index) and table.filter(like="risk").columns.empty
    np.testing.assert_allclose(table["score"], answers["raw_5"], rtol=1e-4)
    np.testing.assert_allclose(1 - table["score"], (1 - table.score_left) * (1 - table.score_right))
    later = table.dropna(subset="previous_exam_id")
    assert later["previous_score"].tolist() == table["score"][later["previous_exam_id"]].tolist()


def test_nothing_dated_after_an_exam_moves_its_risk(model, women, answers):
    exams = women.exams.sort_values("date")
    place = exams.groupby("patient_id").cumcount()
    for count in (1, 2, 3):
        past = women.of_exams(exams["exam_id"][place < count])
        past = replace(past, tables={n: past.tables[n] for n in ("images", "exams", "patients")})
        found = predict(model, past)
        assert 0 < len(found) < len(answers)
        assert_same(found, answers)


def test_her_risk_depends_on_no_other_woman_and_no_order(model, women, answers):
    for woman in answers["patient_id"].unique()[:3]:
        assert_same(predict(model, women.of_women([woman])), answers)
    shuffled = {n: women.tables[n].sample(frac=1, random_state=0) for n in ("exams", "images")}
    found = predict(model, changed(women, **shuffled))
    assert found["previous_exam_id"].equals(answers["previous_exam_id"])
    assert_same(found, answers)


def test_priors_count_at_their_real_intervals(model, women, answers):
    dates = women.exams["date"]
    stretched = women.exams.assign(date=dates + (dates - dates.min()))
    moved = (predict(model, changed(women, exams=stretched))["raw_5"] - answers["raw_5"]).abs()
    assert (moved > 1e-6).tolist() == (answers["n_priors"] > 0).tolist()


def test_swapping_her_breasts_swaps_their_risks(model, women, answers):
    images = women.images.assign(side=women.images["side"].map({"L": "R", "R": "L"}))
    found = predict(model, changed(women, images=images))
    assert not np.allclose(answers[LEFT], answers[RIGHT], rtol=1e-3)
    np.testing.assert_allclose(found[RISKS + RIGHT + LEFT], answers[RISKS + LEFT + RIGHT], 1e-4)


def test_the_left_risk_is_of_the_left_images(model, women):
    model = deepcopy(model).described(needs_adaptation=True)
    layer = model.network.breast[0]
    layer.weight.data[:, layer.out_features :] = 0  # Each breast now has only its own tokens.
    table = predict(model, showing(women, lambda images: images["side"] == "L"))
    assert table["score_left"].std() > 1e-3 and table["score_right"].std() < 1e-6


def test_the_trend_is_her_own_earlier_row(women, answers):
    dates = women.exams.set_index("exam_id")["date"]
    for exam, row in answers.iterrows():
        hers, priors = dates[answers.index[answers["patient_id"] == row.patient_id]], [exam]
        while len(earlier := hers[hers <= dates[priors[-1]] - pd.Timedelta(days=274)]):
            priors.append(earlier.idxmax())
        assert row["n_priors"] == len(priors) - 1
        trend = row[["years_since_previous", "previous_risk_5", "change_in_risk_5"]]
        if len(priors) == 1:
            assert trend.isna().all() and pd.isna(row["previous_exam_id"])
            continue
        then, years = answers["risk_5"][priors[1]], (dates[exam] - dates[priors[1]]).days / 365.25
        assert row["previous_exam_id"] == priors[1]
        assert trend.tolist() == pytest.approx([round(years, 2), then, row["risk_5"] - then])
    assert set(answers["n_priors"]) == {0, 1, 2, 3}


@pytest.fixture(scope="module")
def woman(women, answers):
    """With three visits, one of each kind."""
    hers = women.of_women([answers.loc[answers["n_images"].idxmax(), "patient_id"]])
    return hers.of_exams(answers.query("n_priors < 3").index)


def test_a_driver_is_her_risk_without_those_images(model, woman, answers, tmp_path):
    predict(model, woman, explain=tmp_path / "why")
    drivers, dates = (
        pd.read_csv(tmp_path / "why/drivers.csv"),
        woman.exams.set_index("exam_id").date,
    )
    assert drivers.groupby("exam_id").size().tolist() == [2, 4, 6]
    assert drivers.groupby("exam_id")["effect"].is_monotonic_decreasing.all()
    for row in drivers.query("exam_id == exam_id.max()").itertuples():
        images = woman.images
        others = images[(images["exam_id"] != row.visit_exam_id) | (images["side"] != row.side)]
        without = predict(model, changed(woman, images=others))["risk_5"][row.exam_id]
        risk = answers["risk_5"][row.exam_id]
        assert (row.risk_5, row.risk_5_without) == pytest.approx((risk, without), rel=1e-5)
        assert row.effect == pytest.approx(row.risk_5 - row.risk_5_without)
        years = (dates[row.exam_id] - dates[row.visit_exam_id]).days / 365.25
        assert row.years_before == pytest.approx(years, abs=0.006) and row.visit == round(years)

    maps = pd.read_csv(tmp_path / "why/maps.csv")
    assert maps.groupby("exam_id").size().tolist() == [4, 8, 12]
    np.testing.assert_allclose(maps.groupby("exam_id")["share"].sum(), 1, rtol=1e-4)
    heights = [Image.open(tmp_path / "why" / name).height for name in maps["picture"].unique()]
    assert heights == sorted(set(heights))


@pytest.mark.parametrize("case", ["one breast", "one image in all"])
def test_no_risk_is_made_up_for_an_exam_without_its_only_breast(model, woman, tmp_path, case):
    table = predict(model, LESS[case](woman), explain=tmp_path / "why")
    drivers = pd.read_csv(tmp_path / "why/drivers.csv")
    assert len(drivers) == (table["n_priors"] + 1).sum() and drivers["risk_5"].notna().all()
    assert drivers["effect"].isna().tolist() == (drivers["visit"] == 0).tolist()


def test_a_cohort_with_nothing_usable_is_explained_by_its_reasons(model, woman, tmp_path):
    nothing = showing(woman, lambda images: images["kind"] == "film")
    table = api.predict(model, nothing, explain=tmp_path / "why", workers=1)
    assert set(table["reason"]) == {"no images"}
    assert pd.read_csv(tmp_path / "why/drivers.csv").empty


def labelled(cohort, rows):
    names = [n + e for e in ("", "_left", "_right") for n in ("time_years", "event")]
    labels = pd.DataFrame(rows, columns=names).assign(
        exam_id=cohort.exams["exam_id"].array[: len(rows)]
    )
    return cohort.with_table("labels", labels), labels["exam_id"]


def test_the_side_is_that_of_her_first_cancer_alone(cohort):
    cases = {
        (2, 1, 2, 1, 6, 0): [1, 0],
        (2, 1, 6, 0, 2, 1): [0, 1],
        (2, 1, 4, 1, 2, 1): [0, 1],  # The left comes later.
        (2, 1, 2, 1, 2, 1): [0, 0],
        (2, 1, None, None, None, None): [0, 0],
        (2, 1, None, None, 4, 1): [0, 0],
        (2, 1, 2, 1, None, None): [0, 0],
        (6, 0, 6, 0, 6, 0): [0, 0],
    }
    assert sides.first_side(*labelled(cohort, list(cases))).tolist() == list(cases.values())


def network_and_batch(samples=8, visits=3, **changes):
    torch.manual_seed(0)
    network = load_recipe("history", TINY | changes).build(for_training=False).eval()
    index = torch.arange(samples * visits * 4).view(samples, visits, 2, 2)
    years = torch.arange(float(visits)).expand(samples, -1)
    features = torch.rand(index.numel(), network.encoder.values)
    return network, Batch(features, index, years, torch.tensor([[60.0, 2]]).expand(samples, -1))


def test_the_loss_is_the_likelihood_of_the_time_and_then_the_side():
    # Her years of follow-up, whether a cancer ended them, and its side if it has just one.
    women = [
        (0, 1, 0),
        (2.5, 1, 1),
        (3, 1, None),
        (5, 1, 0),
        (6, 1, 1),
        (2.25, 0, None),
        (7, 0, None),
    ]
    network, batch = network_and_batch(len(women), density_weight=0)
    network.last_layer.weight.data *= 50
    outputs, total = network.head(batch.images, batch), 0
    for (time, event, side), logits in zip(women, outputs[BREAST_LOGITS].tolist(), strict=True):
        for year in range(5):
            hazards = [math.log1p(math.exp(breast[year])) for breast in logits]
            if event and time <= year + 1:
                total -= math.log(1 - math.exp(-sum(hazards)))
                total -= 0 if side is None else math.log(hazards[side] / sum(hazards))
                break
            total += sum(hazards) * min(1, max(0, time - year))
    targets = torch.tensor([[t, e, 1, t, side == 0, side == 1] for t, e, side in women])
    loss = load_recipe("history").task.loss(outputs, targets)
    assert loss.item() == pytest.approx(total / len(women), rel=1e-5)


def test_dropping_never_removes_every_current_image():
    network, batch = network_and_batch(2000, drop=0.5)
    index = batch.index.masked_fill(torch.rand(batch.index.shape) < 0.6, ABSENT)
    index = index[(index[:, 0] != ABSENT).flatten(1).any(dim=1)]
    thinned = network._thinned(index)
    assert (thinned[:, 0] != ABSENT).flatten(1).any(dim=1).all()
    assert ((thinned == index) | (thinned == ABSENT)).all()
    assert (thinned[:, 0] != index[:, 0]).any()
    survives = (thinned[:, 1:] != ABSENT).sum() / (index[:, 1:] != ABSENT).sum()
    assert survives == pytest.approx(0.5**4, abs=0.02)


def test_a_batch_of_one_image_can_train():
    network, batch = network_and_batch(1, 1)
    alone = replace(
        batch, images=batch.images[:1], index=batch.index.where(batch.index < 1, ABSENT)
    )
    outputs = network.train().head(alone.images, alone)
    (gradient,) = torch.autograd.grad(outputs["logits"].sum(), network.signs.weight)
    assert gradient.isfinite().all() and gradient.any()


def test_change_is_since_the_same_view_was_last_taken():
    network, batch = network_and_batch(1, 4)
    index = batch.index.clone()
    index[0, 1, 0, 0] = index[0, 2, 1] = index[0, 3, 1, 1] = ABSENT
    pairs, inner = [], network._local_change

    def watched(features, signs, own, prior):
        pairs.extend(zip(own.tolist(), prior.tolist(), strict=True))
        return inner(features, signs, own, prior)

    network._local_change = watched
    network.head(batch.images, replace(batch, index=index))
    expected = []
    for side, view in product((0, 1), repeat=2):
        taken = [image for image in index[0, :, side, view].tolist() if image != ABSENT]
        expected += [(taken[at], taken[at + 1]) for at in range(len(taken) - 1)]
    assert sorted(pairs) == sorted(expected)


REGISTRATION = {"architecture.registration": {"size": [48, 32], "width": 4, "swin_layers": 0}}


def test_a_sign_that_only_moved_is_no_change_once_aligned():
    plain, aligned = (network_and_batch(1, 2, **each) for each in ({}, REGISTRATION))
    rows, columns = plain[0].encoder.shape
    signs = torch.zeros(2, 1, rows, columns)
    signs[0, 0, 0, 1] = signs[1, 0, 3, 1] = 1  # It was three cells lower in the prior.
    field = torch.zeros(1, 2, 48, 32)
    field[:, 0] = 3 * 48 / rows
    given = []
    aligned[0].registration.forward = lambda *pair: (given.extend(pair), field)
    unaligned, moved_back = (
        network._local_change(batch.images, signs, torch.tensor([0]), torch.tensor([1]))
        for network, batch in (plain, aligned)
    )
    assert unaligned.tolist() == [[1, 1]] and moved_back.abs().max() < 1e-5
    thumbnails = aligned[0].encoder.thumbnails_of(aligned[1].images)
    assert torch.equal(torch.cat(given), thumbnails[:2])  # The current image, then the prior.


def test_the_aligned_preset_trains_its_stages_and_keeps_them(cohort, woman, tmp_path):
    settings = {key: TINY[key] for key in ("epochs", "size", "raw")} | {"samples_per_epoch": 16}
    settings |= {"preset": ["small", "aligned"], "registration_from.architecture.swin_layers": 0}
    settings |= {"kinds": ["ffdm", "synthetic"]}
    trained = api.train("history", cohort, out=tmp_path / "model", settings=settings, workers=1)
    flat = showing(woman, lambda images: images["kind"] != "tomosynthesis")
    table = predict(tmp_path / "model", flat, explain=tmp_path / "why")
    assert_all_have_risks(table, flat)
    assert_same(predict(trained, flat), table)

    trained.registration.forward = lambda now, _: (None, torch.full_like(now, 9).repeat(1, 2, 1, 1))
    moved = (predict(trained, flat)["raw_5"] - table["raw_5"]).abs()
    assert (moved > 1e-7).tolist() == (table["n_priors"] > 0).tolist() == [False, True]
