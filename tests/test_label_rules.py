"""Labels of example histories, with answers worked out from docs/labels.md."""

import runpy

import pandas as pd
import pytest
from clinical_records import (
    biopsy,
    import_women,
    label,
    on,
    registry,
    screen,
    ultrasound,
    woman,
    workup,
)
from conftest import ROOT

from mammokit import api
from mammokit.core.errors import MammokitError

NEGATIVE, CLEARED, BENIGN = "screen_negative", "diagnostic_negative", "biopsy_benign"
DETECTED, INTERVAL, OUT = "screen_detected_cancer", "interval_cancer", "excluded"
NO_FOLLOW_UP, UNRESOLVED = "no follow-up", "no conclusive work-up"


def negative(*records, **facts):
    return woman(screen(0), *records, **facts)


def recall(*records, **facts):
    return woman(screen(0, "L0"), *records, **facts)


def positive_workup(day, side="L", pathology="invasive", make=workup, **more):
    return make(day, f"{side}4", biopsy(day, side, pathology), **more)


# Her records, then the outcome of her first exam under the default rules and under the paper's.
# An exclusion is given by words from its reason.
# fmt: off
OUTCOMES = {
    "diagnostic": (woman(workup(0, "B1"), screen(400)), "not a screening", OUT),
    "ultrasound": (woman(screen(0, modality="ultrasound"), screen(400)), "not a screening", OUT),
    "no purpose": (woman(screen(0, purpose=None), screen(400)), "purpose", OUT),
    "no date": (woman(screen(None), screen(400)), "no exam date", OUT),
    "man": (negative(screen(400), sex="male"), "male", OUT),
    "worse twin": (negative(screen(0, "B2"), screen(400)), "same day", NEGATIVE),
    "wider twin": (woman(screen(0, side="L"), screen(0), screen(400)), "same day", NEGATIVE),
    "later twin": (negative(screen(0), screen(400)), NEGATIVE, NEGATIVE),
    "other side's twin": (
        woman(screen(0, side="L"), screen(0, "R0", side="R"), screen(400)), NEGATIVE, NEGATIVE),
    "unread": (woman(screen(0, ""), screen(400)), "no BI-RADS", OUT),
    "X": (woman(screen(0, "BX"), screen(400)), "no BI-RADS", OUT),
    "3": (woman(screen(0, "L3"), screen(400)), NEGATIVE, OUT),
    "4": (woman(screen(0, "L4"), biopsy(9, "L")), DETECTED, OUT),
    "5": (woman(screen(0, "L5"), biopsy(9, "L")), DETECTED, OUT),
    "6": (woman(screen(0, "L6"), biopsy(9, "L")), "BI-RADS 6", OUT),
    "cancer on day -90": (negative(biopsy(-90, "L"), screen(400)), "shortly before", NEGATIVE),
    "cancer on day -91": (negative(biopsy(-91, "L"), screen(400)), NEGATIVE, NEGATIVE),
    "surgery to come": (
        negative(biopsy(-200, "L"), biopsy(9, "L"), screen(400)), "shortly before", NEGATIVE),
    "cancer with no date": (
        negative(workup(None, "L5", biopsy(None, "L")), screen(400)), "no date", NEGATIVE),
    "6 with no date": (negative(workup(None, "L6"), screen(400)), "no date", NEGATIVE),
    "undated copy": (recall(workup(None, "L5", biopsy(None, "L")), biopsy(9, "L")), DETECTED, OUT),
    "detected on day 0": (recall(positive_workup(0)), DETECTED, DETECTED),
    "detected on day 180": (recall(positive_workup(180)), DETECTED, DETECTED),
    "detected on day 181": (recall(positive_workup(181)), DETECTED, OUT),
    "detected on day 365": (recall(positive_workup(365)), DETECTED, OUT),
    "detected on day 366": (recall(positive_workup(366)), UNRESOLVED, OUT),
    "own rows, late": (
        woman(screen(0, "L0", biopsy(500, "L")), workup(9, "L3")), CLEARED, DETECTED),
    "second work-up": (recall(workup(9, "L3"), positive_workup(170)), DETECTED, CLEARED),
    "ultrasound only": (recall(positive_workup(9, make=ultrasound)), DETECTED, DETECTED),
    "on the ultrasound": (
        recall(workup(9, "L4"), positive_workup(9, make=ultrasound)), DETECTED, OUT),
    "worse on the ultrasound": (
        recall(positive_workup(9, "L", "benign"), positive_workup(20, make=ultrasound)),
        DETECTED, DETECTED),
    "worst of one day": (recall(workup(9, "L2"), positive_workup(9)), DETECTED, DETECTED),
    "other breast": (recall(positive_workup(9, "R")), INTERVAL, DETECTED),
    "no side": (recall(workup(9, "L4", biopsy(9, None))), DETECTED, DETECTED),
    "borrowed side": (recall(biopsy(9, None), biopsy(40, "R")), INTERVAL, OUT),
    "interval on day 0": (negative(positive_workup(0)), INTERVAL, INTERVAL),
    "interval on day 365": (negative(positive_workup(365)), INTERVAL, INTERVAL),
    "interval on day 366": (negative(positive_workup(366)), NEGATIVE, NEGATIVE),
    "biopsy after the window": (
        negative(workup(360, "L4", biopsy(366, "L"))), NO_FOLLOW_UP, INTERVAL),
    "negative's own rows": (
        woman(screen(0, "B1", biopsy(99, "L")), screen(400)), INTERVAL, NEGATIVE),
    "before the next screen": (negative(positive_workup(299), screen(300)), INTERVAL, INTERVAL),
    "at the next screen": (negative(screen(300, "L0"), positive_workup(300)), NEGATIVE, INTERVAL),
    "not imaged": (
        woman(screen(0, side="L"), positive_workup(99, "R"), screen(400)), "not image", NEGATIVE),
    "6 with no diagnosis": (negative(workup(99, "L6"), screen(400)), "no record", NEGATIVE),
    "lymphoma": (recall(positive_workup(9, "L", "other")), "other than breast", OUT),
    "lymphoma and benign": (
        recall(workup(9, "L4", biopsy(9, "L", "other"), biopsy(9, "L", "benign"))),
        "other than breast", BENIGN),
    "benign": (recall(positive_workup(9, "L", "benign")), BENIGN, BENIGN),
    "borderline": (recall(positive_workup(9, "L", "borderline")), BENIGN, BENIGN),
    "high risk": (recall(positive_workup(9, "L", "high_risk")), BENIGN, BENIGN),
    "upgraded": (recall(positive_workup(9, "L", "high_risk"), biopsy(60, "L")), DETECTED, BENIGN),
    "benign elsewhere": (recall(workup(9, "L2 R4", biopsy(9, "R", "benign"))), CLEARED, BENIGN),
    "benign, no recall": (
        negative(positive_workup(9, "L", "benign"), screen(400)), NEGATIVE, NEGATIVE),
    "cleared on day 180": (recall(workup(180, "L3")), CLEARED, CLEARED),
    "cleared on day 181": (recall(workup(181, "L2")), CLEARED, OUT),
    "cleared on day 365": (recall(workup(365, "L1")), CLEARED, OUT),
    "cleared on day 366": (recall(workup(366, "L1")), UNRESOLVED, OUT),
    "cleared by MRI": (recall(workup(9, "L2", modality="mri")), CLEARED, OUT),
    "cleared at last": (recall(workup(9, "L4"), ultrasound(20, "L2")), CLEARED, OUT),
    "cleared, then 0": (recall(workup(9, "L2"), workup(20, "L0")), CLEARED, CLEARED),
    "cleared in silence": (recall(workup(9, "R2")), CLEARED, CLEARED),
    "left without a category": (recall(workup(9, "LX R2")), UNRESOLVED, CLEARED),
    "wrong breast seen": (recall(workup(9, "B2", side="R")), UNRESOLVED, CLEARED),
    "one left at 0": (woman(screen(0, "B0"), workup(9, "L2 R0")), UNRESOLVED, CLEARED),
    "suspicious at last": (recall(workup(9, "L2"), workup(20, "L4")), "suspicious", CLEARED),
    "suspicious that day": (recall(workup(9, "L2"), workup(9, "L4")), "suspicious", OUT),
    "recall, then a screen": (recall(screen(300), workup(310, "L1")), UNRESOLVED, OUT),
    "never back": (negative(), NO_FOLLOW_UP, OUT),
    "screen on day 365": (negative(screen(365)), NEGATIVE, OUT),
    "screen on day 1462": (negative(screen(1462)), NEGATIVE, OUT),
    "exam on day 365": (negative(workup(365, "B1")), NO_FOLLOW_UP, OUT),
    "exam on day 366": (negative(workup(366, "B1")), NEGATIVE, NEGATIVE),
    "exam on day 1461": (negative(ultrasound(1461, "B1")), NEGATIVE, NEGATIVE),
    "exam on day 1462": (negative(workup(1462, "B1")), NO_FOLLOW_UP, OUT),
    "MRI on day 400": (negative(workup(400, "B1", modality="mri")), NEGATIVE, OUT),
}

