"""Bad input to the detection audit: a right answer or a stated reason."""

import time

import numpy as np
import pandas as pd
import pytest
from test_audit_detection import audit, estimates, expected, said, screens  # noqa: F401

from mammokit.core.errors import MammokitError

# ruff: noqa: F811

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::FutureWarning")


@pytest.fixture
def everything(tmp_path):
    """Options that reach every section of the page."""
    (tmp_path / "claims.yaml").write_text("auc: 0.9\nsensitivity: 0.8\nspecificity: 0.9\n")
    return {"by": "room", "adjust_for": "site", "claimed": tmp_path / "claims.yaml"}


def full(rows=200):
    return screens(rows).assign(
        recalled=lambda t: t.index % 3 == 0, site=lambda t: t.index % 2, other=lambda t: t["score"]
    )


@pytest.mark.parametrize("interval", ["score", "percentile"])
def test_groups_of_one_class_one_case_one_row_or_no_name(audit, everything, interval):
    table = full()
    cases, controls = (table.index[table["cancer"] == each] for each in (1, 0))
    table.loc[cases[:8], "room"], table.loc[controls[:8], "room"] = "ill", "well"
    table.loc[[cases[10], *controls[10:20]], "room"] = "one case"
    table.loc[cases[12], "room"] = "alone"
    table.loc[[*cases[20:25], *controls[30:40]], "room"] = [None, "", " "] * 5
    result = audit(table, threshold=0.5, interval=interval, **everything)
    figures = result.metrics.set_index(["group", "metric"])
    assert figures.loc[("ill", "auc"), "note"] == "needs exams with and without cancer"
    assert figures.loc[("well", "sensitivity"), "note"] == "no cancers"
    assert figures.loc[("one case", "auc"), "note"] == "no interval: it rests on too few women"
    assert figures["lower"]["alone"].isna().all()
    assert figures.loc[("(blank)", "auc"), ["n", "n_positive"]].tolist() == [15, 5]
    assert estimates(result.metrics) == expected(table)


@pytest.mark.parametrize("point", [{"threshold": 0.5}, {"target": "radiologists"}])
@pytest.mark.parametrize(("cancer", "rows"), [(0, 60), (1, 60), (1, 1)])
def test_a_table_of_one_class_still_gets_its_report(audit, everything, cancer, rows, point):
    table = full(rows).assign(cancer=cancer)
    result = audit(table, score=["score", "other"], **everything, **point)
    assert "No AUC for score: it needs exams with and without cancer" in said(result)
    if "target" in point:
        assert "No threshold can be chosen" in said(result)
    else:
        assert "unknown (no " in said(result)
        assert estimates(result.metrics)["flag_rate"] == (table["score"] >= 0.5).mean()


@pytest.mark.parametrize("point", [{"threshold": 0.5}, {"target": "recall-rate=0.1"}])
def test_tied_scores_give_one_half(audit, everything, point):
    result = audit(full().assign(score=0.0), score=["score", "other"], **everything, **point)
    assert estimates(result.metrics, model="score")["auc"] == 0.5
    assert "gave every exam the same score" in said(result)


@pytest.mark.parametrize(("scale", "shift"), [(100, 0), (8, -16), (2**-20, 0)])
def test_any_scale_of_scores_will_do(audit, scale, shift):
    table = full()
    scaled = table.assign(score=table["score"] * scale + shift)
    assert estimates(audit(scaled, threshold=0.5 * scale + shift).metrics) == expected(table)
    assert "Check the threshold" in said(audit(scaled, threshold=0.5))


def test_a_model_worse_than_chance_is_not_flipped(audit):
    table = full().assign(score=lambda t: 1 - t["score"])
    result = audit(table, threshold=0.5)
    assert estimates(result.metrics) == expected(table) and "worse than chance" in said(result)


def test_a_perfect_model_keeps_its_intervals_and_has_nothing_to_review(audit):
    result = audit(full().assign(score=lambda t: t["cancer"]), threshold=1)
    assert result.metrics["lower"].notna().all() and result.tables["review"].empty


