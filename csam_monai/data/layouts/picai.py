"""PI-CAI: PATIENT/PATIENT_STUDY_{t2w,adc,hbv}.mha, with the masks and marksheet.csv anywhere under the same root."""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from pathlib import Path

from csam_monai.data.case import Case
from csam_monai.data.layouts.names import sequence_named
from csam_monai.data.layouts.walk import files_under
from csam_monai.data.tables import read_rows
from csam_monai.data.task import Task
from csam_monai.io import BLANK, Source, read_scan
from csam_monai.io.read import ending, stem

log = logging.getLogger(__name__)


def _mask_role(folders: str) -> str | None:
    if "zon" in folders:
        return "zones"
    # Model-made lesion masks are not truth.
    return None if "gland" in folders or "/ai/" in folders else "lesion"


def _lesion(path: Path | None, has_cancer: int | None) -> Source | None:
    """A positive study without an expert's outline is unlabelled, never a negative."""
    if path is None:
        return BLANK if has_cancer == 0 else None
    return None if has_cancer and not read_scan(path).array.any() else Source(path)


def read(root: Path, task: Task) -> list[Case] | None:
    studies: dict[str, dict[str, Path]] = defaultdict(dict)
    has_cancer: dict[str, int | None] = {}
    # Of several masks for one study the first is kept; `original` ones are on assorted grids, so they come last.
    for path in sorted(files_under(root), key=lambda path: "original" in path.parts):
        if path.name.lower() == "marksheet.csv":
            rows = read_rows(path, ["patient_id", "study_id", "case_cspca"])
            has_cancer |= {f"{row['patient_id']}_{row['study_id']}": row.answer("case_cspca") for row in rows}
        elif ending(path) and (match := re.fullmatch(r"(\d+_\d+)(?:_(t2w|adc|hbv))?", stem(path))):
            folders = f"/{path.parent.relative_to(root).as_posix().lower()}/"
            if role := sequence_named(match[2]) if match[2] else _mask_role(folders):
                studies[match[1]].setdefault(role, path)
    if not any("t2" in files for files in studies.values()):
        return None

    cases = []
    for study, files in sorted(studies.items()):
        if not {"t2", "adc", "hbv"} & set(files):
            continue  # the masks cover all 1,500 studies, whichever images were downloaded
        if "lesion" in task.labels:
            label = _lesion(files.get("lesion"), has_cancer.get(study))
        else:
            label = Source(files["zones"]) if "zones" in files else None
        inputs = {name: Source(files[kind]) for name, kind in task.inputs.items() if kind in files}
        cases.append(Case(study, study.partition("_")[0], inputs, label))
    if "lesion" not in task.labels and any(case.label for case in cases):
        log.warning("PI-CAI's zone masks are model-made: scores against them measure agreement with that model.")
    return cases