REGISTRY, LAST_EXAM = {"registry_complete": 2000}, {"follow_up": "last-exam"}
# Her records, the settings, and columns of her first exam's label. `days` is `time_years` in days.
COLUMNS = {
    "window fits": (negative(screen(300)), {"data_end": 365}, {"outcome": NEGATIVE}),
    "negative past the end": (negative(screen(300)), {"data_end": 364}, {"outcome": OUT}),
    "cancer past the end": (
        recall(biopsy(9, "L")), {"data_end": 364}, {"outcome": OUT, "cancer": None, "days": 9}),
    "past the registry": (recall(biopsy(9, "L")), {"registry_complete": 364}, {"outcome": OUT}),
    "paper has no end": (
        recall(positive_workup(9)), {"data_end": 364, "rules": "brown-mulry"}, {"cancer": 1}),
    "registry confirms": (negative(), REGISTRY, {"outcome": NEGATIVE, "event": 0, "days": 2000}),
    "registry clears": (recall(), REGISTRY, {"outcome": CLEARED}),
    "died on day 364": (negative(death=364), REGISTRY, {"outcome": OUT, "days": 364}),
    "died on day 365": (negative(death=365), REGISTRY, {"outcome": NEGATIVE}),
    "moved on day 364": (
        recall(moved_away=364, death=999), REGISTRY, {"outcome": OUT, "days": 364}),
    "registered": (
        negative(registry(99, "R", "malignant")), REGISTRY,
        {"outcome": INTERVAL, "pathology": "malignant", "days_right": 99, "days_left": 2000}),
    "registry 31 days early": (
        recall(registry(-1, "L"), biopsy(30, "L")), REGISTRY, {"outcome": DETECTED, "days": 30}),
    "registry 32 days early": (recall(registry(8, "L"), biopsy(40, "L")), REGISTRY, {"days": 8}),
    "two years": (
        negative(biopsy(730, "L")), {"round_months": 24}, {"outcome": INTERVAL, "days": 730}),
    "past two years": (
        negative(biopsy(731, "L")), {"round_months": 24}, {"window_end": 730, "days": 730.5}),
    "window_days": (negative(positive_workup(181)), {"window_days": 180}, {"outcome": NEGATIVE}),
    "workup_days": (recall(workup(31, "L1")), {"workup_days": 30}, {"outcome": OUT}),
    "confirm_days": (negative(workup(731, "B1")), {"confirm_days": 730}, {"outcome": OUT}),
    "3 recalls": (
        woman(screen(0, "L3"), biopsy(200, "L")), {"birads_3": "recall"},
        {"outcome": DETECTED, "recalled": 1}),
    "3 excludes": (woman(screen(0, "L3"), screen(400)), {"birads_3": "exclude"}, {"outcome": OUT}),
    "same_cancer_days": (
        negative(biopsy(-200, "L"), biopsy(9, "L")), {"same_cancer_days": 208},
        {"outcome": INTERVAL, "time_reason": "earlier breast cancer"}),
    "known_cancer_days": (
        negative(biopsy(-9, "L"), screen(400)), {"known_cancer_days": 8}, {"outcome": NEGATIVE}),
    "cut short": (negative(screen(300)), {}, {"window_end": 299, "reason": None, "cancer": 0}),
    "breasts": (
        woman(screen(0, "L0 R3"), biopsy(9, "L")), {},
        {"recalled_left": 1, "recalled_right": 0, "cancer_left": 1, "cancer_right": 0,
         "event_left": 1, "event_right": 0, "days_right": 365.25, "assessment": "0"}),
    "one breast": (
        woman(screen(0, "B0", side="R"), biopsy(9, "R")), {},
        {"recalled_left": None, "cancer_left": None, "event_left": None, "cancer_right": 1}),
    "neither breast": (
        recall(biopsy(9, None)), {}, {"cancer": 1, "cancer_left": None, "event_right": None}),
    "both breasts": (
        recall(biopsy(9, None), biopsy(40, "B")), {},
        {"cancer_left": 1, "cancer_right": 1, "days_left": 9, "days_right": 9}),
    "one cancer, two screens": (
        woman(screen(0, side="L"), screen(0, "R0", side="R"), biopsy(9, None)), {},
        {"outcome": OUT}),
    "each breast in turn": (
        negative(biopsy(500, "L"), biopsy(900, "R")), REGISTRY,
        {"days": 500, "days_left": 500, "days_right": 900}),
    "DCIS upgraded": (
        recall(biopsy(350, "L", "in_situ", "DCIS"), biopsy(400, "L", "invasive", "lobular")), {},
        {"pathology": "invasive", "subtype": "lobular", "days": 350}),
    "two subtypes": (
        recall(biopsy(9, "L", subtype="lobular"), biopsy(9, "L", subtype="ductal")), {},
        {"subtype": "ductal; lobular"}),
    "worst benign": (
        recall(biopsy(9, "L", "benign", "cyst"), biopsy(20, "L", "high_risk", "ADH")), {},
        {"pathology": "high_risk", "subtype": "ADH", "cancer": 0}),
    "dated by the procedure": (woman(screen(0, "L0", biopsy(40, "L"))), {}, {"days": 40}),
    "dated by the last exam": (
        woman(screen(0, "L0", biopsy(None, "L")), workup(20, "L5", biopsy(None, "L"))), {},
        {"days": 20}),
    "within a round": (negative(screen(400), biopsy(765, "L")), {}, {"event": 1, "days": 765}),
    "past a round": (
        negative(screen(400), positive_workup(766)), {},
        {"event": 0, "days": 765.25, "follow_up_end": 765}),
    "to the data's end": (negative(screen(300), biopsy(366, "L")), {"data_end": 365}, {"event": 0}),
    "registry's last day": (negative(registry(2000, "L")), REGISTRY, {"event": 1}),
    "past its last day": (negative(biopsy(2001, "L")), REGISTRY, {"event": 0, "days": 2000}),
    "after moving": (negative(biopsy(900, "L"), moved_away=500), REGISTRY, {"days": 500}),
    "last exam, healthy": (negative(workup(99, "B1")), LAST_EXAM, {"event": 0, "days": 99}),
    "last exam, cancer": (negative(biopsy(3000, "L")), LAST_EXAM, {"event": 1, "days": 3000}),
    "survivor": (negative(screen(400), earlier_cancer=True), {}, {"cancer": 0, "event": None}),
    "6 before": (negative(workup(-999, "L6")), {}, {"time_reason": "earlier breast cancer"}),
    "6 after": (negative(screen(400), workup(500, "L6")), {}, {"cancer": 0, "event": None}),
    "cancer, no date": (negative(workup(None, "L5", biopsy(None, "L"))), {}, {"event": None}),
    "after she left": (negative(moved_away=-1), {}, {"time_reason": "after the end of follow-up"}),
}
# fmt: on


