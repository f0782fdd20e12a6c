"""The networks that read priors, what they are shown, and how they are judged. Nothing learns."""

from dataclasses import replace
from itertools import product
from math import cos, sin

import numpy as np
import pandas as pd
import pytest
import torch
from dicom_files import breast, write_dicom
from frames import rows
from PIL import Image
from test_registration import steady
from torch import nn

from mammokit import api
from mammokit.cohort.current_visits import IS_CURRENT, current_visits
from mammokit.cohort.labels.verdict import CLEARED, DETECTED, EXCLUDED, INTERVAL, NEGATIVE
from mammokit.cohort.samples import Inputs, build_samples
from mammokit.cohort.schema import conform
from mammokit.core.errors import MammokitError
from mammokit.inference import parts, prediction
from mammokit.inference.explanation import write_explanations
from mammokit.models.batch import Batch
from mammokit.models.longitudinal import time_code
from mammokit.models.networks.lmv_net import Attention
from mammokit.models.survival.heads import HEADS, as_risk
from mammokit.models.survival.targets import Observed, yearly
from mammokit.models.tasks.risk import ONE_BREAST
from mammokit.stats import concordance
from mammokit.stats.bootstrap import Design
from mammokit.stats.survival import FollowUp
from mammokit.studies.bench import Bench, density_in_boxes
from mammokit.studies.lmv_net.conventions import paper_labels
from mammokit.studies.lmv_net.variants import recipe_of
from mammokit.training.recipe import Recipe, load_recipe
from mammokit.training.starting import untrained

FOUR = ("LCC", "LMLO", "RCC", "RMLO")
SIZE = [64, 48]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def new_model(recipe, *presets, **settings):
    def made(plan):
        stages = {key: made(stage) for key, stage in plan.parents.items()}
        model = untrained(plan, stages, None)
        model.network.eval()
        return model

    return made(load_recipe(recipe, {"preset": ["small", *presets], "size": SIZE} | settings))


def batch_of(index, years):
    index = torch.as_tensor(index)
    pixels = torch.rand(int(index.max()) + 1, *SIZE)
    return Batch(pixels, index, torch.tensor(years), torch.zeros(len(index), 0))


def two_breasts():
    """A left and a right one. Each has its CC and MLO, then their priors."""
    index = torch.full((2, 2, 2, 2), -1)
    index[0, :, 0], index[1, :, 1] = torch.arange(8).view(2, 2, 2)
    return batch_of(index, [[0, 1.5], [0, 7.0]])


@torch.no_grad()
def logits(network, batch):
    return network.head(network.encode(batch.images), batch)["logits"]


def images_that_matter(network, batch):
    """To the first sample."""
    before, found = logits(network, batch)[0], []
    for at in range(len(batch.images)):
        images = batch.images.clone()
        images[at, 8:40, 8:30] = 3 * torch.rand(32, 22)
        if not torch.equal(logits(network, replace(batch, images=images))[0], before):
            found.append(at)
    return found


# The networks


@pytest.mark.parametrize(("presets", "count"), [([], 77_405_038), (["released-code"], 58_524_526)])
def test_lmv_net_has_the_weights_of_its_paper_or_its_code(presets, count):
    with torch.device("meta"):
        network = load_recipe("lmv-net", {"preset": presets}).build(for_training=False)
    two_more_channels = 2 * 64 * 7 * 7
    assert sum(each.numel() for each in network.parameters()) == count - two_more_channels
    assert network.encoder.shape == (64, 52)


def test_step_2_trains_longimams_head_alone():
    with torch.device("meta"):
        network = load_recipe("longimam").build(for_training=False)
    assert sum(each.numel() for each in network.parameters() if each.requires_grad) == 268_097
    assert (network.encoder.features, *network.encoder.shape) == (256, 9, 6)
    assert not network.train().encoder.training


def test_the_time_code():
    expected = [f(2.5 * 10_000 ** (-k / 6)) for k in (0, 2, 4) for f in (sin, cos)]
    np.testing.assert_allclose(time_code(torch.tensor([2.5]), 6)[0], expected, atol=1e-6)


