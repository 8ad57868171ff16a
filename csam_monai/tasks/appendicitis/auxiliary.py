"""The labelled 2D slices of the network's auxiliary module."""

from __future__ import annotations

import logging
from collections.abc import Callable

import numpy as np
import torch

from csam_monai.data import Case, Task, find_cases
from csam_monai.data.case import folded
from csam_monai.data.check import check_cases
from csam_monai.data.facts import Facts
from csam_monai.errors import fault, listing
from csam_monai.training.samples import Augmented, Checked, Sample, seed_from

log = logging.getLogger(__name__)


def external_scans(folder: str, task: Task, held_out: Checked, examine: Callable[[Case], Facts]) -> Checked:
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


class AuxiliarySlices:
    """Normal and positive slices that join every scan of a step.

    Args:
        folder: more scans with slice labels. Those of the training cases are used in any case.
        per_class: how many of each class. 0 uses none.
    """

    def __init__(self, *, task: Task, folder: str | None, per_class: int) -> None:
        self.task, self.folder, self.per_class = task, folder, per_class
        self.by_class: list[list[tuple[Case, int]]] = []

    def prepare(self, seen: Checked, unseen: Checked, examine: Callable[[Case], Facts]) -> Checked:
        if not self.per_class:
            return []
        own = {facts.fingerprint for _, facts in seen if facts.slice_labels is not None}
        external = external_scans(self.folder, self.task, unseen, examine) if self.folder else []
        added = [(case, facts) for case, facts in external if facts.fingerprint not in own]
        labelled = [(case, *pair) for case, facts in seen + added for pair in enumerate(facts.slice_labels or ())]
        normal, positive = ([(case, index) for case, index, label in labelled if label == wanted] for wanted in (0, 1))
        if normal and positive:
            log.info("Auxiliary slices: %d positive, %d normal", len(positive), len(normal))
            self.by_class = [normal, positive]
        else:
            log.warning("No labelled slices: training without the 2D module and the alignment (see --auxiliary_dir).")
        return added

    def added_to(self, sample: Sample, load: Callable[[Case, slice, int], Augmented], seed: int) -> Sample:
        if not self.by_class:
            return sample
        random = np.random.default_rng(seed)
        picks = [members[i] for members in self.by_class for i in random.integers(len(members), size=self.per_class)]
        images = [
            load(case, slice(index, index + 1), seed_from(seed, n))[0]["image"] for n, (case, index) in enumerate(picks)
        ]
        labels = torch.arange(len(self.by_class)).repeat_interleave(self.per_class)
        return sample._replace(network_arguments=(torch.cat(images, 3),), loss_arguments=(labels,))
