"""The labels of random histories, dense in boundary days and same-day ties."""

import copy
import os
import random
from collections import Counter

import label_reference as reference
import pandas as pd
import pytest
from clinical_records import Exam, Result, Woman, import_women, label
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from mammokit import api

# Raise it to hunt for rare disagreements.
WOMEN = int(os.environ.get("MAMMOKIT_WOMEN", 500))
RULE_SETS = ("default", "brown-mulry")
GAPS = [0, 0, 0, 1, 10, 20, 30, 31, 32, 90, 91, 180, 181, 364, 365, 365, 366, 730, 731, 1461, 1462]
CATEGORIES = {"screening": "111111220000345X6", "diagnostic": "00112233444556X"}
CHOICES = st.fixed_dictionaries(
    {
        "round_months": st.sampled_from([12, 24]),
        "birads_3": st.sampled_from(["negative", "recall", "exclude"]),
        "follow_up": st.sampled_from(["one-rule", "last-exam"]),
        "data_end": st.sampled_from([None, 365, 730, 1461]),
        "registry_complete": st.sampled_from([None, None, 366, 1826]),
        "window_days": st.sampled_from([None, 180]),
        "workup_days": st.sampled_from([None, 30]),
        "confirm_days": st.sampled_from([None, 730]),
        "same_cancer_days": st.sampled_from([365, 31]),
        "known_cancer_days": st.sampled_from([90, 0]),
    }
)


def random_woman(chance):
    days, pick = [0], chance.choice

    def day():
        days.append(pick(days) + pick(GAPS) * pick([1, 1, 1, 1, -1]))
        return days[-1]

    def sometimes(share, make):
        return make() if chance.random() < share else None

    def result(when, kinds=(*reference.PATHOLOGIES, "benign", "benign"), **more):
        return Result(when, pick(["L", "L", "R", "R", "B", None]), pick(kinds), **more)

    def exam(when, purpose):
        categories = CATEGORIES.get(purpose, "12346")
        findings = [(pick("LRB"), pick(categories)) for _ in range(pick([0, *[1, 1, 2] * 4]))]
        modality = pick(["mammography"] * (14 if purpose == "screening" else 2) + ["ultrasound"])
        carried = pick([0] * (10 if purpose == "screening" else 3) + [1, 1, 2])
        results = [result(sometimes(0.8, day)) for _ in range(carried)]
        return Exam(when, findings, purpose, modality, pick("BBBBLR"), results)

    purposes = ["screening"] * 6 + ["diagnostic"] * 7 + ["other", None]
    exams = [exam(sometimes(0.98, day), pick(purposes)) for _ in range(chance.randrange(7))]
    results = [
        sometimes(0.15, lambda: result(day())),
        sometimes(0.15, lambda: result(day(), reference.MALIGNANT, is_registry=True)),
    ]
    return Woman(
        [exam(0, "screening"), *exams],
        [each for each in results if each],
        death=sometimes(0.1, day),
        moved_away=sometimes(0.1, day),
        earlier_cancer=chance.random() < 0.03,
        sex="male" if chance.random() < 0.02 else "female",
    )


def results_of(her):
    return [*her.results, *(result for exam in her.exams for result in exam.results)]


@pytest.fixture(scope="module")
def women():
    return {f"w{number}": random_woman(random.Random(number)) for number in range(WOMEN)}


@pytest.fixture(scope="module")
def records(women, tmp_path_factory):
    return import_women(tmp_path_factory.mktemp("records"), women)


@pytest.fixture(scope="module")
def labels(records):
    return {rules: label(records, rules=rules) for rules in RULE_SETS}


def assert_agreement(women, labels, expect):
    for her in women.values():
        for exam in her.exams:
            expected = expect(her, exam)
            assert {name: labels[exam.id][name] for name in expected} == expected, (exam.id, her)


@settings(max_examples=6, phases=[Phase.generate])
@given(choices=CHOICES)
def test_outcomes_and_times_agree_with_the_reference(women, records, choices):
    rules = reference.Rules(**choices)

    def expect(her, exam):
        outcome = reference.default_outcome(her, exam, rules)
        return outcome | reference.time_to_cancer(her, exam, rules)

    assert_agreement(women, label(records, **choices), expect)


def test_the_papers_rules_agree_with_the_reference(women, labels):
    def expect(her, exam):
        outcome = {"outcome": reference.brown_mulry_outcome(her, exam)}
        return outcome | reference.time_to_cancer(her, exam, reference.Rules())

    assert_agreement(women, labels["brown-mulry"], expect)


@pytest.mark.parametrize("rules", RULE_SETS)
def test_the_histories_reach_every_outcome(labels, rules):
    outcomes = Counter(each["outcome"] for each in labels[rules].values())
    assert len(outcomes) == 6 and min(outcomes.values()) >= 5


def test_row_order_changes_nothing(women, records, tmp_path):
    shuffled = import_women(tmp_path, women, shuffle=1)
    for rules in RULE_SETS:
        pd.testing.assert_frame_equal(
            *(api.label(each, rules=rules, round_months=12) for each in (records, shuffled))
        )


def test_shifting_each_womans_dates_changes_nothing(women, labels, tmp_path):
    def without_dates(found):
        return {key: each | {"window_end": 0, "follow_up_end": 0} for key, each in found.items()}

    moved, chance = copy.deepcopy(women), random.Random(0)
    for her in moved.values():
        shift = chance.randint(-4000, 1000)
        dates = [(record, "day") for record in (*her.exams, *results_of(her))]
        for record, name in [*dates, (her, "death"), (her, "moved_away")]:
            if getattr(record, name) is not None:
                setattr(record, name, getattr(record, name) + shift)
    shifted = import_women(tmp_path, moved)
    for rules in RULE_SETS:
        assert without_dates(label(shifted, rules=rules)) == without_dates(labels[rules])


def test_left_and_right_are_treated_alike(women, labels, tmp_path):
    mirrored, other = copy.deepcopy(women), {"L": "R", "R": "L", "B": "B", None: None}
    for her in mirrored.values():
        for record in (*her.exams, *results_of(her)):
            record.side = other[record.side]
        for exam in her.exams:
            exam.findings = [(other[side], category) for side, category in exam.findings]
    cohort = import_women(tmp_path, mirrored)
    for rules in RULE_SETS:
        for key, each in label(cohort, rules=rules).items():
            for name in ("recalled", "cancer", "event", "days"):
                left, right = f"{name}_left", f"{name}_right"
                each[left], each[right] = each[right], each[left]
            assert each == labels[rules][key]


@pytest.mark.parametrize("round_months", [12, 24])
def test_no_cancer_belongs_to_two_screens(women, records, round_months):
    labels = label(records, round_months)
    for her in women.values():
        cancers = reference.cancers(her, reference.Rules())
        own = [labels[exam.id] for exam in her.exams]
        assert sum(each["cancer"] or 0 for each in own) <= len(cancers), her
        for suffix, breast in reference.BREASTS.items():
            there = sum(cancer.side == breast for cancer in cancers)
            assert sum(each[f"cancer{suffix}"] or 0 for each in own) <= there, her
