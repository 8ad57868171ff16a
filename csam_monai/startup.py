"""Keeping a command's fixed costs down."""

import atexit
import gc
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

OBJECTS_BETWEEN_COLLECTIONS = 100_000


def spare_the_collector() -> None:
    """For a process of our own only. Searching MONAI's imports for garbage, and again on exit, takes seconds."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def on_demand(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports each name from its module when it is first asked for."""

    def get(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return get
