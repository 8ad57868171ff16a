"""A config's entries as plain JSON: which there are, and what each needs."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pydoc import locate
from typing import Any

Entries = dict[str, Any]  # a config as its file has it, with references unresolved

CONFIGS = ("train.json", "evaluate.json", "inference.json")
# The ids that turn a scan into a result. Whatever they refer to belongs to the trained model.
MODEL_IDS = ("task", "network_def", "preprocessing", "inferer", "postprocessing")
# Options that describe one use of a bundle, besides its paths, with the values that a saved bundle gets instead.
PER_USE: Entries = {
    "bundle_root": {"_target_": "csam_monai.bundle.bundle_root"},
    **dict.fromkeys(("series", "test_site", "num_workers")),
    "graphs": False,
    "device": "auto",
    "precision": "auto",
    "resume": False,
    "distributed": False,
}
# What MONAI's --tracking adds.
TRACKING_IDS = {
    *("tracking_uri", "experiment_name", "run_name", "save_execute_config", "is_not_rank0"),
    *("trainer", "validator", "evaluator"),
}


def is_per_use(key: str) -> bool:
    return key in PER_USE or is_path(key)


def is_path(key: str) -> bool:
    return key.endswith(("_dir", "_file", "_bundle")) or key in ("splits", "finetune", "ensemble", "masks")


def without_use(entries: Mapping[str, Any]) -> Entries:
    """The same entries, with no path, device or other trace of one use."""
    return {key: PER_USE.get(key) if is_per_use(key) else value for key, value in entries.items()}


def components(value: Any, where: str = "") -> Iterator[tuple[str, Entries]]:
    """Every dictionary with a `_target_` inside `value`, with its id."""
    if isinstance(value, dict) and "_target_" in value:
        yield where, value
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield from components(child, f"{where}#{key}" if where else str(key))


def references(value: Any) -> set[str]:
    """The top-level ids that `value` reads: by `@`, or through a factory that takes them from the config."""
    ids = set(re.findall(r"@(\w+)", json.dumps(value, default=str)))
    for _, component in components(value):
        factory = locate(str(component["_target_"])) if "config" in component else None
        if getattr(factory, "takes_entries", False):
            ids |= set(inspect.signature(factory).parameters) - set(component)  # type: ignore[arg-type]
    return ids


def reached_from(entries: Mapping[str, Any], ids: Iterable[str]) -> set[str]:
    """Those of `ids` that exist, and all that they read in turn."""
    reached, waiting = set(), list(ids)
    while waiting:
        key = waiting.pop()
        if key in entries and key not in reached:
            reached.add(key)
            waiting += references(entries[key])
    return reached


def needed_by(entries: Mapping[str, Any], ids: Iterable[str]) -> Entries:
    """These entries and all that they read, less the options that describe one use."""
    return {key: entries[key] for key in sorted(reached_from(entries, ids)) if not is_per_use(key)}


def leaves(value: Any, prefix: str = "") -> Entries:
    """Each value that is not a dictionary, by its id."""
    if not isinstance(value, dict):
        return {prefix: value}
    nested = (leaves(child, f"{prefix}#{key}" if prefix else str(key)) for key, child in value.items())
    return {name: leaf for part in nested for name, leaf in part.items()}


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    old, new = leaves(dict(before)), leaves(dict(after))
    changed = (key for key in {**old, **new} if old.get(key) != new.get(key))
    return [f"{key} was {old.get(key)} and is now {new.get(key)}" for key in changed]