@pytest.fixture(scope="module")
def first_exam(tmp_path_factory):
    """The label of a case's first exam. Each set of settings labels every case at once."""
    women = {name: case[0] for name, case in (OUTCOMES | COLUMNS).items()}
    assert len(women) == len(OUTCOMES) + len(COLUMNS)
    cohort, made = import_women(tmp_path_factory.mktemp("cases"), women), {}

    def find(name, **settings):
        if str(settings) not in made:
            made[str(settings)] = label(cohort, **settings)
        return made[str(settings)][f"{name}-0"]

    return find


@pytest.mark.parametrize("name", OUTCOMES)
def test_outcomes(first_exam, name):
    _, default, papers = OUTCOMES[name]
    ours = first_exam(name)
    assert default == ours["outcome"] or default in (ours["reason"] or "")
    assert first_exam(name, rules="brown-mulry")["outcome"] == papers


@pytest.mark.parametrize("name", COLUMNS)
def test_columns_and_settings(first_exam, name):
    _, settings, expected = COLUMNS[name]
    found = first_exam(name, **settings)
    assert {column: found[column] for column in expected} == expected


EMBED = """\
empi_anon,acc_anon,study_date_anon,desc,numfind,side,asses,massshape,massmargin,calcfind,path_severity,path1,bside,procdate_anon
1,10,2015-01-01,MG Screening Bilateral,1,L,A,X,S,,0,IDC,L,2015-02-01
1,10,2015-01-01,MG Screening Bilateral,2,L,A,F,,,,,,
1,10,2015-01-01,MG Screening Bilateral,3,R,B,,,V,,,,
2,20,2015-01-01,MG Screening Bilateral,1,,B,,,"V,S",,,,
2,20,2015-01-01,MG Screening Bilateral,2,L,N,O,,,,,,
3,30,2015-01-01,MG Screening Bilateral,1,L,A,A,,,,,,
3,30,2015-01-01,MG Screening Bilateral,2,L,,,,,1,DC,L,2015-02-01
3,31,2015-01-20,MG Diagnostic Left,1,L,B,,,,,,,
"""


