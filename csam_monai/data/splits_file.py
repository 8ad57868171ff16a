"""Reading --splits, with every key and every name checked."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from csam_monai.data.case import Case, identifier_key
from csam_monai.data.words import column_name
from csam_monai.errors import fault, listing, raise_all
from csam_monai.files import check_format

Groups = dict[str, list[str]]  # fold_0, fold_1, ... and perhaps test -> patients
FORM = '{"fold_0": [validation patients], "fold_1": [...], "test": [...]}'


def _parsed(path: Path) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
            raise ValueError(f"the key {listing(repeated)} twice")
        return dict(pairs)

    try:
        return json.loads(path.read_bytes(), object_pairs_hook=without_repeats)
    except (OSError, ValueError) as error:
        raise fault(path, found=f"no readable JSON ({error})", expected=FORM, remedy="Correct it.") from None


def _lists(path: Path, record: Any) -> dict[str, list[Any]]:
    """By the groups' own names."""
    if isinstance(record, list) and record and all(isinstance(fold, dict) and "val" in fold for fold in record):
        record = {f"fold_{number}": fold["val"] for number, fold in enumerate(record)}  # nnU-Net's
    if not isinstance(record, dict):
        record = {}
    # A run's split.json also records which cases it trained and validated on.
    notes = ("format_version", "train", "validation") if "format_version" in check_format(path, record) else ()
    lists, unknown = {}, []
    for key in (key for key in record if key not in notes):
        named = re.fullmatch(r"fold_?0*(\d+)|test", column_name(key))
        name = named and (f"fold_{named[1]}" if named[1] else "test")
        if name and name not in lists and isinstance(record[key], list):
            lists[name] = record[key]
        else:
            unknown.append(f"'{key}'")
    if unknown or not lists:
        found = "no lists of patients" + (f" that can be used under {listing(unknown)}" if unknown else "")
        remedy = "Write it in that form. Patients who are not listed are always trained on."
        raise fault(path, found=found, expected=FORM, remedy=remedy)
    return lists


def _patients_by_name(cases: Sequence[Case]) -> dict[str, str]:
    """A patient is named by their own name, by a case's id, or by as much of it as is theirs alone."""
    owners = defaultdict(set)
    for case in cases:
        for gap in re.finditer(r"[_\-. ]", case.id):
            if identifier_key(case.id[: gap.start()]).startswith(identifier_key(case.patient)):
                owners[identifier_key(case.id[: gap.start()])].add(case.patient)
    by_name = {name: next(iter(patients)) for name, patients in owners.items() if len(patients) == 1}
    by_name |= {identifier_key(case.id): case.patient for case in cases}
    return by_name | {identifier_key(case.patient): case.patient for case in cases}


def read_groups(path: Path, cases: Sequence[Case], only: str | None = None) -> Groups:
    """With `only`, the other groups may name patients who are not among `cases`."""
    record = _parsed(path)
    lists, by_name = _lists(path, record), _patients_by_name(cases)
    groups, faults = {}, []
    for key, names in lists.items():
        groups[key] = list(dict.fromkeys(by_name.get(identifier_key(name), str(name)) for name in names))
        unknown = [name for name in names if identifier_key(name) not in by_name]
        if unknown and cases and only in (None, key):
            expected = f"labelled patients of this data set, such as {listing(sorted(set(by_name.values())), 2)}"
            remedy = "Correct the file or --dataset_dir."
            faults.append(fault(path, found=f"{listing(unknown)} in {key}", expected=expected, remedy=remedy))
    counts = Counter(name for names in groups.values() for name in names)
    if repeated := [name for name, count in counts.items() if count > 1]:
        found = f"the patients {listing(repeated)} in several folds"
        faults.append(fault(path, found=found, expected="all of a patient's scans in one", remedy="Correct it."))
    for number, fold in enumerate(record if isinstance(record, list) and cases else ()):
        # Whoever is not validated on is trained on, so a list that says otherwise cannot be followed.
        trained = {by_name.get(identifier_key(name), str(name)) for name in fold.get("train", ())}
        if "train" in fold and (odd := trained ^ (_outside_test(cases) - set(groups[f"fold_{number}"]))):
            found = (
                f"a `train` list in fold {number} that differs from the rest of the data set in {listing(sorted(odd))}"
            )
            faults.append(fault(path, found=found, expected="every other patient", remedy=f"Write it as {FORM}."))
    raise_all(map(str, faults))
    return groups


def _outside_test(cases: Sequence[Case]) -> set[str]:
    return {case.patient for case in cases} - {case.patient for case in cases if case.held_out}
