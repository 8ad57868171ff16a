"""What a task adds to its reports."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from csam_monai.inference.results import Results


@dataclass(frozen=True)
class Section:
    """A part of the report: a heading, then notices, tables, figures and notes.

    Args:
        tables: their columns are the headings, as they are shown.
        figures: SVG by its description.
        files: saved beside the report and linked from here, by their path in its folder.
    """

    title: str
    tables: Sequence[pd.DataFrame] = ()
    figures: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    notices: Sequence[str] = ()
    files: Mapping[str, str | pd.DataFrame] = field(default_factory=dict)


@dataclass(frozen=True)
class Order:
    """The order of review: by a score for each case, and in `words`."""

    scores: pd.Series
    words: str
    lowest_first: bool = False


class View:
    """The parts of a report and of a model card that are particular to a task. This one suits any segmentation."""

    lead_columns: tuple[str, ...] = ()  # of the cases, shown first and beside a case's pictures
    hidden_columns: tuple[str, ...] = ()  # left to the CSV file
    headings: Mapping[str, str] = {}  # by column, where its name in words will not do
    cohort_table: str = ""  # a table to open with; its `id` names the case to show for a row
    cohort_columns: tuple[str, ...] = ()  # what that table shows at first
    case_tables: tuple[str, ...] = ()  # tables with rows by `id`, shown with their case and in full
    file_names: tuple[str, ...] = ()  # what `sections` may write into the folder of results

    def order(self, cases: pd.DataFrame) -> Order:
        if "mean_dice" in cases:
            return Order(cases["mean_dice"], "lowest Dice first", lowest_first=True)
        if "review_score" in cases and cases["review_score"].notna().any():
            return Order(cases["review_score"], "highest review score first")
        if "uncertainty" in cases and cases["uncertainty"].notna().any():
            return Order(cases["uncertainty"], "most uncertain first")
        return Order(pd.Series(index=cases.index, dtype=float), "in the order given")

    def sections(self, results: Results) -> list[Section]:
        return []

    def card_lines(self, summary: Mapping[str, Any]) -> list[str]:
        """Markdown for the model card, after the scores that every task has."""
        return []


PLAIN = View()
