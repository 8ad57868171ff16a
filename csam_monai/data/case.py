"""One case of a data set."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from csam_monai.io import Source


@dataclass(frozen=True)
class Case:
    """The scans of one examination, and what is known about them before they are read."""

    id: str
    patient: str
    inputs: Mapping[str, Source]
    label: Source | None = None
    answers: Mapping[str, int] = field(default_factory=dict)  # 1 or 0 for each of the task's questions that is known
    positive_slices: Sequence[int] | None = None
    phase: str | None = None  # of a single frame of a cine: one of the task's phases
    visit: str = ""  # tells a patient's examinations apart; the frames of one examination share it
    site: str | None = None
    held_out: bool = False  # in the data set's own test part
    body: Mapping[str, float] = field(default_factory=dict)  # height_cm, weight_kg, heart_rate_bpm
    columns: Mapping[str, str] = field(default_factory=dict)  # the manifest's other cells, which results carry along
    fault: str | None = None  # why the case cannot be read, where that is known before reading it
    doubt: str | None = None  # why `patient` may be wrong; such a case can be predicted, but not put in a fold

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


def whole_number(text: str) -> str:
    """Undoes what a spreadsheet does to a whole number: 10000.0, 10,000 and 1.0000E+04 are 10000.

    What may be something else stays: 10.000 has two readings, and 1.23E+11 has lost digits.
    """
    plain = unicodedata.normalize("NFKC", text)
    if re.fullmatch(r"[1-9]\d{0,2}([, '\u2019]\d{3})+(\.0+)?", plain):
        return re.sub(r"\D", "", plain.partition(".")[0])
    if parts := re.fullmatch(r"(\d)(?:[.,](\d+))?e\+(\d{1,2})", plain, re.IGNORECASE):
        decimals, places = parts[2] or "0" * int(parts[3]), int(parts[3])
        is_exact = len(decimals) >= places and not decimals[places:].strip("0")
        return parts[1] + decimals[:places] if is_exact else text
    whole = re.fullmatch(r"(\d+)([.,](0{1,2}|0{4,}))?", plain)
    return whole[1] if whole else text


def identifier_key(name: object) -> str:
    """Equal for all spellings of one identifier, also after a spreadsheet has read it as a number."""
    text = whole_number(folded(name))
    text = text.replace(".", "") if re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", text) else text
    return re.sub(r"^0+(?=\d+$)", "", text)


def printable(text: object) -> str:
    """With a question mark for each byte of a file name that is not UTF-8."""
    return str(text).encode(errors="replace").decode()
