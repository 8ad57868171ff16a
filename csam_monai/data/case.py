"""One case of a data set."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from csam_monai.io import Source
from csam_monai.io.read import stem

_PART_OF_PATIENT = re.compile(
    r"([_\-. ](frame\d+|4d|ed|es|ax|axial|tra|transverse|sag|sagittal|cor|coronal))+$", re.IGNORECASE
)
_PICAI_STUDY = re.compile(r"(\d{5})_\d{7}")


@dataclass(frozen=True)
class Case:
    """The scans of one examination, and what is known about them before they are read."""

    id: str
    patient: str
    inputs: Mapping[str, Source]
    label: Source | None = None
    answers: Mapping[str, int] = field(default_factory=dict)  # 1 or 0 for each of the task's questions that is known
    positive_slices: Sequence[int] | None = None
    phase: str | None = None  # of a single frame of a cine: ED or ES
    visit: str = ""  # tells a patient's examinations apart; the frames of one examination share it
    site: str | None = None
    held_out: bool = False  # in the data set's own test part
    body: Mapping[str, float] = field(default_factory=dict)  # height_cm, weight_kg, heart_rate_bpm
    columns: Mapping[str, str] = field(default_factory=dict)  # the manifest's other cells, which results carry along

    @property
    def labelled(self) -> bool:
        return self.label is not None or bool(self.answers)

    def unlabelled_data(self) -> dict[str, Any]:
        return {"id": self.id, **self.inputs}

    def data(self) -> dict[str, Any]:
        label = {} if self.label is None else {"label": self.label}
        return {**self.unlabelled_data(), **label, "positive_slices": self.positive_slices}


def folded(name: object) -> str:
    """A typed name, less what does not make it another: letter case, Unicode form, a closing full stop."""
    return unicodedata.normalize("NFKC", str(name)).casefold().strip(". ")


def patient_of(identifier: str) -> str:
    """Where a data set names no patients: the identifier less a cardiac frame, a view or PI-CAI's study number."""
    study = _PICAI_STUDY.match(identifier)
    return study[1] if study else _PART_OF_PATIENT.sub("", identifier) or identifier


def as_case(record: Case | Mapping[str, str]) -> Case:
    """MONAI Label and hand-written configs give {"image": path, "label": path}."""
    if isinstance(record, Case):
        return record
    sources = {key: Source(Path(path)) for key, path in record.items() if key not in ("id", "patient")}
    label = sources.pop("label", None)
    identifier = record.get("id") or stem(next(iter(sources.values())).path)
    return Case(identifier, record.get("patient") or patient_of(identifier), sources, label)
