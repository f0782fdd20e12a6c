"""Token statistics, the head on them, the study, and `embed`."""

import json
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from dicom_files import breast, write_volume
from safetensors.torch import save_file
from sklearn.metrics import roc_auc_score

from mammokit import api
from mammokit.audit.risk.readings import RiskReadings
from mammokit.cohort.cohort import open_cohort
from mammokit.core.errors import MammokitError
from mammokit.inference import decoding, runtime
from mammokit.models.batch import Batch
from mammokit.models.model import Model, load_model
from mammokit.models.survival.targets import observe
from mammokit.stats.bootstrap import Design
from mammokit.studies.dbt_risk import groups
from mammokit.training.encoders import open_encoder
from mammokit.training.recipe import load_recipe

ENCODER = {"pretrained": False, "size": [48, 32]}
TINY = ENCODER | {"backbone": "test_vit", "standardise": True, "epochs": 2}
UNSCALED = ENCODER | {"standardise": False}
YEARS = range(1, 6)


def network_of(**changes):
    torch.manual_seed(0)
    return load_recipe("dbt-risk", TINY | changes).build(for_training=True).eval()


def stacked(patches, cls):
    """The statistics of every token at once, in float64."""
    tokens = [each.double().numpy().reshape(-1, each.shape[-1]) for each in (patches, cls)]
    return np.ravel([[t.mean(0), t.std(0, ddof=1), t.min(0), t.max(0)] for t in tokens])


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("parts", [[23], [1, 22], [8, 8, 7], [2, 1, 17, 3], [1] * 23])
def test_streamed_statistics_are_those_of_all_the_tokens(monkeypatch, offset, parts):
    encoder, random = network_of().encoder, torch.Generator().manual_seed(1)
    tokens = offset + torch.randn(23, 7, 64, generator=random) + torch.arange(23)[:, None, None] / 9
    monkeypatch.setattr(encoder, "maps", lambda part: part)
    so_far, counts = [], []
    for part in tokens.split(parts):
        merged = encoder.merge(
            torch.cat([*so_far, encoder(part)]), torch.tensor(counts + [1] * len(part))
        )
        so_far, counts = [merged[None]], [sum(counts) + len(part)]
    # At this offset, float32 sums of squares would leave nothing of the SD.
    expected = stacked(tokens[:, 1:], tokens[:, 0])
    np.testing.assert_allclose(merged, expected, rtol=1e-6, atol=1e-6 + 2e-7 * offset)


@pytest.mark.parametrize("backbone", ["test_vit", "test_resnet"])
def test_a_volumes_stored_features_are_timms_tokens_stacked(tmp_path, monkeypatch, backbone):
    monkeypatch.setattr(decoding, "_PIXELS_PER_PART", 1)  # parts of 8, 8 and 1 slices
    stack = np.stack([breast(size=(96, 64), number=number) for number in range(17)])
    write_volume(tmp_path / "archive/v", stack, WindowCenter=2048, WindowWidth=4096)
    options = {"img_size": (48, 32)} if backbone == "test_vit" else {}
    colour = timm.create_model(backbone, num_classes=0, **options).eval()
    weights = timm.create_model(backbone, **options).state_dict() | colour.state_dict()
    save_file(weights, tmp_path / "model.safetensors")
    settings = {"pretrained": str(tmp_path), "size": [48, 32]}
    out = {"out": tmp_path / "features.parquet", "precision": "float32", "workers": 1}
    table = api.embed(backbone, tmp_path / "archive", settings=settings, **out)

    frames = torch.nn.functional.avg_pool2d(torch.tensor(stack / 4095).float()[:, None], 2)
    with torch.no_grad():
        tokens = colour.forward_features(frames.expand(-1, 3, -1, -1))
    if backbone == "test_vit":
        expected = stacked(tokens[:, 1:], tokens[:, 0])
    else:
        expected = stacked(tokens.movedim(1, -1), tokens.mean(dim=(2, 3)))
    np.testing.assert_allclose(table.filter(like="feature_").iloc[0], expected, atol=5e-4)


def test_the_papers_head_has_61445_parameters():
    with torch.device("meta"):
        network = load_recipe("dbt-risk").build(for_training=False)
    assert sum(each.numel() for each in network.parameters() if each.requires_grad) == 61_445


@pytest.mark.parametrize(("token", "statistics"), [("patch", 4), ("patch", 1), ("cls", 2)])
def test_the_head_takes_each_statistic_of_rcc_lcc_rmlo_and_lmlo(token, statistics):
    network = network_of(token=token, statistics=statistics, standardise=False)
    features, rows = torch.rand(4, 2, 4, 64), {"LCC": 2, "LMLO": 0, "RCC": 3, "RMLO": 1}
    index = torch.tensor(list(rows.values())).view(1, 1, 2, 2)
    found = network.head(features.flatten(1), Batch(features, index, None, None))["features"]
    expected = [
        features[rows[view], int(token == "cls"), statistic]
        for statistic in range(statistics)
        for view in ("RCC", "LCC", "RMLO", "LMLO")
    ]
    assert torch.equal(found[0], torch.cat(expected))


