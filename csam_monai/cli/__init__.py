"""The `csam` command. Each verb imports its work when it is called, so that help is instant."""

import logging
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module

import fire

from csam_monai import __version__
from csam_monai.bundle.command_line import QUOTED, arguments, is_text, option_of
from csam_monai.errors import print_errors_plainly
from csam_monai.startup import tune_our_process

NAMES: tuple[str, ...] = ("predict", "train", "evaluate", "new", "check", "phantoms", "bundles")
NAMES += ("crossval", "compare", "experiment", "export", "serve")
VERBS = {name: getattr(import_module(f"{__name__}.{name}"), name) for name in NAMES}
POSITIONAL = {"model", "scans", "out", "data", "run", "name", "folder", "file", "bundle", "studies"}


def _for_fire(words: Sequence[str]) -> Iterator[str]:
    """Fire would read a path such as 2024.10 or a,b as Python, so each is quoted."""
    for flag, value in arguments(words):
        if flag is None:
            yield str(value) if QUOTED.fullmatch(str(value)) else repr(value)
        elif value is None:
            yield flag
        else:
            option = option_of(flag)
            yield f"{flag}={value!r}" if option in POSITIONAL or is_text(option, value) else f"{flag}={value}"


def run(words: Sequence[str]) -> None:
    if list(words) == ["--version"]:
        print(f"csam_monai {__version__}")
        return
    fire.Fire(VERBS, [*words[:1], *_for_fire(words[1:])], name="csam")


def main() -> None:
    print_errors_plainly()
    tune_our_process()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("csam_monai").setLevel(logging.INFO)
    run(sys.argv[1:])
