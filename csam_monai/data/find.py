"""From --dataset_dir to a list of cases."""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from csam_monai.data.case import Case, identifier_key, printable
from csam_monai.data.frames import labelled_frames, whole_series_beside_frames
from csam_monai.data.layouts import dataset_json, loose, manifest
from csam_monai.data.layouts.dicom_studies import NOT_DICOM
from csam_monai.data.layouts.found import Found, Layout
from csam_monai.data.layouts.identifiers import identifier_faults
from csam_monai.data.layouts.provenance import Provenance
from csam_monai.data.layouts.side_tables import stated_patients
from csam_monai.data.layouts.walk import Folder
from csam_monai.data.patients import names_below, path_of, with_patients, with_phases, with_visits
from csam_monai.data.task import Task
from csam_monai.data.words import TESTING, TRAINING
from csam_monai.errors import CsamError, fault, listing, raise_all
from csam_monai.files import required_path
from csam_monai.io import BLANK, Source
from csam_monai.io.masks import label_named
from csam_monai.io.read import ending

__all__ = ["find_cases", "identifier_faults", "read_dataset", "require_cases"]

log = logging.getLogger(__name__)
# Tried in order, after the task's own. Whatever none of them takes is read as loose scans.
LAYOUTS: dict[str, Layout] = {"CSV manifest": manifest.read, "Decathlon or nnU-Net raw": dataset_json.read}
LOOSE = "scans named by case"
NOT_A_SCAN = "not a scan"
OTHER_FORMATS = (".hdr", ".img", ".gz", ".mgz", ".mnc", ".par", ".npy", ".npz", ".h5", ".mat", ".zip", ".xls", ".xlsx")


def require_cases(cases: Sequence[Case]) -> None:
    if not cases:
        required_path("dataset_dir", None)


def _unaccounted(folder: Folder, found: Found) -> list[Path]:
    """A folder that a case reads accounts for the DICOM files in it, and a header for its data file."""
    known = found.accounted_for()
    known |= {
        path.with_suffix(suffix) for path in known if ending(path) in (".mhd", ".nhdr") for suffix in (".raw", ".zraw")
    }
    rest = [path for path in folder.files if path not in known]
    return [path for path in rest if ending(path) or known.isdisjoint(path.parents)]


def _left_over(path: Path, unlisted: str | None) -> tuple[Path, str]:
    """What to list for a file that no layout has taken, and why. DICOM is listed by the folder."""
    if ending(path):
        return path, unlisted or "not used"
    if path.name.lower().endswith(OTHER_FORMATS):
        return path, "in a format that is not read"
    if unlisted and path.suffix.lower() not in NOT_DICOM and path.is_file():
        from csam_monai.io.dicom_series import looks_like_dicom  # pydicom is slow to import

        if looks_like_dicom(path):
            return path.parent, unlisted
    return path, NOT_A_SCAN


def _by_layout(folder: Folder, task: Task) -> Found:
    has_manifest = folder.named("manifest.csv") is not None  # the user's own word beats any guess
    layouts = LAYOUTS if has_manifest else {**task.conventions.layouts, **LAYOUTS}
    found = Found()
    for name, read in layouts.items():
        if (own := read(folder, task)) is not None:
            found = replace(own, layout=name)
            break
    if found.unlisted is None and (folder.root.is_dir() or not found.layout):
        is_file = folder.root.is_file()
        rest = (
            loose.read_one(folder.root, task)
            if is_file
            else loose.read_files(folder.root, _unaccounted(folder, found), task)
        )
        found.cases += rest.cases
        found.left_out |= rest.left_out
        found.used |= rest.used
        found.dicom_patients = rest.dicom_patients
        found.layout = ", ".join(filter(None, (found.layout, LOOSE if rest.cases else "")))
    found.is_one_file = folder.root.is_file()
    if task.conventions.amend:
        task.conventions.amend(found)
    return found


def _with_people(found: Found, folder: Folder, task: Task) -> list[Case]:
    """For every layout but the manifest, which has its own evidence."""
    cases, root = found.cases, folder.root if folder.root.is_dir() else folder.root.parent
    by_id = found.unlisted is not None  # the layout has taken the channel's number off
    names = [[case.id] if by_id else names_below(root, path_of(case)) for case in cases]
    stated = None
    if not all(case.patient for case in cases):
        try:
            stated, tables = stated_patients(folder, cases, task.conventions)
            found.used.update(tables)
        except CsamError as error:
            cases = [
                replace(case, doubt=f"a table may say who they are, but cannot be read ({error})") for case in cases
            ]
    dicom = [found.dicom_patients.get(case.id, "") for case in cases]
    fallback = printable(root.name) or "patient"
    cases = with_patients(cases, [names], task.conventions, fallback=fallback, stated=stated, dicom_patients=dicom)
    cases = with_visits(with_phases(cases, [names], task.conventions), names, task.conventions)

    def lies_in(pattern: str) -> list[bool]:
        return [any(re.fullmatch(pattern, re.sub(r"[\W_]", "", n.lower())) for n in own[:-1]) for own in names]

    in_test = lies_in(TESTING)
    if any(training and not test for training, test in zip(lies_in(TRAINING), in_test, strict=True)):
        return [replace(case, held_out=True) if test else case for case, test in zip(cases, in_test, strict=True)]
    return cases


def with_mask_names(case: Case, task: Task | None, origins: Provenance) -> Case:
    def named(source: Source) -> Source:
        return source if source.names or source.parts else replace(source, names=origins.names(source.path))

    masks = [name for name in case.inputs if task and task.inputs.get(name) in task.mask_inputs]
    inputs = {name: named(source) if name in masks else source for name, source in case.inputs.items()}
    return replace(case, inputs=inputs, label=case.label if case.label in (None, BLANK) else named(case.label))