@torch.no_grad()
def test_attention_is_pytorchs():
    ours, theirs = Attention(16, 4, 0.3).eval(), nn.MultiheadAttention(16, 4, batch_first=True)
    theirs.in_proj_weight[:] = torch.cat([ours.query.weight, ours.key.weight, ours.value.weight])
    theirs.in_proj_bias[:] = torch.cat([ours.query.bias, ours.key.bias, ours.value.bias])
    theirs.out_proj.load_state_dict(ours.out.state_dict())
    own, other = 2 * torch.randn(2, 5, 16), 2 * torch.randn(2, 7, 16)
    expected, weights = theirs(own, other, other)
    np.testing.assert_allclose(ours(own, other), expected, atol=1e-5)
    np.testing.assert_allclose(ours.received(own, other), weights.mean(dim=1), atol=1e-6)


@pytest.mark.parametrize("released", [False, True])
@torch.no_grad()
def test_lmv_net_joins_current_moved_prior_and_difference(released):
    network, batch = new_model("lmv-net", *["released-code"] * released).network, two_breasts()
    # Its 32 × 32 pixels are 8 × 6 cells, so this is two cells down and three across.
    network.registration.forward, seen = steady(8.0, 16.0), []
    network.attention.register_forward_pre_hook(lambda _, given: seen.extend(given[0]))
    logits(network, batch)
    maps = network.encoder.maps(batch.images)
    for sample, view in np.ndindex(2, 2):
        current, prior = maps[4 * sample + view], maps[4 * sample + view + 2]
        moved = torch.zeros_like(prior)
        moved[:, :-2, :-3] = prior[:, 2:, 3:]
        code = time_code(torch.tensor([1.5, 5.0][sample]), len(prior))[:, None, None]
        parts = [prior, (current - moved).abs()] if released else [moved, current - moved]
        expected = torch.cat([current, parts[0], parts[1] + code]).flatten(1).T
        np.testing.assert_allclose(seen[view][sample], expected, atol=1e-3)


def test_the_registration_is_given_the_current_image_as_the_fixed_one():
    network, batch, seen = new_model("lmv-net").network, two_breasts(), []
    batch.images[:] = torch.arange(8).view(8, 1, 1) / 8
    network.registration.register_forward_pre_hook(lambda _, given: seen.extend(given))
    logits(network, batch)
    fixed, moving = ((8 * each.mean(dim=(1, 2, 3))).round().tolist() for each in seen)
    assert sorted(zip(fixed, moving, strict=True)) == [(0, 2), (1, 3), (4, 6), (5, 7)]
    assert not any(each.requires_grad for each in network.registration.parameters())


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        *((name, [0, 1, 2, 3]) for name in ("fused-only", "no-attention")),
        *((name, [0, 1]) for name in ("current-repeated", "zero-padded")),
        *((name, [0, 2]) for name in ("one-view", "same-view")),
    ],
)
def test_an_ablation_ignores_what_it_should(preset, expected):
    network, batch = new_model("lmv-net", preset).network, two_breasts()
    assert images_that_matter(network, batch) == expected
    later = replace(batch, years_before=2 * batch.years_before)
    assert torch.equal(logits(network, later), logits(network, batch)) == (2 not in expected)


@pytest.mark.parametrize("recipe", ["img-feat-align", "oa-breacr"])
def test_a_rival_reads_one_image_and_its_prior(recipe):
    index = torch.full((2, 2, 2, 2), -1)
    index[0, :, 1, 1], index[1, :, 0, 0] = torch.tensor([[2, 0], [1, 3]])
    batch = batch_of(index, [[0, 1.0], [0, 2.0]])
    assert images_that_matter(new_model(recipe).network, batch) == [0, 2]


def test_vmra_mar_is_unmoved_by_visits_that_a_woman_lacks():
    network, index = new_model("vmra-mar").network, torch.arange(8).view(1, 2, 2, 2)
    short = batch_of(index, [[0, 1.0]])
    padded = replace(short, index=torch.cat([index, torch.full_like(index, -1)], dim=1))
    np.testing.assert_allclose(logits(network, padded), logits(network, short), atol=1e-6)
    assert images_that_matter(network, padded) == list(range(8))


