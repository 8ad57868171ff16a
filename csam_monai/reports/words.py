"""Numbers and column names as a reader sees them, and tables as Markdown."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

MISSING = "-"
HEADINGS = {
    "dice": "Dice",
    "mean_dice": "mean Dice",
    "ravd": "RAVD",
    "hd95": "HD95, mm",
    "auc": "AUC",
    "auc_interval": "95% interval",
    "volume_ml": "volume, ml",
    "true_volume_ml": "true volume, ml",
}


def cell(value: Any, digits: int = 3) -> str:
    """A list is an interval. From 10 up, one decimal is enough."""
    if isinstance(value, list):
        return MISSING if all(map(pd.isna, value)) else " to ".join(cell(item, digits) for item in value)
    if pd.isna(value):
        return MISSING
    if isinstance(value, float):
        return f"{value:z.{digits if abs(value) < 10 else min(digits, 1)}f}"
    return str(value)


def cells(column: pd.Series) -> list[str]:
    """A column with one number of decimals throughout, and nothing where a value is missing."""
    known = column.dropna()
    if pd.api.types.is_float_dtype(column):
        digits = 0 if (known % 1 == 0).all() else 3 if known.abs().median() < 1 else 2 if known.abs().max() < 10 else 1
        return ["" if pd.isna(value) else f"{value:z.{digits}f}" for value in column.tolist()]
    return [
        ("yes" if value else "no") if isinstance(value, bool) else "" if pd.isna(value) else str(value)
        for value in column.tolist()
    ]


def words(name: object) -> str:
    return str(name).replace("_", " ")


def heading(column: str, labels: Collection[str] = (), own: Mapping[str, str] | None = None) -> str:
    """`own` headings come first. A column that ends in one of the `labels` measures that structure."""
    if own and column in own:
        return own[column]
    for label in sorted(labels, key=len, reverse=True):
        if column.endswith(f"_{label}"):
            return f"{words(label)} {heading(column.removesuffix(f'_{label}'))}"
    return HEADINGS.get(column, words(column))


def markdown_text(text: str) -> str:
    return re.sub(r"([\\|*_`<>\[\]&$~])", r"\\\1", " ".join(text.split()))


def markdown_table(table: pd.DataFrame) -> list[str]:
    """Its lines. pandas' own writer needs a further package, and escapes nothing."""
    rows = [list(table.columns), ["---"] * table.shape[1], *table.to_numpy(object)]
    return [f"| {' | '.join(markdown_text(cell(value)) for value in row)} |" for row in rows]
