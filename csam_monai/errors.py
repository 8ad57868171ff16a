"""Errors that the user can act on."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from types import TracebackType

LONGEST_CAUSE = 300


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


def choose[T](what: str, name: object, table: Mapping[str, T]) -> T:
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
            return "Interrupted. Training and inference continue where they stopped with --resume True."
        if isinstance(error, MemoryError) or any(s in str(error) for s in ("out of memory", "can't allocate memory")):
            return "Out of memory. Lower --window or --features (a classifier: --chunk_size), or free the device."
        if isinstance(error, OSError) and error.errno:
            return f"{error}. Check the path, its permissions and the free disk space; files already saved are whole."
        if message := _config_mistake(error):
            return message
        error = error.__cause__
    return None


def _first_cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return " ".join(f"{type(error).__name__}: {error}".split())[:LONGEST_CAUSE]


def _config_mistake(error: BaseException) -> str | None:
    """What MONAI's parser raises for a part that is not ours."""
    if part := re.match(r"Failed to instantiate component '(?!csam_monai\.)([^']+)'", str(error)):
        remedy = "Correct its arguments in the config."
        return explain(error.__cause__) or f"{part[1]} cannot be built ({_first_cause(error)}). {remedy}"
    if re.search(r"Cannot locate class or function path|is not defined in the config|circular references", str(error)):
        return f"The config cannot be built ({_first_cause(error)}). Correct it."
    return None


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raise the user's error itself, not MONAI's wrapping of it."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, CsamError) and (message := explain(error)):
            raise CsamError(message) from None
        raise


@contextmanager
def blaming(entry: str, part: object, needs: str) -> Iterator[None]:
    """A failure in here is that of a part which the config names, and `needs` says what such a part must do."""
    try:
        yield
    except Exception as error:
        if explain(error) is not None:
            raise
        name = getattr(part, "__name__", type(part).__name__)
        raise CsamError(f"`{entry}` ({name}) cannot work here: {_first_cause(error)}. It must {needs}.") from error


def print_errors_plainly() -> None:
    """End the process with the message alone, and a non-zero status, when a user's error goes uncaught."""

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        message = explain(error)
        if message is None:
            sys.__excepthook__(kind, error, trace)
        else:
            print(f"\nError: {message}", file=sys.stderr)

    sys.excepthook = hook