def test_embeds_findings_and_pathology(tmp_path):
    (tmp_path / "EMBED_OpenData_clinical.csv").write_text(EMBED)
    cohort = api.import_dataset("embed", tmp_path, out=tmp_path / "cohort")
    labels = label(cohort)
    types = ("mass", "asymmetry", "distortion", "calcification")
    assert {exam: [labels[exam][each] for each in types] for exam in labels} == {
        "10": [1, 1, 0, 0],
        "20": [0, 0, 0, 1],
        "30": [0, 0, 1, 0],
        "31": [None] * 4,
    }
    names = ("subtype", "mass_shape", "mass_margin", "asymmetry_type", "calcification_morphology")
    assert [labels["10"][n] for n in names] == ["ductal", "irregular", "spiculated", "focal", None]
    assert [labels["20"][n] for n in names] == [None] * 4 + ["skin; vascular"]
    # Its pathology is on a row with no assessment.
    assert (labels["30"]["outcome"], labels["30"]["pathology"]) == (DETECTED, "in_situ")
    assert label(cohort, rules="brown-mulry")["30"]["outcome"] == CLEARED


@pytest.mark.parametrize(
    "her",
    [
        woman(workup(0, "L4"), biopsy(9, "L")),
        woman(screen(None, "L0", biopsy(None, None))),
        woman(screen(0, ""), registry(-9, None)),
        negative(biopsy(9, "L", None)),
    ],
    ids=["no screens", "no dates", "no findings", "no results"],
)
def test_cohorts_with_next_to_nothing(tmp_path, mammokit, her):
    folder = import_women(tmp_path, {"a": her}).folder
    for rules in ("default", "brown-mulry"):
        status, said = mammokit("label", folder, "--rules", rules)
        assert status == 0 and "Excluded: 1" in said
    assert "Outcome: excluded" in api.explain_label(folder, "a-0")


