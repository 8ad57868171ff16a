import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from csam_monai.data import Case, Split, cases_to_score, find_cases
from csam_monai.errors import CsamError
from tests.data.support import HEART, OWN


def cases_of(scans_per_patient, **facts):
    return [
        Case(f"p{p}_{s}", f"p{p}", {}, **{name: value(p) for name, value in facts.items()})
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


@pytest.mark.parametrize("task", [HEART, OWN])
def test_acdcs_default_folds_are_nnunets(task, real_data):
    cases = find_cases(real_data / "acdc", task)
    assert Split(cases).groups == json.loads((real_data / "acdc" / "nnunet_folds.json").read_text())


def test_holdout_is_70_15_15_within_each_class():
    split = Split(cases_of([1] * 100, answers=lambda p: {"ill": int(p < 20)}), holdout=[0.15, 0.15])
    assert (len(split.train), len(split.validation), len(split.groups["test"])) == (70, 15, 15)
    assert sum(case.answers["ill"] for case in split.validation) == 3


def test_a_test_site_is_kept_out_of_training_and_validation():
    cases = cases_of([2] * 30, site=lambda p: "ab"[p % 2])
    split = Split(cases, holdout=[0.15, 0.15], test_site="B")
    assert {case.site for case in split.train + split.validation} == {"a"} and len(split.groups["test"]) == 15


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"fold_0": ["p9"]}', "p9 in fold_0"),
        ('{"fold_0": ["p0"], "fold_3": ["p9"], "test": ["p8"]}', "(?s)p9 in fold_3.*p8 in test"),
        ('{"fold_0": ["p1"], "fold_1": ["p1"]}', "several folds"),
        ('{"fold_0": ["p1_0"], "test": ["p1_1"]}', "p1 in several folds"),
        ('{"fold_0": ["p1"], "holdout": ["p2"]}', "'holdout'"),
        ('{"fold_0": ["p1"], "train": ["p2"]}', "'train'"),
        ('{"fold_0": ["p1"], "test": "p2"}', "'test'"),
        ('{"fold_0": ["p1"], "test": ["p2"], "test": []}', "test twice"),
        ('[{"train": ["p0_0"], "val": ["p1_0"]}]', "differs .* in p2"),
        ("[]", "no lists"),
    ],
)
def test_bad_split_files(text, message, tmp_path):
    (tmp_path / "splits.json").write_text(text)
    with pytest.raises(CsamError, match=message):
        Split(cases_of([2] * 3), 0, tmp_path / "splits.json")


@pytest.mark.parametrize(
    ("text", "trained"),
    [
        ('{"Fold 0": ["P1"], "Test": ["p2"]}', {"p0"}),
        ('{"format_version": 1, "fold_0": ["p1"], "train": ["p0_0"], "validation": ["p1_0"]}', {"p0", "p2"}),
        ('[{"train": ["p0_0", "p0_1", "p2_0", "p2_1"], "val": ["p1_0", "p1_1"]}]', {"p0", "p2"}),
    ],
)
def test_good_split_files(text, trained, tmp_path):
    (tmp_path / "splits.json").write_text(text)
    split = Split(cases_of([2] * 3), 0, tmp_path / "splits.json")
    assert (patients(split.validation), patients(split.train)) == ({"p1"}, trained)


def test_numbers_from_a_spreadsheet_name_patients(tmp_path):
    (tmp_path / "splits.json").write_text('{"fold_0": [7, 10000.0]}')
    cases = [Case(name, name, {}) for name in ("007", "10000", "8")]
    assert patients(Split(cases, 0, tmp_path / "splits.json").train) == {"8"}


def test_a_runs_fold_is_scored_without_the_other_folds_scans(tmp_path):
    (tmp_path / "split.json").write_text('{"fold_0": ["p0"], "fold_1": ["p7"]}')
    assert patients(cases_to_score(cases_of([1, 1]), 0, None, tmp_path / "bundle")) == {"p0"}
