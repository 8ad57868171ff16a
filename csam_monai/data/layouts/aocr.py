"""AOCR2024: CT scans with a label for each scan and each slice."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import Any

from csam_monai.data.case import Case
from csam_monai.data.layouts.walk import scans_by_stem
from csam_monai.data.tables import read_rows
from csam_monai.data.task import Task
from csam_monai.io import Source


def read(root: Path, task: Task) -> list[Case] | None:
    folder = root / "1_Train,Valid_Image"
    if not folder.is_dir():
        return None
    images = scans_by_stem(folder)
    answers: dict[str, int | None] = {}
    slices: dict[str, dict[int, int | None]] = defaultdict(dict)
    if (split := root / "TrainValid_split.csv").is_file():
        answers = {row["id"]: row.answer("scan_level_label") for row in read_rows(split, ["id", "scan_level_label"])}
    if (truth := root / "TrainValid_ground_truth.csv").is_file():
        for row in read_rows(truth, ["id", "label"]):
            scan, _, index = row["id"].rpartition("_")
            if row["id"] not in images and scan in images and index.isdigit():
                slices[scan][int(index)] = row.answer("label")
            elif answers.setdefault(row["id"], row.answer("label")) != row.answer("label"):
                raise row.fault(f"the label {row['label']} for {row['id']}", f"the same as in {split.name}")
    cases = []
    for name, path in images.items():
        facts: dict[str, Any] = {} if answers.get(name) is None else {"answers": {"appendicitis": answers[name]}}
        if name in slices:
            facts["positive_slices"] = sorted(index for index, positive in slices[name].items() if positive)
        cases.append(Case(name, name, {task.first_input: Source(path)}, **facts))
    return cases