@pytest.mark.parametrize("current", [True, False])
@torch.no_grad()
def test_longimam_reads_left_less_right_from_the_oldest_visit_on(current):
    network = new_model("longimam").network
    batch = batch_of(torch.arange(12).view(1, 3, 2, 2), [[0, 1.0, 2.0]])
    if not current:
        batch.index[:, 0] = -1
    maps = 5 * torch.randn(12, network.encoder.features, *network.encoder.shape)
    projected = nn.functional.conv2d(maps, network.projector.weight[..., None, None])
    vectors, states = projected.amax(dim=(2, 3)).view(3, 2, 2, -1), []
    for view, cell in enumerate(network.memories):
        gru = nn.GRU(32, 32)
        gru.load_state_dict({f"{name}_l0": each for name, each in cell.state_dict().items()})
        visits = [2, 1, 0] if current else [2, 1]
        states.append(gru(vectors[visits, 0, view] - vectors[visits, 1, view])[1])
    expected = network.last_layer(network.dense(torch.cat(states, dim=1)))
    found = network.head(network.encoder.summarise(maps, batch.images), batch)["logits"]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def observed(time, event):
    time = torch.tensor(time)
    return Observed(time, torch.tensor(event), torch.ones_like(time), time)


def test_the_ordinal_head_by_hand():
    head, chances = HEADS["ordinal"], np.array([0.05, 0.1, 0.15, 0.1, 0.2, 0.4])
    given = torch.tensor(np.log([chances] * 3) + 3, dtype=torch.float32)
    np.testing.assert_allclose(as_risk(head.cumulative(given))[0], chances.cumsum()[:5], atol=1e-6)

    # A cancer in year 2, none in five years, and a woman who left in year 3.
    truth = yearly(observed([1.5, 6.0, 2.5], [1.0, 0.0, 0.0]))
    hit, missed = -np.log(chances), -np.log(1 - chances)
    entropy = sum(missed.sum() - missed[k] + hit[k] for k in (1, 5)) + missed[:2].sum()
    mean = chances @ np.arange(6)
    variance = chances @ (np.arange(6) - mean) ** 2
    ordinal = np.mean([0.1 * (mean - k) ** 2 + 0.05 * variance for k in (1, 5)])
    assert head.loss(given, truth).item() == pytest.approx(5 * entropy / 14 + ordinal, rel=1e-5)


def test_a_priors_own_head_is_labelled_from_its_own_day():
    task, given = load_recipe("img-feat-align").task, torch.randn(3, 2, 6)

    def targets(*time):
        return torch.stack(observed(time, [1.0, 1.0]), dim=1)

    outputs = {"logits": given[0], "auxiliary": given[1:].transpose(0, 1), "penalty": torch.ones(2)}
    outputs["auxiliary_years_before"] = torch.tensor([[0, 2.0], [0, 1.0]])
    times = (0.5, 4.5), (0.5, 4.5), (2.5, 5.5)
    fused, now, then = (task.loss({"logits": given[n]}, targets(*times[n])) for n in range(3))
    expected = fused + 0.2 * (now + then) + 1
    assert task.loss(outputs, targets(0.5, 4.5)).item() == pytest.approx(expected.item())


@pytest.mark.parametrize("recipe", ["longimam", "lmv-net"])
def test_what_is_drawn_once_for_each_breast(recipe):
    image = 0.2 + 0.3 * torch.rand(24, 16)
    image[:, 8:] = 0
    augmentation = load_recipe(recipe).augmentation
    changed = augmentation.apply(image.expand(120, -1, -1), torch.arange(40).repeat(3))
    visits = changed.view(3, 40, 24, 16)
    is_flipped = visits[..., 8:].sum(dim=(2, 3)) > visits[..., :8].sum(dim=(2, 3))
    assert (is_flipped == is_flipped[0]).all() and 0 < is_flipped[0].sum() < 40
    assert torch.equal(visits[0], visits[2]) == (recipe == "longimam")
    if recipe == "longimam":  # Each gets one change: never none, and never a flip with another.
        assert (visits[0][is_flipped[0]] == image.flip(1)).all()
        assert not (visits[0] == image).all(dim=(1, 2)).any()


