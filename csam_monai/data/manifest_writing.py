"""Writing what was understood of a data set as a manifest, which reads back as the same cases."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from csam_monai.data.case import Case, printable
from csam_monai.data.layouts.manifest import EMPTY
from csam_monai.data.task import Task
from csam_monai.data.words import column_name
from csam_monai.files import write_table
from csam_monai.io import BLANK, Source


def _cell(path: Path, folder: Path) -> str:
    """Relative where the manifest lies above its scans, so that they can move together."""
    return printable(path.relative_to(folder).as_posix() if path.is_relative_to(folder) else path)


def _source_cells(name: str, source: Source, folder: Path) -> dict[str, str]:
    if source == BLANK:
        return {name: EMPTY}
    if source.parts:
        return {part: _cell(path, folder) for part, path in source.parts.items()}
    choices = {"index": source.index, "study_uid": source.study, "series": source.series}
    chosen = {f"{column_name(name)}_{key}": str(value) for key, value in choices.items() if value is not None}
    return {name: _cell(source.path, folder), **chosen}


def _row(case: Case, task: Task, folder: Path) -> dict[str, str]:
    row = {"id": case.id, "patient": case.patient, "visit": case.visit}
    row |= {"phase": case.phase or ""} if task.conventions.phases else {}
    row |= dict.fromkeys([*task.inputs, *(task.questions or ["label"])], "")
    for name, source in {**case.inputs, **({"label": case.label} if case.label else {})}.items():
        row |= _source_cells(name, source, folder)
    row |= {question: str(answer) for question, answer in case.answers.items()}
    if case.positive_slices is not None:
        row["positive_slices"] = " ".join(map(str, case.positive_slices))
    row |= {"site": case.site} if case.site else {}
    row |= {"split": "test"} if case.held_out else {}
    return row | {key: f"{value:g}" for key, value in case.body.items()} | dict(case.columns)


def write_manifest(path: Path, cases: Sequence[Case], task: Task) -> None:
    import pandas as pd  # slow to import

    write_table(path, pd.DataFrame([_row(case, task, path.parent) for case in cases]).fillna(""))
