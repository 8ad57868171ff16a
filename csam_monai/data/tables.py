"""Tables that users type or export from a spreadsheet."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from csam_monai.data.case import folded, whole_number
from csam_monai.data.words import column_name
from csam_monai.errors import CsamError, fault, listing, raise_all

TABLE_ENDINGS = (".csv", ".tsv", ".txt")
SEPARATORS = ",;\t|"
MAX_TABLE_BYTES = 200 * 2**20
MAX_TITLE_ROWS = 20
HEAD_BYTES = 65536
_ANSWERS = dict.fromkeys(("1", "yes", "y", "true", "positive"), 1) | dict.fromkeys(
    ("0", "no", "n", "false", "negative"), 0
)
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
Rename = Callable[[list[str]], list[str]]  # a header's column names -> the names to know them by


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

    def identifier(self, column: str) -> str:
        """As it was before a spreadsheet took it for a number, where that can be known."""
        name = whole_number(self[column])
        if re.fullmatch(r"\d[.,]\d+e\+\d+", name, re.IGNORECASE):
            remedy = "A spreadsheet has rounded it: format the column as text, and enter it again."
            raise self.fault(f"'{self[column]}' under {column}", "an identifier", remedy)
        return name

    def path(self, column: str) -> Path | None:
        """Relative to the table's own folder, with either kind of slash."""
        cell = self.optional(column)
        return self.file.parent / Path(cell.replace("\\", "/")).expanduser() if cell else None

    def answer(self, column: str) -> int | None:
        cell = re.sub(r"([.,]0+)?(e\+?0+)?$", "", folded(self.optional(column)))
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


def _cell(text: str) -> str:
    """Less the apostrophe that keeps a spreadsheet from running it as a formula."""
    return re.sub(r"^'(?='*[=+\-@])", "", text.strip())


def _records(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record that is not empty, with the line on which it starts."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for record in reader:
            if "".join(record).strip():
                yield line, [_cell(cell) for cell in record]
            line = reader.line_num + 1
    except csv.Error as error:
        remedy = "Look for a quote that is not closed."
        raise fault(f"{path}, line {line}", found=str(error), expected="CSV", remedy=remedy) from None


def _header(
    path: Path, head: str, fits: Callable[[list[str]], bool], rename: Rename
) -> tuple[str, int, list[str]] | None:
    """The separator, the header's line and its names."""
    for separator in SEPARATORS:
        for line, cells in islice(_records(path, head, separator), MAX_TITLE_ROWS):
            if fits(header := rename([column_name(cell) for cell in cells])):
                return separator, line, header
    return None


def header_of(path: Path, fits: Callable[[list[str]], bool], rename: Rename = list) -> list[str] | None:
    """A glance at a file that may be no table at all. One in the wrong encoding is noticed, for reading to refuse."""
    try:
        with path.open("rb") as stream:
            head = stream.read(HEAD_BYTES).replace(b"\0", b"").decode(errors="replace")
        found = _header(path, "\n".join(head.splitlines()), fits, rename)
    except OSError, CsamError:
        return None
    return found[2] if found else None


def _faults_of(row: Row, cells: list[str], width: int, separator: str) -> Iterator[CsamError]:
    # A note may have several lines. One with as many separators as a row is a row that an open quote has swallowed.
    further_lines = [line for cell in cells for line in cell.split("\n")[1:]]
    if any(line.count(separator) >= max(width - 2, 1) for line in further_lines):
        yield row.fault("a quote that is not closed on its line", "quotes in pairs", "Remove the quote, or close it.")
    elif any(cells[width:]):
        yield row.fault(f"{len(cells)} cells", f"{width}", f"Quote cells that hold '{separator}'.")


def read_rows(path: Path, required: Collection[str], rename: Rename = list) -> list[Row]:
    """The rows below the header that has the `required` columns. Names are lower case, with _ between words."""
    text = _text(path)
    spellings = {name.replace("_", ""): name for name in required}  # PatientID is patient_id

    def named(header: list[str]) -> list[str]:
        return [spellings.get(name.replace("_", ""), name) for name in rename(header)]

    found = _header(path, text[:HEAD_BYTES], set(required).issubset, named)
    if found is None:
        first_line = text.strip().partition("\n")[0][:200]
        raise fault(
            path,
            found=f"the header {first_line!r}" if first_line else "an empty file",
            expected=f"the columns {', '.join(required)}",
            remedy="Name the columns so, and save it as 'CSV UTF-8'.",
        )
    separator, header_line, header = found
    if repeated := {name for name in header if name and header.count(name) > 1}:
        raise fault(path, found=f"two columns for {listing(repeated)}", expected="one", remedy="Remove one.")

    rows, typed_header = [], None
    faults: list[CsamError] = []
    # The empty row at the end shows a quote that the last row leaves open.
    for line, cells in _records(path, f"{text}\n{separator * len(header)}", separator):
        typed_header = cells if line == header_line else typed_header
        is_comment = cells[0].startswith(("#", "```")) and not any(cells[1:]) and "\n" not in cells[0]
        if line > header_line and cells != typed_header and not is_comment:
            rows.append(Row(path, line, dict(zip(header, cells + [""] * len(header), strict=False))))
            faults += _faults_of(rows[-1], cells, len(header), separator)
    raise_all(map(str, faults))
    return rows
