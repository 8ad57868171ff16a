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

FORMAT_VERSION = 2  # of runs, bundles, splits, resume state and result tables
LINE_LENGTH = 120
PARTIAL = ".partial"
_FORMULA = re.compile(r"^(?='*[=+\-@\t\r])")  # what a spreadsheet would run
TEXT_COLUMNS = ("id", "patient", "visit", "series", "site", "fingerprint", "warnings", "error", "key_slices")


def required_path(option: str, value: str | Path | None) -> Path:
    if value is None or value == "":
        raise CsamError(f"--{option} is missing. Add `--{option} PATH` to the command.")
    return Path(value).expanduser().absolute()


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """A temporary path that becomes `path` if the block ends well. A `durable` file also outlasts a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        yield temporary
        if durable:
            with temporary.open("rb+") as stream:
                os.fsync(stream.fileno())
        temporary.replace(path)
    except OSError as error:
        if not error.errno:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes, durable: bool = True) -> None:
    with replacing(path, durable) as temporary:
        temporary.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)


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


def _config_text(value: Any, indent: str, room: int) -> str:
    """On one line where that fits in `room` columns. Otherwise items get a line each, and arguments fill lines."""
    text, inner = json.dumps(value), indent + "  "
    if len(text) <= room or not isinstance(value, dict | list):
        return text
    if isinstance(value, dict) and "_target_" in value:
        return _component_text(value, indent, room)
    items = (
        [(f"{json.dumps(key)}: ", child) for key, child in value.items()]
        if isinstance(value, dict)
        else [("", child) for child in value]
    )
    lines = [inner + head + _config_text(child, inner, LINE_LENGTH - len(inner + head) - 1) for head, child in items]
    return f"{text[0]}\n" + ",\n".join(lines) + f"\n{indent}{text[-1]}"


def _component_text(component: Mapping[str, Any], indent: str, room: int) -> str:
    text, inner = "", indent + "  "
    for key, child in component.items():
        head = f"{json.dumps(key)}: "
        if isinstance(child, list) and len(json.dumps(child)) > LINE_LENGTH / 2 and len(head) + 5 <= room:
            item = head + _config_text(child, indent, 0)  # a list opens where the line stands
        else:
            item = head + _config_text(child, inner, LINE_LENGTH - len(inner + head) - 2)
        if not text or len(item.partition("\n")[0]) + 4 <= room:
            text, room = f"{text}, {item}" if text else item, room - len(item) - 2
        else:
            text, room = f"{text},\n{inner}{item}", LINE_LENGTH - len(inner + item)
    return f"{{{text}}}"


def write_config(path: Path, entries: Mapping[str, Any]) -> None:
    """JSON laid out for people to edit."""
    write_file(path, _config_text(plain(entries), "", 0) + "\n")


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


def as_csv(table: pd.DataFrame, header: bool = True) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def as_text(cell: Any) -> Any:
        return _FORMULA.sub("'", cell) if isinstance(cell, str) else cell

    escaped = table.map(as_text).rename(columns=as_text)
    return escaped.to_csv(index=False, header=header, float_format="%.9g", lineterminator="\n")


def write_table(path: Path, table: pd.DataFrame) -> None:
    write_file(path, as_csv(table))


def read_table(path: Path, text_columns: Iterable[str] = ()) -> pd.DataFrame:
    import pandas as pd

    def unescaped(cell: str) -> str:
        return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell

    texts = [*TEXT_COLUMNS, *text_columns]
    try:
        table = pd.read_csv(path, dtype=dict.fromkeys(texts, str), keep_default_na=False, na_values=[""])
    except (OSError, ValueError) as error:
        raise fault(path, found=f"no readable table ({error})", expected="saved results", remedy="Run again.") from None
    return table.assign(**{name: table[name].fillna("").map(unescaped) for name in texts if name in table})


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
