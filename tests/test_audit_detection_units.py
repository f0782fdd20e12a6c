"""Images merged into exams, and exams parted into breasts."""

import numpy as np
import pandas as pd
import pytest
from test_audit_detection import (  # noqa: F401
    BENIGN,
    CLEARED,
    DETECTED,
    INTERVAL,
    NEGATIVE,
    audit,
    counted,
    estimates,
    expected,
    said,
    screens,
)

from mammokit import api
from mammokit.core.errors import MammokitError

# ruff: noqa: F811

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::FutureWarning")


def images(exams):
    """Each exam's own row, and one with a lower score and no cancer, in no order."""
    lower = exams.assign(score=exams["score"] / 2, **({"cancer": 0} if "cancer" in exams else {}))
    return pd.concat([exams, lower]).sample(frac=1, random_state=0).reset_index(drop=True)


def paired(breasts, *columns):
    """Rows 0 and 1 become the first exam's left and right, and so on."""
    exams = breasts[::2].drop(columns=list(columns)).reset_index(drop=True)
    sides = {"left": breasts[::2], "right": breasts[1::2]}
    return exams.assign(
        **{f"{name}_{side}": rows[name].array for name in columns for side, rows in sides.items()}
    )


def test_an_exam_has_its_images_highest_score_and_label(audit):
    exams = screens()
    merged = audit(images(exams), unit="exam_id", threshold=0.5, by="room")
    pd.testing.assert_frame_equal(merged.metrics, audit(exams, threshold=0.5, by="room").metrics)
    assert (merged.record["rows"], merged.record["audited"]) == (800, 400)


def test_unscored_images_and_blank_units_are_counted(audit):
    exams = screens()
    exams.loc[:2, "score"] = np.nan
    strays = exams[10:14].assign(score=np.nan), exams[20:22].assign(exam_id=None, score=1.0)
    result = audit(pd.concat([images(exams), *strays]), unit="exam_id", threshold=0.5)
    assert estimates(result.metrics) == expected(exams[3:])
    assert result.record["left_out"] == {"no exam_id": 2, "not scored by the model": 3}
    assert "In 4 exams, only some rows had a score" in said(result)


@pytest.mark.parametrize("unit", ["exam_id", "woman:exam_id"])
def test_women_who_share_an_exam_id_are_not_merged(audit, unit):
    exams = screens().assign(exam_id=["first", "second"] * 200)
    table = images(exams).rename(columns={"patient_id": unit.split(":")[0]} if ":" in unit else {})
    assert estimates(audit(table, unit=unit, threshold=0.5).metrics) == expected(exams)


def test_values_that_differ_within_a_unit_are_mixed(audit):
    table = screens().assign(age=[60, 61, 60, None] * 100, device=["a", "b", "a", "a"] * 100)
    table["day"] = ["2020-01-01", "2021-01-01", "2020-01-01", ""] * 100
    result = audit(table, unit="patient_id", by=["age", "device"], date="day")
    sizes = result.metrics.groupby(["factor", "group"])["n"].first().drop("overall")
    assert sizes.eq(100).all()
    assert sizes.index.get_level_values("group").tolist() == [
        *("(mixed)", "50-74", "(mixed)", "a", "(mixed)", "2020Q1")
    ]


def test_an_exam_has_its_most_serious_outcome_and_pathology(audit):
    table = counted(
        "exam_id outcome pathology mass score",
        *(("a", BENIGN, "benign", 61.5, 0.2, 1), ("a", DETECTED, "In situ", 61.5, 0.3, 1)),
        *(("b", NEGATIVE, None, 70, 0.2, 1), ("b", "excluded", None, 70, 0.3, 1)),
        *(("c", NEGATIVE, None, 58, 0.2, 1), ("c", CLEARED, None, 58, 0.3, 1)),
    )
    result = audit(table, unit="exam_id")
    assert result.record["left_out"] == {"excluded": 1}
    cohort = result.tables["cohort"].set_index("group")[[CLEARED, DETECTED]]
    assert cohort.T.to_dict("list") == {"overall": [1, 1], "in_situ": [0, 1]}


def test_forgetting_to_merge_is_said_on_the_first_page(audit):
    exams = screens()
    assert "To merge an exam's rows, add --unit" in said(
        audit(pd.concat([images(exams[50:]), exams[:50]]))
    )


@pytest.mark.parametrize("layout", ["sides", "pairs", "images", "images of pairs"])
def test_every_layout_of_breasts_gives_the_same_figures(audit, layout):
    breasts = screens().assign(exam_id=lambda t: t["patient_id"])
    table = breasts.assign(side=["L", "right"] * 200)
    if "pairs" in layout:
        table = paired(breasts, "score", "cancer").rename(columns=str.title)
    if layout == "images":
        table = images(table)
    elif layout == "images of pairs":
        table = pd.concat([table, table.assign(Score_Left=0.0, Cancer_Right=0)])
    result = audit(
        table, per="breast", threshold=0.5, unit="exam_id" if "images" in layout else None
    )
    assert estimates(result.metrics) == expected(breasts)
    assert (result.record["audited"], result.record["women"]) == (400, 200)