@pytest.mark.parametrize(
    ("time", "event", "trains", "judges"),
    [
        (0.0, True, True, False),
        (0.49, True, True, False),
        (0.5, True, True, True),
        (6.0, True, True, True),
        (0.99, False, False, False),
        (1.0, False, True, True),
    ],
)
def test_the_cohort_rules(time, event, trains, judges):
    task = load_recipe("dbt-risk").task
    targets = observe(np.array([time, 5]), np.array([event, False]), np.ones(2))
    assert [task.counted(targets, held_out=each)[0] for each in (False, True)] == [trains, judges]


@pytest.fixture(scope="module")
def readings():
    """Times and risks are coarse, so that there are ties, and cancers exactly at a year's end."""
    random = np.random.default_rng(0)
    hazard = random.lognormal(-2.3, 1, 300)
    onset, left = random.exponential(1 / hazard), random.uniform(0.5, 8, 300)
    risks = {year: (1 - np.exp(-hazard * year)).round(2) for year in YEARS}
    time = np.ceil(np.minimum(onset, left) * 4) / 4
    return RiskReadings(time, onset < left, risks, ranking_only=True, also=("auc_dbt",))


def papers_auc(time, event, risk, year):
    case, healthy = event & (time <= year), ~(event & (time <= 5)) & (time >= year)
    return roc_auc_score(case[case | healthy], risk[case | healthy])


def plain_threshold(time, event, risks):
    pairs = [
        (risks[year][exam], event[exam] and time[exam] <= year)
        for exam in range(len(time))
        for year in YEARS
        if event[exam] or time[exam] >= year
    ]
    risk, had = np.transpose(pairs)
    youden = {t: (risk[had == 1] >= t).mean() - (risk[had == 0] >= t).mean() for t in set(risk)}
    return max(sorted(youden, reverse=True), key=lambda each: round(youden[each], 12))


@pytest.mark.parametrize("year", YEARS)
def test_the_papers_auc_drops_later_cancers(readings, year):
    found = readings.measures(np.ones(300, bool), Design.independent(300))[f"auc_dbt@{year}"]
    expected = papers_auc(readings.time, readings.event, readings.risks[year], year)
    assert found.value(300) == pytest.approx(expected)


def test_youdens_threshold_is_the_best_of_all(readings):
    expected = plain_threshold(readings.time, readings.event, readings.risks)
    assert groups.youden_threshold(readings) == expected
    assert groups.youden_threshold(replace(readings, event=np.zeros(300, bool))) is None


def test_exams_are_grouped_by_the_first_year_at_high_risk(readings):
    table, members = groups.survival("m", readings, 0.3), {}
    for exam in range(300):
        high = [f"high risk from year {y}" for y in YEARS if readings.risks[y][exam] >= 0.3]
        members.setdefault([*high, "low risk"][0], []).append(exam)
    assert set(table["group"]) == set(members) and len(members) == 6
    for name, rows in members.items():
        time, event, free = readings.time[rows], readings.event[rows], 1
        for moment in sorted(set(time[time <= 3])):
            free *= 1 - (event & (time == moment)).sum() / (time >= moment).sum()
        curve = table[table["group"] == name].set_index("time")
        assert (curve["at_risk"][0], curve["risk"][3]) == pytest.approx((len(rows), 1 - free))


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """One woman's volume, in a training exam with long follow-up, is broken."""
    folder = tmp_path_factory.mktemp("dbt")
    options = {"scenario": "lesion", "height": 64, "slices": 4, "imaged": 1, "workers": 1}
    api.simulate(folder / "archive", women=120, kinds=["tomosynthesis"], **options)
    api.label(api.import_dataset("embed", folder / "archive", out=folder / "cohort", workers=1))
    api.split(folder / "cohort", validation=0.3, test=0.35)
    cohort = open_cohort(folder / "cohort")
    train = cohort.of_split("train")
    images = train.images.merge(train.table("labels")[["exam_id", "time_years"]])
    path = cohort.paths(images.query("selected and frames > 1 and time_years > 5"))[0]
    path.write_bytes(path.read_bytes()[:-100])
    return cohort


@pytest.fixture(scope="module")
def study(cohort):
    out = cohort.folder.parent / "study"
    settings = TINY | {"resamples": 50, "precision": "float32"}
    api.study("dbt-risk", cohort, out=out, settings=settings, workers=1)
    return out


