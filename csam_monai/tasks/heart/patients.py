"""patients.csv: a row per patient and visit, from a cine or from single frames."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

import pandas as pd

from csam_monai.evaluation.checks import Verdict
from csam_monai.inference.results import Row, Tables
from csam_monai.tasks.heart.measures import (
    BODY,
    MEASURES,
    Function,
    body_surface_area,
    heart_function,
    judged_function,
    per_body,
)
from csam_monai.tasks.heart.profile import Profile

NOTES = "notes_for_patients"  # a table that is never saved: what each case leaves for `finish`
PROFILES = ("profile", "true_profile")


@dataclass
class Note:
    """What the table of patients needs of a case, beyond its row."""

    row: Row
    body: Mapping[str, float] = field(default_factory=dict)
    columns: Mapping[str, str] = field(default_factory=dict)
    series_file: str = ""  # where the case is one frame of a 4D file
    profile: Profile | None = None  # a cine has none, and nor has a case that failed
    true_profile: Profile | None = None

    @property
    def is_cine(self) -> bool:
        return self.profile is None and "fingerprint" in self.row

    @property
    def examination(self) -> tuple[str, str]:
        return self.row["patient"], self.row.get("visit", "")


@dataclass
class Visit:
    """The cases behind one row. The first is the one to show."""

    cases: Sequence[Note]
    measured_from: str
    function: Function = field(default_factory=Function)
    experts: Mapping[str, float] | None = None

    @property
    def is_pair(self) -> bool:
        return self.measured_from == "ED and ES"


def _notes(tables: Tables) -> Iterator[Note]:
    left = dict(zip(tables[NOTES]["id"], tables[NOTES]["note"], strict=True)) if NOTES in tables else {}
    for cells in tables["cases"].to_dict("records"):
        row = {str(name): cell for name, cell in cells.items() if pd.notna(cell)}
        note = left.get(row["id"], {})
        profile, true_profile = (Profile(**note[name]) if name in note else None for name in PROFILES)
        yield Note(
            row, note.get("body", {}), note.get("columns", {}), note.get("series_file", ""), profile, true_profile
        )


def _by_size(frames: Sequence[Note]) -> dict[str, list[Note]]:
    """Of one series' labelled frames, the fullest and the emptiest."""

    def volume(note: Note) -> float:
        profile = note.true_profile or note.profile
        return profile.volume(profile.leading) if profile else math.nan

    ranked = sorted((note for note in frames if volume(note) > 0), key=volume)
    return {"ED": ranked[-1:], "ES": ranked[:1]} if len(ranked) > 1 else {}


def _from_frames(frames: Sequence[Note]) -> Visit:
    phases = {phase: [note for note in frames if note.row.get("phase") == phase] for phase in ("ED", "ES")}
    if frames[0].series_file and not any(phases.values()):
        phases |= _by_size(frames)
    named = [*phases["ED"], *phases["ES"]]
    if not named:
        reason = "no volumes: it is not known which case is ED and which ES, so give a manifest with a phase column"
        return Visit(frames, "no known phase", Function(refusals=[reason] if len(frames) > 1 else []))
    if max(map(len, phases.values())) > 1:
        reason = "no volumes: several cases are of one phase, so give a manifest with a visit column"
        return Visit(named, "repeated phases", Function(refusals=[reason]))
    diastole, systole = (own[0] if own else Note({}) for own in phases.values())
    visit = Visit(named, " and ".join(phase for phase in phases if phases[phase]))
    visit.function = judged_function(diastole.profile, systole.profile)
    visit.function.refusals += [
        f"no ejection fraction: there is no {phase} case" for phase in phases if not phases[phase]
    ]
    if diastole.true_profile or systole.true_profile:
        visit.experts = heart_function(diastole.true_profile, systole.true_profile)
    return visit


def visits_in(tables: Tables) -> list[Visit]:
    """Each cine, and each group of single frames that share a patient, a visit and any 4D file."""
    groups: dict[tuple[str, ...], list[Note]] = defaultdict(list)
    for note in _notes(tables):
        stands_alone = note.is_cine or not (note.profile or "phase" in note.row)
        own = f"case {note.row['id']}" if stands_alone else note.series_file
        groups[*note.examination, own].append(note)
    visits = []
    for notes in groups.values():
        row = notes[0].row
        if notes[0].is_cine:
            visits.append(Visit(notes, "cine", Function({name: row.get(name, math.nan) for name in MEASURES})))
        else:
            visits.append(_from_frames(notes))
    return visits


def _verdict(case: Note, among: int, together: Verdict) -> Verdict:
    own = Verdict.of_faults([f"failed: {case.row['error']}"]) if case.row.get("error") else Verdict.of_row(case.row)
    name = case.row.get("phase", case.row["id"])
    return Verdict(own.score, tuple(f"{name}: {warning}" for warning in own.beyond(together))) if among > 1 else own


def _row(visit: Visit, together: Verdict) -> Row:
    shown, values = visit.cases[0].row, visit.function.values
    body = reduce(or_, (dict(case.body) for case in reversed(visit.cases)))
    area = body_surface_area(body)
    row = {"patient": shown["patient"], "visit": shown.get("visit", ""), "id": shown["id"], **values}
    row |= {name: body.get(name, math.nan) for name in BODY}
    row |= {"bsa_m2": area, "bsa_formula": "" if math.isnan(area) else "Mosteller", **per_body(values, body)}
    row |= {"measured_from": visit.measured_from, **({"site": shown["site"]} if "site" in shown else {})}
    row |= reduce(or_, (_verdict(case, len(visit.cases), together) for case in visit.cases), together).cells()
    if visit.experts is not None:
        row |= {f"true_{name}": value for name, value in {**visit.experts, **per_body(visit.experts, body)}.items()}
    for name in dict.fromkeys(name for case in visit.cases for name in case.columns):
        cells = dict.fromkeys(case.columns[name] for case in visit.cases if case.columns.get(name))
        row[f"manifest_{name}" if name in row else name] = " | ".join(cells)
    return row


def add_patients(tables: Tables, judge: Callable[[Function], Verdict]) -> None:
    """The rows of a visit's ED and ES cases also get its measures, and what is wrong with the two together."""
    visits = visits_in(tables)
    tables.pop(NOTES, None)
    verdicts = [judge(visit.function) for visit in visits]
    with_cine = {case.examination for visit in visits for case in visit.cases if case.is_cine}
    rows, added = [], {}
    for visit, together in zip(visits, verdicts, strict=True):
        shown = visit.cases[0]
        # Frames that were saved beside their cine would count the visit twice.
        if not shown.profile or shown.examination not in with_cine:
            rows.append(_row(visit, together))
        experts = {f"true_{name}": value for name, value in (visit.experts or {}).items()}
        for case in (case for case in visit.cases if visit.is_pair and case.profile):
            added[case.row["id"]] = visit.function.values | experts | (together | Verdict.of_row(case.row)).cells()
    tables["patients"] = pd.DataFrame(rows)
    cases, cells = tables["cases"], pd.DataFrame.from_dict(added, "index")
    for name in cells:
        mapped = cases["id"].map(cells[name])
        cases[name] = mapped.where(cases["id"].isin(added), cases[name]) if name in cases else mapped
