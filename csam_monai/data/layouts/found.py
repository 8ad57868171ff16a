"""What a layout's reader is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from csam_monai.data.case import Case
from csam_monai.data.layouts.walk import Folder
from csam_monai.data.task import Task


@dataclass
class Found:
    """The cases of a data set, and the files that are none. An empty `patient` is for the paths to tell."""

    cases: list[Case] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)  # file or folder -> why
    used: set[Path] = field(default_factory=set)  # files that were read, besides the cases' own
    unlisted: str | None = None  # why any other scan is left out; None where other scans are read as loose ones
    unusable_labels: str | None = None  # refuses training and scoring, but not inference
    dicom_patients: dict[str, str] = field(default_factory=dict)  # a case's id -> its PatientID
    layout: str = ""
    is_one_file: bool = False  # the user gave a file, so nothing beside it is missing

    def accounted_for(self) -> set[Path]:
        sources = [source for case in self.cases for source in (*case.inputs.values(), case.label) if source]
        parts = [path for source in sources for path in (source.parts or {}).values()]
        return {*self.left_out, *self.used, *parts, *(source.path for source in sources if not source.parts)}


Layout = Callable[[Folder, Task], Found | None]  # None for a layout that is not the reader's own