def kept(study, cohort, split, model="model-3"):
    """A split's exams by the paper's rules, with a saved model's risks."""
    scores = api.predict(study / "models" / model, cohort, split=split, precision="float32")
    rows = cohort.table("labels").merge(scores[scores["reason"].isna()], on="exam_id")
    rows = rows.dropna(subset="time_years").astype({"time_years": float, "event": bool})
    least = np.where(rows["event"], 0 if split == "train" else 0.5, 1)
    rows = rows[rows["time_years"] >= least]
    risks = {year: rows[f"risk_{year}"].to_numpy() for year in YEARS}
    return rows["time_years"].to_numpy(), rows["event"].to_numpy(), risks


@pytest.mark.parametrize(
    ("model", "token", "statistics"), [("model-3", "patch", 4), ("model-5", "cls", 2)]
)
def test_table_2_is_of_the_saved_models_on_the_test_exams(study, cohort, model, token, statistics):
    architecture = load_model(study / "models" / model).description.architecture
    assert (architecture.token, architecture.statistics) == (token, statistics)
    metrics = pd.read_csv(study / "metrics.csv").query("factor == 'overall'")
    assert set(metrics["model"]) == {f"model-{number}" for number in range(1, 7)}
    found = metrics.set_index(["model", "metric", "horizon"])["estimate"]
    time, event, risks = kept(study, cohort, "test", model)
    for year in (4, 5):
        expected = papers_auc(time, event, risks[year], year)
        assert found[model, "auc_dbt", year] == pytest.approx(expected)


def test_the_threshold_is_the_validation_womens_and_groups_the_test_exams(study, cohort):
    threshold = json.loads((study / "audit.json").read_text())["threshold"]
    assert threshold == pytest.approx(plain_threshold(*kept(study, cohort, "validation")))
    time, _, risks = kept(study, cohort, "test")
    sizes = pd.read_csv(study / "kaplan-meier.csv").query("time == 0").set_index("group")["at_risk"]
    assert (sizes.sum(), sizes.get("low risk", 0)) == (len(time), (risks[5] < threshold).sum())


@pytest.mark.parametrize("split", ["train", "validation", "test"])
def test_table_1_counts_the_exams_that_were_used(study, cohort, split):
    time, event, _ = kept(study, cohort, split)
    counts = pd.read_csv(study / "cohort.csv").query("column == @split").set_index("section")
    assert counts.loc["BI-RADS (exams)", "n"].sum() == len(time)
    years = counts.loc["Years to cancer (exams)"].set_index("group")["n"]
    for year in YEARS:
        assert years.get(str(year), 0) == (event & (np.ceil(time).clip(1) == year)).sum()


def test_the_report_has_every_part_and_names_nobody(study, cohort):
    page = (study / "report.html").read_text()
    assert all(part in page for part in ("Table 1", "Table 2", "Table 3", "Figure 2"))
    assert not any(each in page for each in cohort.exams["patient_id"].unique())
    metrics = pd.read_csv(study / "metrics.csv").query("metric == 'auc' and horizon == 5")
    sizes = metrics.query("model == 'model-3'").groupby("factor")["n"].sum()
    assert sizes["density"] == sizes["overall"]


def test_the_study_sets_its_own_variants(cohort, tmp_path):
    with pytest.raises(MammokitError, match="sets token itself"):
        api.study("dbt-risk", cohort, out=tmp_path / "study", settings={"token": "cls"})


@pytest.fixture
def encoded(empty_cache, monkeypatch):
    """The numbers of slices that reach an encoder, as if bfloat16 were fast here."""
    slices, encode = [], runtime.Encoding.__call__
    monkeypatch.setattr(runtime, "has_bfloat16", lambda device: True)
    monkeypatch.setattr(
        runtime.Encoding, "__call__", lambda own, x: slices.append(len(x)) or encode(own, x)
    )
    return slices


def beyond_trials(encoded):
    """A trial of precision takes four slices. The count starts again."""
    total = sum(count for count in encoded if count > 4)
    encoded.clear()
    return total


@pytest.mark.parametrize(
    ("encoder", "changes"),
    [("dbt-risk", TINY), ("dbt-risk", TINY | UNSCALED), ("test_vit", UNSCALED)],
)
def test_embed_fills_the_store_that_train_reads(cohort, tmp_path, encoded, encoder, changes):
    table = api.embed(encoder, cohort, settings=changes, kinds=["tomosynthesis"], workers=1)
    assert beyond_trials(encoded) == 4 * table["reason"].isna().sum() > 1600
    api.train("dbt-risk", cohort, out=tmp_path / "model", settings=TINY | changes, workers=1)
    assert beyond_trials(encoded) == 0


