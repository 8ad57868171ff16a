"""Reading every case before any work, and reporting all faults at once."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from tqdm import tqdm

from csam_monai.data.case import Case
from csam_monai.data.facts import Facts
from csam_monai.data.task import Task
from csam_monai.errors import CsamError, explain, fault, listing, raise_all
from csam_monai.io import BLANK, Source, read_scan
from csam_monai.runtime import rank

MOST_DISAGREEMENT = 0.2  # between two readings of one scan, as a share of the first's voxels
ODD_SPACING_FACTOR = 4.5  # from the data set's median; more is a lost or wrong header, not a protocol


def _source(case: Case) -> str:
    return f"{case.id} ({next(iter(case.inputs.values()))})"


def _twins(checked: Iterable[tuple[Case, Facts]]) -> list[list[Case]]:
    by_image = defaultdict(list)
    for case, facts in checked:
        by_image[facts.fingerprint].append(case)
    return [cases for cases in by_image.values() if len(cases) > 1]


def _stored_voxels(mask: Source) -> np.ndarray:
    files = [Source(path) for _, path in sorted(mask.parts.items())] if mask.parts else [mask]
    return np.concatenate([read_scan(file).array.ravel() for file in files])


def _annotated_twice(first: Case, second: Case) -> bool:
    """Two readings of one scan, as public data sets have. Equal masks are a copy, and unlike ones a mix-up."""
    if first.label is None or second.label is None or BLANK in (first.label, second.label):
        return False
    try:
        a, b = _stored_voxels(first.label), _stored_voxels(second.label)
    except CsamError:  # a form of mask that means nothing without its image
        return False
    return a.shape == b.shape and 0 < (a != b).sum() < MOST_DISAGREEMENT * np.count_nonzero(a)


def _duplicate_faults(checked: list[tuple[Case, Facts]]) -> Iterator[CsamError]:
    for first, *others in _twins(checked):
        if not all(_annotated_twice(first, other) for other in others):
            found = f"the same image as {listing(map(_source, others))}"
            remedy = "Remove the duplicates: they would be trained on and scored."
            yield fault(_source(first), found=found, expected="each image once", remedy=remedy)


def _spacing_faults(task: Task, checked: list[tuple[Case, Facts]]) -> Iterator[CsamError]:
    if not checked:
        return
    # One CT is reconstructed at anything from 0.5 to 5 mm, so its slice spacing proves nothing.
    axes = slice(2) if task.inputs[task.first_input] == "ct" else slice(3)
    usual = np.median([facts.spacing for _, facts in checked], axis=0)
    for case, facts in checked:
        ratios = (np.array(facts.spacing) / usual)[axes]
        if max(ratios.max(), 1 / ratios.min()) > ODD_SPACING_FACTOR:
            found, expected = (" x ".join(f"{mm:.3g}" for mm in sizes) for sizes in (facts.spacing, usual))
            yield fault(
                _source(case),
                found=f"a spacing of {found} mm",
                expected=f"about {expected}, like the others",
                remedy="Correct its header, or leave it out.",
            )


def check_cases(cases: Sequence[Case], task: Task, examine: Callable[[Case], Facts]) -> list[Facts]:
    """Each case's facts, from `examine`. Raises one error that lists every fault."""

    def attempt(case: Case) -> Facts | str:
        if case.fault:
            return case.fault
        try:
            return examine(case)
        except Exception as error:
            if (message := explain(error)) is None:
                raise
            return message

    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        results = list(tqdm(pool.map(attempt, cases), "Checking", len(cases), unit="case", disable=rank() > 0 or None))
    finally:
        pool.shutdown(cancel_futures=True)
    checked = [(case, facts) for case, facts in zip(cases, results, strict=True) if not isinstance(facts, str)]
    faults = [result for result in results if isinstance(result, str)]
    raise_all(map(str, [*faults, *_duplicate_faults(checked), *_spacing_faults(task, checked)]))
    return [facts for _, facts in checked]


def describe(cases: Sequence[Case], facts: Sequence[Facts], task: Task) -> str:
    """Spacings, sizes and labels, as lowest / median / highest."""

    def spread(values: Any) -> str:
        return " / ".join(f"{value:.4g}" for value in np.percentile(values, [0, 50, 100]))

    spacings, shapes = np.array([f.spacing for f in facts]), np.array([f.shape for f in facts])
    lines = [
        f"{len(cases)} cases of {len({case.patient for case in cases})} patients (lowest / median / highest)",
        f"pixel spacing, mm: {spread(spacings[:, :2])}",
        f"slice spacing, mm: {spread(spacings[:, 2])}",
        f"size in plane: {spread(shapes[:, :2])}",
        f"slices: {spread(shapes[:, 2])}",
        "views: " + ", ".join(f"{count} {view}" for view, count in Counter(f.view for f in facts).items()),
    ]
    for name in task.labels:
        volumes = [f.label_ml[name] for f in facts if f.label_ml is not None]
        present = [volume for volume in volumes if volume]
        lines.append(
            f"label {name}: in {len(present)} of {len(volumes)} masks" + (f", ml: {spread(present)}" if present else "")
        )
    for question in task.questions:
        answers = Counter(case.answers.get(question) for case in cases)
        lines.append(f"label {question}: {answers[1]} yes, {answers[0]} no, {answers[None]} missing")
    for twins in _twins(zip(cases, facts, strict=True)):
        names = listing(case.id for case in twins)
        lines.append(f"the same image, annotated twice (never trained on while it is held out): {names}")
    return "\n  ".join(lines)
