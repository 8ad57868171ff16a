"""A CSV manifest: a row for each case, with the bundle's inputs, and `label` or the answers."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from csam_monai.data.body import measure_named, measured
from csam_monai.data.case import Case, folded, whole_number
from csam_monai.data.layouts import loose
from csam_monai.data.layouts.columns import RESERVED, may_name_people, misspelt, people_in, person_columns, renaming
from csam_monai.data.layouts.found import Found
from csam_monai.data.layouts.identifiers import made_unique
from csam_monai.data.layouts.provenance import is_our_table
from csam_monai.data.layouts.walk import Folder
from csam_monai.data.patients import (
    Names,
    common_root,
    joined,
    names_below,
    path_of,
    with_patients,
    with_phases,
    with_visits,
)
from csam_monai.data.tables import TABLE_ENDINGS, Row, header_of, read_rows
from csam_monai.data.task import Task
from csam_monai.data.words import TESTING, column_name, phase_named
from csam_monai.errors import CsamError, fault, listing, raise_all
from csam_monai.io import BLANK, Source
from csam_monai.io.masks import label_named
from csam_monai.io.read import ending, stem

log = logging.getLogger(__name__)
EMPTY = "empty"  # under `label`: the scan is known to show none of the structures
SPREADSHEETS = (".xlsx", ".xls", ".ods")
_EXAMINATION = re.compile(r"(study|exam|scan)(_?(id|date))?|date|accession(_?(no|number))?")


def _required(task: Task) -> list[str]:
    return [name for name, kind in task.inputs.items() if kind not in task.mask_inputs]


class _Table:
    """One manifest's rows, and what each of its columns is for."""

    def __init__(self, path: Path, task: Task) -> None:
        self.path, self.task = path, task
        self.rows = read_rows(path, _required(task), renaming(task))
        if not self.rows:
            raise fault(path, found="a header alone", expected="a row for each case", remedy="Add the rows.")
        self.header = [column for column in self.rows[0].cells if column]
        self.people = person_columns(self.header, task.conventions)
        sources = (*task.inputs, "image", "label")
        known = {*RESERVED, *sources, *task.questions, *self.people}
        known |= {f"{column_name(name)}_{part}" for name in sources for part in ("series", "study_uid", "index")}
        known -= set() if task.conventions.phases else {"phase"}
        others = [column for column in self.header if column not in known]
        self.structures = [column for column in others if self._is_a_structure(column)]
        self.others = [column for column in others if column not in self.structures]

    def _is_a_structure(self, column: str) -> bool:
        """A column that is named after one may also hold a yes or a count."""
        name = re.sub(r"_(path|file)$", "", column)
        paths = (path for row in self.rows if (path := row.path(column)))
        return label_named(name, self.task.labels, self.task.mask_rules) is not None and any(
            ending(path) or path.is_file() for path in paths
        )

    def column_faults(self) -> list[CsamError]:
        """A misspelt patient column would put one patient on both sides of the split."""
        optional = ["label", "site", *self.task.inputs, *self.task.questions, *([] if self.people else ["patient"])]
        optional += ["positive_slices"] * bool(self.task.questions) + ["phase"] * bool(self.task.conventions.phases)
        absent = [name for name in optional if name not in self.header]
        remedy = "Correct the name, or give the column an unlike name if it is something else."
        return [
            fault(self.path, found=f"a column '{column}'", expected=f"'{meant}'", remedy=remedy)
            for column in self.others
            if (meant := misspelt(column, absent))
        ]

    def _source(self, row: Row, name: str) -> Source | None:
        path, prefix = row.path(name), column_name(name)
        if path is None:
            return None
        index = whole_number(row.optional(f"{prefix}_index"))
        if index and not index.isdigit():
            raise row.fault(f"'{index}' under {prefix}_index", "the number of a volume, counted from 0")
        series = row.optional(f"{prefix}_series") or (row.optional("series") if name == self.task.first_input else "")
        study = row.optional(f"{prefix}_study_uid")
        return Source(path, int(index) if index else None, study or None, whole_number(series) or None)

    def _label(self, row: Row) -> Source | None:
        if self.task.questions:
            return None
        if row["label"].lower() == EMPTY:
            return BLANK
        parts = {re.sub(r"_(path|file)$", "", name): path for name in self.structures if (path := row.path(name))}
        return self._source(row, "label") or (Source(next(iter(parts.values())), parts=parts) if parts else None)

    def _answers(self, row: Row) -> tuple[dict[str, int], list[int] | None]:
        """Later questions, and slices, say more about a yes to the first."""
        if not self.task.questions:
            return {}, None
        first = self.task.questions[0]
        answers = {question: answer for question in self.task.questions if (answer := row.answer(question)) is not None}
        slices = [whole_number(index) for index in row.optional("positive_slices").split()]
        if not all(index.isdigit() for index in slices):
            raise row.fault(f"'{row['positive_slices']}' under positive_slices", "slice indices with spaces between")
        positive = [question for question, answer in answers.items() if answer] + ["positive slices"] * bool(slices)
        if positive and not answers.get(first):
            raise row.fault(f"{positive[0]} without {first}", f"{first} = 1 wherever there is {positive[0]}")
        are_known = slices or ("positive_slices" in row.cells and answers.get(first) == 0)
        return answers, [int(index) for index in slices] if are_known else None

    def _phase(self, row: Row) -> str | None:
        conventions, cell = self.task.conventions, row.optional("phase")
        phase = phase_named(column_name(cell).replace("_", ""), conventions)
        if cell and conventions.phases and not phase:
            raise row.fault(f"the phase '{cell}'", f"{', '.join(conventions.phases)} or nothing")
        return phase

    def _body_and_columns(self, row: Row) -> tuple[dict[str, float], dict[str, str]]:
        body, columns = {}, {}
        for column in (column for column in self.others if row.optional(column)):
            key, unit = measure_named(column) or ("", "")
            if key and (value := measured(key, row[column], unit)) is not None:
                body[key] = value
                continue
            if key:
                log.warning(
                    "%s, line %d: '%s' is no possible %s, and is not used.", row.file, row.line, row[column], key
                )
            columns[column] = row[column]
        return body, columns

    def case(self, row: Row) -> Case:
        task = self.task
        inputs = {name: source for name in task.inputs if (source := self._source(row, name))}
        if task.first_input not in inputs and (all_channels := self._source(row, "image")):
            inputs = {"image": all_channels} | inputs
        for column in ("id", *self.people[:1], *([] if inputs else [task.first_input])):
            if column in row.cells and (column == task.first_input or not row[column]):
                raise row.fault(f"no {column}", f"one in every row, since there is a column '{column}'")
        answers, positive_slices = self._answers(row)
        body, columns = self._body_and_columns(row)
        return Case(
            id=row.identifier("id") or stem(next(iter(inputs.values())).path),
            patient=row.identifier(self.people[0]) if self.people else "",
            inputs=inputs,
            label=self._label(row),
            answers=answers,
            positive_slices=positive_slices,
            phase=self._phase(row),
            visit=whole_number(row.optional("visit")),
            site=folded(whole_number(row.optional("site"))) or None,
            held_out=bool(re.fullmatch(TESTING, folded(row["split"]))),
            body=body,
            columns=columns,
        )

    def cases(self) -> list[Case]:
        cases, faults = [], self.column_faults()
        for row in self.rows:
            try:
                cases.append(self.case(row))
            except CsamError as error:
                faults.append(error)
        raise_all(map(str, faults))
        if "id" not in self.header:
            cases = made_unique([(path_of(case).parent, case) for case in cases])
        if len(self.people) < 2:
            return cases
        # Rows that agree in any column that identifies people are one patient's. A constant is an anonymiser's.
        further = [keys for column in self.people[1:] if len(set(keys := people_in(self.rows, column))) > 1]
        columns = [[folded(case.patient) for case in cases], *further]
        leaders = joined([[(n, key) for n, key in enumerate(keys) if key] for keys in zip(*columns, strict=True)])
        return [replace(case, patient=cases[leader].patient) for case, leader in zip(cases, leaders, strict=True)]


