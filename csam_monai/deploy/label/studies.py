"""Label's view of the studies folder: one image per case, with the other sequences found beside it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from monailabel.config import settings
from monailabel.datastore.local import LocalDatastore

from csam_monai.data import Case, as_cases, find_cases
from csam_monai.data.layouts.loose import is_first_input
from csam_monai.data.task import Task
from csam_monai.io import Source


class Studies(LocalDatastore):
    def __init__(self, folder: str, task: Task) -> None:
        self.folder, self.task = Path(folder), task
        self.known: tuple[Any, dict[Path, Case]] = None, {}
        super().__init__(
            folder,
            extensions=settings.MONAI_LABEL_DATASTORE_FILE_EXT,
            auto_reload=settings.MONAI_LABEL_DATASTORE_AUTO_RELOAD,
        )

    def _list_files(self, path: str, patterns: Any) -> dict[str, str]:
        files = {name: file for name, file in super()._list_files(path, patterns).items() if not name.startswith(".")}
        if Path(path).resolve() != self.folder.resolve():
            return files
        return {name: file for name, file in files.items() if is_first_input(self.folder / name, self.task)}

    def case_of(self, image: str) -> Case:
        """By file names, or by the folder's manifest.csv. An uploaded file is a case of its own."""
        path = Path(image).resolve()
        stamp = [
            (file.name, file.stat().st_mtime_ns)
            for file in self.folder.iterdir()
            if file.is_file() and file.suffix not in (".json", "")
        ]
        if stamp != self.known[0]:
            cases = find_cases(self.folder, self.task) if stamp else []
            self.known = stamp, {next(iter(case.inputs.values())).path.resolve(): case for case in cases}
        (alone,) = as_cases([{self.task.first_input if self.task.in_channels == 1 else "image": image}], self.task)
        return replace(self.known[1].get(path, alone), label=None)

    def labelled_cases(self) -> list[Case]:
        return [replace(self.case_of(pair["image"]), label=Source(Path(pair["label"]))) for pair in self.datalist()]
