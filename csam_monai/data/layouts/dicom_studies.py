"""The DICOM studies among a folder's files."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from csam_monai.data.case import folded

NOT_DICOM = (".csv", ".tsv", ".json", ".txt", ".md", ".html", ".png", ".jpg", ".pdf", ".cfg", ".raw", ".zraw")
DATE_OR_UID = re.compile(r"\d\d-\d\d-\d{4}|\d{4}-\d\d-\d\d|\d+(\.\d+){3}")
NOT_IMAGES = {
    "RTSTRUCT": "an RTSTRUCT, which is not read as a label; convert it to a mask",
    **{kind: f"a DICOM {kind} object, which is no scan" for kind in ("SR", "PR", "KO", "DOC", "RTDOSE", "RTPLAN")},
}


@dataclass
class Study:
    uid: str | None  # None for a folder of damaged files
    patient: str = ""
    images: list[Path] = field(default_factory=list)
    segmentations: list[Path] = field(default_factory=list)
    folder: Path = Path()
    name: str = ""


def studies_among(files: Sequence[Path], left_out: dict[Path, str]) -> list[Study]:
    """Adds the DICOM files that belong to none to `left_out`."""
    files = [path for path in files if path.suffix.lower() not in NOT_DICOM]
    if not files:
        return []
    from csam_monai.io.dicom_series import identity_of, looks_like_dicom  # pydicom is slow to import

    by_identity: dict[tuple[str, str], Study] = {}
    damaged = defaultdict(list)
    for path in files:
        try:
            if not path.is_file() or not looks_like_dicom(path):
                continue
            identity = identity_of(path)
        except Exception:  # reading the case names the file
            damaged[path.parent].append(path)
            continue
        key = identity.study, folded(identity.patient)
        study = by_identity.setdefault(key, Study(*key))
        if identity.modality in NOT_IMAGES:
            left_out[path] = NOT_IMAGES[identity.modality]
        else:
            (study.segmentations if identity.modality == "SEG" else study.images).append(path)

    studies = [study for study in by_identity.values() if study.images]
    for study in (study for study in by_identity.values() if not study.images):
        left_out |= dict.fromkeys(study.segmentations, "a DICOM SEG whose study is not here")
    sound = {path.parent for study in studies for path in study.images}
    studies += [Study(None, images=paths) for folder, paths in damaged.items() if folder not in sound]
    for study in studies:
        study.folder = Path(os.path.commonpath(list({path.parent for path in study.images})))
    sharing = Counter(study.folder for study in studies)
    for study in studies:
        study.name = study.folder.name if sharing[study.folder] == 1 else f"{study.folder.name}_{study.uid}"
        if DATE_OR_UID.match(study.name):  # archives keep PATIENT/STUDY/SERIES
            study.name = f"{study.folder.parent.name}_{study.name}"
    return studies
