"""Preprocessing done once, kept on disk so that memory does not grow with the data set."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cached_property
from inspect import getsourcefile
from pathlib import Path
from typing import Any

import torch
from monai.data import MetaTensor
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from csam_monai.data.case import Case
from csam_monai.data.facts import Facts
from csam_monai.files import plain, write_file
from csam_monai.io import Source
from csam_monai.io.masks import IGNORED
from csam_monai.io.read import digest, digests_of

PACKAGE = Path(__file__).parent.parent
READING_CODE = ("geometry.py", "data/task.py", "io/**/*.py", "transforms/*.py", "tasks/*/masks.py", "tasks/*/task.py")
SUFFIX = ".safetensors"


def hash_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(plain(value), sort_keys=True, default=str).encode()).hexdigest()[:32]


class Contents:
    """Hashes of cases. A DICOM folder is read once, however many sequences or studies it holds."""

    def __init__(self) -> None:
        self.known: dict[Path, list[str]] = {}

    def _digests(self, source: Source) -> list[str]:
        if source.parts or source.scan or not source.path.is_dir():
            return digests_of(source)
        if source.path not in self.known:
            self.known[source.path] = digests_of(source)
        return self.known[source.path]

    def of(self, case: Case, *more: Any) -> str:
        """Changes with the bytes of the case's files and with its labels, but not with where the files lie."""
        sources = {**case.inputs, **({"label": case.label} if case.label else {})}
        parts = {name: [self._digests(s), s.index, s.study, s.series, s.names] for name, s in sources.items()}
        return hash_of([parts, case.answers, case.positive_slices, *more])


class CaseCache:
    """An entry is named by a hash of the case, the preprocessing's settings and its code, so none is ever stale."""

    def __init__(self, folder: Path, preprocessing: Any, settings: Mapping[str, Any]) -> None:
        self.folder, self.preprocessing, self.settings = folder, preprocessing, settings
        self.entries: dict[Any, Path] = {}
        self.contents = Contents()
        self.has_ignored = False  # whether any label has voxels that stay out of the loss

    @cached_property
    def recipe(self) -> str:
        steps = self.preprocessing.steps
        code = [path for pattern in READING_CODE for path in sorted(PACKAGE.glob(pattern))]
        code += [Path(getsourcefile(type(step)) or "") for step in steps if type(step).__module__ != "builtins"]
        makers = [step.zone_maker.identity for step in steps if getattr(step, "zone_maker", None)]
        return hash_of([self.settings, [digest(path) for path in code if path.is_file()], makers])

    def _write(self, path: Path, case: Case, content: str) -> dict[str, str]:
        data = self.preprocessing(case.data())
        volumes = {key: data[key].as_subclass(torch.Tensor) for key in ("image", "label") if key in data}
        notes = {
            "facts": asdict(replace(data["facts"], content=content)),
            "affine": data["image"].affine,
            "has_ignored": "label" in volumes and bool((volumes["label"] == IGNORED).any()),
        }
        metadata = {name: json.dumps(plain(note)) for name, note in notes.items()}
        # Slices outermost, so that one can be read alone.
        write_file(path, save({key: v.permute(3, 0, 1, 2).contiguous() for key, v in volumes.items()}, metadata))
        return metadata

    def prepare(self, case: Case) -> Facts:
        """Make sure that the case is cached, and return its facts."""
        content = self.contents.of(case)
        path = self.entries[_key(case)] = self.folder / f"{hash_of([content, self.recipe])}{SUFFIX}"
        try:
            with safe_open(path, "pt") as entry:
                metadata = entry.metadata()
        except OSError, SafetensorError:  # absent or cut short
            metadata = self._write(path, case, content)
        if json.loads(metadata["has_ignored"]):
            self.has_ignored = True
        return Facts(**json.loads(metadata["facts"]))

    def load(self, case: Case, slices: slice = slice(None)) -> dict[str, MetaTensor]:
        with safe_open(self.entries[_key(case)], "pt") as entry:
            affine = torch.tensor(json.loads(entry.metadata()["affine"]), dtype=torch.float64)
            volumes = {key: entry.get_slice(key)[slices].permute(1, 2, 3, 0) for key in entry.keys()}  # noqa: SIM118
        return {key: MetaTensor(volume, affine=affine.clone()) for key, volume in volumes.items()}


def remove_cache(folder: Path) -> None:
    """Its entries, and the folder if it holds nothing else."""
    for path in folder.glob(f"{'?' * 32}{SUFFIX}"):
        path.unlink(missing_ok=True)
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()


def _key(case: Case) -> tuple[str, ...]:
    """The cases and a task's auxiliary data may use one id for different files."""
    return case.id, *map(str, case.inputs.values()), str(case.positive_slices)
