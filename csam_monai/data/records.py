"""Cases from lists of {"image": path, "label": path}, as MONAI Label and hand-written configs give them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from csam_monai.data.case import Case
from csam_monai.data.conventions import Conventions
from csam_monai.data.find import with_mask_names
from csam_monai.data.layouts.identifiers import made_unique
from csam_monai.data.layouts.provenance import Provenance
from csam_monai.data.patients import common_root, names_below, path_of, with_patients, with_phases, with_visits
from csam_monai.data.task import Task
from csam_monai.errors import CsamError
from csam_monai.io import Source
from csam_monai.io.read import stem


def _bare(record: Mapping[str, str]) -> Case:
    paths = {
        key: value for key, value in record.items() if isinstance(value, str | Path) and key not in ("id", "patient")
    }
    sources = {key: Source(Path(path).absolute()) for key, path in paths.items()}
    label = sources.pop("label", None)
    if not sources:
        raise CsamError(f'The case {dict(record)} names no scan. Write it as {{"image": PATH, "label": PATH}}.')
    identifier = record.get("id") or stem(next(iter(sources.values())).path)
    return Case(str(identifier), str(record.get("patient") or ""), sources, label)


def as_cases(records: Sequence[Case | Mapping[str, str]], task: Task | None = None) -> list[Case]:
    """Give training and validation records in one call: who the patients are is judged from all the paths together.

    Nobody is there to correct a doubt, so all the cases in doubt become one patient.
    """
    conventions = task.conventions if task else Conventions()
    given = {index: record for index, record in enumerate(records) if not isinstance(record, Case)}
    cases = [_bare(record) for record in given.values()]
    root = common_root([path_of(case) for case in cases])
    names = [names_below(root, path_of(case)) for case in cases]
    readings = [names]
    if any("id" in record for record in given.values()):
        readings.append([[case.id] for case in cases])
    unique = made_unique([(path_of(case).parent, case) for case in cases])
    cases = [case if "id" in record else new for case, new, record in zip(cases, unique, given.values(), strict=True)]
    cases = with_patients(cases, readings[::-1], conventions, fallback=root.name or "patient")
    cases = with_visits(with_phases(cases, readings, conventions), names, conventions)

    doubtful = {case.patient for case in cases if case.doubt}
    origins = Provenance(conventions)
    made = {
        index: with_mask_names(
            replace(case, patient=min(doubtful), doubt=None) if case.patient in doubtful else case, task, origins
        )
        for index, case in zip(given, cases, strict=True)
    }
    return [record if isinstance(record, Case) else made[index] for index, record in enumerate(records)]
