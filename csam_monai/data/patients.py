"""Giving cases their patient, visit and phase, from all that speaks of them: paths, identifiers, tables and DICOM."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from csam_monai.data.case import Case, folded, identifier_key, printable
from csam_monai.data.conventions import Conventions
from csam_monai.data.people import FEW, MANY, Person, people_of
from csam_monai.data.words import Kind, Word, phase_named, words_of
from csam_monai.errors import CsamError, listing
from csam_monai.io.read import ending, stem

Names = Sequence[str]  # a path's folders and its file name without the ending
PLACEHOLDER = re.compile(r"anon[a-z]*|unknown|none|null|n/?a|removed|deidentified|patient(id)?|id|[0x_\W]*")
_VISITS = (Kind.VISIT, Kind.COUNT)


def joined(keys: Sequence[Iterable[Hashable]]) -> list[int]:
    """For each item, the first item that is tied to it by shared keys, directly or through others."""
    leader = list(range(len(keys)))

    def first(item: int) -> int:
        while leader[item] != item:
            leader[item] = leader[leader[item]]
            item = leader[item]
        return item

    holder: dict[Hashable, int] = {}
    for item, own in enumerate(keys):
        for key in own:
            low, high = sorted((first(item), first(holder.setdefault(key, item))))
            leader[high] = low
    return [first(item) for item in range(len(keys))]


def path_of(case: Case) -> Path:
    return next(iter(case.inputs.values())).path if case.inputs else Path(case.id)


def names_below(root: Path, path: Path) -> Names:
    parts = (path.relative_to(root) if path.is_relative_to(root) else path).parts
    return [printable(name) for name in (*parts[:-1], *([stem(path)] if parts else []))]


def common_root(paths: Sequence[Path]) -> Path:
    try:
        return Path(os.path.commonpath([path.parent for path in paths]))
    except ValueError:  # no paths, or several drives
        return Path()


def _dicom_patient(case: Case) -> str:
    path = path_of(case)
    if ending(path) or not path.exists():
        return ""
    from csam_monai.io.dicom_series import identity_of, looks_like_dicom  # pydicom is slow to import

    study = next(iter(case.inputs.values())).study
    for file in [path] if path.is_file() else path.rglob("*"):
        try:
            identity = identity_of(file) if file.is_file() and looks_like_dicom(file) else None
        except Exception:  # reading the case names the file
            continue
        if identity and study in (None, identity.study):
            return folded(identity.patient)
    return ""


def _telling(identifiers: Sequence[str], people: Sequence[Person]) -> list[str]:
    """Blanks what an anonymiser left: a stock word, or one value for most of the people."""
    bearers = defaultdict(set)
    for identifier, person in zip(identifiers, people, strict=True):
        bearers[identifier].add(person.key)
    everyone = len({person.key for person in people})
    most = max(FEW, everyone / 2, min(everyone - 1, MANY))
    return ["" if PLACEHOLDER.fullmatch(name) or len(bearers[name]) > most else name for name in identifiers]


def with_patients(
    cases: Sequence[Case],
    readings: Sequence[Sequence[Names]],
    conventions: Conventions,
    *,
    fallback: str,
    stated: Sequence[str] | None = None,
    dicom_patients: Sequence[str] | None = None,
) -> list[Case]:
    """Cases that have no patient get one. Two cases are one patient's as soon as any evidence says so.

    Args:
        readings: lists with a path or an identifier for each case. The first gives the patients their names.
        fallback: the name for cases whose paths name nobody, such as ED.nii and ES.nii.
        stated: each case's patient in a table, or nothing.
        dicom_patients: each case's PatientID, where it has been read already.
    """
    if all(case.patient for case in cases):
        return list(cases)
    stated = stated or [""] * len(cases)
    people = [people_of(names, conventions) for names in readings]
    dicom = _telling(dicom_patients or [_dicom_patient(case) for case in cases], people[0])
    sharing = Counter(map(path_of, cases))
    keys: list[list[Hashable]] = []
    names, doubts = [], []
    for index, case in enumerate(cases):
        told = case.patient or stated[index]
        own: list[Hashable] = [("told", identifier_key(told))] if told else []
        own += [("dicom", dicom[index])] if dicom[index] else []
        guesses = dict(enumerate(reading[index] for reading in people))
        if own:  # what is stated settles a doubt, and tells apart the studies in one folder
            in_a_heap = dicom[index] and sharing[path_of(case)] > 1
            guesses = {n: person for n, person in guesses.items() if not person.doubt and not in_a_heap}
        keys.append([*own, *((n, person.key) for n, person in guesses.items())])
        names.append(told or ((guesses[0].name or fallback) if 0 in guesses else case.id))
        doubts.append(next((person.doubt for person in guesses.values() if person.doubt), None))

    leaders = joined(keys)
    chosen = {leader: names[leader] for leader in leaders}
    for index in reversed(range(len(cases))):
        if cases[index].patient or stated[index]:
            chosen[leaders[index]] = names[index]
    return [
        case if case.patient else replace(case, patient=chosen[leader], doubt=case.doubt or doubt)
        for case, leader, doubt in zip(cases, leaders, doubts, strict=True)
    ]


def with_phases(cases: Sequence[Case], readings: Sequence[Sequence[Names]], conventions: Conventions) -> list[Case]:
    """A case without a phase takes the one that its names give, if they agree."""
    completed = []
    for index, case in enumerate(cases):
        words = [word for names in readings for word in words_of(names[index], conventions)]
        phases = {phase_named(word.text, conventions) for word in words if word.kind is Kind.PHASE}
        completed.append(replace(case, phase=phases.pop()) if len(phases) == 1 and not case.phase else case)
    return completed


def _visits(cases: Sequence[Case], words: Sequence[list[Word]], names: Sequence[Names]) -> list[str]:
    """Of one patient: the words in which the paths differ, other than those that choose an image within a visit."""
    phases = [case.phase for case in cases]
    is_one_set = len(set(phases)) == len(phases) and None not in phases  # then other words number the frames
    kinds = (Kind.VISIT,) if is_one_set else (*_VISITS, Kind.SITE, Kind.SUBSET, Kind.CASE, Kind.NUMBER, Kind.NAME)
    telling = []
    for path, own in zip(words, names, strict=True):
        seen: Counter[str] = Counter()  # the second 1 of 1_1 is another word than the first
        spellings = {}
        for word in path:
            if word.kind in kinds or (word.kind is Kind.COUNT and not word.text.startswith(("series", "stack"))):
                seen[word.text] += 1
                spellings[word.text, seen[word.text]] = own[word.level][word.start : word.end]
        telling.append(spellings)
    common = set.intersection(*map(set, telling))
    return ["_".join(dict.fromkeys(path[key] for key in path if key not in common)) for path in telling]


def with_visits(cases: Sequence[Case], names: Sequence[Names], conventions: Conventions) -> list[Case]:
    by_patient = defaultdict(list)
    for index, case in enumerate(cases):
        by_patient[identifier_key(case.patient)].append(index)
    completed = list(cases)
    for indices in (indices for indices in by_patient.values() if len(indices) > 1):
        own, own_names = [cases[index] for index in indices], [names[index] for index in indices]
        visits = _visits(own, [words_of(path, conventions) for path in own_names], own_names)
        studies = [next(iter(case.inputs.values())).study if case.inputs else None for case in own]
        alike = Counter(visits)
        for index, case, visit, study in zip(indices, own, visits, studies, strict=True):
            completed[index] = replace(case, visit=case.visit or (case.id if study and alike[visit] > 1 else visit))
    return completed


def refuse_doubt(cases: Sequence[Case]) -> None:
    if doubts := list(dict.fromkeys(case.doubt for case in cases if case.doubt)):
        raise CsamError(
            f"It is not clear who the patients are, so one could be both trained on and scored: {listing(doubts, 2)}. "
            "Write what was understood with `csam check NAME DATA --manifest cases.csv`, correct its `patient` column, "
            "and give that file as the data set."
        )
