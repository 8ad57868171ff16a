"""Who made a mask, and what its values are called, from the files around it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from csam_monai.data.conventions import Conventions
from csam_monai.data.tables import header_of
from csam_monai.errors import CsamError, fault
from csam_monai.files import read_json
from csam_monai.io.nifti import written_by_us
from csam_monai.io.read import ending, stem

DATASTORE = "datastore_v2.json"  # MONAI Label's record of its studies folder
OURS = "a prediction of this program's, which is never taken for a label"
UNSAVED = "a MONAI Label result that no person has submitted"


def label_names(where: Path, labels: Mapping[str, Any]) -> dict[int, str]:
    """Stored value -> name, from the `labels` of a dataset.json, which may be written in either direction."""
    if all(key.isdigit() for key in labels):
        return {int(value): str(name) for value, name in labels.items() if int(value)}
    names = {}
    for name, stored in labels.items():
        values = stored if isinstance(stored, list) else [stored]
        if len(values) != 1 or not str(values[0]).isdigit():
            raise fault(
                where,
                found=f"the region label '{name}' = {stored}",
                expected="one value for each structure",
                remedy="Name each stored value there, in place of nnU-Net's overlapping regions.",
            )
        names[int(values[0])] = name
    return {value: name for value, name in names.items() if value}


def is_our_table(path: Path) -> bool:
    is_named_so = path.name in ("results.csv", "cases.csv", "patients.csv")
    return is_named_so and header_of(path, lambda names: "warnings" in names) is not None


class Provenance:
    """Reads each folder's records once."""

    def __init__(self, conventions: Conventions) -> None:
        self.conventions = conventions
        self._records: dict[Path, dict[str, Any]] = {}
        self._results: dict[Path, bool] = {}

    def _record(self, path: Path) -> dict[str, Any]:
        if path not in self._records:
            self._records[path] = read_json(path) if path.is_file() else {}
        return self._records[path]

    def _holds_results(self, folder: Path) -> bool:
        if folder not in self._results:
            try:
                has_summary = "format_version" in self._record(folder / "summary.json")
            except CsamError:  # another program's
                has_summary = False
            self._results[folder] = has_summary or is_our_table(folder / "results.csv")
        return self._results[folder]

    def is_output(self, path: Path) -> bool:
        """Named as this program names its files, and beside its results. Release 0.2.0 left no other mark."""
        return bool(re.search(r"_(seg|uncertainty)$", stem(path))) and self._holds_results(path.parent)

    def why_not_truth(self, mask: Path) -> str | None:
        tag = mask.parent.name if mask.parent.parent.name == "labels" else None
        if tag == "final":
            return None
        if tag == "original" or (tag and (mask.parents[2] / DATASTORE).is_file()):
            return UNSAVED
        return OURS if self.is_output(mask) or written_by_us(mask) or _is_our_dicom(mask) else None

    def names(self, mask: Path) -> Mapping[int, str] | None:
        """From the task's conventions, MONAI Label's record, or a dataset.json beside the masks' folder."""
        if names := self.conventions.mask_names and self.conventions.mask_names(mask):
            return names
        if mask.parent.parent.name == "labels":
            entry = self._record(mask.parents[2] / DATASTORE).get("objects", {}).get(stem(mask), {})
            info = entry.get("labels", {}).get(mask.parent.name, {}).get("info", {})
            segments = info.get("label_info") or info.get("params", {}).get("label_info") or []
            names = {int(item["idx"]): str(item["name"]) for item in segments if {"idx", "name"} <= set(item)}
            return {value: name for value, name in names.items() if value} or None
        if re.fullmatch(r"(labels|masks)(t[rs])?", mask.parent.name.lower()):
            description = mask.parent.parent / "dataset.json"
            if isinstance(labels := self._record(description).get("labels"), dict):
                return label_names(description, labels)
        return None


def _is_our_dicom(path: Path) -> bool:
    if ending(path) or not path.is_file():
        return False
    import pydicom  # slow to import

    try:
        return pydicom.dcmread(path, specific_tags=["Manufacturer"]).get("Manufacturer") == "csam_monai"
    except Exception:  # reading the case names the file
        return False