def test_after_embed_the_study_encodes_nothing(cohort, tmp_path, encoded):
    api.embed("dbt-risk", cohort, settings=TINY, workers=1)
    assert beyond_trials(encoded)
    settings = TINY | {"resamples": 50, "epochs": 1}
    api.study("dbt-risk", cohort, out=tmp_path / "study", settings=settings, workers=1)
    assert beyond_trials(encoded) == 0


def test_embed_fills_the_store_that_predict_reads(study, cohort, tmp_path, encoded):
    model = load_model(study / "models/model-3")
    other = deepcopy(model.network)
    other.encoder.normalisation += 0.1
    Model(model.description, (model.network, other)).described(members=2).save(tmp_path)
    table = api.embed(tmp_path, cohort, split="test", workers=1)
    assert beyond_trials(encoded) == 2 * 4 * len(table)
    assert api.predict(tmp_path, cohort, split="test", workers=1)["risk_5"].count() > 30
    assert encoded == []


def test_embed_does_only_what_is_missing(cohort, encoded):
    options = {"settings": TINY, "precision": "float32", "workers": 1}
    test = api.embed("dbt-risk", cohort, split="test", **options)
    assert beyond_trials(encoded) == 4 * len(test)
    whole = api.embed("dbt-risk", cohort, **options)
    assert beyond_trials(encoded) == 4 * (whole["reason"].isna().sum() - len(test))
    pd.testing.assert_frame_equal(api.embed("dbt-risk", cohort, **options), whole)
    assert encoded == []


@pytest.mark.parametrize(
    "changes", [{"normalise": True}, {"size": [32, 32]}, {"seed": 1}, {"stages": [1]}]
)
def test_another_encoder_does_not_get_stale_features(cohort, tmp_path, changes):
    few = cohort.of_women(cohort.exams["patient_id"][:1])
    first, second = (
        api.embed("dbt-risk", few, out=tmp_path / f"{name}.parquet", settings=TINY | each)
        for name, each in (("first", {}), ("second", changes))
    )
    assert (first["feature_0"] - second["feature_0"]).abs().min() > 1e-4


def test_the_command_writes_2d_images_and_volumes_with_reasons(cohort, tmp_path, mammokit):
    options = ["--split", "train", "--set", "pretrained=false", "--set", "size=[48,32]", "--out"]
    status, printed = mammokit("embed", "test_vit", cohort.folder, *options, tmp_path / "f.parquet")
    table = pd.read_parquet(tmp_path / "f.parquet")
    assert status == 0 and f"features of {len(table) - 1} images" in printed
    assert "Not encoded (1): " in printed and "truncated" in printed
    assert set(table["path"]) == set(cohort.of_split("train").images.query("selected")["path"])
    features = table.filter(like="feature_").to_numpy().reshape(len(table), 2, 4, 64)
    assert (np.isnan(features).any(axis=(1, 2, 3)) == table["reason"].notna()).all()
    # One slice has one CLS token, which therefore has no spread.
    assert ((features[:, 1, 1] == 0).all(axis=1) == (table["kind"] == "synthetic")).all()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("test_vitt", "Did you mean test_vit"),
        ("detector", "trains its encoder first"),
        ("preact-resnet34", "Tokens come from one of timm's"),
        ("density-base --set seed=1", "--set is for a recipe"),
        ("test_vit --set pretrained=false --set size=[32,32] --kind film", "has no film images"),
        ("test_vit --set pretrained=false --set size=[32,32] --precision half", "bfloat16"),
        ("test_vit --set pretrained=nowhere", "has no, model.safetensors"),
    ],
)
def test_embed_names_a_mistake(cohort, mammokit, line, message):
    encoder, *options = line.split()
    status, printed = mammokit("embed", encoder, cohort.folder, *options)
    assert status == 2 and message in printed


@pytest.mark.parametrize(("standardise", "expected"), [(False, "bfloat16"), (True, "float32")])
def test_a_head_that_standardises_learns_from_float32(cohort, monkeypatch, standardise, expected):
    monkeypatch.setattr(runtime, "has_bfloat16", lambda _: True)
    settings = TINY | {"standardise": standardise}
    assert open_encoder("dbt-risk", settings, open_cohort(cohort), (), "auto", 1)[1] == expected


def test_a_training_on_other_features_is_not_resumed(cohort, tmp_path, monkeypatch, empty_cache):
    """`auto` is the same word on two machines that share a cache, but not the same precision."""
    found = []
    for has_bfloat16 in (False, True):
        monkeypatch.setattr(runtime, "has_bfloat16", lambda _, has=has_bfloat16: has)
        model = api.train("dbt-risk", cohort, out=tmp_path / "m", settings=TINY | UNSCALED)
        found.append((model.description.precision, len(list(empty_cache.rglob("*.pt")))))
    assert found == [("float32", 1), ("bfloat16", 2)]
