"""The ACDC download: a folder per patient, whose Info.cfg names the end-diastolic and end-systolic frames."""

from __future__ import annotations

import re
from pathlib import Path

from csam_monai.data.case import Case
from csam_monai.data.layouts.walk import files_under, scans_by_stem
from csam_monai.data.task import Task
from csam_monai.errors import fault
from csam_monai.io import Source


def _patient_cases(info: Path, task: Task, held_out: bool) -> list[Case]:
    patient, files = info.parent.name, scans_by_stem(info.parent)
    frames = dict(re.findall(r"(?m)^(ED|ES):\s*(\d+)", info.read_text("utf-8-sig")))
    if len(frames) != 2:
        raise fault(info, found="no ED or no ES line", expected="both, as in 'ED: 1'", remedy="Restore the file.")
    if list(files) == [f"{patient}_4d"]:
        return [Case(name, patient, {task.first_input: Source(path)}) for name, path in files.items()]
    cases = []
    for phase, frame in frames.items():
        name = f"{patient}_frame{int(frame):02d}"
        # A file that should be there keeps its path, so that the check names it.
        image, label = (Source(files.get(key, info.with_name(f"{key}.nii.gz"))) for key in (name, f"{name}_gt"))
        labelled = any(key.endswith("_gt") for key in files)
        facts = {"phase": phase, "held_out": held_out}
        cases.append(Case(name, patient, {task.first_input: image}, label if labelled else None, **facts))
    return cases


def read(root: Path, task: Task) -> list[Case] | None:
    infos = [path for path in files_under(root) if path.name.lower() == "info.cfg"]
    in_testing = ["testing" in info.relative_to(root).parts for info in infos]
    pairs = zip(infos, in_testing, strict=True)
    return [case for info, test in pairs for case in _patient_cases(info, task, test and not all(in_testing))] or None