def test_without_ids_an_exams_breasts_are_still_resampled_together(audit):
    table = paired(screens()[["score", "cancer"]], "score", "cancer")
    first, second = (audit(rows, per="breast") for rows in (table, table[::-1]))
    assert first.record["women"] == 200 and "one row per woman" in first.page
    pd.testing.assert_frame_equal(first.metrics, second.metrics)


def test_a_truth_that_is_only_the_exams_is_refused(audit):
    exams = screens()
    sides = pd.concat([exams.assign(side="L"), exams.assign(side="R")])
    for table in (paired(exams, "score"), sides):
        with pytest.raises(MammokitError, match="needs cancer for each breast"):
            audit(table, per="breast")
    with pytest.raises(MammokitError, match="Add --per breast"):
        audit(paired(exams, "score"))


def test_an_exams_outcome_does_not_say_which_breast_was_recalled(audit):
    table = counted(
        "outcome pathology cancer_left cancer_right score_left score_right",
        (DETECTED, "invasive", 1, 0, 0.9, 0.1, 6),
        (INTERVAL, "invasive", 0, 1, 0.2, 0.3, 2),
        (NEGATIVE, None, 0, 0, 0.1, 0.2, 10),
    )
    result = audit(table, per="breast")
    assert "radiologists" not in result.tables
    assert result.tables["cohort"].loc[0, [DETECTED, INTERVAL]].tolist() == [6, 2]

    both = table["outcome"] == DETECTED
    result = audit(table.assign(recalled_left=both, recalled_right=both), per="breast")
    cohort = result.tables["cohort"].set_index("group")[[NEGATIVE, CLEARED, DETECTED, INTERVAL]]
    assert cohort.T.to_dict("list") == {"overall": [22, 6, 6, 2], "invasive": [0, 0, 6, 2]}


def test_a_breasts_own_findings_count_with_or_without_cancer(audit):
    table = screens().assign(exam_id=lambda t: t["patient_id"], side=["L", "R"] * 200)
    table["mass"] = table.index % 3 == 0
    metrics = audit(table, per="breast", threshold=0.5).metrics
    assert estimates(metrics, "mass") == expected(table[table["mass"]])


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hospital")
    api.simulate(folder / "exports", women=500, exports=True)
    api.import_dataset("tables", folder / "exports/mapping.yaml", out=folder / "cohort")
    labels = api.label(folder / "cohort")
    labels = labels[labels["outcome"] != "excluded"]
    return folder / "cohort", labels.merge(api.export(folder / "cohort", "exams"))


def test_a_cohort_supplies_the_truth_of_merged_images(audit, hospital):
    cohort, exams = hospital
    exams = exams.assign(score=screens(len(exams))["score"], cancer=exams["cancer"].astype(int))
    table = images(exams[["accession", "score"]][5:]).rename(columns={"accession": "Acc"})
    table.loc[len(table)] = "stranger", 0.5
    result = audit(table, cohort=cohort, unit="Acc", threshold=0.5, by="race")
    assert estimates(result.metrics) == expected(exams[5:])
    assert result.record["left_out"] == {"matches no single exam in the cohort": 1}
    sizes = result.metrics[result.metrics["factor"] == "device"].groupby("group")["n"].first()
    assert sizes.to_dict() == exams["device"][5:].value_counts().to_dict()
    assert "quarter" in set(result.metrics["factor"])
    assert not result.comparisons["factor"].isin(["quarter", "device"]).any()
    assert not any(each in result.page for each in (*exams["accession"][:50], str(cohort)))


@pytest.mark.parametrize("layout", ["sides", "pairs"])
def test_a_cohort_supplies_the_truth_of_each_breast(audit, hospital, layout):
    cohort, exams = hospital
    breasts = pd.DataFrame(
        {
            name: exams[[f"{name}_left", f"{name}_right"]].to_numpy(int).ravel()
            for name in ("cancer", "recalled")
        }
    )
    breasts["exam_id"] = exams["exam_id"].repeat(2).array
    breasts["score"] = screens(len(breasts))["score"]
    table = breasts[["exam_id", "score"]]
    table = (
        paired(table, "score") if layout == "pairs" else table.assign(side=["L", "R"] * len(exams))
    )
    result = audit(table, cohort=cohort, per="breast", threshold=0.5)
    assert estimates(result.metrics) == expected(breasts)
    theirs = estimates(result.tables["radiologists"], model="radiologists")
    assert theirs["flag_rate"] == pytest.approx(breasts["recalled"].mean())