def _with_sound_masks(found: Found, task: Task, labelled: bool) -> None:
    origins = Provenance(task.conventions)
    for index, case in enumerate(found.cases):
        if labelled and case.label and not case.label.parts and (reason := origins.why_not_truth(case.label.path)):
            found.left_out[case.label.path] = reason
            case = replace(case, label=None)
        try:
            case = with_mask_names(case, task, origins)
        except CsamError as error:
            found.unusable_labels = found.unusable_labels or str(error)
        found.cases[index] = case


def _warn_of_missing_parts(cases: Sequence[Case], task: Task) -> None:
    """A missing file is how data sets say that there is no tumour, but it may also be an outline that nobody drew."""
    meaning = cache(lambda name: label_named(name, task.labels, task.mask_rules))
    drawn = {case.id: set(map(meaning, case.label.parts)) for case in cases if case.label and case.label.parts}
    for name, value in task.labels.items():
        if lacking := [identifier for identifier, labels in drawn.items() if value not in labels]:
            log.warning("No file for %s, which is taken to be absent, in: %s", name, listing(lacking))


def _readable(case: Case) -> Case:
    """Some readers cannot open a file whose name is not UTF-8, and no table can hold it."""
    odd = [source.path for source in case.inputs.values() if printable(source.path) != str(source.path)]
    if not odd:
        return case
    problem = fault(printable(odd[0]), found="a name that is not UTF-8", expected="UTF-8", remedy="Rename it.")
    return replace(case, fault=str(problem))


def _one_spelling(cases: Sequence[Case]) -> list[Case]:
    """P01 and p01 are one patient, and so are 007 and 7."""
    spelling = {identifier_key(case.patient): case.patient for case in reversed(cases)}
    return [replace(case, patient=spelling[identifier_key(case.patient)]) for case in cases]


def left_out_lines(left_out: Mapping[Path, str], root: Path, most: int | None = None) -> list[str]:
    """A line for each reason. With `most`, only so many names, and only of files that may be scans."""
    by_reason = defaultdict(list)
    for path, reason in left_out.items():
        if most is None or reason != NOT_A_SCAN:
            by_reason[reason].append(printable(path.relative_to(root) if path.is_relative_to(root) else path))
    return [f"left out, {reason}: {listing(names, most or len(names))}" for reason, names in by_reason.items()]


def read_dataset(dataset_dir: str | Path, task: Task, labelled: bool = False) -> Found:
    """Every file is in a case or in `left_out`. With `labelled`, the masks are going to be taken for truth."""
    root = required_path("dataset_dir", dataset_dir)
    if not root.exists():
        raise fault(root, found="no such file or folder", expected="a data set", remedy="Correct --dataset_dir.")
    folder = Folder(root)
    found = _by_layout(folder, task)
    if LAYOUTS.get(found.layout) is not manifest.read:
        found.cases = _with_people(found, folder, task)
    found.cases = _one_spelling([_readable(case) for case in found.cases])
    _with_sound_masks(found, task, labelled)
    if found.unlisted is None:
        spare = whole_series_beside_frames(found.cases, task, labelled)
        for source in (source for case in spare for source in (*case.inputs.values(), case.label) if source):
            found.left_out[source.path] = "a 4D series whose frames are here as files of their own"
        spare_ids = {case.id for case in spare}
        found.cases = [case for case in found.cases if case.id not in spare_ids]
    found.left_out |= dict(_left_over(path, found.unlisted) for path in _unaccounted(folder, found))
    found.left_out |= folder.skipped

    if not found.cases:
        expected = f"a data set in one of these layouts: {'; '.join([*task.conventions.layouts, *LAYOUTS, LOOSE])}"
        remedy = f"Correct --dataset_dir, or make practice data with `csam phantoms {task.name} DIR`."
        raise fault(root, found=_with_reasons("no scans", found, root), expected=expected, remedy=remedy)
    raise_all(identifier_faults(root, found.cases))
    if labelled and found.unusable_labels:
        raise CsamError(found.unusable_labels)
    if labelled:
        _warn_of_missing_parts(found.cases, task)
    return found


def _with_reasons(text: str, found: Found, root: Path) -> str:
    lines = left_out_lines(found.left_out, root, most=3)
    return f"{text} ({'; '.join(lines)})" if lines else text


def find_cases(
    dataset_dir: str | Path | None, task: Task, labelled: bool = False, keep_unlabelled: bool = False
) -> list[Case]:
    """The cases of a data set in any known layout. With `labelled`, as they are trained on and scored.

    With no `dataset_dir` there are none: the zoo builds a config's objects without data, and only a run needs it.
    """
    if dataset_dir is None:
        return []
    root, found = required_path("dataset_dir", dataset_dir), read_dataset(dataset_dir, task, labelled)
    cases = labelled_frames(found.cases, task) if labelled else found.cases
    if labelled and not keep_unlabelled:
        if not any(case.labelled for case in cases):
            remedy = f"List them in a CSV manifest with a column '{(*task.questions, 'label')[0]}'."
            problem = _with_reasons(f"{len(cases)} scans but no labels", found, root)
            raise fault(root, found=problem, expected="labelled cases", remedy=remedy)
        if unlabelled := [case.id for case in cases if not case.labelled]:
            log.warning("Left out %d cases that have no label: %s", len(unlabelled), listing(unlabelled))
        cases = [case for case in cases if case.labelled]
    log.info("%s: %d cases of %d patients (%s)", root, len(cases), len({case.patient for case in cases}), found.layout)
    for line in left_out_lines(found.left_out, root, most=3):
        log.warning("  %s", line)
    return cases