def test_missing_and_repeated_rows_are_counted_and_shown(audit):
    table = full().astype({"score": object, "cancer": object})
    table.loc[:2, "score"], table.loc[3, "cancer"] = ["", "N/A", None], None
    table.loc[4, "patient_id"] = None
    result = audit(pd.concat([table, table[5:6].assign(score=1), table[6:7]]), threshold=0.5)
    assert estimates(result.metrics) == expected(full()[6:])
    assert result.record["left_out"] == {
        "cancer status unknown": 1,
        "copy of another row": 1,
        "exam repeated with different values": 2,
        "no patient id": 1,
        "not scored by the model": 3,
    }
    assert all(reason in result.page for reason in result.record["left_out"])


def test_thousands_of_groups_are_refused_quickly(audit):
    table, start = screens(20_000).assign(postcode=lambda t: t.index // 4), time.process_time()
    with pytest.raises(MammokitError, match="5,000 groups"):
        audit(table, by="postcode", resamples=2000)
    assert time.process_time() - start < 3


def test_names_stay_text(audit, everything, tmp_path):
    names = ["<img src=x>", "=1+1", "overall", "rest", "items"]
    table = full().assign(room=names * 40, pathology=names[::-1] * 40)
    table = table.assign(**dict.fromkeys(names, table["score"]))
    result = audit(table, score=names, threshold=0.5, resamples=20, **everything)
    own = result.metrics[result.metrics["factor"] == "room"]
    assert estimates(own, "overall", "rest") == expected(table[table["room"] == "overall"])
    assert "<img" not in result.page and "&lt;img src=x&gt;" in result.page
    for path in (tmp_path / "audit").glob("*.csv"):
        assert ",=" not in path.read_text().replace("\n", ",")


def test_columns_named_like_ours_are_groups_like_any_other(audit):
    names = ["group", "factor", "model", "n", "all", "rows", "index", "quarter", "side"]
    names += ["cancer_type", "finding_type", "subtype", "pathology", "mass"]
    table = full().assign(**dict.fromkeys(names, full()["room"]))
    result, east = audit(table, threshold=0.5, by=[*names, "cancer"]), table["room"] == "east"
    for name in names:
        own = {
            key: rows[rows["factor"] == name]
            for key, rows in result.tables.items()
            if "factor" in rows
        }
        assert estimates(own["metrics"], "east") == expected(table[east])
        assert own["cohort"]["all"].tolist() == [100, 100]
        assert own["missed"].query("cancer_type == 'all'")["cancers"].sum() == table["cancer"].sum()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"overall": 1}, {"by": "overall"}, "whole table's name"),
        ({"quarter": 1, "day": "2020-01-01"}, {"by": "quarter", "date": "day"}, "named quarter"),
        ({"radiologists": 1}, {"score": "radiologists"}, "Rename the column"),
        ({}, {"by": "cancer_type"}, "needs a labelled --cohort"),
        ({}, {"by": "room", "adjust_for": "exam_id"}, "--adjust-for exam_id would put identifiers"),
        ({}, {"adjust_for": "room"}, "Name them with --by"),
        ({}, {"interval_cancers": "exclude"}, "needs --outcome or --recalled"),
        ({}, {"target": "radiologists"}, "name their recalls"),
        ({}, {"target": "sensitivity=90"}, "as in sensitivity=0.9"),
        ({}, {"target": "sensitivity=0.9."}, "as in sensitivity=0.9"),
        ({}, {"threshold": [0.1, 0.2]}, "one --threshold"),
        ({"cancer": 0}, {"prevalence": 0.01}, "with and without cancer"),
        ({"cancer": 2}, {}, "row 1: cancer is '2'"),
        ({"cancer": None}, {}, "which exams had cancer"),
        ({"outcome": "screen_negative"}, {}, "contradicts"),
        ({"score": "high"}, {}, "Write a number"),
        ({"score": "inf"}, {}, "finite"),
        ({"score": np.nan}, {}, r"not scored by the model \(400\)"),
    ],
)
def test_mistakes_are_named(audit, change, options, message):
    with pytest.raises(MammokitError, match=message):
        audit(screens().assign(**change), **options)


def test_an_auc_whose_interval_covers_a_half_is_not_called_worse_than_chance(audit):
    table = pd.DataFrame({"patient_id": range(60), "cancer": [1, 0] * 30, "score": range(60)})
    assert "no better than chance" in said(audit(table))
