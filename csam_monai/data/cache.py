"""Preprocessing done once, kept on disk so that memory does not grow with the data set."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from inspect import getsourcefile
from pathlib import Path
from typing import Any

import torch
from monai.transforms import Compose
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from csam_monai.data.case import Case
from csam_monai.data.facts import Facts
from csam_monai.files import plain, write_file
from csam_monai.io.read import digest

PACKAGE = Path(__file__).parent.parent
SUFFIX = ".safetensors"


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(plain(value), sort_keys=True, default=str).encode()).hexdigest()[:32]


def content_of(case: Case) -> str:
    """Changes with the bytes of the case's files and with its labels, but not with where the files lie."""
    sources = {**case.inputs, **({"label": case.label} if case.label else {})}
    digests = {path: digest(path) for path in {source.path for source in sources.values()}}
    return _hash(
        [
            {n: [digests[s.path], s.index, s.study, s.values] for n, s in sources.items()},
            case.answers,
            case.positive_slices,
        ]
    )


class CaseCache:
    """An entry is named by a hash of the case, the preprocessing's settings and its code, so none is ever stale."""

    def __init__(self, folder: Path, preprocessing: Callable[..., Any], settings: Mapping[str, Any]) -> None:
        self.folder, self.preprocessing, self.settings = folder, preprocessing, settings
        self.entries: dict[Any, Path] = {}

    @cached_property
    def recipe(self) -> str:
        steps: Sequence[Any] = (
            self.preprocessing.flatten().transforms if isinstance(self.preprocessing, Compose) else [self.preprocessing]
        )
        code = [PACKAGE / "geometry.py", *sorted(PACKAGE.glob("io/*.py")), *sorted(PACKAGE.glob("transforms/*.py"))]
        code += [Path(getsourcefile(type(step)) or "") for step in steps if type(step).__module__ != "builtins"]
        makers = [step.zone_maker.identity for step in steps if getattr(step, "zone_maker", None)]
        return _hash([self.settings, [digest(path) for path in code if path.is_file()], makers])

    def prepare(self, case: Case) -> Facts:
        """Make sure that the case is cached, and return its facts."""
        content = content_of(case)
        path = self.entries[_key(case)] = self.folder / f"{_hash([content, self.recipe])}{SUFFIX}"
        try:
            with safe_open(path, "pt") as entry:
                return Facts(**json.loads(entry.metadata()["facts"]))
        except (OSError, SafetensorError):  # absent or cut short
            data = self.preprocessing(case.data())
        facts = replace(data["facts"], content=content)
        # Slices outermost, so that one can be read alone.
        tensors = {
            key: data[key].as_subclass(torch.Tensor).permute(3, 0, 1, 2).contiguous()
            for key in ("image", "label")
            if key in data
        }
        write_file(path, save(tensors, {"facts": json.dumps(plain(asdict(facts)))}))
        return facts

    def load(self, case: Case, slices: slice = slice(None)) -> dict[str, Any]:
        with safe_open(self.entries[_key(case)], "pt") as entry:
            return {key: entry.get_slice(key)[slices].permute(1, 2, 3, 0) for key in entry.keys()}  # noqa: SIM118


def remove_cache(folder: Path) -> None:
    """Its entries, and the folder if it holds nothing else."""
    for path in folder.glob(f"{'?' * 32}{SUFFIX}"):
        path.unlink(missing_ok=True)
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()


def _key(case: Case) -> tuple[str, ...]:
    """The scans and the auxiliary set may use one id for different files."""
    return case.id, *map(str, case.inputs.values()), str(case.positive_slices)
