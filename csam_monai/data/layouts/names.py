"""The names that data sets give to structures and sequences."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from csam_monai.data.task import Task
from csam_monai.errors import fault

STRUCTURES = {
    "right_ventricle": r"rv|rvc|rightventric\w*",
    "myocardium": r"myo|mlv|lvm|\w*myocardium\w*",
    "left_ventricle": r"lv|lvc|leftventric(le|ularcavity|lecavity)",
    "peripheral_zone": r"pz|peripheral(zone)?",
    "transition_zone": r"tz|cg|transition(al)?(zone)?|centralgland",
    "lesion": r"\w*(lesion|tumou?r|cancer|pca)\w*",
}
SEQUENCES = {"t2": r"t2w?i?", "adc": r"adc", "hbv": r"hbv|dwi|highb|b[12]\d00", "zones": r"zones?|zonal|anatomy"}


def squashed(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def sequence_named(name: str) -> str | None:
    return next((kind for kind, pattern in SEQUENCES.items() if re.fullmatch(pattern, squashed(name))), None)


def label_values(where: Path, theirs: Mapping[str, Any], task: Task) -> dict[int, int] | None:
    """Stored value -> the task's label, by the data set's own names. --label_values takes precedence."""
    if task.label_values and "lesion" not in task.labels:
        return None
    values = {}
    for name, stored in theirs.items():
        if stored == 0:
            continue
        ours = [v for own, v in task.labels.items() if re.fullmatch(STRUCTURES.get(own, squashed(own)), squashed(name))]
        ours = ours or [v for own, v in task.labels.items() if squashed(own) == squashed(name)]
        if len(ours) != 1 or not isinstance(stored, int):
            raise fault(
                where,
                found=f"the label '{name}' = {stored}",
                expected=f"one value each for {', '.join(task.labels)}",
                remedy="Rename it there, or train on your own structures with --labels '{name: 1, other: 2}'.",
            )
        values[stored] = ours[0]
    return values


def channels(where: Path, theirs: Mapping[Any, str], task: Task) -> dict[str, int]:
    """The task's inputs -> channel number. Inputs that the data set lacks are left out, for the check to name."""
    found = {}
    for name, kind in task.inputs.items():
        matches = [
            int(i) for i, their in theirs.items() if sequence_named(their) == kind or squashed(their) == squashed(name)
        ]
        if not matches and len(theirs) == task.in_channels == 1 and not sequence_named(next(iter(theirs.values()))):
            matches = [0]
        if len(matches) == 1:
            found[name] = matches[0]
        elif kind != "zones":
            expected = f"exactly one named {name if kind == 'mr' else kind}"
            raise fault(where, found=f"the channels {dict(theirs)}", expected=expected, remedy="Name them so there.")
    return found
