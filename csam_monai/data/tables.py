"""Tables that users type or export from a spreadsheet."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from csam_monai.errors import CsamError, fault, listing, raise_all

MAX_TABLE_BYTES = 200 * 2**20
MAX_TITLE_ROWS = 20
_ANSWERS = dict.fromkeys(("1", "yes", "y", "true", "positive"), 1) | dict.fromkeys(
    ("0", "no", "n", "false", "negative"), 0
)
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")


@dataclass(frozen=True)
class Row:
    file: Path
    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def fault(self, found: str, expected: str, remedy: str = "Correct that row.") -> CsamError:
        return fault(f"{self.file}, line {self.line}", found=found, expected=expected, remedy=remedy)

    def optional(self, column: str) -> str:
        return "" if self[column].lower() in _MISSING else self[column]

    def path(self, column: str) -> Path | None:
        """Relative to the table's own folder, with either kind of slash."""
        cell = self.optional(column)
        return self.file.parent / Path(cell.replace("\\", "/")).expanduser() if cell else None

    def answer(self, column: str) -> int | None:
        cell = re.sub(r"[.,]0+(e\+?0+)?$", "", self.optional(column).lower())
        if cell and cell not in _ANSWERS:
            raise self.fault(f"'{self[column]}' under {column}", "1 or 0 (or yes, no, true, false)")
        return _ANSWERS.get(cell)


def _text(path: Path) -> str:
    if path.stat().st_size > MAX_TABLE_BYTES:
        expected = f"at most {MAX_TABLE_BYTES:,}, the limit"
        raise fault(path, found=f"{path.stat().st_size:,} bytes", expected=expected, remedy="Split the table.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise fault(path, found="another encoding", expected="UTF-8 text", remedy="Save it as 'CSV UTF-8'.") from None


def _rows(path: Path, text: str, separator: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        return [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise fault(f"{path}, line {reader.line_num}", found=str(error), expected="CSV", remedy="Correct it.") from None


def read_rows(path: Path, required: Collection[str], aliases: Mapping[str, str] | None = None) -> list[Row]:
    """The rows below the header that has the `required` columns. Names are lower case, with _ between words."""

    def column(cell: str) -> str:
        name = re.sub(r"[\W_]+", "_", cell.lower()).strip("_")
        return (aliases or {}).get(name, name)

    text = _text(path)
    for separator in ",;\t|":
        for title_rows, (_, cells) in enumerate(_rows(path, text[:65536], separator)[:MAX_TITLE_ROWS]):
            header = [column(cell) for cell in cells]
            if set(required) <= set(header):
                if repeated := {name for name in header if name and header.count(name) > 1}:
                    raise fault(
                        path, found=f"two columns for {listing(repeated)}", expected="one", remedy="Remove one."
                    )
                body = _rows(path, text, separator)[title_rows + 1 :]
                body = [
                    (line, row)
                    for line, row in body
                    if row != cells and not (row[0].startswith("#") and not any(row[1:]))
                ]
                raise_all(
                    str(
                        Row(path, line, {}).fault(
                            f"{len(row)} cells", f"{len(header)}", f"Quote cells that hold '{separator}'."
                        )
                    )
                    for line, row in body
                    if any(row[len(header) :])
                )
                return [
                    Row(path, line, dict(zip(header, [*row, *[""] * len(header)], strict=False))) for line, row in body
                ]
    first_line = text.strip().partition("\n")[0][:200]
    raise fault(
        path,
        found=f"the header {first_line!r}" if first_line else "an empty file",
        expected=f"the columns {', '.join(required)}",
        remedy="Name the columns so, and save it as 'CSV UTF-8'.",
    )
