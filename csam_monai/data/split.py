"""Dividing patients, never scans, between training, validation and test."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from csam_monai.data.case import Case, folded
from csam_monai.data.patients import refuse_doubt
from csam_monai.data.splits_file import Groups, read_groups
from csam_monai.errors import CsamError, listing

FOLDS = 5
# Fixed, so that runs with different --seed are scored on the same cases. It also gives nnU-Net's folds on ACDC.
SPLIT_SEED = 1234


def _shuffled_by_class(cases: Sequence[Case]) -> list[list[str]]:
    """A patient's class is the most questions that one of their cases answers with yes."""
    classes: dict[str, int] = defaultdict(int)
    for case in cases:
        classes[case.patient] = max(classes[case.patient], sum(case.answers.values()))
    patients = sorted(classes)
    np.random.RandomState(SPLIT_SEED).shuffle(patients)
    return [[patient for patient in patients if classes[patient] == value] for value in sorted(set(classes.values()))]


def make_groups(cases: Sequence[Case], holdout: Sequence[float] | None = None, test_site: str | None = None) -> Groups:
    """Five folds, or with `holdout` one validation and one test share. Classes are spread evenly."""
    test = {case.patient for case in cases if case.held_out}
    if test_site is not None:
        test = {case.patient for case in cases if case.site == folded(test_site)}
        if not test or not all(case.site for case in cases):
            sites = listing(sorted({case.site or "(empty)" for case in cases}))
            raise CsamError(
                f"--test_site {test_site} needs a `site` for every case, and some at that site; found {sites}."
            )
    classes = _shuffled_by_class([case for case in cases if case.patient not in test])
    if holdout is None:
        patients = [patient for members in classes for patient in members]
        groups = {f"fold_{fold}": sorted(patients[fold::FOLDS]) for fold in range(FOLDS) if patients[fold::FOLDS]}
        return groups | ({"test": sorted(test)} if test else {})
    if len(holdout) != 2 or min(holdout) < 0 or sum(holdout) >= 1:
        raise CsamError(f"--holdout is {holdout}; give the validation and test shares, as in [0.15,0.15], or None.")
    validation, test_share = [], 0 if test else holdout[1]
    for members in classes:
        # Even a small class gets one patient in validation, then one in test.
        for_validation = max(round(holdout[0] * len(members)), int(len(members) > 1))
        for_test = max(round(test_share * len(members)), int(len(members) > 2 and test_share > 0))
        validation += members[:for_validation]
        test.update(members[for_validation : for_validation + for_test])
    return {"fold_0": sorted(validation), "test": sorted(test)}


class Split:
    """The cases for `train` and for `validation`. Patients in the `test` group are in neither.

    Args:
        fold: a number; `test`; or `all` to train on every patient outside the test group, without validation.
        splits: a JSON file of groups, such as a run's split.json or nnU-Net's splits_final.json.
            The default is `make_groups`.
    """

    def __init__(
        self,
        cases: Sequence[Case],
        fold: int | str = 0,
        splits: str | Path | None = None,
        holdout: Sequence[float] | None = None,
        test_site: str | None = None,
    ) -> None:
        if splits is not None and test_site is not None:
            raise CsamError("--splits and --test_site both fix the test patients. Give one of them.")
        if fold != "all" or splits is not None or holdout is not None or any(case.held_out for case in cases):
            refuse_doubt(cases)
        self.groups = make_groups(cases, holdout, test_site) if splits is None else read_groups(Path(splits), cases)
        held_out = {case.patient for case in cases if case.held_out}
        if unlisted := held_out.difference(*self.groups.values()):
            self.groups["test"] = sorted({*self.groups.get("test", ()), *unlisted})
        chosen = set() if fold == "all" or not cases else _patients_in(self.groups, fold, cases)
        excluded = chosen | set(self.groups.get("test", ()))
        self.validation = [case for case in cases if case.patient in chosen]
        self.train = [case for case in cases if case.patient not in excluded]
        self.not_for_training = [case for case in cases if case.patient in excluded]


def _group_name(fold: int | str) -> str:
    return "test" if fold == "test" else f"fold_{fold}"


def _patients_in(groups: Groups, fold: int | str, cases: Sequence[Case]) -> set[str]:
    if not groups.get(_group_name(fold)):
        choices = listing(key.removeprefix("fold_") for key, names in groups.items() if names)
        count = len({case.patient for case in cases})
        raise CsamError(f"--fold {fold} has no patients (the data set has {count}). Choose from: {choices}, all.")
    return set(groups[_group_name(fold)])


def cases_to_score(cases: Sequence[Case], fold: int | str | None, splits: str | None, bundle_root: str) -> list[Case]:
    """Every case, or one fold's. A bundle inside its run uses that run's split."""
    if fold is None or fold == "all":
        if splits is not None and fold is None:
            raise CsamError("--splits has no effect without --fold. Add --fold N, or drop it to score every case.")
        return list(cases)
    saved = Path(bundle_root).parent / "split.json"
    if splits is not None or not saved.is_file() or not cases:
        return Split(cases, fold, splits).validation
    # Nobody typed this file, and the other folds' scans need not be at hand.
    chosen = _patients_in(read_groups(saved, cases, only=_group_name(fold)), fold, cases)
    return [case for case in cases if case.patient in chosen]
