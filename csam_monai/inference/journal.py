"""What an inference run has finished, saved case by case so that it can be continued."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from csam_monai.bundle.entries import differences
from csam_monai.errors import CsamError
from csam_monai.files import FORMAT_VERSION, as_csv, check_format, plain, write_file
from csam_monai.inference.results import Row

JOURNAL = "finished.jsonl"


@dataclass
class Entry:
    id: str
    content: str  # a hash of the case's files
    row: Row
    tables: dict[str, list[Row]]


def _numbers_restored(row: Row) -> Row:
    return {name: math.nan if value is None else value for name, value in row.items()}


def _append(path: Path, text: str) -> None:
    with path.open("ab", buffering=0) as stream:  # one write, which a kill cannot split
        stream.write(text.encode(errors="backslashreplace"))


class Journal:
    """A line per finished case, after one that says which model made them. results.csv grows beside it."""

    def __init__(self, folder: Path, model: Mapping[str, Any]) -> None:
        self.path, self.table_path, self.model = folder / JOURNAL, folder / "results.csv", plain(model)
        self.rows: list[Row] = []
        self.columns: list[str] = []

    def read(self) -> dict[str, Entry]:
        head, *lines = self.path.read_text("utf-8").split("\n")[:-1]  # a full disk may have cut the last line short
        if changed := differences(check_format(self.path, json.loads(head))["model"], self.model):
            remedy = "Restore that, or choose another --output_dir."
            raise CsamError(f"Cannot resume {self.path.parent}: {'; '.join(changed)}. {remedy}")
        entries = (Entry(**json.loads(line)) for line in lines)
        return {
            entry.id: Entry(entry.id, entry.content, _numbers_restored(entry.row), entry.tables) for entry in entries
        }

    def start(self, kept: list[Entry], rows: list[Row]) -> None:
        head = {"format_version": FORMAT_VERSION, "model": self.model}
        write_file(self.path, "".join(json.dumps(plain(line)) + "\n" for line in (head, *map(asdict, kept))))
        self.rows = list(rows)
        if rows:
            self._rewrite_table()

    def _rewrite_table(self) -> None:
        table = pd.DataFrame(self.rows)
        self.columns = list(table.columns)
        write_file(self.table_path, as_csv(table))

    def add(self, entry: Entry | None, row: Row) -> None:
        """A failed case has a row but no entry, so it is tried again."""
        if entry is not None:
            _append(self.path, json.dumps(plain(asdict(entry))) + "\n")
        self.rows.append(row)
        if set(row) <= set(self.columns):
            _append(self.table_path, as_csv(pd.DataFrame([row], columns=self.columns), header=False))
        else:
            self._rewrite_table()