# Stages


def test_which_settings_reach_a_stage():
    shared = {"seed": 7, "epochs": 2, "kinds": ["synthetic"], "size": [48, 32], "width": 4}
    own = {"learning_rate": 0.5, "start_from.training.patience": 6, "fewest_visits": 3}
    second = load_recipe("longimam", {"preset": ["2P", "small"], "hidden": 16} | shared | own)
    first = second.parents["start_from"]
    stages = second, first, first.parents["encoder_from"]
    for stage in stages:
        assert (stage.training.seed, stage.training.epochs) == (7, 2)
        assert (stage.inputs.kinds, stage.preprocessing.size) == (("synthetic",), (48, 32))
        assert (stage.architecture.width, stage.architecture.depth) == (4, 3)
    assert [each.training.learning_rate for each in stages] == [0.5, 1e-3, 5e-3]
    assert [each.training.patience for each in stages] == [3, 6, None]
    assert [each.task.fewest_visits for each in stages] == [3, 1, None]
    assert [each.architecture.frozen for each in stages] == [True, False, False]
    assert (first.architecture.hidden, first.inputs.priors, first.inputs.current) == (16, 0, True)


def test_a_registration_is_trained_only_where_one_is_needed():
    stage = load_recipe("lmv-net").parents["registration_from"]
    assert isinstance(stage, Recipe) and stage.training.own_validation
    assert stage.preprocessing.working_size == (2048, 1664)
    assert stage.preprocessing.size == (1024, 512)
    assert load_recipe("lmv-net", {"registration_from": "m"}).parents == {"registration_from": "m"}
    assert load_recipe("lmv-net", {"start_from": "m"}).parents == {"start_from": "m"}
    assert not load_recipe("lmv-net", {"preset": "zero-padded"}).parents
    assert not load_recipe("oa-breacr").parents
    with pytest.raises(MammokitError, match="needs registration_from"):
        load_recipe("lmv-net", {"registration_from": None})


def test_a_rival_takes_the_settings_that_it_has():
    given = {"preset": ["small", "released-code"], "epochs": 2, "feed_forward": 3}
    rival, ablation = recipe_of("mirai-frozen", given), recipe_of("lmv-net-frozen", given)
    for recipe in (rival, ablation):
        assert recipe.training.epochs == 2 and recipe.architecture.frozen
    assert (ablation.architecture.feed_forward, ablation.architecture.difference) == (3, "absolute")


# What a model is shown


def visit(date, outcome=NEGATIVE, views=FOUR, **facts):
    return {"date": date, "outcome": outcome, "views": views} | facts


def cohort_of(folder, women, *, drawn=False):
    """Her exams are named after her, and numbered from 0. Without `drawn` the files are empty."""
    facts = pd.DataFrame(
        {"patient_id": name, "exam_id": f"{name}{at}", "age": 50, "purpose": "screening"} | each
        for name, visits in women.items()
        for at, each in enumerate(visits)
    )
    images = facts[["patient_id", "exam_id", "date", "age", "views"]].explode("views")
    images["side"], images["view"] = images["views"].str[0], images.pop("views").str[1:]
    images["path"] = [f"{at}.{'dcm' if drawn else 'png'}" for at in range(len(images))]
    for at, image in enumerate(images.itertuples()):
        (folder / image.path).touch()
        if drawn:
            stored = breast(image.side, image.view, (128, 80), at)
            named = {"ImageLaterality": image.side, "ViewPosition": image.view}
            write_dicom(folder / image.path, stored, **named)
    images.assign(kind="ffdm").to_csv(folder / "manifest.csv", index=False)
    cohort = api.import_dataset("manifest", folder, out=folder / "cohort")

    def fact(name, table):
        return table["exam_id"].map(facts.set_index("exam_id").reindex(columns=[name])[name])

    exams = cohort.exams.assign(purpose=fact("purpose", cohort.exams))
    exams["mixed_manufacturers"] = fact("mixed", exams).notna()
    implants = cohort.images.assign(implant=fact("implant", cohort.images).notna())
    outcome = facts["outcome"]
    labels = facts.assign(
        recalled=outcome.isin([DETECTED, CLEARED]).astype(int),
        cancer=outcome.isin([DETECTED, INTERVAL]).astype("Int64").mask(outcome == EXCLUDED),
    ).drop(columns=["date", "age", "purpose", "views"])
    cohort = cohort.with_table("exams", exams).with_table("images", implants)
    return cohort.with_table("labels", conform("labels", labels))


