"""The config that is being run, as the factories that need it are given it."""

from __future__ import annotations

import copy
import functools
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow

from csam_monai.bundle.entries import Entries, reached_from
from csam_monai.errors import CsamError
from csam_monai.files import read_json

FROM_TRAINING = "csam_monai.bundle.from_training"


@dataclass
class Config:
    """A parser, with what MONAI's runner knows about it and does not pass on.

    Attributes:
        files: the main config and its overlays; none for a parser that was filled by hand.
        options: what was set beside the files, as on the command line, by id.
        callers: the modules through which the runner was reached.
        workflow: MONAI's, where that is what runs the config.
    """

    parser: ConfigParser
    files: Sequence[Path] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    callers: frozenset[str] = field(default_factory=frozenset)
    workflow: ConfigWorkflow | None = None

    @property
    def entries(self) -> Entries:
        """The parser's own. Call `reparse` after changing them."""
        return self.parser.get()

    def reparse(self) -> None:
        self.parser.parse(reset=True)

    def snapshot(self) -> Entries:
        return copy.deepcopy({key: value for key, value in self.entries.items() if key != "_meta_"})

    def __getitem__(self, key: str) -> Any:
        """The entry, built."""
        return self.parser.ref_resolver.get_resolved_content(key)

    @property
    def root(self) -> Path:
        if isinstance(self.entries.get("bundle_root"), str | Path):
            return Path(self["bundle_root"]).resolve()
        if not self.files:
            raise CsamError("This config does not know where it lies. Set its `bundle_root` to the bundle's folder.")
        return self.files[0].resolve().parent.parent

    @property
    def overlays(self) -> list[Path]:
        return list(self.files[1:])

    def set_by_user(self, overlays: Sequence[Path] | None = None) -> set[str]:
        """The top-level ids that an option or one of the overlays touches."""
        files = self.overlays if overlays is None else overlays
        ids = [*self.options, *(key for file in files for key in ConfigParser.load_config_file(file))]
        return {re.split("#|::", key.lstrip("+"))[0] for key in ids}

    def read_from_training(self) -> set[str]:
        """The ids that this config's `from_training` entries read."""
        linked = [key for key, value in self.entries.items() if _is_from_training(value)]
        return reached_from(written_out(self.snapshot(), self.root), linked) if linked else set()


def _is_from_training(value: Any) -> bool:
    return isinstance(value, dict) and value.get("_target_") == FROM_TRAINING


def written_out(entries: Entries, root: Path) -> Entries:
    """The config with each `from_training` entry replaced by train.json's, and with what those read."""
    linked = {key: value for key, value in entries.items() if _is_from_training(value)}
    if not linked:
        return entries
    training = read_json(root / "configs" / "train.json")
    own = {key: value for key, value in entries.items() if key not in linked}
    for key, link in linked.items():
        changes = {name: value for name, value in link.items() if name not in ("_target_", "config", "entry")}
        own[key] = training[link["entry"]] | changes if changes else training[link["entry"]]
    merged = training | own
    return own | {key: merged[key] for key in sorted(reached_from(merged, linked))}


def from_training(*, config: Config, entry: str, **changes: Any) -> Any:
    """An entry as the bundle's train.json has it, so that a network or a label is written down once.

    What it reads is taken from this config where that has it. Further arguments change the entry's own.
    """
    parser = ConfigParser(written_out(config.snapshot(), config.root) | {"bundle_root": config.root})
    parser.parse()
    return Config(parser)[entry]


def takes_entries[T](factory: Callable[..., T]) -> Callable[..., T]:
    """Marks a factory whose arguments, where the config does not pass them, are its entries of the same names."""
    names = inspect.signature(factory).parameters

    @functools.wraps(factory)
    def build(*, config: Config, **passed: Any) -> T:
        taken = {name: config[name] for name in names if name in config.entries and name not in {*passed, "config"}}
        return factory(**taken, **passed, **({"config": config} if "config" in names else {}))

    build.takes_entries = True  # type: ignore[attr-defined]
    return build
