"""`study compare`: who is judged, its figures, tables from outside, and the researcher's guide."""

import json
import re
import shlex
import shutil
import sys
import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from lifelines import KaplanMeierFitter
from lifelines.utils import concordance_index
from sklearn.metrics import roc_auc_score

from mammokit import api
from mammokit.cli import main
from mammokit.cohort.cohort import open_cohort
from mammokit.core import registry
from mammokit.core.conventions import Conventions
from mammokit.core.errors import MammokitError
from mammokit.core.hashing import hash_file
from mammokit.models.model import NETWORKS, load_model
from mammokit.studies import risks
from mammokit.studies.compare import entrants
from mammokit.studies.compare.outside import read_predictions

GUIDE, PLUGIN = (ROOT / "docs/researchers-guide.md").read_text(), ROOT / "examples/plugin"
RISKS = [f"risk_{year}" for year in range(1, 6)]
QUICK = {"resamples": 100, "by": "density"}
TINY = QUICK | {"preset": "small", "epochs": 1, "size": [48, 32], "history.start_from": None}


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


def install(folder, patch, entries):
    """As pip leaves a package."""
    (info := folder / "mammokit_mirror-0.1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mammokit-mirror\nVersion: 0.1.0\n")
    lines = ["[mammokit.networks]", *(f"{name} = {module}" for name, module in entries.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    shutil.copy(PLUGIN / "mirror.py", folder)
    patch.syspath_prepend(folder)


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    """Where the guide's commands ran. Each block's contest is kept, as `contest-0` and so on."""
    folder = tmp_path_factory.mktemp("guide")
    project = tomllib.loads((PLUGIN / "pyproject.toml").read_text())["project"]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(main, "log", main.logging.Logger("unused"))
        for number, block in enumerate(blocks("sh")):
            if number:
                install(folder / "site", patch, project["entry-points"]["mammokit.networks"])
            for line in block.replace("\\\n", " ").splitlines():
                patch.setattr(sys, "argv", shlex.split(line))
                with pytest.raises(SystemExit) as stopped:
                    main.main()
                assert stopped.value.code == 0, line
            shutil.copytree("contest", f"contest-{number}")
    sys.modules.pop("mirror")
    return folder


@pytest.fixture(scope="module")
def cohort(guide):
    return open_cohort(guide / "embed")


@pytest.fixture(scope="module")
def truth(guide):
    table = pd.read_csv(guide / "EMBED/truth.csv")
    return table.rename(columns=lambda n: re.sub(r"oracle_(\d)", r"risk_\1", n))[
        ["exam_id", *RISKS]
    ]


def compare(cohort, out, settings=QUICK, **options):
    return api.study("compare", cohort, out=out, settings=settings, workers=1, **options)


def judged(cohort, split):
    labels = cohort.of_split(split).table("labels").dropna(subset="time_years")
    return labels[labels["exam_id"].isin(cohort.images.query("selected")["exam_id"])]


def overall(table, model):
    rows = table[(table["model"] == model) & (table["factor"] == "overall")]
    return rows.set_index(["metric", "horizon"])["estimate"]


def five_year_auc(rows, score):
    """Each case stands for those who left before her diagnosis."""
    time, event = rows["time_years"].to_numpy(), rows["event"].to_numpy(bool)
    stays = KaplanMeierFitter().fit(time + 1e-9 * ~event, ~event)
    is_case = event & (time <= 5)
    weight = 1 / stays.survival_function_at_times(np.where(is_case, time, 0)).to_numpy()
    known = is_case | (time >= 5)
    return roc_auc_score(is_case[known], rows[score][known], sample_weight=weight[known])


def hashes(cohort, split):
    return set(map(hash_file, cohort.paths(cohort.of_split(split).images)))


def learned_from(contest):
    files = contest.glob("models/*/model.json")
    return [set(json.loads(file.read_text())["trained_on"]["image_hashes"]) for file in files]


def test_the_guides_model_is_the_example():
    (code,) = blocks("python")
    assert (PLUGIN / "mirror.py").read_text().endswith(code)
    assert blocks("toml")[0] in (PLUGIN / "pyproject.toml").read_text()


def test_a_plugin_competes_and_opens_only_where_it_is_installed(guide, monkeypatch):
    metrics = pd.read_csv(guide / "contest-1/metrics.csv")
    assert list(metrics["model"].unique()) == ["history", "mirror"]
    assert overall(metrics, "mirror")[[("auc", 5), ("oe_ratio", 5)]].notna().all()
    with pytest.raises(MammokitError, match="mirror"):
        load_model(folder := guide / "contest-1/models/mirror.seed-0")
    monkeypatch.syspath_prepend(guide / "site")
    again = api.predict(folder, guide / "embed", split="validation", workers=1)
    saved = pd.read_csv(guide / "contest-1/predictions/mirror.seed-0.csv")
    np.testing.assert_allclose(again[RISKS], saved[RISKS], rtol=1e-3)


def test_a_plugin_replaces_nothing_and_a_broken_one_is_named(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch, {"history": "mirror", "broken": "no_such_module"})
    assert registry.find(NETWORKS, "history", "network").__name__ == f"{NETWORKS}.history"
    with pytest.raises(MammokitError, match="broken is installed, but does not load"):
        entrants.open_models({"broken": "broken"}, {}, [0])


def test_without_final_no_model_learns_from_the_judged_or_the_test_women(guide, cohort):
    train, models = hashes(cohort, "train"), learned_from(guide / "contest-0")
    assert len(models) == 4 and all(each and each <= train for each in models)
    women = set(cohort.of_split("validation").exams["patient_id"])
    for name in ("history", "mirai"):
        table = pd.read_csv(guide / f"contest-0/predictions/{name}.seed-0.csv")
        assert set(table["patient_id"]) == women


def test_the_plan_calls_only_the_test_women_test(cohort):
    options = {"models": ["history"], "settings": TINY}
    trial, final = (
        api.study_plan("compare", cohort, final=final, **options).splits for final in (False, True)
    )
    assert list(zip(trial["split"], trial["role"], strict=True)) == [
        ("train", "fit"),
        ("train", "tune"),
        ("validation", "judge"),
        ("test", "unseen"),
    ]
    assert final["role"].tolist() == ["fit", "tune", "judge"]
    exams = {name: len(cohort.of_split(name).exams) for name in ("train", "validation", "test")}
    assert len(set(exams.values())) == 3
    for splits in (trial, final):
        assert splits.groupby("split")["exams"].sum().to_dict() == exams


def test_a_name_that_is_a_recipe_and_a_folder_is_never_guessed(
    guide, cohort, tmp_path, monkeypatch
):
    shutil.copytree(guide / "contest-0/models/mirai.seed-0", tmp_path / "mirai")
    monkeypatch.chdir(tmp_path)

    def steps(*models, **settings):
        plan = api.study_plan("compare", cohort, models=models, settings=settings)
        return plan.steps["name"].tolist()

    for unclear in ("mirai", "released=mirai"):
        with pytest.raises(MammokitError, match=r"\./mirai .* recipe:mirai"):
            steps(unclear)
    assert steps("./mirai") == steps(tmp_path / "mirai") == []
    assert steps("recipe:mirai", "released=./mirai", preset="small") == ["mirai.seed-0"]
    assert "mirai.seed-0" in steps(preset="small")  # The usual ones are always recipes.


@pytest.fixture(scope="module")
def common(guide, cohort):
    """The labels, beside each model's saved answers, of the exams that all three score."""
    vendor = pd.read_csv(guide / "EMBED/vendor.csv").drop_duplicates("Accession")
    tables = {"vendor": vendor.rename(columns=lambda name: name.lower().replace(" ", "_"))}
    tables["vendor"]["exam_id"] = tables["vendor"]["accession"]
    for name in ("history", "mirai"):
        tables[name] = pd.read_csv(guide / f"contest-0/predictions/{name}.seed-0.csv")
    rows = judged(cohort, "validation")[["patient_id", "exam_id", "time_years", "event"]]
    for name, table in tables.items():
        rows = rows.join(table.set_index("exam_id")[RISKS].add_prefix(f"{name}_"), on="exam_id")
    return rows.dropna().reset_index(drop=True)


@pytest.mark.parametrize("name", ["history", "mirai", "vendor"])
def test_the_figures_are_those_of_other_libraries_on_the_common_exams(guide, common, name):
    metrics, column = pd.read_csv(guide / "contest-0/metrics.csv"), f"{name}_risk_5"
    assert set(metrics.query("factor == 'overall'")["n"]) == {len(common)}
    time, event, risk = common["time_years"], common["event"].astype(bool), common[column]

    def observed(rows):
        return 1 - KaplanMeierFitter().fit(time[rows], event[rows]).predict(5)

    flagged = risk >= 0.03
    expected = {
        "auc": five_year_auc(common, column),
        "c_harrell": concordance_index(time.clip(upper=5.001), -risk, event & (time <= 5)),
        "oe_ratio": observed(risk > -1) / risk.mean(),
        "net_benefit": flagged.mean() * (observed(flagged) - (1 - observed(flagged)) * 3 / 97),
    }
    assert overall(metrics, name)[:, 5][list(expected)].to_dict() == pytest.approx(expected)


def test_the_intervals_and_paired_differences_are_the_audits(guide, common, tmp_path):
    options = {"risk": ["history_risk_", "vendor_risk_"], "resamples": 100, "workers": 1}
    audit = api.audit(common, out=tmp_path / "audit", **options).tables
    ours = {
        name: pd.read_csv(guide / f"contest-0/{name}.csv") for name in ("metrics", "comparisons")
    }
    for name, which, columns in (
        ("metrics", "factor == 'overall' and model in [{0!r}, {1!r}]", ["estimate"]),
        ("comparisons", "a == {0!r} and b == {1!r}", ["difference", "p"]),
    ):
        found, expected = (
            table.query(which.format(*models)).query("metric == 'c_uno'")[
                [*columns, "lower", "upper"]
            ]
            for table, models in (
                (ours[name], ["history", "vendor"]),
                (audit[name], options["risk"]),
            )
        )
        assert len(found) and found.notna().all(axis=None)
        np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_coverage_counts_the_exams_that_have_what_each_needs(guide, cohort):
    rows, views = (
        judged(cohort, "validation"),
        cohort.images.query("selected").groupby("exam_id").size(),
    )
    complete = rows[rows["exam_id"].map(views) == 4]
    coverage = pd.read_csv(guide / "contest-0/coverage.csv", index_col="model")
    assert len(complete) < len(rows)
    assert coverage["exams"].tolist() == [len(rows), len(complete), len(rows)]
    assert coverage["share_of_exams"].tolist() == pytest.approx([1, len(complete) / len(rows), 1])
    assert coverage["commonest_reason"].dropna().to_dict() == {"mirai": "lacks a required view"}
    pairs = pd.read_csv(guide / "contest-0/pairs.csv")
    assert pairs.groupby("b")["n"].first().to_dict() == {
        "mirai": len(complete),
        "vendor": len(rows),
    }


def test_final_judges_the_test_women_and_each_seed_has_its_own_figures(cohort, tmp_path):
    out, settings = tmp_path / "out", TINY | {"seed": 4}
    spare = cohort.table("splits").query("split == 'train'")["patient_id"][20:]
    cohort = cohort.of_women(set(cohort.exams["patient_id"]) - set(spare))
    result = compare(cohort, out, settings, models=["history"], seeds=2, final=True)
    validation, test = hashes(cohort, "validation"), hashes(cohort, "test")
    assert [(bool(each & validation), each & test) for each in learned_from(out)] == [
        (True, set())
    ] * 2
    areas = {}
    for seed in (4, 5):
        table = pd.read_csv(out / f"predictions/history.seed-{seed}.csv")
        areas[seed] = five_year_auc(judged(cohort, "test").merge(table, on="exam_id"), "risk_5")
        recipe = load_model(out / f"models/history.seed-{seed}").description.recipe
        assert recipe["training"]["seed"] == seed
    seeds = result.tables["seeds"].query("metric == 'auc@5'").set_index("seed")["estimate"]
    assert areas[4] != areas[5] and seeds.to_dict() == pytest.approx(areas)
    assert overall(result.tables["metrics"], "history")["auc", 5] == pytest.approx(areas[4])
    assert f"{seeds.mean():.3f} ± {seeds.std():.3f}" in (out / "report.html").read_text()
    assert "These are the test women" in result.findings[0]


def test_a_given_model_is_taken_as_it_is_and_not_judged_on_women_it_saw(guide, cohort, tmp_path):
    folder, splits = guide / "contest-0/models/history.seed-0", cohort.table("splits")
    seen = judged(cohort, "train")["patient_id"].unique()[:3]
    moved = splits.assign(split=splits["split"].mask(splits["patient_id"].isin(seen), "validation"))
    result = compare(
        cohort.with_table("splits", moved), tmp_path / "out", models=[f"mine={folder}"]
    )
    assert not (tmp_path / "out/models").exists() and result.tables["seeds"].empty
    own = pd.read_csv(guide / "contest-0/metrics-own-exams.csv")
    found, expected = overall(result.tables["metrics"], "mine"), overall(own, "history")
    np.testing.assert_allclose(found, expected, rtol=1e-3)
    women = judged(cohort, "validation")["patient_id"].nunique()
    assert result.tables["coverage"]["share_of_women"].item() == women / (women + 3)

    split = (
        splits["split"]
        .replace("validation", "test")
        .mask(splits["patient_id"].isin(seen), "validation")
    )
    with pytest.raises(MammokitError, match=r"mine scores none.*seen in training.*--final"):
        compare(
            cohort.with_table("splits", splits.assign(split=split)),
            tmp_path / "none",
            models={"mine": folder},
        )


@pytest.fixture(scope="module")
def outside(cohort, truth, tmp_path_factory):
    """The oracle, in the forms that it might come in."""
    tables = {
        "risks": truth,
        "percent": truth.assign(**100 * truth[RISKS]).sample(frac=1, random_state=0),
        "score": truth[["exam_id"]].assign(score=truth["risk_5"]),
        "logits": truth.assign(**np.log(truth[RISKS])),
        "five": truth[["exam_id", "risk_5"]],
        "gaps": truth.assign(risk_2=truth["risk_2"].mask(truth["exam_id"].str.endswith("-2"))),
    }
    return compare(cohort, tmp_path_factory.mktemp("outside") / "out", predictions=tables)


def test_percentages_are_risks_and_scores_are_not(outside):
    metrics, tests = outside.tables["metrics"], outside.tables["comparisons"]
    expected = overall(metrics, "risks")
    np.testing.assert_allclose(overall(metrics, "percent"), expected, rtol=1e-6)
    assert (
        "percent: The values of risk_ pass 1, so they were read as percentages." in outside.findings
    )
    for name in ("score", "logits", "five"):
        found = overall(metrics, name)
        assert found["auc", 5] == pytest.approx(expected["auc", 5])
        assert not {"brier", "oe_ratio", "net_benefit"} & set(found.index.get_level_values(0))
        assert set(tests.query("kind == 'models' and b == @name")["metric"]) == {"auc", "c_uno"}
    assert set(outside.tables["net-benefit"]["model"]) == {"risks", "percent", "gaps"}


def test_one_tables_gaps_leave_those_exams_out_for_all(outside, cohort):
    rows = judged(cohort, "validation")
    left = (~rows["exam_id"].str.endswith("-2")).sum()
    assert set(outside.tables["metrics"].query("factor == 'overall'")["n"]) == {left}
    own = (
        outside.tables["metrics-own-exams"].query("factor == 'overall'").groupby("model")["n"].max()
    )
    assert own.pop("gaps") == left < len(rows) and set(own) == {len(rows)}
    reasons = outside.tables["coverage"].set_index("model")["commonest_reason"]
    assert reasons.dropna().to_dict() == {"gaps": "not scored by the model"}


def test_a_table_may_repeat_rows_and_mark_the_women_that_it_saw(cohort):
    a, b, c, d = cohort.exams["exam_id"][:4]
    table = pd.DataFrame(
        {"exam_id": [a, a, b, b, c, d, "nobody"], "score": [1, 1, 2, 3, 4, 5, 6], "view": range(7)}
    )
    table["seen_in_training"] = table["exam_id"] == c
    scores, _ = read_predictions(table, cohort, Conventions())
    assert scores["score"][risks.scored(scores)].to_dict() == {a: 1, d: 5}
    assert scores["reason"][c] == "woman seen in training"


def test_the_pattern_gives_away_an_export_of_only_the_breast_with_cancer(cohort, truth, tmp_path):
    splits, labels, images = cohort.table("splits"), cohort.table("labels"), cohort.images
    halves = np.where(np.arange(len(splits)) % 2, "train", "validation")
    whole = cohort.with_table("splits", splits.assign(split=halves))
    cases = labels[labels["event"].isin([1]) & (labels["time_years"] <= 5)].set_index("exam_id")
    healthy = images["exam_id"].map(cases["event_left"].isin([1]).map({True: "R", False: "L"}))
    biased = replace(
        whole, tables=whole.tables | {"images": images[~images["side"].eq(healthy).fillna(False)]}
    )
    areas, warned = [], []
    for name, each in {"whole": whole, "biased": biased}.items():
        result = compare(each, tmp_path / name, predictions={"oracle": truth})
        areas.append(overall(result.tables["metrics-own-exams"], "missing-pattern")["auc", 5])
        warned.append("gives the label away" in " ".join(result.findings))
    assert abs(areas[0] - 0.5) < 0.15 and areas[1] > 0.95 and warned == [False, True]


def test_tables_are_compared_on_a_cohort_without_images_or_a_split(cohort, truth, tmp_path):
    tables = {name: table for name, table in cohort.tables.items() if name != "splits"}
    bare = replace(cohort, tables=tables | {"images": cohort.images[:0]})
    result = compare(bare, tmp_path / "out", predictions={"oracle": truth})
    split = pd.read_csv(tmp_path / "out/split.csv")
    assert split["split"].value_counts().to_dict() == {"train": 72, "validation": 24, "test": 24}
    rows = cohort.table("labels").merge(split.query("split == 'validation'")).merge(truth)
    expected = five_year_auc(rows.dropna(subset="time_years"), "risk_5")
    assert overall(result.tables["metrics"], "oracle")["auc", 5] == pytest.approx(expected)


def test_a_setting_goes_to_every_recipe_that_has_it_or_to_the_one_named():
    settings = {
        "preset": "small",
        "epochs": 3,
        "b.epochs": 2,
        "drop": 0.2,
        "start_from.training.batch_size": 7,
    }
    settings |= {"b.preset": ["small", "aligned"]}
    opened = entrants.open_models({"a": "history", "b": "history", "c": "mirai"}, settings, [8, 9])
    a, b, c = (recipes[1] for recipes in opened.values())
    assert [each.training.epochs for each in (a, a.start_from, b, b.start_from, c)] == [
        3,
        3,
        2,
        2,
        3,
    ]
    assert (a.architecture.drop, b.architecture.drop, a.start_from.training.batch_size) == (
        0.2,
        0.2,
        7,
    )
    assert b.registration_from and not a.registration_from
    for recipes in opened.values():
        assert [each.training.seed for each in recipes] == [8, 9]
    assert a.start_from.encoder_from.training.seed == b.registration_from.training.seed == 9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model mirai --set drop=0.1", "--set drop: no recipe"),
        ("--model mirai --set history.epochs=1", "--set history.epochs: no recipe"),
        ("--model mirai --set mirai.epoch=1", "Did you mean training.epochs"),
        ("--model history --model mirai --set preset=aligned", "--model mirai: "),
        ("--model mirai --set mirai.seed=3", "the same seeds"),
        ("--model mirai --set training.seed=3", "the same seeds"),
        ("--model mirai --set by=shoe", "shoe"),
        ("--model mirai --seeds 0", "--seeds must be from 1 to 20"),
        ("--model mirai --model Mirai=history", "Two models would be called Mirai"),
        ("--model mirai --predictions mirai=EMBED/vendor.csv", "Two models would be called mirai"),
        ("--model ../up=mirai", "cannot name a model"),
        ("--model density", "a model of density"),
        ("--model histroy", "neither a YAML file nor a built-in recipe"),
        ("--model mirai --predictions EMBED/truth.csv", "needs the columns risk_1"),
        ("--model mirai --predictions absent.csv", "absent.csv"),
    ],
)
def test_a_mistake_is_named_before_any_training(guide, mammokit, monkeypatch, options, message):
    monkeypatch.chdir(guide)
    monkeypatch.setattr("mammokit.studies.bench.train_model", None)
    status, printed = mammokit("study", "compare", "embed", "--out", "wrong", *options.split())
    assert status == 2 and message in " ".join(printed.split())
    assert not (guide / "wrong").exists()