def shown(samples):
    """For each sample, the exam that is shown as each visit."""
    names = np.append(samples.images["exam_id"].to_numpy(object), None)
    keys = samples.table["exam_id"] + samples.table.get("side", "")
    return dict(zip(keys, names[samples.index.max(axis=(2, 3))].tolist(), strict=True))


def test_each_breast_gets_its_latest_whole_screen_of_nine_months_before(tmp_path):
    history = [
        visit("2015-01-01"),
        visit("2016-01-01", views=FOUR[:3]),
        visit("2016-03-01", purpose="diagnostic"),
        visit("2017-01-01"),
    ]
    close = [visit("2019-01-01"), visit("2019-10-01"), visit("2019-10-02")]  # 273 and 274 days
    cohort = cohort_of(tmp_path, {"a": history, "b": close})
    samples = build_samples(cohort, load_recipe("lmv-net").inputs)
    assert {name: exams[1] for name, exams in shown(samples).items()} == {
        "a1L": "a0",
        "a2L": "a0",
        "a2R": "a0",
        "a3L": "a1",
        "a3R": "a0",
        "b2L": "b0",
        "b2R": "b0",
    }
    sides = samples.images["side"].to_numpy()[samples.index.max(axis=2)]
    assert (sides == samples.table["side"].to_numpy()[:, None, None]).all()
    days = samples.years_before[:, 1] * 365.25
    np.testing.assert_allclose(days, [365, 425, 425, 366, 731, 274, 274], atol=0.01)
    assert samples.reasons.index.tolist() == ["a0", "b0", "b1"]
    assert samples.reasons.str.startswith("lacks 1 prior: ").all()


def test_priors_alone_show_neither_the_exam_nor_its_future(tmp_path):
    cohort = cohort_of(
        tmp_path, {"a": [visit(f"{year}-01-01") for year in (2018, 2015, 2016, 2017)]}
    )
    samples = build_samples(cohort, load_recipe("longimam", {"preset": "2P"}).inputs)
    assert shown(samples) == {"a0": [None, "a3", "a2"], "a3": [None, "a2", "a1"]}
    assert "a0" not in set(samples.images["exam_id"])
    with pytest.raises(MammokitError, match="needs priors and all_priors"):
        Inputs.parse({"current": False}, "test")


def yearly_visits(*outcomes, **changes):
    """`changes` are by visit, as in `v1={"implant": True}`."""
    return [
        visit(f"{2010 + at}-06-01", outcome) | changes.get(f"v{at}", {})
        for at, outcome in enumerate(outcomes)
    ]


