"""Listing a data folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from csam_monai.io.read import ending, stem


def files_under(root: Path) -> Iterator[Path]:
    """In a fixed order, through links, without hidden files (macOS's ._ twins) or this project's own results."""
    visited = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        is_result = Path(folder) != root and {"summary.json", "report.html"} <= set(names)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name != "__MACOSX")
        if real in visited or is_result:
            subfolders.clear()
            continue
        visited.add(real)
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def scans_by_stem(folder: Path) -> dict[str, Path]:
    return {stem(path): path for path in files_under(folder) if ending(path)}