def test_a_cohort_that_could_show_no_cancer_is_refused(tmp_path):
    with pytest.raises(MammokitError, match="neither pathology nor registry"):
        api.label(import_women(tmp_path, {"a": negative(screen(365))}))


@pytest.mark.parametrize(("gap", "months"), [(730, 24), (1100, 36), (182, 6)])
def test_another_round_must_be_stated(tmp_path, mammokit, gap, months):
    women = {number: negative(screen(gap), biopsy(9, "L", "benign")) for number in range(9)}
    folder = import_women(tmp_path, women).folder
    status, said = mammokit("label", folder)
    assert status != 0 and f"--round-months {months}." in said
    assert not (folder / "labels.parquet").exists()
    assert mammokit("label", folder, "--round-months", months)[0] == 0


def three_women(side="L"):
    return {
        "a": recall(workup(14, "L5", biopsy(20, side, subtype="ductal")), screen(900), death=999),
        "b": negative(screen(365)),
        "c": recall(),
    }


@pytest.fixture
def folder(tmp_path):
    return import_women(tmp_path, three_women()).folder


@pytest.fixture(scope="module")
def shared_folder(tmp_path_factory):
    return import_women(tmp_path_factory.mktemp("three"), three_women()).folder


def test_labels_survive_a_reimport_until_the_records_change(tmp_path, folder):
    labels = api.label(folder)
    import_women(tmp_path, three_women(), shuffle=1)
    pd.testing.assert_frame_equal(api.export(folder, "labels"), labels)
    import_women(tmp_path, three_women("R"))
    with pytest.raises(MammokitError, match="stale"):
        api.export(folder, "labels")
    assert api.label(folder)["outcome"][0] == INTERVAL


