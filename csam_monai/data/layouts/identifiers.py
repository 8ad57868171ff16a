"""Identifiers, which become the names of output files."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from csam_monai.data.case import Case
from csam_monai.errors import fault

MAX_ID_BYTES = 200


def is_plain(name: str) -> bool:
    is_odd = re.search(r"[/\\\x00-\x1f\ud800-\udfff]|^\.*$|^[A-Za-z]:", name)
    return not is_odd and len(name.encode()) <= MAX_ID_BYTES


def identifier_faults(where: object, cases: Sequence[Case]) -> Iterator[str]:
    """They must differ also on systems that ignore letter case."""
    for name, count in Counter(case.id.casefold() for case in cases).items():
        if count > 1:
            found = f"the id '{name}' {count} times"
            yield str(fault(where, found=found, expected="unique ids", remedy="Rename them."))
    for case in cases:
        if not is_plain(case.id):
            expected = f"a plain name of at most {MAX_ID_BYTES} bytes, without slashes"
            yield str(fault(where, found=f"the id {case.id!r}", expected=expected, remedy="Rename it."))


def _plain(name: str) -> str:
    cut = re.sub(r"[/\\:\x00-\x1f\ud800-\udfff]|^\.*$", "_", name).encode()[: MAX_ID_BYTES - 10]
    return name if is_plain(name) else cut.decode(errors="ignore")


def made_unique(placed: Sequence[tuple[Path, Case]]) -> list[Case]:
    """For ids made from file names, each with its folder. Where they collide, folders go in front until they differ."""
    names = [case.id for _, case in placed]
    for depth in range(1, max((len(folder.parts) for folder, _ in placed), default=0)):
        folders: dict[str, set[Path]] = {}
        for name, (folder, _) in zip(names, placed, strict=True):
            folders.setdefault(name.casefold(), set()).add(folder)
        names = [
            f"{folder.parts[-depth]}_{name}"
            if len(folders[name.casefold()]) > 1 and depth < len(folder.parts)
            else name
            for name, (folder, _) in zip(names, placed, strict=True)
        ]
    cases, taken = [], set()
    for name, (_, case) in zip(map(_plain, names), placed, strict=True):
        unique, copy = name, 1
        while unique.casefold() in taken:  # a.nii beside a.mha
            copy += 1
            unique = f"{name}_{copy}"
        taken.add(unique.casefold())
        cases.append(replace(case, id=unique))
    return cases
