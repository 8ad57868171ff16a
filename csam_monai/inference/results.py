"""A folder of results: tables, previews and a summary."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from csam_monai.errors import fault
from csam_monai.files import read_record, read_table, write_file, write_record, write_table

Row = dict[str, Any]  # cells by column
Tables = dict[str, pd.DataFrame]  # `cases`, and further tables by file name
RESULT_NAMES = (
    *("cases.csv", "results.csv", "summary.json", "report.html", "previews", "run.json"),
    *("gates.csv", "voxel_uncertainty.csv"),
)


def write_preview(folder: Path, identifier: str, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        write_file(folder / "previews" / identifier / name, content, durable=False)


@dataclass
class Results:
    folder: Path
    summary: dict[str, Any]
    tables: Tables

    @classmethod
    def read(cls, folder: Path) -> Results:
        if not (folder / "summary.json").is_file():
            expected = "the results of a finished training, evaluation or cross-validation"
            remedy = "Finish the run, or correct the path."
            raise fault(folder, found="no summary.json", expected=expected, remedy=remedy)
        results = cls(folder, read_record(folder / "summary.json"), {})
        texts = results.summary.get("carried_columns", ())
        results.tables = {name: read_table(results.path_of(name), texts) for name in results.summary["tables"]}
        return results

    def path_of(self, table: str) -> Path:
        return self.folder / ("results.csv" if table == "cases" and not self.summary["scored"] else f"{table}.csv")

    def preview_path(self, identifier: str) -> Path:
        return self.folder / "previews" / identifier

    def preview(self, identifier: str) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in self.preview_path(identifier).glob("*")}

    def write(self) -> None:
        for name, table in self.tables.items():
            write_table(self.path_of(name), table)
        # Last, since it marks the end.
        write_record(self.folder / "summary.json", {**self.summary, "tables": list(self.tables)})