def test_longimams_cases_and_controls_by_hand(tmp_path):
    n, after = NEGATIVE, {"time_reason": "earlier breast cancer"}
    women = {
        "case": yearly_visits(n, n, CLEARED, DETECTED, n, v4=after),
        "control": yearly_visits(n, n, n, n, n),
        "recalled": yearly_visits(n, n, n, n, CLEARED),  # Her next screen does not confirm it.
        "interval": yearly_visits(n, n, n, INTERVAL),
        "second": yearly_visits(n, n, INTERVAL, n, DETECTED, v3=after, v4=after),
        "survivor": yearly_visits(n, n, n, n, v0=after, v1=after, v2=after, v3=after),
        "short": yearly_visits(n, DETECTED),
        "close": yearly_visits(n, n, DETECTED, v1={"date": "2012-01-01"}),
        "young": yearly_visits(n, n, n, DETECTED, v0={"age": 39}),
        "old": yearly_visits(n, n, DETECTED, **{f"v{at}": {"age": 75 + at} for at in range(3)}),
        "gaps": yearly_visits(
            *(n, n, n, n, n, n, EXCLUDED, DETECTED),
            v2={"purpose": "diagnostic"},
            v3={"views": FOUR[:3]},
            v4={"implant": True},
            v5={"mixed": True},
        ),
    }
    cohort = cohort_of(tmp_path, women)
    eligible, flow = current_visits(cohort, 3)
    assert rows(flow, "women", "exams") == [
        *([11, exams] for exams in (48, 47, 46, 45, 44, 43)),
        *([8, 26], [7, 24], [7, 21], [6, 18], [4, 12]),
    ]
    exams = eligible.exams.sort_values("exam_id")
    assert " ".join(exams["exam_id"]) == (
        "case1 case2 case3 control1 control2 control3 gaps0 gaps1 gaps7 "
        "recalled0 recalled1 recalled2"
    )
    assert exams[IS_CURRENT].tolist() == [False, False, True] * 4

    everyone = current_visits(cohort, 1)[0].exams
    assert " ".join(sorted(everyone.loc[everyone[IS_CURRENT], "exam_id"])) == (
        "case3 close2 control3 gaps7 old2 recalled2 short1 young3"
    )
    flags = cohort.table("labels").assign(outcome=pd.NA)
    with pytest.raises(MammokitError, match="fewest_visits=null"):
        current_visits(cohort.with_table("labels", flags), 3)


# The paper's conventions


def c_index(years, event, risks, lagged):
    time, size = np.where(event, np.add(years, 0.5), np.add(years, 1.0)), len(event)
    follow_up = FollowUp(time, np.array(event, bool), Design.independent(size), range(1, 6))
    return concordance.mirai(follow_up, risks, lagged=lagged).value(size)


def test_the_inflated_c_index_is_its_authors():
    risks = np.array([0.30, 0.10, 0.20, 0.16, 0.05, 0.13, 0.18])[:, None] + 0.04 * np.arange(5)
    given = [0, 1, 1, 2, 3, 4, 4], [1, 1, 0, 1, 0, 0, 0], risks
    assert c_index(*given, lagged=True) == pytest.approx(0.7980295567, abs=1e-9)
    assert c_index(*given, lagged=False) == pytest.approx(0.6403940887, abs=1e-9)

    given = [0, 1, 2, 3, 4, 4, 4], [1, 1, 1, 1, 1, 0, 0], risks[[0] * 7]
    assert (c_index(*given, lagged=True), c_index(*given, lagged=False)) == pytest.approx((1, 0.5))


def test_the_papers_labels_count_calendar_years(tmp_path):
    def woman(date, years, event, last=None):
        left = {"time_years_left": years, "event_left": event}
        return [visit(date, **left, time_years_right=9, event_right=0), *[visit(last)] * bool(last)]

    women = {
        "a": woman("2010-03-01", 0.1, 1),
        "b": woman("2010-01-10", 1.9, 1),  # in December of the next year
        "c": woman("2010-12-20", 1.1, 1),  # in January of the year after
        "d": woman("2010-01-10", 5.9, 1),
        "e": woman("2010-12-20", 5.1, 1),
        "f": woman("2010-01-01", 6, 0, last="2015-01-02"),
        "g": woman("2010-01-01", 6, 0, last="2014-12-30"),
        "h": woman("2010-01-01", np.nan, np.nan, last="2016-01-01"),
    }
    names = [*women, "a", "f"]
    breasts = pd.DataFrame({"patient_id": names, "side": [*"LLLLLLLLRR"]})
    breasts["exam_id"] = breasts["patient_id"] + "0"
    years = paper_labels(cohort_of(tmp_path, women), breasts)["year"]
    np.testing.assert_array_equal(years, [1, 1, 2, 5, 0, 0, np.nan, np.nan, np.nan, 0])


