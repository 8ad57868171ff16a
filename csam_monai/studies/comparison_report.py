"""A comparison as CSV, Markdown, LaTeX and HTML."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import pandas as pd

from csam_monai.evaluation.summary import roc_inputs
from csam_monai.files import claim, refuse_to_overwrite, write_file, write_table
from csam_monai.reports import figures
from csam_monai.reports.page import cell, render
from csam_monai.studies.comparison import Comparison, metrics_in

FILES = ("comparison.csv", "tests.csv", "comparison.md", "comparison.tex", "comparison.html")
LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
}
LATEX |= {mark: f"\\{mark}" for mark in "&%$#_{}"} | {mark: f"{{{mark}}}" for mark in "[*"}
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
        return (
            f"{row[column] / 1e6:.2f} M"
            if column == "parameters" and row[column]
            else cell(row[column], 2 if "seconds" in column else 3)
        )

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


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\|*_`<>\[\]&$~])", r"\\\1", " ".join(text.split()))


def _markdown(table: pd.DataFrame) -> str:
    rows = [list(table.columns), ["---"] * table.shape[1], *table.to_numpy()]
    return "".join(f"| {' | '.join(map(_markdown_text, row))} |\n" for row in rows)


def _latex(table: pd.DataFrame) -> str:
    head, *body = (
        " & ".join(" ".join(text.split()).translate(str.maketrans(LATEX)) for text in row) + r" \\"
        for row in [table.columns, *table.to_numpy()]
    )
    lines = [
        rf"\begin{{tabular}}{{l{'r' * (table.shape[1] - 1)}}}",
        r"\hline",
        head,
        r"\hline",
        *body,
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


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
    markdown = "\n".join([_markdown(table), _markdown(tests), *(f"{_markdown_text(note)}\n" for note in notes)])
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
