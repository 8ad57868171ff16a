"""Masks that another tool made or a person corrected, in a folder of their own and named by case."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from csam_monai.data.case import Case, folded
from csam_monai.data.conventions import Conventions
from csam_monai.data.layouts.provenance import Provenance
from csam_monai.data.layouts.walk import Folder
from csam_monai.data.patients import path_of
from csam_monai.data.words import MASK_WORDS
from csam_monai.errors import fault, listing, raise_all
from csam_monai.files import required_path
from csam_monai.io import Source
from csam_monai.io.read import stem

_MARK = rf"({MASK_WORDS}|pred|prediction|output|corrected|edited|final)"
_MARKS = re.compile(rf"^({_MARK}[-_. ])+|([-_. ]{_MARK})+$")


def _names_of(path: Path, root: Path) -> Iterator[str]:
    """The ids that a file may stand for, the likeliest first."""
    name = folded(stem(path))
    folders = [folded(part) for part in path.parent.relative_to(root).parts]
    own = [] if re.fullmatch(_MARK, name) else [_MARKS.sub("", name)]
    yield name
    for count in range(len(folders) + 1):  # ids are made unique by their folders
        yield "_".join([*folders[len(folders) - count :], *own])


def masks_for(cases: Sequence[Case], folder: str | Path) -> dict[str, Source]:
    """Each case's mask by its id, among files named ID, ID_seg, ID_gt and the like. A case without one is absent."""
    root = required_path("masks", folder)
    if not root.is_dir():
        raise fault(root, found="no folder", expected="a folder of masks", remedy="Correct --masks.")
    stems = defaultdict(list)
    for case in cases:
        stems[folded(stem(path_of(case)))].append(case.id)
    ids = {name: own[0] for name, own in stems.items() if len(own) == 1} | {folded(case.id): case.id for case in cases}
    scans = {source.path.resolve() for case in cases for source in case.inputs.values()}
    labels = {case.label.path.resolve() for case in cases if case.label}

    files, matches = Folder(root), defaultdict(list)
    for path in [*files.scans, *(path for path in files.files if path.suffix.lower() == ".dcm")]:
        identifier = next((ids[name] for name in _names_of(path, root) if name in ids), None)
        if identifier is not None and path.resolve() not in scans:
            matches[identifier].append(path)
    for identifier, paths in matches.items():
        # Beside another mask, a case's own label is the truth to score against. One mask in two formats is one mask.
        paths = [path for path in paths if path.resolve() not in labels] or paths
        others = {path.with_name(stem(path)) for path in paths if path.suffix.lower() != ".dcm"}
        matches[identifier] = [p for p in paths if p.suffix.lower() != ".dcm" or p.with_name(stem(p)) not in others]
    raise_all(
        str(fault(root, found=f"{listing(paths)} for {identifier}", expected="one mask", remedy="Remove the others."))
        for identifier, paths in matches.items()
        if len(paths) > 1
    )
    origins = Provenance(Conventions())
    return {identifier: Source(path, names=origins.names(path)) for identifier, (path,) in matches.items()}
