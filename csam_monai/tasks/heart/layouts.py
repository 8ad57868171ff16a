"""How cardiac data sets name their phases and views, and ACDC's Info.cfg."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from csam_monai.data.body import measure_named, measured
from csam_monai.data.case import Case, printable
from csam_monai.data.conventions import Conventions
from csam_monai.data.layouts.found import Found
from csam_monai.data.layouts.walk import Folder
from csam_monai.data.patients import path_of
from csam_monai.data.words import column_name
from csam_monai.errors import CsamError, fault
from csam_monai.io import Source
from csam_monai.io.read import stem

PHASES = {"ED": r"ed|(end[-_ ]?)?diastol(e|ic)|dia(st)?", "ES": r"es|(end[-_ ]?)?systol(e|ic)|sys(t)?"}
_FRAME = re.compile(r"(.*_frame)(\d+)", re.IGNORECASE)


def _read_info(path: Path) -> tuple[dict[int, str], dict[str, float]]:
    """Frame number -> phase, and the body's measures."""
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        found = f"no readable text ({error})"
        raise fault(printable(path), found=found, expected="UTF-8", remedy="Restore the file.") from None
    lines = {column_name(key): value.strip() for key, value in re.findall(r"(?m)^([^:=\n]+)[:=](.*)$", text)}
    phases = {int(lines[phase.lower()]): phase for phase in PHASES if lines.get(phase.lower(), "").isdecimal()}
    if len(phases) != len(PHASES):
        found = "no ED or no ES line, or the same frame in both"
        raise fault(printable(path), found=found, expected="both, as in 'ED: 1'", remedy="Restore the file.")
    body = {}
    for name, text in lines.items():
        if (named := measure_named(name)) and (value := measured(named[0], text, named[1])) is not None:
            body[named[0]] = value
    return phases, body


def _with_info(cases: list[Case], info: Path, found: Found) -> list[Case]:
    """The cases of one patient's folder."""
    try:
        phases, body = _read_info(info)
    except CsamError as error:
        return [replace(case, fault=str(error)) for case in cases]
    cases = [replace(case, body={**body, **case.body}) for case in cases]
    names = {case.id: _FRAME.fullmatch(stem(path_of(case))) for case in cases}
    frames = {int(name[2]): case for case in cases if (name := names[case.id])}
    if not frames:
        return cases
    if found.unlisted is None and not found.is_one_file:  # the user has not chosen the files
        for cine in [case for case in cases if stem(path_of(case)).lower().endswith("_4d") and not case.label]:
            found.left_out[path_of(cine)] = "the whole cine, whose ED and ES frames are here"
            cases.remove(cine)
        example = next(iter(frames.values()))
        for number in [number for number in phases if number not in frames]:
            # A file that should be there keeps its path, so that the check names it.
            path = info.with_name(_FRAME.sub(rf"\g<1>{number:02d}.nii.gz", stem(path_of(example))))
            label = example.label and Source(path.with_name(f"{stem(path)}_gt.nii.gz"))
            inputs = dict.fromkeys(example.inputs, Source(path))
            frames[number] = replace(
                example, id=_FRAME.sub(rf"\g<1>{number:02d}", example.id), inputs=inputs, label=label
            )
            cases.append(frames[number])
    phase_of = {case.id: phases.get(number) for number, case in frames.items()}
    return [replace(case, phase=case.phase or phase_of.get(case.id)) for case in cases]


def add_info_files(found: Found) -> None:
    """ACDC keeps an Info.cfg beside each patient's frames. It names end-diastole, which is not always the first."""
    by_folder = defaultdict(list)
    for case in found.cases:
        by_folder[path_of(case).parent].append(case)
    cases = []
    for folder, own in by_folder.items():
        info = Folder(folder).named("Info.cfg")
        cases += _with_info(own, info, found) if info else own
        found.used.update([info] if info else [])
    places = {case.id: place for place, case in enumerate(found.cases)}
    found.cases = sorted(cases, key=lambda case: places.get(case.id, len(places)))


def phases_by_size(sizes: Sequence[int]) -> list[str | None]:
    """M&Ms labels two frames of each cine, and the heart is fuller at end-diastole."""
    if len(sizes) != 2 or sizes[0] == sizes[1]:
        return [None] * len(sizes)
    return ["ED" if size == max(sizes) else "ES" for size in sizes]


CONVENTIONS = Conventions(
    amend=add_info_files,
    phases=PHASES,
    phases_by_size=phases_by_size,
    own_scans=r"sax?|short[-_ ]?axis|cine",
    other_scans=r"lax?|long[-_ ]?axis|[234]ch|[hv]la|lvot|ao|lge|psir|(sh)?molli",
)
