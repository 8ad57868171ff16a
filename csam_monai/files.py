"""Writing files whole or not at all, and reading back what the project wrote."""

from __future__ import annotations

import json
import math
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from csam_monai.errors import CsamError, fault, listing

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1  # of runs, bundles, splits, resume state and result tables
PARTIAL = ".partial"
_FORMULA = re.compile(r"^(?='*[=+\-@\t\r])")  # what a spreadsheet would run
TEXT_COLUMNS = ("id", "patient", "site", "fingerprint", "warnings", "error", "key_slices")


def required_path(option: str, value: str | Path | None) -> Path:
    if value is None or value == "":
        raise CsamError(f"--{option} is missing. Add `--{option} PATH` to the command.")
    return Path(value).expanduser().absolute()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path` once the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        yield temporary
        with temporary.open("rb+") as stream:
            os.fsync(stream.fileno())
        temporary.replace(path)
    except OSError as error:
        if not error.errno:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes | memoryview) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def plain(value: Any) -> Any:
    """`value` in JSON's types, with null for what is not a number."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, Path):
        return str(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json(path: Path, value: Any) -> None:
    write_file(path, json.dumps(plain(value), indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise fault(path, found=f"no readable JSON ({error})", expected="a JSON file", remedy="Correct it.") from None
    if not isinstance(value, dict):
        raise fault(path, found=f"a JSON {type(value).__name__}", expected="an object, {...}", remedy="Correct it.")
    return value


def check_format(path: Path, record: dict[str, Any]) -> dict[str, Any]:
    version = record.get("format_version", FORMAT_VERSION)
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise fault(
            path,
            found=f"format version {version}",
            expected=f"{FORMAT_VERSION} or older",
            remedy="A newer release wrote it: upgrade csam_monai.",
        )
    return record


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    write_json(path, {"format_version": FORMAT_VERSION, **record})


def read_record(path: Path) -> dict[str, Any]:
    return check_format(path, read_json(path))


def write_table(path: Path, table: pd.DataFrame) -> None:
    """As CSV. Text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def as_text(cell: Any) -> Any:
        return _FORMULA.sub("'", cell) if isinstance(cell, str) else cell

    write_file(path, table.map(as_text).rename(columns=as_text).to_csv(index=False, float_format="%.9g"))


def read_table(path: Path) -> pd.DataFrame:
    import pandas as pd

    def unescaped(cell: str) -> str:
        return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell

    try:
        table = pd.read_csv(path, dtype=dict.fromkeys(TEXT_COLUMNS, str), keep_default_na=False, na_values=[""])
    except (OSError, ValueError) as error:
        raise fault(path, found=f"no readable table ({error})", expected="saved results", remedy="Run again.") from None
    return table.assign(**{name: table[name].fillna("").map(unescaped) for name in TEXT_COLUMNS if name in table})


def refuse_to_overwrite(folder: Path, names: Iterable[str], remedy: str = "Choose another --output_dir.") -> None:
    present = [name for name in names if os.path.lexists(folder / name)]
    if present:
        raise CsamError(f"{folder} already holds {listing(present)}, which would be overwritten. {remedy}")


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Keep other processes out of `folder`. The system drops the lock when this one ends, however it ends."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise CsamError(f"Another run is using {folder}. Wait for it, or choose another --output_dir.") from None
    try:
        yield
    finally:
        if is_new and os.listdir(folder) == [".lock"] and os.name == "posix":
            (folder / ".lock").unlink()
            folder.rmdir()
        lock.release()
