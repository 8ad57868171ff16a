"""Series in time, and the frames of them that are labelled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import nibabel as nib
import numpy as np

from csam_monai.data.case import Case
from csam_monai.data.patients import path_of
from csam_monai.data.task import Task
from csam_monai.errors import CsamError
from csam_monai.io import read_scan
from csam_monai.io.read import ending, may_be_4d


def takes_series(task: Task) -> bool:
    return "cine" in task.inputs.values()


def _frames_of(case: Case, task: Task) -> list[Case]:
    label = case.label
    # The axis of a .seg.nrrd holds layers, not frames.
    if label is None or label.parts or label.index is not None or label.path.name.lower().endswith(".seg.nrrd"):
        return [case]
    try:
        mask = read_scan(label).array if ending(label.path) and may_be_4d(label.path) else None
    except CsamError:
        return [case]  # the check names it, with all the other faults
    if mask is None or mask.ndim < 4:
        return [case]
    sizes = {frame: size for frame, size in enumerate(np.count_nonzero(mask, axis=(0, 1, 2)).tolist()) if size}
    by_size = task.conventions.phases_by_size
    phases = by_size(list(sizes.values())) if by_size else [None] * len(sizes)
    return [
        replace(
            case,
            id=f"{case.id}_frame{frame + 1:02d}",
            inputs={name: replace(source, index=frame) for name, source in case.inputs.items()},
            label=replace(label, index=frame),
            phase=phase,
        )
        for frame, phase in zip(sizes, phases, strict=True)
    ] or [replace(case, label=None)]


def labelled_frames(cases: Sequence[Case], task: Task) -> list[Case]:
    """A series with a 4D mask trains and scores as its labelled frames."""
    return [frame for case in cases for frame in _frames_of(case, task)] if takes_series(task) else list(cases)


def whole_series_beside_frames(cases: Sequence[Case], task: Task, labelled: bool) -> list[Case]:
    """The 4D files that would repeat a visit's labelled frames, or of which the task can take only the frames."""
    if task.in_channels > 1 or (takes_series(task) and not labelled):
        return []
    visits = defaultdict(list)
    for case in cases:
        visits[case.patient, case.visit].append(case)
    spare = []
    for members in (members for members in visits.values() if len(members) > 1):
        series = [c for c in members if ending(path_of(c)) in (".nii", ".nii.gz") and _is_4d(c)]
        if any(case.labelled or not takes_series(task) for case in members if case not in series):
            spare += series
    return spare


def _is_4d(case: Case) -> bool:
    try:
        return int(np.prod(nib.load(path_of(case)).shape[3:])) > 1  # type: ignore[attr-defined]
    except Exception:  # reading the case names the file
        return False
