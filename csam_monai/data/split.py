"""Dividing patients, never scans, between training, validation and test."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from csam_monai.data.case import Case, folded
from csam_monai.errors import CsamError, fault, listing
from csam_monai.files import read_record

FOLDS = 5
# Fixed, so that runs with different --seed are scored on the same cases. It also gives nnU-Net's folds on ACDC.
SPLIT_SEED = 1234
Groups = dict[str, list[str]]  # fold_0, fold_1, ... and perhaps test -> patients


def _shuffled_by_class(cases: Sequence[Case]) -> list[list[str]]:
    classes: dict[str, int] = defaultdict(int)
    for case in cases:
        severity = case.answers.get("appendicitis", 0) + case.answers.get("complicated", 0)
        classes[case.patient] = max(classes[case.patient], severity)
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


def read_groups(path: Path, cases: Sequence[Case]) -> Groups:
    record = {key: value for key, value in read_record(path).items() if re.fullmatch(r"fold_\d+|test", key)}
    if not record or not all(isinstance(value, list) for value in record.values()):
        expected = '{"fold_0": [validation patients], ...}'
        raise fault(path, found="no lists of patients", expected=expected, remedy="Write it in that form.")
    spelling = {folded(case.patient): case.patient for case in cases}
    groups = {key: [spelling.get(folded(name), str(name)) for name in names] for key, names in record.items()}
    counts = Counter(name for names in groups.values() for name in set(names))
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise fault(
            path, found=f"{listing(repeated)} in several folds", expected="each patient once", remedy="Correct it."
        )
    return groups


class Split:
    """The cases for `train` and for `validation`. Patients in the `test` group are in neither.

    Args:
        fold: a number; `test`; or `all` to train on every patient outside the test group, without validation.
        splits: a JSON file of groups, such as a run's split.json. The default is `make_groups`.
    """

    def __init__(
        self,
        cases: Sequence[Case],
        fold: int | str = 0,
        splits: str | Path | None = None,
        holdout: Sequence[float] | None = None,
        test_site: str | None = None,
    ) -> None:
        self.groups = make_groups(cases, holdout, test_site) if splits is None else read_groups(Path(splits), cases)
        if splits is not None and test_site is not None:
            raise CsamError("--splits and --test_site both fix the test patients. Give one of them.")
        held_out = {case.patient for case in cases if case.held_out}
        if unlisted := held_out.difference(*self.groups.values()):
            self.groups["test"] = sorted({*self.groups.get("test", ()), *unlisted})
        chosen = set() if fold == "all" or not cases else self._patients(fold, {case.patient for case in cases}, splits)
        excluded = chosen | set(self.groups.get("test", ()))
        self.validation = [case for case in cases if case.patient in chosen]
        self.train = [case for case in cases if case.patient not in excluded]
        self.not_for_training = [case for case in cases if case.patient in excluded]

    def _patients(self, fold: int | str, known: set[str], splits: str | Path | None) -> set[str]:
        name = "test" if fold == "test" else f"fold_{fold}"
        if not self.groups.get(name):
            choices = listing(key.removeprefix("fold_") for key, names in self.groups.items() if names)
            raise CsamError(
                f"--fold {fold} has no patients (the data set has {len(known)}). Choose from: {choices}, all."
            )
        if unknown := sorted(set(self.groups[name]) - known):
            raise fault(
                splits,
                found=f"{listing(unknown)} in {name}",
                expected=f"labelled patients of this data set, such as {listing(sorted(known), 2)}",
                remedy="Correct the file or --dataset_dir.",
            )
        return set(self.groups[name])


def cases_to_score(cases: Sequence[Case], fold: int | str | None, splits: str | None, bundle_root: str) -> list[Case]:
    """Every case, or one fold's. A bundle inside its run uses that run's split."""
    if fold in (None, "all"):
        if splits is not None and fold is None:
            raise CsamError("--splits has no effect without --fold. Add --fold N, or drop it to score every case.")
        return list(cases)
    saved = Path(bundle_root).parent / "split.json"
    return Split(cases, fold, splits or (saved if saved.is_file() else None)).validation
