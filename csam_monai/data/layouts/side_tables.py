"""Tables that are no manifest, but say whose each scan is."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from csam_monai.data.case import Case, identifier_key
from csam_monai.data.conventions import Conventions
from csam_monai.data.layouts.columns import people_in, person_columns
from csam_monai.data.layouts.provenance import is_our_table
from csam_monai.data.layouts.walk import Folder
from csam_monai.data.patients import path_of
from csam_monai.data.tables import Row, header_of, read_rows
from csam_monai.io.read import stem

MAX_DEPTH = 2  # deeper tables belong to one case


def _scan_named(cell: str) -> str:
    return identifier_key(stem(Path(cell.replace("\\", "/"))))


def _people_by_scan(rows: Sequence[Row], person: str, known: set[str]) -> dict[str, str]:
    """Through the column that names the most scans, each for one person."""
    rows = [row for row, key in zip(rows, people_in(rows, person), strict=True) if key]
    best: dict[str, str] = {}
    for column in [column for column in rows[0].cells if column != person] if rows else []:
        pairs = {(_scan_named(row[column]), row.identifier(person)) for row in rows if row[column]}
        people = {scan: name for scan, name in pairs if scan in known}
        is_a_key = len(pairs) == len(dict(pairs))
        if is_a_key and 2 * len(people) >= min(len(pairs), len(known)) and len(people) > len(best):
            best = people
    return best


def stated_patients(folder: Folder, cases: Sequence[Case], conventions: Conventions) -> tuple[list[str], list[Path]]:
    """Each case's patient or nothing, and the tables that told."""
    names = [(case.id, stem(path_of(case)), path_of(case).parent.name) for case in cases]
    keys = [[identifier_key(name) for name in own] for own in names]
    known = {key for own in keys for key in own}
    people: dict[str, str] = {}
    used = []
    for table in (path for path in folder.tables if len(path.relative_to(folder.root).parts) <= MAX_DEPTH):
        header = header_of(table, lambda names: len(names) > 1 and bool(person_columns(names, conventions)))
        if header and not is_our_table(table):
            person = person_columns(header, conventions)[0]
            if told := _people_by_scan(read_rows(table, [person]), person, known):
                people |= told
                used.append(table)
    return [next((people[key] for key in own if key in people), "") for own in keys], used
