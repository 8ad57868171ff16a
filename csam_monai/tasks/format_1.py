"""Configs of format 1 name one class for every task, and leave the organ to be told from their labels and inputs."""

from collections.abc import Mapping
from typing import Any

from csam_monai.data import Task
from csam_monai.tasks.appendicitis.task import AppendicitisTask
from csam_monai.tasks.heart.task import HeartTask
from csam_monai.tasks.placenta.task import PlacentaTask
from csam_monai.tasks.prostate.task import CancerTask, ZonesTask

# The cancer bundle's default, which its `MaskRules` now hold. As an option it would overrule the names in masks.
GRADES = {"2": 1, "3": 1, "4": 1, "5": 1}


def task(*, inputs: Mapping[str, str], labels: Mapping[str, int] | None = None, **others: Any) -> Task:
    names = set(labels or ())
    kind: type[Task] = Task
    if not names:
        kind = AppendicitisTask
    elif "zones" in inputs.values() or "lesion" in names:
        kind = CancerTask
        if others.get("label_values") == GRADES and "lesion" in names:
            del others["label_values"]
    elif "cine" in inputs.values():
        kind = HeartTask
    elif "peripheral_zone" in names:
        kind = ZonesTask
    elif "placenta" in names:
        kind = PlacentaTask
    return kind(inputs=inputs, labels=labels or {}, **others)
