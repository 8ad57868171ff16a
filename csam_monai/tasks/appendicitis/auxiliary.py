"""The labelled 2D slices of the appendicitis network's auxiliary module."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import Any

from csam_monai.data import Case, find_cases
from csam_monai.data.case import folded
from csam_monai.data.check import Facts, check_cases
from csam_monai.data.task import Task
from csam_monai.errors import fault, listing

log = logging.getLogger(__name__)
Checked = list[tuple[Case, Facts]]


def external_scans(folder: str, task: Task, held_out: Checked, examine: Callable[[Case], Any]) -> Checked:
    """The scans with slice labels in `folder`, less every patient who is in validation or test by name or by image."""
    cases = [case for case in find_cases(folder, task) if case.positive_slices is not None]
    if not cases:
        expected = "the AOCR2024 layout, or a manifest with `positive_slices`"
        raise fault(folder, found="no slice labels", expected=expected, remedy="Correct --auxiliary_dir.")
    checked = list(zip(cases, check_cases(cases, task, examine), strict=True))
    images = {facts.fingerprint for _, facts in held_out}
    barred = {folded(name) for case, _ in held_out for name in (case.id, case.patient)}
    barred |= {
        folded(case.patient) for case, facts in checked if facts.fingerprint in images or folded(case.id) in barred
    }
    if dropped := [case.id for case in cases if folded(case.patient) in barred]:
        log.info("Not used as auxiliary slices, being in validation or test: %s", listing(dropped))
    return [(case, facts) for case, facts in checked if folded(case.patient) not in barred]


def slices_by_class(checked: Checked) -> Sequence[list[tuple[Case, int]]]:
    """The normal slices and the positive ones; nothing unless there are both."""
    normal, positive = (
        [
            (case, index)
            for case, facts in checked
            for index, label in enumerate(facts.slice_labels or ())
            if label == wanted
        ]
        for wanted in (0, 1)
    )
    if not normal or not positive:
        log.warning(
            "No labelled auxiliary slices: training without the 2D module and the alignment (see --auxiliary_dir)."
        )
        return ()
    log.info("Auxiliary slices: %d positive, %d normal", len(positive), len(normal))
    return normal, positive
