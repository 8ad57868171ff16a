import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from csam_monai.data import Case, Split, find_cases
from csam_monai.data.task import Task
from csam_monai.errors import CsamError


def cases_of(scans_per_patient, **facts):
    return [
        Case(f"p{p}_{s}", f"p{p}", {}, facts={name: value(p) for name, value in facts.items()})
        for p, count in enumerate(scans_per_patient)
        for s in range(count)
    ]


def patients(cases):
    return {case.patient for case in cases}


@given(st.lists(st.integers(1, 3), min_size=5, max_size=30))
def test_folds_part_the_patients(counts):
    cases = cases_of(counts)
    splits = [Split(cases, fold) for fold in range(5)]
    assert sorted(case.id for split in splits for case in split.validation) == sorted(case.id for case in cases)
    assert not any(patients(split.train) & patients(split.validation) for split in splits)


def test_acdcs_default_folds_are_nnunets(real_data):
    cases = find_cases(real_data / "acdc", Task("heart", {"image": "cine"}, {"heart": 1}))
    assert Split(cases).groups == json.loads((real_data / "acdc" / "nnunet_folds.json").read_text())


def test_holdout_is_70_15_15_within_each_class():
    split = Split(cases_of([1] * 100, appendicitis=lambda p: int(p < 20)), holdout=[0.15, 0.15])
    assert (len(split.train), len(split.validation), len(split.groups["test"])) == (70, 15, 15)
    assert sum(case.facts["appendicitis"] for case in split.validation) == 3


def test_a_test_site_is_kept_out_of_training_and_validation():
    cases = cases_of([2] * 30, site=lambda p: "ab"[p % 2])
    split = Split(cases, holdout=[0.15, 0.15], test_site="B")
    assert {case.facts["site"] for case in split.train + split.validation} == {"a"} and len(split.groups["test"]) == 15


@pytest.mark.parametrize(
    ("groups", "message"),
    [({"fold_0": ["p9"]}, "p9"), ({"fold_0": ["p1"], "fold_1": ["p1"]}, "several folds"), ({"a": 1}, "no lists")],
)
def test_bad_split_files(groups, message, tmp_path):
    (tmp_path / "splits.json").write_text(json.dumps(groups))
    with pytest.raises(CsamError, match=message):
        Split(cases_of([1] * 3), 0, tmp_path / "splits.json")
