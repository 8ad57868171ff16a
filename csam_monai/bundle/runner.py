"""The options of the running `monai.bundle` command: checking them, and reading them back.

MONAI's runner accepts any option and tells a config nothing about itself, so the runner is found on the call stack.
"""

from __future__ import annotations

import copy
import inspect
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pydoc import locate
from typing import Any

import monai.bundle
from monai.bundle import ConfigParser, ConfigWorkflow

from csam_monai.errors import CsamError, explain, print_errors_plainly, raise_all, suggest
from csam_monai.files import plain
from csam_monai.runtime import PRECISIONS, join_process_group, pick_device
from csam_monai.startup import spare_the_collector

CONFIGS = ("train.json", "evaluate.json", "inference.json")
# The ids that turn a scan into a result. Whatever they refer to belongs to the trained model.
MODEL_IDS = ("task", "network_def", "preprocessing", "inferer", "postprocessing")
# Options that describe one use of a bundle, with the values that a saved bundle gets instead.
PER_USE: dict[str, Any] = {
    "bundle_root": {"_target_": "csam_monai.options.bundle_root"},
    **dict.fromkeys(("dataset_dir", "output_dir", "cache_dir", "auxiliary_dir", "splits", "finetune", "zonal_bundle")),
    **dict.fromkeys(("series", "test_site", "ensemble", "pretrained_file", "num_workers")),
    "device": "auto",
    "precision": "auto",
    "resume": False,
    "distributed": False,
}
_PATHS = ("dataset_dir", "output_dir", "cache_dir", "auxiliary_dir", "splits", "zonal_bundle", "pretrained_file")
_READ_BY_MONAI = {
    "_meta_",
    "imports",
    "initialize",
    "run",
    "finalize",
    "training",
    "evaluation",
    "inference",
    "distributed",
}
TRACKING_IDS = {
    "tracking_uri",
    "experiment_name",
    "run_name",
    "save_execute_config",
    "is_not_rank0",
    "trainer",
    "validator",
}
_SWITCHES = {"true": True, "false": False}


def _whole(least: int) -> tuple[Callable[[Any], bool], str]:
    return lambda value: type(value) is int and value >= least, f"a whole number, {least} or more"


def _several(counts: Iterable[int], kinds: tuple[type, ...], example: str) -> tuple[Callable[[Any], bool], str]:
    def valid(value: Any) -> bool:
        return isinstance(value, list) and len(value) in counts and all(type(x) in kinds and x > 0 for x in value)

    return valid, f"a list of positive numbers such as {example}"


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    **dict.fromkeys(("epochs", "batch_size", "num_slices", "chunk_size", "patch"), _whole(1)),
    **dict.fromkeys(("seed", "val_interval", "gate_samples"), _whole(0)),
    **dict.fromkeys(
        ("resume", "distributed", "mirror", "dicom_seg", "plot_gates", "pretrained"),
        (lambda value: isinstance(value, bool), "True or False"),
    ),
    **dict.fromkeys(
        ("learning_rate", "spacing_tolerance"), (lambda x: type(x) in (int, float) and x > 0, "a positive number")
    ),
    "precision": (lambda value: str(value) in PRECISIONS, "auto, float32 or bfloat16"),
    "window": _several([2], (int,), "[128,128]"),
    "spacing": _several([2, 3], (int, float), "[1.5,1.5]"),
    "features": _several(range(2, 10), (int,), "[16,32,64]"),
}


def _workflow() -> ConfigWorkflow | _Builder:
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_varnames[:1] == ("self",) and isinstance(
            frame.f_locals.get("self"), ConfigWorkflow | _Builder
        ):
            return frame.f_locals["self"]
        frame = frame.f_back
    raise CsamError("This config is not being run by monai.bundle. Set its `bundle_root` to the bundle's folder.")


def bundle_root() -> str:
    return str(_workflow().config_root_path.resolve().parent)


def settings() -> dict[str, Any]:
    """The running config with its overlays and options applied, unresolved."""
    return copy.deepcopy({key: value for key, value in _workflow().parser.get().items() if key != "_meta_"})


def references(value: Any) -> set[str]:
    return set(re.findall(r"@(\w+)", json.dumps(value, default=str)))


