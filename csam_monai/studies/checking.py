"""`csam check`: training's own check of a data set, without the training."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from csam_monai.bundle.folders import find_bundle
from csam_monai.bundle.runner import build
from csam_monai.data import Case, Task
from csam_monai.data.check import check_cases, describe
from csam_monai.data.find import left_out_lines, read_dataset
from csam_monai.data.frames import labelled_frames, takes_series
from csam_monai.data.manifest_writing import write_manifest
from csam_monai.data.patients import refuse_doubt
from csam_monai.errors import listing
from csam_monai.files import refuse_to_overwrite, required_path
from csam_monai.transforms.chains import Preprocessing

log = logging.getLogger(__name__)


def _one_frame(case: Case, task: Task) -> Case:
    """A series that has no labels is checked by its first frame."""
    if case.labelled or not takes_series(task):
        return case
    return replace(
        case, inputs={name: replace(source, index=source.index or 0) for name, source in case.inputs.items()}
    )


def _examples(cases: Sequence[Case]) -> str:
    """So that a wrong grouping can be seen at a glance."""
    ids: dict[str, list[str]] = {}
    for case in cases:
        ids.setdefault(case.patient, []).append(case.id)
    largest_first = sorted(ids.items(), key=lambda item: -len(item[1]))
    return listing((f"{patient} ({listing(own, 3)})" for patient, own in largest_first), 3)


def check_dataset(bundle: str, dataset_dir: str, manifest: str | None = None, **options: Any) -> str:
    """`manifest` is written before anything is refused, so that it can be corrected."""
    task, steps = build([find_bundle(bundle) / "configs" / "train.json"], ["task", "preprocessing"], **options)
    preprocessing = Preprocessing(steps)
    found = read_dataset(dataset_dir, task, labelled=True)
    log.info("%s: read as %s", dataset_dir, found.layout)
    for line in left_out_lines(found.left_out, required_path("dataset_dir", dataset_dir)):
        log.warning("%s", line)
    if manifest is not None:
        path = required_path("manifest", manifest)
        refuse_to_overwrite(path.parent, [path.name], "Choose another name for --manifest.")
        write_manifest(path, found.cases, task)
        log.info("Wrote %s", path)
    refuse_doubt(found.cases)
    cases = labelled_frames(found.cases, task)
    facts = check_cases(cases, task, lambda case: preprocessing(_one_frame(case, task).data())["facts"])
    lines = [
        f"No faults. {describe(cases, facts, task)}",
        f"cases without labels: {sum(not case.labelled for case in cases)}",
        f"patients, those with the most cases first: {_examples(cases)}",
    ]
    if held_out := [case.id for case in cases if case.held_out]:
        lines.append(f"test cases, which are never trained on: {listing(held_out)}")
    return "\n  ".join(lines)