def test_the_flow(mammokit, folder):
    status, said = mammokit("label", folder, "--data-end", on(1000))
    assert status == 0
    assert [" ".join(line.split()) for line in said.splitlines() if line] == [
        "6 exams of 3 women.",
        "Rules: default, with a window of 365 days. "
        "Follow-up ends 12 months after her last screen, or on 2014-09-27.",
        "Excluded: 4",
        "1 its window runs past the end of the data",
        "1 negative screen with no follow-up",
        "1 not a screening mammogram",
        "1 recalled, with no conclusive work-up",
        "Outcomes: 2",
        *(f"1 {NEGATIVE}", f"0 {CLEARED}", f"0 {BENIGN}", f"1 {DETECTED}", f"0 {INTERVAL}"),
        "No time to cancer: 2",
        *("1 earlier breast cancer", "1 not a screening mammogram"),
        "Time to cancer: 4",
        *("3 censored", "1 cancer"),
    ]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "lose their negatives"),
        (["--rules", "brown-mulry", "--data-end", "2020-01-01"], "lose their negatives"),
        (["--set", "follow_up=last-exam"], "overstates risk"),
        (["--rules", "other"], "'default' or 'brown-mulry'"),
        (["--set", "window=9"], "Did you mean window_days?"),
        (["--set", "registry_complete=2020-01-01"], "needs a registry"),
        (["--data-end", "9999-12-31"], "data_end"),
        (["--explain", "z"], "has the id 'z'"),
    ],
)
def test_warnings_and_refusals(mammokit, shared_folder, options, words):
    assert words in mammokit("label", shared_folder, *options)[1]


EXPLAINED = """\
Exam a-0 of woman a
Outcome: screen_detected_cancer, invasive, ductal
Rule: cancer in a recalled breast, within the window
Its window ends on 2012-12-31
Time to cancer: cancer at 0.05 years
  left breast: cancer at 0.05 years
  right breast: censored at 2.74 years
Follow-up ends on 2014-09-26
"""
RECORDS = """\
* 2012-01-01      0  exam a-0 (screening, mammography, both sides): left BI-RADS 0
* 2012-01-15     14  exam a-1 (diagnostic, mammography, both sides): left BI-RADS 5
* 2012-01-21     20  procedure: left, invasive, ductal, recorded on exam a-1
  2014-06-19    900  exam a-2 (screening, mammography, both sides): BI-RADS 1
  2014-09-26    999  died
"""


def test_explaining_shows_the_stored_label_and_changes_nothing(mammokit, folder):
    status, said = mammokit("label", folder, "--explain", "a-0")
    assert status == 0 and said.startswith(EXPLAINED) and said.endswith(RECORDS)
    assert not (folder / "labels.parquet").exists()
    api.label(folder, settings={"window_days": 19})
    assert "Rule: suspicious" in api.explain_label(folder, "a-0")
    assert DETECTED in api.explain_label(folder, "a-0", rules="brown-mulry")
    assert api.export(folder, "labels")["outcome"][0] == OUT


@pytest.mark.beyond_base
def test_one_rule_recovers_the_true_risk_and_last_exam_overstates_it():
    evidence = runpy.run_path(str(ROOT / "evidence" / "follow_up.py"))
    risk = evidence["risks"](evidence["PROGRAMMES"]["on time"], women=8000, hazard=0.05).loc[5]
    assert risk["one-rule, registry"] == pytest.approx(risk["true"], rel=0.07)
    assert risk["one-rule, no registry"] == pytest.approx(risk["true"], rel=0.07)
    assert risk["last-exam"] > 1.25 * risk["true"]
