"""MONAI bundles for thick-slice scans. Imports here are lazy, so that `csam --help` does not load torch."""

from typing import Any

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name in ("predict", "Model"):
        from importlib import import_module

        return getattr(import_module("csam_monai.deploy.model"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
