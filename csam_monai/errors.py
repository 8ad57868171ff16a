"""Errors that the user can act on."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from types import TracebackType
from typing import TypeVar

T = TypeVar("T")


class CsamError(ValueError):
    """Bad input or a refused request. The message is complete without a traceback."""


def fault(where: object, *, found: str, expected: str, remedy: str) -> CsamError:
    return CsamError(f"{where}: found {found}; expected {expected}. {remedy}")


def raise_all(messages: Iterable[str]) -> None:
    """One error that lists them all. A message that is such a list itself gives its items."""
    items = (item for message in messages for item in re.sub(r"^\d+ faults:\n- ", "", message).split("\n- "))
    unique = list(dict.fromkeys(items))
    if len(unique) == 1:
        raise CsamError(unique[0])
    if unique:
        raise CsamError(f"{len(unique)} faults:\n" + "\n".join(f"- {message}" for message in unique))


def suggest(name: object, known: Iterable[str]) -> str:
    names = sorted(known)
    close = get_close_matches(str(name), names, n=1)
    return (f"Did you mean '{close[0]}'? " if close else "") + f"Choose from: {', '.join(names)}."


def choose(what: str, name: object, table: Mapping[str, T]) -> T:
    if not isinstance(name, str) or name not in table:
        raise CsamError(f"Unknown {what} '{name}'. {suggest(name, table)}")
    return table[name]


def listing(items: Iterable[object], most: int = 6) -> str:
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def explain(error: BaseException | None) -> str | None:
    """The user's message inside `error`, or None for a bug. MONAI wraps whatever a config or a transform raises."""
    while error is not None:
        if isinstance(error, CsamError):
            return str(error)
        if isinstance(error, KeyboardInterrupt):
            return "Interrupted. Training continues from its last finished epoch with --resume True."
        if isinstance(error, MemoryError) or any(s in str(error) for s in ("out of memory", "can't allocate memory")):
            return "Out of memory. Lower --window or --features (appendicitis: --chunk_size), or free the device."
        if isinstance(error, OSError) and error.errno:
            return f"{error}. Check the path, its permissions and the free disk space; files already saved are whole."
        error = error.__cause__
    return None


def print_errors_plainly() -> None:
    """End the process with the message alone, and a non-zero status, when a user's error goes uncaught."""

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        message = explain(error)
        if message is None:
            sys.__excepthook__(kind, error, trace)
        else:
            print(f"\nError: {message}", file=sys.stderr)

    sys.excepthook = hook