def needed_by(config: Mapping[str, Any], ids: Iterable[str]) -> dict[str, Any]:
    """These top-level entries and all that they refer to, less the options that describe one use."""
    needed: dict[str, Any] = {}
    waiting = list(ids)
    while waiting:
        key = waiting.pop()
        if key in config and key not in needed and key not in PER_USE:
            needed[key] = config[key]
            waiting += references(config[key])
    return dict(sorted(needed.items()))


def _typed(value: Any) -> Any:
    """The runner passes `--x false` on as a string, which is true."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_typed(item) for item in value]
    return _SWITCHES.get(value.lower(), value) if isinstance(value, str) else value


def _misspelt_arguments(value: Any, where: str) -> Iterator[str]:
    if not isinstance(value, dict | list):
        return
    if isinstance(value, dict) and str(value.get("_target_")).startswith("csam_monai."):
        target: Any = locate(value["_target_"])
        if target is None:
            yield f"{where}#_target_: there is no {value['_target_']}. Correct the name."
            return
        known = inspect.signature(target).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values()):
            unknown = [key for key in value if key not in known and not key.startswith("_")]
            yield from (f"Unknown option --{where}#{key}. {suggest(key, known)}" for key in unknown)
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _misspelt_arguments(item, f"{where}#{key}" if where else str(key))


def _faults(config: dict[str, Any], folder: Path) -> Iterator[str]:
    shipped = [ConfigParser.load_config_file(folder / name) for name in CONFIGS if (folder / name).is_file()]
    used = references(config)
    tracking = TRACKING_IDS if "save_execute_config" in config else set()
    choices = [key for key in used & set(config) if not (isinstance(config[key], dict) and "_target_" in config[key])]
    for key, value in config.items():
        unchanged = any(key in original and original[key] == value for original in shipped)
        if key not in used | _READ_BY_MONAI | tracking and not unchanged:
            yield f"Unknown option --{key}: nothing in this config reads it. {suggest(key, choices)}"
        elif key in _RULES and not str(value).startswith(("$", "@")) and not _RULES[key][0](value):
            yield f"--{key} is {value!r}; expected {_RULES[key][1]}. Correct the option."
    yield from _misspelt_arguments(config, "")


def check_options() -> None:
    """Every config's first step: refuse unknown and ill-typed options, and join any other processes."""
    if getattr(getattr(sys.modules["__main__"], "__spec__", None), "name", "") == "monai.bundle.__main__":
        print_errors_plainly()
        spare_the_collector()
    workflow = _workflow()
    config = workflow.parser.get()
    for key, value in config.items():
        config[key] = str(value) if key in _PATHS and value is not None else _typed(value)
    raise_all(_faults(config, workflow.config_root_path))
    pick_device(config.get("device", "auto"))
    if config.get("distributed"):
        join_process_group(pick_device(config.get("device", "auto")))
    if isinstance(config.get("train", {}).get("dataset", {}).get("data"), list):
        config["training_data"]["split"] = None  # the cases were handed over, already divided
        if not isinstance(config["validate"]["dataset"]["data"], list):
            config["validate"]["dataset"]["data"] = []
    workflow.parser.parse(reset=True)


def unwrapped(action: Callable[[], Any]) -> Any:
    """Raise the user's error itself, not MONAI's wrapping of it."""
    try:
        return action()
    except RuntimeError as error:
        if message := explain(error):
            raise CsamError(message) from None
        raise


def run_config(files: Iterable[Path], **options: Any) -> None:
    """What `python -m monai.bundle run` does, in this process."""
    unwrapped(lambda: monai.bundle.run(config_file=[str(file) for file in files], **plain(options)))


@dataclass
class _Builder:
    """Stands in for MONAI's workflow, which would also reconfigure the caller's logging and seed its generator."""

    parser: ConfigParser
    config_root_path: Path

    def objects(self, ids: Iterable[str]) -> list[Any]:
        check_options()
        return [self.parser.get_parsed_content(key) for key in ids]


def build(files: Sequence[Path], ids: Iterable[str], **options: Any) -> list[Any]:
    """The objects with these ids in a config, without running it."""
    parser = ConfigParser()
    parser.read_config([str(file) for file in files])
    try:
        parser.update(plain(options))
    except (KeyError, TypeError, IndexError) as error:
        raise CsamError(f"Unknown option among {', '.join(options)}: the config has no {error}. Correct it.") from None
    return unwrapped(lambda: _Builder(parser, files[0].parent).objects(ids))
