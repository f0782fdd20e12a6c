import json
import os
import subprocess

import numpy as np
import pandas as pd
import pytest
from conftest import program
from scipy.special import softmax
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from mammokit import api
from mammokit.cohort.cohort import open_cohort
from mammokit.core.errors import MammokitError

LETTERS = np.array(list("ABCD"))
COLUMNS = ["p_a", "p_b", "p_c", "p_d"]


def exams(rows=400, seed=0, noise=0.6):
    random = np.random.default_rng(seed)
    truth = random.choice(4, rows, p=[0.15, 0.35, 0.35, 0.15])
    seen = truth + random.normal(size=rows) * noise
    table = pd.DataFrame(softmax(-((seen[:, None] - np.arange(4)) ** 2), axis=1), columns=COLUMNS)
    ids = {
        "patient_id": [f"woman{n}" for n in range(rows)],
        "exam_id": [f"exam{n}" for n in range(rows)],
    }
    return table.assign(**ids, reader=LETTERS[truth], room=np.arange(rows) % 2)


@pytest.fixture
def audit(tmp_path):
    def run(table, **options):
        return api.audit(
            table, out=tmp_path / "audit", **({"truth": "reader", "resamples": 400} | options)
        )

    return run


def figures(result, group="overall"):
    return result.metrics[result.metrics["group"] == group].set_index("metric")


def test_estimates_are_those_of_scikit_learn(audit, tmp_path):
    table = exams()
    audit(table, by=["room"])
    metrics = pd.read_csv(tmp_path / "audit/metrics.csv")
    assert not metrics.duplicated(["model", "factor", "group", "metric", "horizon"]).any()
    assert (metrics["lower"] <= metrics["estimate"]).all() and (
        metrics["upper"] > metrics["lower"]
    ).all()
    for group, rows in {"overall": table, "1": table[table["room"] == 1]}.items():
        truth, p = LETTERS.searchsorted(rows["reader"]), rows[COLUMNS].to_numpy()
        predicted, dense = p.argmax(axis=1), p[:, 2] + p[:, 3]
        assert metrics[metrics["group"] == group].set_index("metric")[
            "estimate"
        ].to_dict() == pytest.approx(
            {
                "accuracy": np.mean(truth == predicted),
                "kappa_linear": cohen_kappa_score(truth, predicted, weights="linear"),
                "macro_auc": roc_auc_score(truth, p, multi_class="ovr"),
                "off_by_two": np.mean(abs(truth - predicted) > 1),
                "dense_accuracy": np.mean((truth > 1) == (dense > 0.5)),
                "dense_kappa": cohen_kappa_score(truth > 1, dense > 0.5),
                "dense_auc": roc_auc_score(truth > 1, dense),
            }
        )


def test_dense_or_not_follows_the_summed_probabilities(audit):
    rows = [(0.05, 0.4, 0.3, 0.25, "C"), (0.05, 0.8, 0.1, 0.05, "B")] * 10
    found = figures(audit(pd.DataFrame(rows, columns=[*COLUMNS, "reader"])))["estimate"]
    assert found[["accuracy", "dense_accuracy", "dense_kappa"]].tolist() == [0.5, 1, 1]


def test_a_cohort_never_silently_overrules_the_table(audit, cohort):
    table = api.export(cohort, "exams")[["patient_id", "exam_id", "density"]].assign(vendor="B")
    options = {"cohort": cohort, "predicted": "vendor", "truth": "density"}
    with pytest.raises(MammokitError, match="another woman's"):
        audit(table.assign(patient_id="x" + table["patient_id"]), **options)
    with pytest.raises(MammokitError, match="says otherwise"):
        audit(table.assign(density="A"), **options)
    unlabelled = open_cohort(cohort)
    unlabelled.exams[["density", "age"]] = None
    result = audit(table.assign(age=80), by="age", **(options | {"cohort": unlabelled}))
    assert figures(result, "75+")["n"].eq(160).all()


