"""Prostate158: train.csv, valid.csv and test.csv, with a path in each cell."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from csam_monai.data.case import Case
from csam_monai.data.layouts.names import label_values
from csam_monai.data.tables import Row, read_rows
from csam_monai.data.task import ZONES, Task
from csam_monai.io import BLANK, Source

COLUMNS = {"t2": "t2", "adc": "adc", "hbv": "dwi", "zones": "t2_anatomy_reader1"}
THEIR_ZONES = {"transition_zone": 1, "peripheral_zone": 2}  # the reverse of the Decathlon's


def _source(row: Row, column: str, values: Mapping[int, int] | None = None) -> Source | None:
    path = row.path(column)
    return None if path is None or path.name == "empty.nii.gz" else Source(path, values=values)


def _case(row: Row, task: Task, held_out: bool) -> Case:
    zones = {stored: ZONES[name] for name, stored in THEIR_ZONES.items()}
    sources = {
        n: _source(row, COLUMNS.get(kind, n), zones if kind == "zones" else None) for n, kind in task.inputs.items()
    }
    if "lesion" in task.labels:
        label = _source(row, "adc_tumor_reader1") or _source(row, "t2_tumor_reader1")
        label = label or (BLANK if "adc_tumor_reader1" in row.cells else None)
    else:
        label = _source(row, COLUMNS["zones"], label_values(row.file, THEIR_ZONES, task))
    identifier = row["id"] or (row.path("t2") or row.file).parent.name
    return Case(identifier, identifier, {n: s for n, s in sources.items() if s}, label, held_out=held_out)


def read(root: Path, task: Task) -> list[Case] | None:
    candidates = (
        [root] if root.suffix.lower() == ".csv" else [root / f"{part}.csv" for part in ("train", "valid", "test")]
    )
    tables = [table for table in candidates if table.is_file() and b"_reader1" in table.read_bytes()[:4096].lower()]
    if not tables:
        return None
    return [
        _case(row, task, table.stem == "test" and len(tables) > 1)
        for table in tables
        for row in read_rows(table, ["t2"])
    ]