# Prediction


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    women = {
        "../a b/": yearly_visits(NEGATIVE, DETECTED, v1={"cancer_left": 1, "cancer_right": 0}),
        "../A b/": yearly_visits(NEGATIVE, NEGATIVE),
        "half": yearly_visits(NEGATIVE, NEGATIVE, v0={"views": FOUR[:2]}),
        "new": yearly_visits(NEGATIVE),
    }
    return cohort_of(tmp_path_factory.mktemp("clinic"), women, drawn=True)


def predict(model, cohort, **options):
    return api.predict(model, cohort, workers=1, **options).set_index("exam_id")


def test_a_woman_needs_a_prior_of_both_breasts(clinic):
    table = predict(new_model("lmv-net"), clinic)
    whole = table.loc[["../a b/1", "../A b/1"]]
    assert whole["reason"].isna().all() and (whole["n_images"] == 8).all()
    either = 1 - (1 - whole["score_left"]) * (1 - whole["score_right"])
    np.testing.assert_allclose(whole["score"], either)
    half = table.loc["half1"]
    assert half["reason"] == ONE_BREAST and half["score_left"] > 0
    assert half[["score", "score_right"]].isna().all()
    assert table.loc["new0", "reason"].startswith("lacks 1 prior")


def test_maps_that_are_not_stored_give_the_same_answers(clinic, monkeypatch, empty_cache):
    model = new_model("lmv-net")
    with monkeypatch.context() as patch:
        patch.setattr(parts, "MOST_STORED_BYTES", 0)
        patch.setattr(parts, "_HELD_BYTES", 1)
        in_parts = predict(model, clinic)
    assert not [path for path in empty_cache.glob("features/**/*") if path.is_file()]
    pd.testing.assert_frame_equal(in_parts, predict(model, clinic), rtol=1e-4)
    assert [path for path in empty_cache.glob("features/**/*") if path.is_file()]


def test_scoring_in_parts_goes_on_where_it_stopped(clinic, monkeypatch, empty_cache, tmp_path):
    monkeypatch.setattr(parts, "MOST_STORED_BYTES", 0)
    monkeypatch.setattr(parts, "_HELD_BYTES", 1)
    model, answer, asked = new_model("lmv-net"), prediction.answer, []

    def counted(model, part, *others):
        asked.append(part.exams["patient_id"].iloc[0])
        if len(asked) == 3:
            raise KeyboardInterrupt
        return answer(model, part, *others)

    monkeypatch.setattr(prediction, "answer", counted)
    with pytest.raises(KeyboardInterrupt):
        predict(model, clinic)
    resumed = predict(model, clinic)
    assert not set(asked[:2]) & set(asked[2:])

    model.network.last_layer.bias.data += 1
    assert (predict(model, clinic)["score"] > resumed["score"]).sum() == resumed["score"].count()
    model.network.last_layer.bias.data -= 1
    monkeypatch.setenv("MAMMOKIT_CACHE", str(tmp_path / "another"))
    pd.testing.assert_frame_equal(resumed, predict(model, clinic))


def test_a_part_is_scored_again_when_an_image_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "MOST_STORED_BYTES", 0)
    model, scores = new_model("lmv-net"), []
    for number in (0, 1):
        for year, name in product((2020, 2021), FOUR):
            place = {"ImageLaterality": name[0], "ViewPosition": name[1:], "PatientID": "one"}
            visit = {"StudyDate": f"{year}0101", "StudyInstanceUID": f"2.25.{year}"}
            uid = f"2.25.{year}{FOUR.index(name)}"
            pixels = breast(number=number + FOUR.index(name) + year)
            write_dicom(tmp_path / f"{year}{name}", pixels, SOPInstanceUID=uid, **place, **visit)
        scores.append(api.predict(model, tmp_path)["score"].dropna().item())
    assert scores[0] != scores[1]


@torch.no_grad()
def test_only_the_attention_block_takes_bfloat16():
    network, batch = new_model("lmv-net").network, two_breasts()
    exact, mixed = logits(network, batch), logits(network, replace(batch, mixed=True))
    assert mixed.dtype == torch.float32 and 0 < (mixed - exact).abs().max() < 0.01


