import numpy as np
import pandas as pd
import pytest
from conftest import TINY
from statsmodels.stats.proportion import proportions_ztest

from mammokit import api
from mammokit.cohort.cohort import open_cohort
from mammokit.cohort.splits import split_cohort
from mammokit.core.errors import MammokitError
from mammokit.studies.density.domains import find_domains

SETTINGS = TINY | {"sizes": [20, 60], "draws": 3, "images": 100, "resamples": 200}
VARIANTS = [
    "unadapted",
    "not recalibrated",
    "auto",
    "vector",
    "matrix",
    "last-layer",
    "new-last-layer",
    "from scratch",
]


@pytest.fixture(scope="module")
def study(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    return api.study("density", cohort, out=folder, settings=SETTINGS), folder


def overall(result, model):
    return result.metrics.query("factor == 'overall' and model == @model").set_index("metric")


def test_every_variant_is_tested_on_every_domain(study):
    result, folder = study
    adapted = [f"{site}-synthetic/{v}" for site in ("north", "south") for v in VARIANTS]
    at_source = ["north-ffdm/unadapted", "north-ffdm/not recalibrated"]
    assert pd.read_csv(folder / "metrics.csv")["model"].unique().tolist() == at_source + adapted
    assert "Volpara" in result.page and "phantoms" in result.page and "PH0" not in result.page


def test_a_difference_that_could_not_be_tested_is_not_called_chance(cohort, tmp_path):
    whole = open_cohort(cohort)
    women = whole.exams.merge(whole.table("splits")).query("split == 'test' and site == 'south'")
    few = whole.of_women(set(whole.exams["patient_id"]) - set(women["patient_id"][4:]))
    settings = SETTINGS | {"scratch": False, "sizes": [20], "draws": 1}
    result = api.study("density", few, out=tmp_path / "study", settings=settings)
    (south,) = (each for each in result.findings if each.startswith("At south"))
    assert "too few women to test" in south


def test_the_plan_counts_no_cancers_where_none_are_recorded(cohort):
    plan = api.study_plan("density", cohort, settings=SETTINGS)
    assert plan.splits["women_with_cancer"].isna().all() and "cancer" not in str(plan)


def test_the_cohort_table_counts_each_woman_once(study):
    table = study[0].tables["cohort"]
    assert table.groupby("data")["women"].sum().tolist() == [80, 80, 80]
    assert (table["images"] / table["exams"]).between(3.7, 4).all()  # A few exams lack a view.
    assert (table[list("ABCD")].sum(axis=1) == table["exams"]).all()


def test_the_curve_has_each_draw_of_each_size(study):
    curve = study[0].tables["curve"].query("data == 'south-synthetic' and method == 'matrix'")
    assert curve.groupby("images").size().tolist() == [3, 3, 1]


def test_the_figures_are_those_of_predict_then_audit(study, cohort, tmp_path):
    result, folder = study
    whole = open_cohort(cohort)
    south = whole.of_exams(whole.exams.loc[whole.exams["site"] == "south", "exam_id"])
    table = api.predict(
        folder / "model", south, split="test", kinds=["synthetic"], precision="float32"
    )
    audited = api.audit(table, cohort=cohort, out=tmp_path, resamples=200)
    np.testing.assert_allclose(
        overall(result, "south-synthetic/unadapted")[["estimate", "lower", "upper"]],
        overall(audited, "density")[["estimate", "lower", "upper"]],
    )


def test_the_papers_z_test_stands_beside_the_paired_one(study):
    result = study[0]
    names = ["south-synthetic/from scratch", "south-synthetic/unadapted"]
    after, before = (overall(result, name).loc["accuracy"] for name in names)
    test = result.comparisons.query("a == @names[0] and metric == 'accuracy'").iloc[0]
    right = [row["estimate"] * row["n"] for row in (after, before)]
    assert test["b"] == names[1]
    assert test["difference"] == pytest.approx(after["estimate"] - before["estimate"])
    assert test["p_z_test"] == pytest.approx(proportions_ztest(right, [after["n"]] * 2)[1])


def test_a_woman_in_two_cohorts_keeps_one_split(cohort):
    source = open_cohort(cohort)
    target = split_cohort(source, seed=1)
    assert not target.table("splits")["split"].equals(source.table("splits")["split"])
    domains, notes = find_domains(source, [target], None, seed=0)
    assert "moved to the split" in notes[0] and "pools 2 sites" in notes[1]
    for domain in domains:
        assert domain.cohort.table("splits")["split"].equals(source.table("splits")["split"])


def test_a_site_too_small_to_study_is_named_and_passed_over(cohort):
    source = open_cohort(cohort)
    source.exams.loc[0, "site"] = None
    domains, notes = find_domains(source, [], "north", seed=0)
    assert [each.key for each in domains] == ["north-ffdm", "north-synthetic", "south-synthetic"]
    assert notes[0].startswith("unknown site, synthetic 2D is too small")


def test_a_study_with_nothing_to_adapt_to_says_so(tmp_path):
    archive = api.simulate(tmp_path / "archive", women=20, visits=1, site="north", height=64)
    cohort = api.import_dataset("manifest", archive, out=tmp_path / "cohort")
    with pytest.raises(MammokitError, match="--target"):
        api.study("density", cohort, out=tmp_path / "study")
