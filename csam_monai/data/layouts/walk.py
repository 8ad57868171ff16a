"""Listing a data folder."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path

from csam_monai.data.tables import TABLE_ENDINGS
from csam_monai.io.read import ending, stem


class Folder:
    """The files below `root`, listed once: in a fixed order, through links, and without hidden ones (macOS's ._ twins).

    A `root` that is a file has none.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.skipped: dict[Path, str] = {}  # folders, and why

    @cached_property
    def files(self) -> list[Path]:
        def unreadable(error: OSError) -> None:
            self.skipped[Path(error.filename)] = f"cannot be listed ({error.strerror})"

        files, visited = [], set()
        for folder, subfolders, names in os.walk(self.root, onerror=unreadable, followlinks=True):
            if (real := os.path.realpath(folder)) in visited:
                self.skipped[Path(folder)] = "a link to a folder that is already read"
                subfolders.clear()
                continue
            visited.add(real)
            subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name != "__MACOSX")
            files += [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
        self.skipped.pop(self.root, None)
        return files

    @cached_property
    def scans(self) -> list[Path]:
        """The files in a scan's format, other than DICOM."""
        return [path for path in self.files if ending(path)]

    @cached_property
    def tables(self) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in TABLE_ENDINGS]

    def named(self, name: str) -> Path | None:
        """The root's file or folder of that name, in any letter case."""
        entries = sorted(self.root.iterdir()) if self.root.is_dir() else []
        return next((path for path in entries if path.name.lower() == name.lower()), None)

    def scans_by_stem(self, subfolder: str) -> dict[str, Path]:
        """Of two files with one stem, the other stays to be listed as left out."""
        folder = self.named(subfolder)
        return {stem(path): path for path in self.scans if folder and path.is_relative_to(folder)}