@pytest.mark.parametrize(
    ("recipe", "preset", "pictures", "images"),
    [
        ("lmv-net", "frozen", 3, {("self-attention", 0): 10, ("cross-attention", 0): 10}),
        ("lmv-net", "one-view", 3, {("self-attention", 0): 5, ("cross-attention", 0): 5}),
        ("lmv-net", "no-attention", 3, {("grad-cam", 0): 10, ("grad-cam", 1): 10}),
        ("longimam", "1P", 2, {("grad-cam", 1): 8}),
    ],
)
def test_each_scored_exam_gets_a_picture(clinic, tmp_path, recipe, preset, pictures, images):
    folder = tmp_path / "deep" / "maps"
    predict(new_model(recipe, preset), clinic, explain=folder)
    maps, files = pd.read_csv(folder / "maps.csv"), list(tmp_path.rglob("*.png"))
    assert maps.groupby(["map", "visit"]).size().to_dict() == images
    assert {folder / name for name in maps["picture"]} == set(files)
    assert len({file.name.lower() for file in files}) == pictures
    assert all(np.ptp(np.asarray(Image.open(file))) for file in files)
    np.testing.assert_allclose(maps.groupby(["exam_id", "map"])["share"].sum(), 1, atol=1e-4)


def boxed(cohort, exam_id):
    """With a box on each CC image, around the cell that `spotted` picks."""
    images = cohort.images.query("exam_id == @exam_id and view == 'CC'")
    boxes = images[["patient_id", "exam_id", "image_id", "side"]].assign(y=57, width=16, height=16)
    boxes["x"] = np.where(boxes["side"] == "R", 41, 23)
    return cohort.with_table("findings", conform("findings", boxes))


def spotted():
    """It attends to the cell at pixel (32, 32) of each frame."""
    model, cells = new_model("lmv-net"), torch.zeros(8, 6)
    cells[4, 4] = 1
    model.network.attended = lambda features, _: {"spot": cells.expand(len(features), -1, -1)}
    return model


def test_peaks_and_boxes_are_in_the_files_pixels(clinic, tmp_path):
    model, cohort = spotted(), boxed(clinic, "../a b/1").of_women(["../a b/"])
    samples = build_samples(cohort, model.description.inputs)
    maps = write_explanations(model, cohort, samples, tmp_path, 1)
    # A file of 128 × 80 is halved, a left breast is mirrored, and 8 columns of air come first.
    peaks = maps.drop_duplicates(["side", "peak_x", "peak_y"])
    assert rows(peaks, "side", "peak_x", "peak_y") == [["L", 31, 65], ["R", 49, 65]]
    found = maps.dropna(subset="density_in_box")
    assert rows(found, "visit", "view") == [[0, "CC"]] * 2 and (found["density_in_box"] > 5).all()


def test_a_study_counts_only_the_boxes_of_the_breast_with_cancer(clinic, tmp_path):
    for at, counted in enumerate([[], [1]]):
        cohort, bench = boxed(clinic, f"../a b/{at}"), Bench(clinic, tmp_path, 1)
        maps = bench.explain(spotted(), cohort, pd.Series(["../a b/1"]), 1, str(at))
        assert density_in_boxes(maps)["images"].tolist() == counted


def test_nothing_scored_leaves_nothing_to_explain(clinic, tmp_path):
    table = predict(new_model("lmv-net"), clinic.of_women(["new"]), explain=tmp_path / "maps")
    assert table["reason"].notna().all() and not list(tmp_path.rglob("*.png"))
    assert pd.read_csv(tmp_path / "maps" / "maps.csv").empty


def test_a_timm_backbone_cannot_be_explained(clinic, tmp_path):
    model = new_model("longimam-backbone", backbone="test_resnet", depth=None)
    with pytest.raises(MammokitError, match="--explain needs a model that keeps its"):
        predict(model, clinic, explain=tmp_path / "maps")


def test_a_registration_scores_nothing(clinic, tmp_path):
    model = new_model("mammoregnet")
    for command in (api.predict, api.adapt):
        with pytest.raises(MammokitError, match="Use it with `mammokit register`"):
            command(model, clinic, out=tmp_path / "out.csv", workers=1)
