"""AOCR2024: CT scans with a label for each scan and each slice."""

from __future__ import annotations

import logging
from collections import defaultdict

from csam_monai.data.case import Case, identifier_key
from csam_monai.data.conventions import Conventions
from csam_monai.data.layouts.found import Found
from csam_monai.data.layouts.walk import Folder
from csam_monai.data.tables import Row, read_rows
from csam_monai.data.task import Task
from csam_monai.errors import listing
from csam_monai.io import Source

log = logging.getLogger(__name__)
IMAGES = "1_Train,Valid_Image"


def _note(answers: dict[str, int], key: str, row: Row, column: str) -> None:
    answer = row.answer(column)
    if answer is not None and answers.setdefault(key, answer) != answer:
        raise row.fault(f"the label {row[column]} for {row['id']}", "the same as in its other rows")


def read_aocr(folder: Folder, task: Task) -> Found | None:
    images = folder.scans_by_stem(IMAGES)
    if not images:
        return None
    known = {identifier_key(name) for name in images}
    answers: dict[str, int] = {}
    slices: dict[str, dict[str, int]] = defaultdict(dict)
    split, truth = folder.named("TrainValid_split.csv"), folder.named("TrainValid_ground_truth.csv")
    for row in read_rows(split, ["id", "scan_level_label"]) if split else ():
        _note(answers, identifier_key(row.identifier("id")), row, "scan_level_label")
    for row in read_rows(truth, ["id", "label"]) if truth else ():
        name = identifier_key(row.identifier("id"))
        scan, _, index = name.rpartition("_")
        if name not in known and identifier_key(scan) in known and index.isdecimal():
            _note(slices[identifier_key(scan)], index, row, "label")
        else:
            _note(answers, name, row, "label")

    found = Found(used={table for table in (split, truth) if table}, unlisted=f"not in {IMAGES}")
    if strangers := [name for name in answers if name not in known]:
        log.warning("Left out %d rows of AOCR2024's tables that name no scan: %s", len(strangers), listing(strangers))
    for name, path in images.items():
        key = identifier_key(name)
        positive = sorted(int(index) for index, answer in slices[key].items() if answer) if key in slices else None
        own = {task.questions[0]: answers[key]} if key in answers else {}
        found.cases.append(Case(name, name, {task.first_input: Source(path)}, answers=own, positive_slices=positive))
    return found


CONVENTIONS = Conventions(layouts={"AOCR2024": read_aocr})