def test_groups_ignore_case_and_ages_are_banded_however_written(audit):
    table = exams().assign(
        **{"Patient age": ["45", "057Y", "90+", "0"] * 100, "maker": ["GE", "GE", "GE", "ge"] * 100}
    )
    sizes = audit(table, by=["Patient age", "maker"]).metrics.groupby("group")["n"].first()
    assert sizes.to_dict() == {"overall": 400, "GE": 400} | dict.fromkeys(
        ["<50", "50-74", "75+", "(blank)"], 100
    )


def test_repeat_exams_do_not_narrow_intervals_but_the_papers_resampling_does(audit):
    def width(table, **options):
        row = figures(audit(table, **options)).loc["kappa_linear"]
        return row["upper"] - row["lower"]

    once = exams()
    repeated = pd.concat([once.assign(exam_id=once["exam_id"] + copy) for copy in "abcd"])
    assert width(repeated) == pytest.approx(width(once))
    papers = width(repeated, interval="pivotal", resample_by="exam")
    assert papers == pytest.approx(width(once) / 2, rel=0.2)


def test_row_order_changes_nothing(audit):
    table = exams()
    pd.testing.assert_frame_equal(
        audit(table[::-1], by="room").metrics, audit(table, by="room").metrics
    )


def test_a_weight_counts_as_that_many_copies(audit):
    table = exams().assign(weight=lambda t: 1 + t["room"])
    copies = table.loc[table.index.repeat(table["weight"])].drop(columns=["exam_id"])
    assert audit(table, weight="weight").metrics["estimate"].tolist() == pytest.approx(
        audit(copies).metrics["estimate"].tolist()
    )


def test_a_planted_gap_is_found_and_an_absent_one_is_not(audit):
    result = audit(exams(600, noise=np.tile([0.3, 1.0], 300)), by=["room"])
    assert result.findings[1].startswith("By room: a gap in accuracy, which is")
    assert "lower for 1 than for 0" in result.findings[1]
    assert "By room: no gap larger than" in audit(exams(600), by=["room"]).findings[1]


def test_tiny_and_one_class_groups_get_reasons(audit):
    table = exams()
    table["room"] = table["room"].astype(str).mask(table["reader"] == "A", "fatty")
    table.loc[0, "room"], table.loc[1:20, "room"] = "alone", None
    result = audit(table, by=["room"])
    assert figures(result, "(blank)")["n"].eq(20).all()
    assert (
        figures(result, "fatty").loc["dense_auc", "note"] == "needs both dense and non-dense exams"
    )
    assert figures(result, "alone")["lower"].isna().all()
    incomplete = result.metrics[result.metrics[["estimate", "lower"]].isna().any(axis=1)]
    assert incomplete["note"].notna().all()


def test_rows_that_cannot_count_are_left_out_and_counted(audit, tmp_path):
    table = exams().assign(seen_in_training=lambda t: t.index < 10)
    table.loc[10:12, COLUMNS], table.loc[13, "reader"] = np.nan, None
    table = pd.concat([table, table.loc[[20]], table.loc[[21]].assign(reader="A", room=9)])
    assert figures(audit(table))["n"].eq(385).all()
    assert json.loads((tmp_path / "audit/audit.json").read_text())["left_out"] == {
        "copy of another row": 1,
        "exam repeated with different values": 2,
        "no radiologist's density": 1,
        "not scored by the model": 3,
        "woman seen in training": 10,
    }


def test_letters_or_a_score_alone_give_what_they_can(audit):
    table = exams()
    full = figures(audit(table))["estimate"]
    letters = table.assign(vendor=table[COLUMNS].to_numpy().argmax(axis=1) + 1).drop(
        columns=COLUMNS
    )
    found = figures(audit(letters, predicted="vendor"))["estimate"].dropna()
    assert set(full.index) - set(found.index) == {"macro_auc", "dense_auc"}
    assert found["kappa_linear"] == full["kappa_linear"]
    score = table.assign(density_score=table["p_c"] + table["p_d"], **dict.fromkeys(COLUMNS))
    assert figures(audit(score))["estimate"].dropna().to_dict() == {"dense_auc": full["dense_auc"]}


