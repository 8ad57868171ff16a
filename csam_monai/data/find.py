"""From --dataset_dir to a list of cases."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from csam_monai.data.case import Case, folded
from csam_monai.data.layouts import LAYOUTS
from csam_monai.data.task import Task
from csam_monai.errors import CsamError, fault, listing, raise_all
from csam_monai.files import required_path
from csam_monai.io import read_scan
from csam_monai.io.read import may_be_4d

log = logging.getLogger(__name__)
MAX_ID_BYTES = 200


def identifier_faults(where: object, cases: Sequence[Case]) -> Iterator[str]:
    """Identifiers become file names, also on systems that ignore letter case."""
    for name, count in Counter(case.id.casefold() for case in cases).items():
        if count > 1:
            yield str(
                fault(where, found=f"the id '{name}' {count} times", expected="unique ids", remedy="Rename them.")
            )
    for case in cases:
        if re.search(r"[/\\\x00-\x1f]|^\.*$|^[A-Za-z]:", case.id) or len(case.id.encode()) > MAX_ID_BYTES:
            expected = f"a plain name of at most {MAX_ID_BYTES} bytes, without slashes"
            yield str(fault(where, found=f"the id {case.id!r}", expected=expected, remedy="Rename it."))


def _labelled_frames(case: Case) -> list[Case]:
    """A cine with a 4D mask trains and scores as its labelled frames."""
    try:
        if case.label is None or not may_be_4d(case.label.path):
            return [case]
        mask = read_scan(case.label).array
        marked = np.flatnonzero(mask.any(axis=(0, 1, 2))).tolist() if mask.ndim == 4 else []
    except CsamError:
        return [case]  # the check names it, with all the other faults
    return [
        replace(
            case,
            id=f"{case.id}_frame{frame + 1:02d}",
            inputs={name: replace(source, index=frame) for name, source in case.inputs.items()},
            label=replace(case.label, index=frame),
        )
        for frame in marked
    ] or [case]


def require_cases(cases: Sequence[Case]) -> None:
    if not cases:
        required_path("dataset_dir", None)


def find_cases(
    dataset_dir: str | Path | None, task: Task, labelled: bool = False, keep_unlabelled: bool = False
) -> list[Case]:
    """The cases of a data set in any known layout. With `labelled`, as they are trained on and scored.

    With no `dataset_dir` there are none: the zoo builds a config's objects without data, and only a run needs it.
    """
    if dataset_dir is None:
        return []
    root = required_path("dataset_dir", dataset_dir)
    if not root.exists():
        raise fault(root, found="no such file or folder", expected="a data set", remedy="Correct --dataset_dir.")
    layout, cases = next((name, found) for name, read in LAYOUTS.items() if (found := read(root, task)) is not None)
    if not cases:
        expected = f"a data set in one of these layouts: {'; '.join(LAYOUTS)}"
        remedy = f"Correct --dataset_dir, or make practice data with `csam phantoms {task.name} DIR`."
        raise fault(root, found="no scans", expected=expected, remedy=remedy)
    raise_all(identifier_faults(root, cases))
    if labelled and not keep_unlabelled:
        if not any(case.labelled for case in cases):
            remedy = f"List them in a CSV manifest with a column '{'appendicitis' if task.classifies else 'label'}'."
            raise fault(root, found=f"{len(cases)} scans but no labels", expected="labelled cases", remedy=remedy)
        if unlabelled := [case.id for case in cases if not case.labelled]:
            log.warning("Left out %d cases that have no label: %s", len(unlabelled), listing(unlabelled))
        cases = [case for case in cases if case.labelled]
    if labelled and "cine" in task.inputs.values():
        cases = [frame for case in cases for frame in _labelled_frames(case)]
    # P01 and p01 are one patient.
    spelling = {folded(case.patient): case.patient for case in reversed(cases)}
    log.info("%s: %d cases of %d patients (%s)", root, len(cases), len(spelling), layout)
    return [replace(case, patient=spelling[folded(case.patient)]) for case in cases]
