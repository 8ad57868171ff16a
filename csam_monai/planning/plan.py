"""Reading a data set, and making every choice for it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from csam_monai.data import Case, Task, find_cases, survey
from csam_monai.data.check import check_cases
from csam_monai.data.facts import Facts
from csam_monai.data.find import read_dataset
from csam_monai.data.surveying import ANY_TASK
from csam_monai.errors import CsamError, fault, listing
from csam_monai.io.mask_names import squashed
from csam_monai.io.mask_rules import IGNORED
from csam_monai.planning.bodies import Bodies, plan_bodies
from csam_monai.planning.choice import Choice
from csam_monai.planning.effort import Effort, plan_effort
from csam_monai.planning.inputs import plan_kinds, plan_scales
from csam_monai.planning.labels import held_by, names_in, plan_labels
from csam_monai.planning.measuring import Measures, measure
from csam_monai.planning.pose import Pose, plan_pose
from csam_monai.planning.sizes import Slices, Window, plan_slices, plan_window
from csam_monai.transforms import LoadScansd


@dataclass(frozen=True)
class Plan:
    """All that a bundle needs to know about a data set. It names no patient and no path."""

    task: Task
    cases: int
    patients: int
    scales: Mapping[str, Sequence[float]]
    window: Window
    slices: Slices
    bodies: Bodies
    pose: Pose
    effort: Effort
    choices: Sequence[Choice]


def _to_learn_from(cases: Sequence[Case]) -> list[Case]:
    """A data set's own test cases shape nothing."""
    return [case for case in cases if case.labelled and not case.held_out]


def _task(name: str, dataset_dir: str | Path, labels: Any, inputs: Any) -> tuple[Task, list[Choice]]:
    seen = survey(dataset_dir)
    # Files of one structure each are found by the labels' names.
    names = {squashed(own): own for own in [*names_in(labels), *seen.label_names.values()]}
    known = {own: label for label, own in enumerate(list(names.values())[: IGNORED - 1], 1)}
    draft = Task(name, dict.fromkeys(seen.inputs, "mr") if inputs is None else inputs, known or ANY_TASK.labels)
    cases = _to_learn_from(read_dataset(dataset_dir, draft, labelled=True).cases)
    if not cases:
        find_cases(dataset_dir, draft, labelled=True)  # says why there are no labels
        raise CsamError(f"{dataset_dir} has labels only for its test cases. Give labelled training cases.")
    masks = [held_by(case) for case in tqdm(cases, "Reading masks", unit="case")]
    found = plan_labels(masks, labels)
    reason = "As --inputs gives them."
    if inputs is None:
        inputs, reason = plan_kinds(seen.inputs, cases, any(mask.has_frames for mask in masks))
    choice = Choice("inputs", ", ".join(f"{column} ({kind})" for column, kind in inputs.items()), reason)
    return Task(name, inputs, found.labels, found.label_values), [choice, found.choice]


def _measured(cases: Sequence[Case], task: Task) -> list[Measures]:
    """Read as training will read them, so that whatever it would refuse is refused now."""
    load, measures = LoadScansd(task=task), {}

    def examine(case: Case) -> Facts:
        data = load(case.data())
        measures[case.id] = measure(data["image"].numpy(), data["label"].numpy()[0], data["stack"].grid)
        return data["facts"]

    check_cases(cases, task, examine)
    return [measures[case.id] for case in cases]


def make_plan(name: str, dataset_dir: str | Path, *, labels: Any = None, inputs: Any = None) -> Plan:
    """`labels` and `inputs` are the options of `csam new`."""
    task, about_task = _task(name, dataset_dir, labels, inputs)
    cases = _to_learn_from(find_cases(dataset_dir, task, labelled=True))
    measures = _measured(cases, task)
    shown = {value for case in measures for value in case.structures}
    if unseen := [label for label, value in task.labels.items() if value not in shown]:
        found, remedy = f"{listing(unseen)} in no scan", "Check that the masks lie on their scans."
        raise fault(dataset_dir, found=found, expected="every structure in some", remedy=remedy)
    scales, normalisation = plan_scales(task.inputs, measures)
    window = plan_window(measures, task.labels)
    slices = plan_slices(measures, task.labels, window.shape)
    bodies = plan_bodies(measures, task.labels)
    pose = plan_pose(measures, task.labels, bodies.organs, window.whole_view)
    effort = plan_effort(measures)
    choices = [*about_task, normalisation, *window.choices, slices.choice, pose.choice, bodies.choice, *effort.choices]
    patients = len({case.patient for case in cases})
    return Plan(task, len(cases), patients, scales, window, slices, bodies, pose, effort, choices)
