import pandas as pd
import pytest

from mammokit import api
from mammokit.cohort.cohort import open_cohort
from mammokit.core.errors import MammokitError


def make(folder, women=range(200), **columns):
    rows = [
        {
            "path": f"{w}-{year}.png",
            "patient_id": w,
            "side": "L",
            "view": "CC",
            "date": f"{year}-01-01",
        }
        | {"density": "ABBBCCCCCD"[w % 10], "cancer": int(w % 20 == 1)}
        | {name: value(w) for name, value in columns.items()}
        for w in women
        for year in (2020, 2021)
    ]
    pd.DataFrame(rows).to_csv(folder / "manifest.csv", index=False)
    api.import_dataset("manifest", folder, out=folder / "cohort")
    return folder / "cohort"


def test_splits_are_by_woman_and_stratified(tmp_path):
    splits = api.split(make(tmp_path), test=0.2, folds=4)
    assert splits["split"].value_counts().to_dict() == {"train": 140, "test": 40, "validation": 20}
    test = splits.loc[splits["split"] == "test", "patient_id"].astype(int)
    assert ((test % 10 == 9).sum(), (test % 20 == 1).sum()) == (4, 2)
    assert splits["fold"].value_counts().tolist() == [40] * 4
    assert splits.loc[splits["split"] == "test", "fold"].isna().all()


def test_a_cohort_in_hand_is_split_there_and_on_disk(tmp_path):
    cohort = open_cohort(make(tmp_path))
    api.split(cohort)
    pd.testing.assert_frame_equal(cohort.table("splits"), api.export(tmp_path / "cohort", "splits"))


def test_only_the_seed_decides(tmp_path):
    first = api.split(make(tmp_path), seed=1)
    pd.testing.assert_frame_equal(api.split(make(tmp_path, range(199, -1, -1)), seed=1), first)
    assert not api.split(tmp_path / "cohort", seed=2).equals(first)


def test_a_sources_split_is_kept_unless_forced(tmp_path):
    cohort = make(tmp_path, split=lambda w: "test" if w < 50 else "")
    kept = api.split(cohort, test=0)
    assert set(kept.loc[kept["split"] == "test", "patient_id"]) == set(map(str, range(50)))
    assert "test" not in set(api.split(cohort, test=0, force=True)["split"])


def test_splits_survive_a_reimport_until_the_women_change(tmp_path):
    splits = api.split(make(tmp_path))
    pd.testing.assert_frame_equal(api.export(make(tmp_path), "splits"), splits)
    with pytest.raises(MammokitError, match="stale"):
        api.export(make(tmp_path, range(201)), "splits")


@pytest.mark.parametrize("options", [{"test": 20}, {"validation": -0.1}, {"folds": 1}])
def test_impossible_shares_are_refused(tmp_path, options):
    with pytest.raises(MammokitError, match="--"):
        api.split(make(tmp_path), **options)


def test_splits_go_stale_when_a_woman_is_renamed_in_place(tmp_path):
    api.split(folder := make(tmp_path))
    cohort = open_cohort(folder)
    assert cohort.is_current("splits")
    cohort.tables["patients"].loc[0, "patient_id"] = "another"
    assert not cohort.is_current("splits")
