"""A comparison as CSV, Markdown, LaTeX and HTML."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import pandas as pd

from csam_monai.evaluation.summary import roc_inputs
from csam_monai.files import claim, refuse_to_overwrite, write_file, write_table
from csam_monai.reports import figures
from csam_monai.reports.page import render
from csam_monai.reports.words import cell, markdown_table, markdown_text
from csam_monai.studies.comparison import Comparison, metrics_in

FILES = ("comparison.csv", "tests.csv", "comparison.md", "comparison.tex", "comparison.html")
# What pandas leaves unescaped: marks that text fonts lack, and two that a row's end would take as its options.
LATEX_MARKS = str.maketrans({"±": r"$\pm$", "<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "*": "{*}"})
METHOD = (
    "Mean ± standard deviation over cases; AUC with DeLong's 95% interval. Differences are method less reference, with "
    "95% intervals, paired by patient. Holm's correction covers the methods within each metric."
)


def _heading(column: str) -> str:
    words = column.replace("_", " ")
    return re.sub(r"\b(ravd|auc|ap)\b", lambda match: match[0].upper(), words).replace("dice", "DSC")


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    def entry(row: Any, column: str) -> str:
        if f"{column}_sd" in row:
            return f"{cell(row[column], 4 if column == 'mean_dice' else 3)} ± {cell(row[f'{column}_sd'])}"
        if f"{column}_low" in row:
            return f"{cell(row[column])} ({cell([row[f'{column}_low'], row[f'{column}_high']])})"
        if column == "parameters" and pd.notna(row[column]):
            return f"{row[column] / 1e6:.2f} M"
        return cell(row[column], 2 if "seconds" in column else 3)

    columns = [c for c in table.columns if not c.endswith(("_sd", "_low", "_high")) and not c.startswith("hd95")]
    return pd.DataFrame(
        [{_heading(column): entry(row, column) for column in columns} for row in table.to_dict("records")]
    )


def _readable_tests(tests: pd.DataFrame) -> pd.DataFrame:
    shown = tests[["method"]].assign(metric=tests["metric"].map(_heading))
    shown["difference"] = [
        f"{d:+.4f} ({cell([a, b], 4)})" for d, a, b in tests[["difference", "low", "high"]].to_numpy().tolist()
    ]
    shown["test"] = tests["test"]
    for column, heading in (
        ("p", "p"),
        ("p_holm", "p, Holm"),
        ("p_mann_whitney", "Mann-Whitney p"),
        ("p_mann_whitney_holm", "Mann-Whitney p, Holm"),
    ):
        shown[heading] = ["-" if pd.isna(p) else f"{p:.2g}" for p in tests[column]]
    return shown


def _latex(table: pd.DataFrame) -> str:
    def marks(text: str) -> str:
        return " ".join(text.split()).translate(LATEX_MARKS)

    styled = table.style.hide().format(marks, escape="latex").format_index(marks, axis="columns", escape="latex")
    plain_rules: Any = [{"selector": f"{place}rule", "props": ":hline;"} for place in ("top", "mid", "bottom")]
    return styled.set_table_styles(plain_rules).to_latex(column_format="l" + "r" * (table.shape[1] - 1))


def _plots(cases: dict[str, pd.DataFrame]) -> list[str]:
    first = next(iter(cases.values()))
    dice = {_heading(m): {name: table[m] for name, table in cases.items()} for m in metrics_in(first) if "dice" in m}
    curves = {
        q: {name: roc_inputs(table)[q] for name, table in cases.items() if q in roc_inputs(table)}
        for q in roc_inputs(first)
    }
    return ([figures.distributions(dice, "DSC")] if dice else []) + ([figures.roc_curves(curves)] if curves else [])


def write_comparison(comparison: Comparison, output_dir: str | Path, *, replace: bool = False) -> str:
    """Returns the text to print. `replace` is for a folder that an experiment owns."""
    folder, table, tests = Path(output_dir), _readable(comparison.table), _readable_tests(comparison.tests)
    reference, first = next(iter(comparison.cases.items()))
    scope = f"{len(first)} cases of {first['patient'].nunique()} patients. The reference is {reference}."
    notes = [scope, METHOD, *comparison.warnings]
    blocks = ["\n".join(markdown_table(table)), "\n".join(markdown_table(tests)), *map(markdown_text, notes)]
    markdown = "\n\n".join(blocks) + "\n"
    with claim(folder):
        refuse_to_overwrite(folder, () if replace else FILES)
        write_table(folder / FILES[0], comparison.table)
        write_table(folder / FILES[1], comparison.tests)
        write_file(folder / FILES[2], markdown)
        write_file(folder / FILES[3], f"{_latex(table)}\n{_latex(tests)}")
        page = render(
            "comparison.html", folder / FILES[4], table=table, tests=tests, notes=notes, plots=_plots(comparison.cases)
        )
    return f"{markdown}\nReport: {page}"
