"""Prostate158: a folder for each patient, listed in train.csv, valid.csv and test.csv."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from csam_monai.data.case import Case
from csam_monai.data.layouts.found import Found
from csam_monai.data.layouts.walk import Folder
from csam_monai.data.tables import TABLE_ENDINGS, header_of, read_rows
from csam_monai.data.task import Task
from csam_monai.io import BLANK, Source
from csam_monai.io.read import stem

COLUMNS = {"t2": "t2", "adc": "adc", "hbv": "dwi", "zones": "t2_anatomy_reader1"}
TUMOURS = ("adc_tumor_reader1", "t2_tumor_reader1")  # in order of preference
THEIR_ZONES = {1: "transition_zone", 2: "peripheral_zone"}  # the reverse of the Decathlon's
UNUSED = "not reader 1's, or not a file that the bundle takes"
_MASK = re.compile(r"(t2|adc)_(anatomy|tumor)_reader\d")


def mask_names(path: Path) -> Mapping[int, str] | None:
    """The file's name tells, so the order holds from any root and in any manifest."""
    return THEIR_ZONES if re.search(r"t2_anatomy_reader\d$", stem(path).lower()) else None


@dataclass(frozen=True)
class _Patient:
    name: str
    files: Mapping[str, Path]  # by column
    is_read_for_tumours: bool
    held_out: bool = False

    def source(self, column: str) -> Source | None:
        path = self.files.get(column)
        if path is None or stem(path) == "empty":
            return None
        return Source(path, names=THEIR_ZONES if column == COLUMNS["zones"] else None)


def _is_theirs(header: list[str]) -> bool:
    return "t2" in header and any(map(_MASK.fullmatch, header))


def _in_tables(tables: list[Path]) -> Iterator[_Patient]:
    for table in tables:
        for row in read_rows(table, ["t2"]):
            files = {column: path for column in (*COLUMNS.values(), *TUMOURS) if (path := row.path(column))}
            if "t2" not in files:
                raise row.fault("no t2", "a scan in every row")
            is_test = table.stem.lower() == "test" and len(tables) > 1
            yield _Patient(row.identifier("id") or files["t2"].parent.name, files, TUMOURS[0] in row.cells, is_test)


def _in_folders(folder: Folder) -> Iterator[_Patient]:
    """Without the tables, a patient who has no tumour file is known to have no tumour only by an empty.nii.gz."""
    by_folder: dict[Path, dict[str, Path]] = defaultdict(dict)
    for path in folder.scans:
        by_folder[path.parent][stem(path).lower()] = path
    for place, files in by_folder.items():
        if "t2" in files and any(map(_MASK.fullmatch, files)):
            yield _Patient(place.name, files, "empty" in files)


def _read(label_of: Callable[[_Patient], Source | None], folder: Folder, task: Task) -> Found | None:
    is_table = folder.root.suffix.lower() in TABLE_ENDINGS
    candidates = [folder.root] if is_table else [path for path in folder.tables if path.parent == folder.root]
    tables = [table for table in candidates if header_of(table, _is_theirs)]
    tables = [table for table in tables if table.stem.lower() in ("train", "valid", "test")] or tables
    found = Found(used=set(tables), unlisted=UNUSED if tables else None)
    for patient in _in_tables(tables) if tables else _in_folders(folder):
        sources = {name: patient.source(COLUMNS.get(kind, name)) for name, kind in task.inputs.items()}
        inputs = {name: source for name, source in sources.items() if source}
        found.cases.append(Case(patient.name, patient.name, inputs, label_of(patient), held_out=patient.held_out))
        taken = {source.path for source in (*inputs.values(), found.cases[-1].label) if source}
        others = [] if tables else [path for path in patient.files.values() if path not in taken]
        found.left_out |= dict.fromkeys(others, UNUSED)
    return found if tables or found.cases else None


def _tumour(patient: _Patient) -> Source | None:
    return next(filter(None, map(patient.source, TUMOURS)), BLANK if patient.is_read_for_tumours else None)


read_zones = partial(_read, lambda patient: patient.source(COLUMNS["zones"]))
read_lesions = partial(_read, _tumour)