def _completed(cases: list[Case], tables: Sequence[_Table], task: Task) -> list[Case]:
    """What the columns leave open comes from the identifiers and the paths together."""
    header = {column for table in tables for column in table.header}
    root = common_root([path_of(case) for case in cases])
    readings: list[list[Names]] = [[[case.id] for case in cases], [names_below(root, path_of(case)) for case in cases]]
    names_people = all(case.patient for case in cases)
    cases = with_patients(cases, readings, task.conventions, fallback=root.name or "patient")
    if "phase" not in header:
        cases = with_phases(cases, readings, task.conventions)
    if "visit" not in header:
        examination = next((column for column in sorted(header) if _EXAMINATION.fullmatch(column)), "")
        cases = [replace(case, visit=case.columns.get(examination, "")) for case in cases]
        by_id, by_path = (with_visits(cases, names, task.conventions) for names in readings)
        # Ids or paths that merely number the scans make each a visit, so take the fewer visits, if any are seen.
        cases = min((by_id, by_path), key=_separateness)
    for column in [] if names_people else sorted({column for table in tables for column in table.others}):
        if may_name_people(column, cases):
            doubt = f"{tables[0].path} has no `patient` column, and its column '{column}' may name people"
            return [replace(case, doubt=doubt) for case in cases]
    return cases


