"""PI-CAI: PATIENT/PATIENT_STUDY_{t2w,adc,hbv}.mha, with the masks and marksheet.csv anywhere under the same root."""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from functools import partial
from pathlib import Path

from csam_monai.data.case import Case, identifier_key
from csam_monai.data.layouts.found import Found
from csam_monai.data.layouts.walk import Folder
from csam_monai.data.tables import Row, read_rows
from csam_monai.data.task import Task
from csam_monai.data.words import sequence_named
from csam_monai.errors import CsamError
from csam_monai.io import BLANK, Source, read_scan
from csam_monai.io.read import stem

log = logging.getLogger(__name__)
_FILE = re.compile(r"(\d+_\d+)(?:_(t2w|adc|hbv|sag|cor))?")
_STUDY = re.compile(r"\d{5}_\d{7}")
SEQUENCES = {"t2", "adc", "hbv"}


def _mask_role(folders: str) -> str | None:
    if "zon" in folders:
        return "zones"
    # Model-made lesion masks are not truth.
    return None if "gland" in folders or "/ai/" in folders else "lesion"


def _is_empty(path: Path) -> bool:
    try:
        return not read_scan(path).array.any()
    except CsamError:  # the check names it, with all the other faults
        return False


def _lesion(path: Path | None, has_cancer: int | None) -> Source | None:
    """A positive study without an expert's outline is unlabelled, never a negative."""
    if path is None:
        return BLANK if has_cancer == 0 else None
    return None if has_cancer and _is_empty(path) else Source(path)


def _marksheet(paths: list[Path]) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for row in (row for path in paths for row in read_rows(path, ["patient_id", "study_id", "case_cspca"])):
        patient, study = (identifier_key(row.identifier(column)) for column in ("patient_id", "study_id"))
        if not patient.isdecimal() or not study.isdecimal():
            raise row.fault(f"the study '{row['patient_id']}', '{row['study_id']}'", "two whole numbers")
        name = f"{patient}_{study}"
        if rows.setdefault(name, row).answer("case_cspca") != row.answer("case_cspca"):
            raise row.fault(f"another case_csPCa for {name} than in line {rows[name].line}", "one")
    return rows


def _read(folder: Folder, task: Task, *, lesions: bool) -> Found | None:
    studies: dict[str, dict[str, Path]] = defaultdict(dict)
    sheets = [path for path in folder.tables if path.name.lower() == "marksheet.csv"]
    theirs = {path: match for path in folder.scans if (match := _FILE.fullmatch(stem(path)))}
    # Other numbers, such as a patient's and a date, are PI-CAI's only beside its marksheet.
    theirs = {path: match for path, match in theirs.items() if sheets or _STUDY.fullmatch(match[1])}
    # Of several masks for one study the first is kept; `original` ones are on assorted grids, so they come last.
    for path in sorted(theirs, key=lambda path: "original" in path.relative_to(folder.root).parts):
        study, sequence = theirs[path].groups()
        folders = f"/{path.parent.relative_to(folder.root).as_posix().lower()}/"
        if role := sequence_named(sequence) if sequence else _mask_role(folders):
            studies[study].setdefault(role, path)
    if not any("t2" in files for files in studies.values()):
        return None

    marks, found = _marksheet(sheets), Found(used=set(sheets))
    # The masks cover all 1,500 studies, whichever images were downloaded.
    for study, files in sorted(item for item in studies.items() if SEQUENCES & set(item[1])):
        row = marks.get("_".join(map(identifier_key, study.split("_"))))
        if lesions:
            label = _lesion(files.get("lesion"), row.answer("case_cspca") if row else None)
        else:
            label = Source(files["zones"]) if "zones" in files else None
        inputs = {name: Source(files[kind]) for name, kind in task.inputs.items() if kind in files}
        columns = {"psa": row["psa"]} if row and row.optional("psa") else {}
        patient, _, visit = study.partition("_")
        found.cases.append(Case(study, patient, inputs, label, visit=visit, columns=columns))
    taken = found.accounted_for()
    reason = "a sequence or mask of PI-CAI's that the bundle does not take, or a mask without its scan"
    found.left_out = {path: reason for path in theirs if path not in taken}
    if not lesions and any(case.label for case in found.cases):
        log.warning("PI-CAI's zone masks are model-made: scores against them measure agreement with that model.")
    return found


read_zones = partial(_read, lesions=False)
read_lesions = partial(_read, lesions=True)
