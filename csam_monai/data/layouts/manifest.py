"""A CSV manifest: `id`, optional `patient`, the bundle's inputs, and `label` or the answers."""

from __future__ import annotations

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from csam_monai.data.case import Case, folded, patient_of
from csam_monai.data.tables import Row, read_rows
from csam_monai.data.task import QUESTIONS, Task
from csam_monai.errors import CsamError, fault, raise_all
from csam_monai.io import Source

ALIASES = {
    **dict.fromkeys(("case", "case_id"), "id"),
    **dict.fromkeys(("patient_id", "patientid", "subject", "subject_id", "pregnancy", "pregnancy_id"), "patient"),
    **dict.fromkeys(("mask", "labels", "segmentation"), "label"),
}
OPTIONAL = ("patient", "label", "phase", "site", "zones", "positive_slices", *QUESTIONS)


def _facts(row: Row) -> dict[str, Any]:
    facts: dict[str, Any] = {question: row.answer(question) for question in QUESTIONS}
    if facts["complicated"] and not facts["appendicitis"]:
        raise row.fault("complicated without appendicitis", "appendicitis = 1 wherever complicated = 1")
    if row.optional("phase").upper() not in ("", "ED", "ES"):
        raise row.fault(f"the phase '{row['phase']}'", "ED, ES or nothing")
    slices = row.optional("positive_slices")
    if not re.fullmatch(r"[\d ]*", slices):
        raise row.fault(f"'{slices}' under positive_slices", "slice indices with spaces between")
    if slices and not facts["appendicitis"]:
        raise row.fault("positive slices without appendicitis", "appendicitis = 1 wherever slices are positive")
    if slices or ("positive_slices" in row.cells and facts["appendicitis"] == 0):
        facts["positive_slices"] = [int(index) for index in slices.split()]
    facts |= {"phase": row.optional("phase").upper() or None, "site": folded(row["site"]) or None}
    known = {name: value for name, value in facts.items() if value is not None}
    answers = {question: known.pop(question) for question in QUESTIONS if question in known}
    return known | {"answers": answers}


def _case(row: Row, task: Task) -> Case:
    for column in ("id", "patient", task.first_input):
        if column in row.cells and not row[column]:
            raise row.fault(f"no {column}", f"one in every row, since there is a column '{column}'")
    inputs = {name: Source(path) for name in task.inputs if (path := row.path(name))}
    label = None if task.classifies else row.path("label")
    return Case(
        row["id"], row["patient"] or patient_of(row["id"]), inputs, Source(label) if label else None, **_facts(row)
    )


def read(root: Path, task: Task) -> list[Case] | None:
    path = root / "manifest.csv" if root.is_dir() else root
    if not path.is_file() or path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return None
    rows = read_rows(path, ["id", *(name for name, kind in task.inputs.items() if kind != "zones")], ALIASES)
    cases, faults = [], []
    columns = set(rows[0].cells) if rows else set()
    for column in sorted(columns - {*OPTIONAL, *task.inputs}):
        # A misspelt patient column would put one patient on both sides of the split.
        if meant := get_close_matches(column, set(OPTIONAL) - columns, n=1, cutoff=0.72):
            remedy = "Correct the name, or give the column an unlike name if it is something else."
            faults.append(str(fault(path, found=f"a column '{column}'", expected=f"'{meant[0]}'", remedy=remedy)))
    for row in rows:
        try:
            cases.append(_case(row, task))
        except CsamError as error:
            faults.append(str(error))
    raise_all(faults)
    return cases
