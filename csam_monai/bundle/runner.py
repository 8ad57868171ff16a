"""The one adapter to MONAI's runner: finding the config that it is running, and running or building one ourselves."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser, ConfigWorkflow
from monai.utils import ensure_tuple

from csam_monai.bundle.command_line import text_options
from csam_monai.bundle.config import Config
from csam_monai.bundle.entries import is_path, is_per_use
from csam_monai.bundle.migration import migrate
from csam_monai.bundle.options import faults_of, typed
from csam_monai.bundle.recipe import adopt_finetuning_defaults, adopt_settings_of_run
from csam_monai.errors import CsamError, plain_errors, print_errors_plainly, raise_all
from csam_monai.files import plain
from csam_monai.runtime import device_of_this_rank, join_process_group, pick_device
from csam_monai.startup import tune_our_process


@dataclass
class _Workflow:
    """Stands in for MONAI's, which would also reconfigure the caller's logging."""

    parser: ConfigParser
    files: Sequence[Path]
    options: Mapping[str, Any]

    def objects(self, ids: Iterable[str]) -> list[Any]:
        self.parser.parse()
        check_options()
        return [Config(self.parser)[key] for key in ids]

    def run(self) -> None:
        self.parser.parse()
        for stage in ("initialize", "run", "finalize"):
            steps = self.parser.get(stage, [])
            # One at a time, since a step may have the config parsed anew.
            for key in [f"{stage}::{index}" for index in range(len(steps))] if isinstance(steps, list) else [stage]:
                Config(self.parser)[key]


def running_config() -> Config:
    """The config that is building this entry.

    MONAI hands a component its arguments and nothing else, so the parser can only be found among the callers. This is
    the one place that looks; all else is given the result.
    """
    parser, files, options, workflow, callers = None, None, None, None, set()
    frame = inspect.currentframe()
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        callers.add(module)
        if module.startswith("monai.bundle") or module == __name__:
            names, owner = frame.f_locals, frame.f_locals.get("self")
            if isinstance(owner, ConfigParser | ConfigWorkflow | _Workflow) and parser is None:
                parser = owner if isinstance(owner, ConfigParser) else owner.parser
            if isinstance(owner, _Workflow) and owner.parser is parser:
                files, options = files or owner.files, options or owner.options
            elif isinstance(owner, ConfigWorkflow) and owner.parser is parser and files is None:
                workflow, files = owner, [owner.config_root_path / "train.json"]  # only its folder is known so far
            elif isinstance(names.get("_args"), dict) and options is None:  # one of the runner's verbs
                given = names.get("config_file") or names.get("config_file_")
                files = [Path(file) for file in ensure_tuple(given)] if given else files
                options = names["_args"]
        frame = frame.f_back
    if parser is None:
        raise CsamError("No config is being run. Name this function in a config, for MONAI's ConfigParser to call.")
    return Config(parser, files or (), options or {}, frozenset(callers), workflow)


def bundle_root() -> str:
    return str(running_config().root)


def _is_the_runners_process() -> bool:
    return getattr(getattr(sys.modules["__main__"], "__spec__", None), "name", "") == "monai.bundle.__main__"


def _as_text(value: Any) -> Any:
    """The parser turns each # in a string into ::, but leaves a Path alone."""
    if isinstance(value, list | tuple) and all(isinstance(item, str | Path) for item in value):
        return type(value)(_as_text(item) for item in value)
    text = os.fspath(value) if isinstance(value, Path) else value
    return Path(text) if isinstance(text, str) and "#" in text and not text.startswith(("$", "@", "%")) else text


def check_options() -> None:
    """Every config's first step: settle which settings hold, refuse unknown ones, and join any other processes."""
    config = running_config()
    entries = config.entries
    if config.workflow is not None and config.workflow.run_id == "":
        config.workflow.run_id = "run"  # MONAI Label's viewers send "", which would build every entry, this one again
    given = {key: value for key, value in config.options.items() if is_per_use(key) and "#" in str(value)}
    if _is_the_runners_process():
        print_errors_plainly()
        tune_our_process()
        given |= {key: text for key, text in text_options(sys.argv[1:]).items() if key in config.options}
    for key in entries:  # the runner's own options, such as --meta_file, are not among them
        value = given.get(key, entries[key])
        entries[key] = (
            _as_text(value if is_path(key) and key != "finetune" else typed(value)) if is_per_use(key) else typed(value)
        )
    migrate(entries)
    config.reparse()
    raise_all(faults_of(config))
    if "train" in entries:
        adopt_finetuning_defaults(config)
        adopt_settings_of_run(config)
    if entries.get("distributed") and "device" in entries:
        entries["device"] = device_of_this_rank(entries["device"])
    device = pick_device(entries.get("device", "auto"))
    if entries.get("distributed"):
        join_process_group(device)
    config.reparse()


def _workflow(files: Sequence[Path], options: Mapping[str, Any]) -> _Workflow:
    parser = ConfigParser()
    parser.read_config([str(file) for file in files])
    options = plain(options)
    for key, value in options.items():
        if is_path(key) and isinstance(value, str) and value.startswith(("$", "@", "%")):
            value = options[key] = os.path.abspath(value)  # MONAI would evaluate it
        try:
            parser[key] = value
        except KeyError, TypeError, IndexError, ValueError:
            raise CsamError(f"Unknown option --{key}: the config has no such part. Correct it.") from None
    return _Workflow(parser, [Path(file) for file in files], options)


def run_config(files: Sequence[Path], **options: Any) -> None:
    """What `python -m monai.bundle run` does, in this process."""
    with plain_errors():
        _workflow(files, options).run()


def build(files: Sequence[Path], ids: Iterable[str], **options: Any) -> list[Any]:
    """The objects with these ids in a config, without running it."""
    with plain_errors(), torch.random.fork_rng([]):  # a network draws its first weights from the caller's generator
        return _workflow(files, options).objects(ids)
