"""Checking a config's options. MONAI's runner accepts any, and passes them on as Python would read them."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from pydoc import locate
from typing import Any, NamedTuple

from monai.bundle import ConfigComponent, ConfigParser

from csam_monai.bundle.config import Config
from csam_monai.bundle.entries import CONFIGS, TRACKING_IDS, Entries, components, is_path, reached_from
from csam_monai.errors import suggest
from csam_monai.runtime import PRECISIONS

ROOTS = ("_meta_", "imports", "initialize", "run", "finalize", "training", "evaluation", "inference")
READ_AT_START = {"bundle_root", "distributed", "finetuning", "displayable_configs"}
SWITCHES = {"true": True, "false": False}


class Rule(NamedTuple):
    holds: Callable[[Any], bool]
    expected: str


def _whole(least: int, optional: bool = False) -> Rule:
    def holds(value: Any) -> bool:
        return (optional and value is None) or (type(value) is int and value >= least)

    return Rule(holds, f"a whole number, {least} or more")


def _several(counts: Collection[int], kinds: tuple[type, ...], example: str, optional: bool = False) -> Rule:
    def holds(value: Any) -> bool:
        if not isinstance(value, list):
            return optional and value is None
        return len(value) in counts and all(type(number) in kinds and number > 0 for number in value)

    return Rule(holds, f"a list of positive numbers such as {example}")


SWITCH = Rule(lambda value: isinstance(value, bool), "True or False")
POSITIVE = Rule(lambda value: type(value) in (int, float) and value > 0, "a positive number")
RULES = {
    **dict.fromkeys(("batch_size", "num_slices", "chunk_size", "patch"), _whole(1)),
    **dict.fromkeys(("epochs", "steps", "slices_per_step"), _whole(1, optional=True)),
    **dict.fromkeys(("seed", "gate_samples"), _whole(0)),
    **dict.fromkeys(("val_interval", "num_workers"), _whole(0, optional=True)),
    **dict.fromkeys(("resume", "distributed", "mirror", "save_masks", "plot_gates", "pretrained", "graphs"), SWITCH),
    **dict.fromkeys(("learning_rate", "spacing_tolerance"), POSITIVE),
    "dicom_seg": Rule(lambda value: value in (True, False, "auto"), "True, False or auto"),
    "precision": Rule(lambda value: str(value) in PRECISIONS, "auto, float16, float32 or bfloat16"),
    "window": _several([2], (int,), "[128,128]"),
    "spacing": _several([2, 3], (int, float), "[1.5,1.5]"),
    "features": _several(range(2, 10), (int,), "[16,32,64]", optional=True),
}


def typed(value: Any) -> Any:
    """The runner passes `--x false` on as a string, which is true."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [typed(item) for item in value]
    return SWITCHES.get(value.lower(), value) if isinstance(value, str) else value


def _misspelt_components(config: Config) -> Iterator[str]:
    for where, component in components(config.snapshot()):
        target = ConfigComponent(component, locator=config.parser.locator).resolve_module_name()
        if not isinstance(target, str) or target.startswith(("$", "@")) or "_disabled_" in component:
            continue
        found = locate(target)
        if found is None:
            if "." not in target or target.startswith(("csam_monai.", "monai.", "torch.")):
                yield f"{where}#_target_: there is no {target}. Correct the name."
            continue  # a bundle's own scripts join the import path later
        try:
            known = inspect.signature(found).parameters  # type: ignore[arg-type]
        except TypeError, ValueError:  # a built-in
            continue
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values()):
            unknown = [key for key in component if key not in known and key != "config" and not key.startswith("_")]
            yield from (f"Unknown option --{where}#{key}. {suggest(key, known)}" for key in unknown)


def _unread_sections(entries: Entries) -> Iterator[str]:
    text = json.dumps(entries, default=str).replace("::", "#")
    for section in ("train", "validate"):
        for key in entries.get(section, ()):
            if f"@{section}#{key}" not in text:
                yield f"Unknown option --{section}#{key}: nothing in this config reads it. Refer to it, or remove it."


def _unread_entries(config: Config) -> Iterator[str]:
    entries, paths = config.entries, [config.root / "configs" / name for name in CONFIGS]
    originals = [ConfigParser.load_config_file(path) for path in paths if path.is_file()]
    read = reached_from(entries, ROOTS) | config.read_from_training() | READ_AT_START
    if "save_execute_config" in entries:
        read |= TRACKING_IDS

    def left_behind(key: str) -> bool:
        """Swapping a part leaves its settings unread, and that is no mistake."""
        is_part = any(components(entries[key]))
        holders = [file for file in originals if key in file and file[key] == entries[key]]
        return any(not is_part or key in reached_from(file, ROOTS) for file in holders)

    choices = [key for key in read if key not in ROOTS and not any(components(entries.get(key)))]
    for key in entries:
        if key not in read and not left_behind(key):
            yield f"Unknown option --{key}: nothing in this config reads it. {suggest(key, choices)}"


def faults_of(config: Config) -> Iterator[str]:
    yield from _unread_entries(config)
    yield from _unread_sections(config.entries)
    for key, value in config.entries.items():
        if key in RULES and not str(value).startswith(("$", "@")) and not RULES[key].holds(value):
            yield f"--{key} is {value!r}; expected {RULES[key].expected}. Correct the option."
        elif is_path(key) and not isinstance(value, str | Path | None) and key not in ("finetune", "ensemble"):
            yield f"--{key} arrived as {value!r}, not as text. Quote it twice, as in --{key} '\"a,b\"'."
    if {"epochs", "steps"} <= set(config.options) and config.entries["epochs"] and config.entries["steps"]:
        yield "--epochs and --steps both set the length of training. Give one of them."
    yield from _misspelt_components(config)
