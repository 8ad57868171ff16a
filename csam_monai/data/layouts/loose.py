"""One scan, or any folder of scans and DICOM studies. Sequences and masks are told apart, and paired, by name."""

from __future__ import annotations

import logging
import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from csam_monai.data.case import Case, patient_of
from csam_monai.data.layouts.names import sequence_named
from csam_monai.data.layouts.walk import files_under
from csam_monai.data.task import Task
from csam_monai.errors import fault, listing
from csam_monai.io import Source
from csam_monai.io.read import ending, stem

log = logging.getLogger(__name__)
MASK_WORD = re.compile(r"gt|seg|segmentations?|labels?(tr)?|masks?|lesion", re.IGNORECASE)
DATE_OR_UID = re.compile(r"\d\d-\d\d-\d{4}|\d{4}-\d\d-\d\d|\d+(\.\d+){3}")
NOT_SCANS = (".csv", ".json", ".txt", ".md", ".html", ".png", ".raw", ".zraw")


@dataclass(frozen=True)
class Named:
    """A file, the role that its name or folder gives it, and the case that the rest of its name points to."""

    path: Path
    role: str | None
    folder: Path
    case: str

    @classmethod
    def parse(cls, path: Path, root: Path) -> Named:
        name, folders = stem(path), path.parent.relative_to(root).parts
        words = list(re.finditer(r"[^\W_]+", name))
        sequences = [(word, role) for word in words if (role := sequence_named(word[0]))]
        marks = [(word, role) for word, role in sequences if role == "zones"]
        marks += [
            (w, "label")
            for w in words
            if MASK_WORD.fullmatch(w[0]) and (w is words[-1] or w[0] == "lesion") and w is not words[0]
        ]
        marks += [(w, "label") for w in words if MASK_WORD.fullmatch(w[0]) and len(words) == 1]
        in_mask_folder = any(MASK_WORD.fullmatch(folder) for folder in folders)
        for word, role in marks or ([] if in_mask_folder else sequences):
            before = name[: word.start()].strip("_-. ")
            return cls(path, role, path.parent, before or name[word.end() :].strip("_-. ") or path.parent.name)
        if in_mask_folder:
            return cls(path, "label", path.parent, name)
        by_folder = sequence_named(folders[-1]) if folders else None
        return cls(path, by_folder, path.parent.parent if by_folder else path.parent, name)


def _dicom_cases(files: list[Path], task: Task) -> list[tuple[Path, Case]]:
    if not files:
        return []
    from csam_monai.io.dicom_series import looks_like_dicom, study_of  # pydicom is slow to import

    studies: dict[str | None, set[Path]] = defaultdict(set)
    damaged = set()
    for path in filter(looks_like_dicom, files):
        try:
            studies[study_of(path)].add(path.parent)
        except Exception:  # reading the case names the file
            damaged.add(path.parent)
    places = [(Path(os.path.commonpath(list(folders))), study) for study, folders in studies.items()]
    places += [(folder, None) for folder in sorted(damaged.difference(*studies.values()))]
    sharing = Counter(folder for folder, _ in places)
    cases = []
    for folder, study in places:
        name = folder.name if sharing[folder] == 1 else f"{folder.name}_{study}"
        patient = folder.parent.name if DATE_OR_UID.match(name) else None  # archives keep PATIENT/STUDY/SERIES
        name = f"{patient}_{name}" if patient else name
        inputs = {column: Source(folder, study=study) for column, kind in task.inputs.items() if kind != "zones"}
        cases.append((folder.parent, Case(name, patient or name, inputs)))
    return cases


def _file_cases(files: list[Named], task: Task) -> list[tuple[Path, Case]]:
    by_case: dict[tuple[str | None, str], list[Named]] = defaultdict(list)
    for file in files:
        by_case[file.role, file.case].append(file)
    kind = task.inputs[task.first_input]
    is_prostate = "t2" in task.inputs.values()
    others = ("label", "zones", *(("adc", "hbv") if is_prostate and kind == "t2" else ()))
    firsts = [file for file in files if (file.role not in others if task.in_channels == 1 else file.role == kind)]
    namesakes = Counter(file.case for file in firsts)
    used = {file.path for file in firsts}

    def partner(first: Named, role: str) -> Source | None:
        found = [file for name in {first.case, stem(first.path)} for file in by_case[role, name]]
        found = [file for file in found if file.folder == first.folder] or (found if namesakes[first.case] == 1 else [])
        used.update(file.path for file in found)
        if len(found) > 1 and role != "label":
            raise fault(
                first.path, found=listing(f.path for f in found), expected=f"one {role}", remedy="Write a manifest."
            )
        return Source(found[0].path) if len(found) == 1 else None

    cases = []
    for first in firsts:
        partners = {name: partner(first, role) for name, role in list(task.inputs.items())[1:]}
        inputs = {task.first_input: Source(first.path)} | {name: source for name, source in partners.items() if source}
        label = None
        if not task.classifies:
            label = (partner(first, "zones") if "peripheral_zone" in task.labels else None) or partner(first, "label")
        name = stem(first.path) if task.in_channels == 1 else first.case
        folder = first.folder.parent if name == first.folder.name and task.in_channels > 1 else first.folder
        cases.append((folder, Case(name, patient_of(first.case), inputs, label)))
    if task.in_channels > 1:
        # Without its first sequence a case fails by name; a file with no role may hold all the channels.
        lacking = {f.case: f for f in files if f.path not in used and f.role in (None, "adc", "hbv")}
        cases += [(f.folder, Case(n, patient_of(n), {f.role or "image": Source(f.path)})) for n, f in lacking.items()]
        used.update(file.path for file in lacking.values())
    if unused := [file.path.name for file in files if file.path not in used]:
        log.info("Not used, being named as masks or other sequences: %s", listing(unused))
    return cases


def _unique(placed: list[tuple[Path, Case]]) -> list[Case]:
    """Where identifiers collide, put folder names in front until they differ."""
    names = [case.id for _, case in placed]
    for depth in range(1, max((len(folder.parts) for folder, _ in placed), default=0)):
        counts = Counter(name.casefold() for name in names)
        if len(counts) == len(names):
            break
        names = [
            f"{folder.parts[-depth]}_{name}" if counts[name.casefold()] > 1 and depth < len(folder.parts) else name
            for name, (folder, _) in zip(names, placed, strict=True)
        ]
    cases = []
    for name, (folder, case) in zip(names, placed, strict=True):
        prefix = name.removesuffix(case.id)
        is_only_a_view = patient_of(f"x_{case.id}") == "x" or sequence_named(case.id)
        cases.append(
            replace(case, id=name, patient=(prefix.strip("_") or folder.name) if is_only_a_view else case.patient)
        )
    return cases


def read(root: Path, task: Task) -> list[Case]:
    if root.is_file():
        name = task.first_input if task.in_channels == 1 else "image"
        if task.in_channels > 1 and Named.parse(root, root.parent).role == task.inputs[task.first_input]:
            return [case for case in read(root.parent, task) if Source(root) in case.inputs.values()]
        return [Case(stem(root), patient_of(stem(root)), {name: Source(root)})]
    files = list(files_under(root))
    named = [Named.parse(path, root) for path in files if ending(path)]
    rest = [path for path in files if not ending(path) and path.suffix.lower() not in NOT_SCANS]
    return _unique(_file_cases(named, task) + _dicom_cases(rest, task))