def test_percentages_with_decimal_commas_read_as_probabilities(audit, tmp_path):
    table = exams()
    table.assign(**(table[COLUMNS] * 100)).to_csv(
        tmp_path / "t.csv", sep=";", decimal=",", index=False
    )
    pd.testing.assert_frame_equal(audit(tmp_path / "t.csv").metrics, audit(table).metrics)


def test_a_cohort_supplies_truth_and_groups_by_accession_number(audit, cohort):
    known = api.export(cohort, "exams")
    table = pd.DataFrame({"acc": [*known["accession"], "stranger"], "density": "B"})
    result = audit(
        table,
        cohort=cohort,
        truth=None,
        exam="acc",
        predicted="density",
        by=["site:age"],
        date="date",
    )
    assert figures(result).loc["accuracy", "estimate"] == pytest.approx(
        (known["density"] == "B").mean()
    )
    young = (known["site"] == "north") & (known["age"] < 50)
    assert figures(result, "north:<50")["n"].eq(young.sum()).all()
    assert figures(result, "2020Q1")["n"].eq((known["date"] < "2020-04-01").sum()).all()
    assert result.record["left_out"] == {"matches no single exam in the cohort": 1}
    assert "phantoms" in result.page


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"by": ["nothing"]}, "no column nothing"),
        ({}, {"by": ["patient_id"]}, "identifiers"),
        ({}, {"by": ["p_a"]}, "400 groups"),
        ({}, {"truth": None}, "radiologists' density"),
        (
            {"density_score": 0.5, "density": "B"},
            {"truth": "density"},
            "apart from the model's own",
        ),
        ({}, {"probabilities": "p_a,p_b"}, "four columns"),
        ({"p_a": 0.9}, {}, "add up to 1"),
        ({"seen_in_training": True}, {}, r"seen in training \(400\)"),
        ({}, {"colour": "red"}, "colour: there is no such setting"),
    ],
)
def test_mistakes_are_named(audit, change, options, message):
    with pytest.raises(MammokitError, match=message):
        audit(exams().assign(**change), **options)


def test_the_page_warns_when_there_are_no_patient_ids(audit):
    assert "one row per woman" in audit(exams().drop(columns="patient_id")).page
    assert "one row per woman" not in audit(exams()).page


def test_a_browser_shows_group_names_as_text_and_no_identifiers(audit, tmp_path):
    name = "<img src=x onerror=alert(1)>"
    audit(exams().replace({"room": {0: name, 1: "=1+1"}}), by=["room"])
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += [f"--user-data-dir={tmp_path / 'browser'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    page = (tmp_path / "audit/report.html").as_uri()
    shown = subprocess.run(
        [program("chromium"), *flags, "--dump-dom", page],
        capture_output=True,
        text=True,
        check=True,
        timeout=120,
    ).stdout
    assert "&lt;img src=x" in shown and "<img" not in shown and "not a medical device" in shown
    written = "".join(path.read_text() for path in (tmp_path / "audit").iterdir())
    assert not any(private in written for private in ("woman1", "exam1", str(tmp_path), ",=1+1"))


def test_a_config_file_may_name_the_cohort_beside_it(cohort, tmp_path):
    (tmp_path / "site").symlink_to(cohort)
    (tmp_path / "audit.yaml").write_text("cohort: site\npredicted: vendor\nresamples: 20\n")
    table = api.export(cohort, "exams").rename(columns={"density": "vendor"})
    result = api.audit(table, config=tmp_path / "audit.yaml", out=tmp_path / "report")
    assert figures(result).loc["accuracy", "estimate"] == 1