def _separateness(cases: Sequence[Case]) -> tuple[bool, int]:
    visits = {(case.patient, case.visit) for case in cases}
    return len(visits) == len({case.patient for case in cases}), len(visits)


def _names_files(path: Path, task: Task) -> bool:
    """A table of findings may have a column `image` too."""
    rows = read_rows(path, _required(task), renaming(task))
    return any(file.exists() for row in rows if (file := row.path(task.first_input) or row.path("image")))


def manifests_in(folder: Folder, task: Task) -> list[Path]:
    """The file that was given, or manifest.csv, or else the tables in the folder that list the bundle's inputs."""
    root = folder.root
    if root.suffix.lower() in SPREADSHEETS and root.is_file():
        raise fault(root, found="a spreadsheet", expected="a CSV manifest", remedy="Save it as 'CSV UTF-8'.")
    if root.is_file():
        return [root] if root.suffix.lower() in TABLE_ENDINGS else []
    tables = [path for path in folder.tables if path.parent == root and not is_our_table(path)]
    if by_name := [path for path in tables if path.name.lower() in ("manifest.csv", "manifest.tsv")]:
        return by_name[:1]
    required = set(_required(task))
    fitting = [path for path in tables if header_of(path, required.issubset, renaming(task))]
    fitting = [path for path in fitting if _names_files(path, task)]
    unreadable = [path for suffix in SPREADSHEETS if (path := folder.named(f"manifest{suffix}"))]
    return fitting or [path for book in unreadable for path in manifests_in(Folder(book), task)]


def read(folder: Folder, task: Task) -> Found | None:
    tables = [_Table(path, task) for path in manifests_in(folder, task)]
    if not tables:
        return None
    cases: list[Case] = []
    for table in tables:
        own = table.cases()
        if {path_of(case) for case in own} & {path_of(case) for case in cases}:
            found = f"several manifests that list the same scans ({listing(table.path.name for table in tables)})"
            raise fault(folder.root, found=found, expected="one", remedy="Give that file in place of the folder.")
        is_test = len(tables) > 1 and re.fullmatch(TESTING, table.path.stem.lower())
        cases += [replace(case, held_out=True) for case in own] if is_test else own
    if not any("label" in table.header or table.structures for table in tables) and not task.questions:
        # The table only describes the scans, and their masks are named after them.
        masks = {path_of(case): case.label for case in loose.read_files(folder.root, folder.scans, task).cases}
        cases = [replace(case, label=masks.get(path_of(case))) for case in cases]
    paths = [table.path for table in tables]
    unlisted = f"not listed in {listing(path.name for path in paths)}"
    return Found(_completed(cases, tables, task), used=set(paths), unlisted=unlisted)
