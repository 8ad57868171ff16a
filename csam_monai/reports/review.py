"""The data behind the report's tables and its viewer, which the page's scripts draw."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from csam_monai.inference.results import Results
from csam_monai.reports.figures import COLOURS, label_colours
from csam_monai.reports.view import View
from csam_monai.reports.words import cells, heading, words

NAMING = ("id", "patient", "visit")
NOT_TABULATED = ("fingerprint", "seconds", "slice_axis")


@dataclass(frozen=True)
class Column:
    """`is_main` columns are shown at first; the others on request."""

    name: str
    heading: str
    is_number: bool
    is_main: bool


@dataclass(frozen=True)
class Listing:
    """A table that can be sorted and searched. Its cells are text, as they are shown."""

    name: str
    file: str
    columns: list[Column]
    rows: list[tuple[str, ...]]


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    values: list[float | None]


@dataclass(frozen=True)
class Chart:
    """Lines `along` the frames or the slices of one case."""

    title: str
    along: str
    places: list[int]
    lines: list[Line]


@dataclass(frozen=True)
class Entry:
    """A case in the viewer. The browser keeps the reviewer's mark under its `key`."""

    id: str
    patient: str
    visit: str
    key: str
    has_preview: bool
    failed: bool
    reasons: str  # its error or its warnings
    rank: str  # the number that it is ordered by
    charts: list[Chart] = field(default_factory=list)


def _are_numbers(texts: Sequence[str]) -> bool:
    """The manifest's columns are kept as text, but its ages and weights should sort as numbers."""
    return bool(pd.to_numeric(pd.Series([text for text in texts if text]), errors="coerce").notna().all())


def listing(results: Results, name: str, table: pd.DataFrame, view: View, main: Iterable[str] | None = None) -> Listing:
    """The `main` columns come first; None means all. Empty columns are left out, but `id` links rows to cases."""
    hidden = {*NOT_TABULATED, *view.hidden_columns}
    texts = {column: cells(table[column]) for column in table.columns if column not in hidden}
    texts = {column: text for column, text in texts.items() if column == "id" or any(text)}
    first = [column for column in dict.fromkeys(texts if main is None else main) if column in texts]
    labels = results.summary.get("labels") or {}
    columns = [
        Column(
            column,
            heading(column, labels, view.headings),
            is_number=column not in NAMING and _are_numbers(texts[column]),
            is_main=column in first,
        )
        for column in dict.fromkeys([*first, *texts])
    ]
    rows = list(zip(*(texts[column.name] for column in columns), strict=True))
    return Listing(name, results.path_of(name).name, columns, rows)


def _texts(table: pd.DataFrame, column: str) -> list[str]:
    return cells(table[column]) if column in table else [""] * len(table)


def case_columns(results: Results, view: View) -> list[str]:
    """What the table of cases shows at first."""
    cases, labels = results.tables["cases"], results.summary.get("labels") or {}
    naming = [column for column in NAMING if column == "id" or _texts(cases, column) != _texts(cases, "id")]
    measure = "dice" if results.summary["scored"] else "volume_ml"
    doubt = "review_score" if "review_score" in cases else "uncertainty"
    measured = [f"{measure}_{name}" for name in labels]
    overall = ["mean_dice"] if len(labels) > 1 else []
    return [*naming, *view.lead_columns, *overall, *measured, doubt, "warnings", "error"]


def worst_first(results: Results, view: View) -> tuple[pd.DataFrame, pd.Series, str]:
    """The cases in the order of review, the number that each is ordered by, and the order in words."""
    cases = results.tables["cases"]
    # A column of the manifest may bear the name of a score.
    order = view.order(cases.drop(columns=results.summary.get("carried_columns", []), errors="ignore"))
    # A case without a score failed or could not be judged, so it needs looking at most.
    scores = order.scores.sort_values(ascending=order.lowest_first, kind="stable", na_position="first")
    return cases.loc[scores.index], scores, order.words


def _rounded(values: np.ndarray, digits: int) -> list[float | None]:
    return np.where(np.isfinite(values), values.round(digits), None).tolist()  # type: ignore[call-overload]


def _charts(results: Results) -> dict[str, list[Chart]]:
    charts: dict[str, list[Chart]] = defaultdict(list)
    if (curves := results.tables.get("volume_curves")) is not None and len(curves):
        curves = curves.sort_values("frame")
        colours = label_colours(results.summary["labels"])
        volumes = {
            name: curves[f"volume_ml_{name}"].to_numpy(float) for name in colours if f"volume_ml_{name}" in curves
        }
        frames = curves["frame"].to_numpy(int)
        for name, rows in curves.groupby("id").indices.items():
            lines = [Line(words(label), colours[label], _rounded(ml[rows], 1)) for label, ml in volumes.items()]
            charts[str(name)].append(Chart("volume, ml", "frame", frames[rows].tolist(), lines))
    if (gates := results.tables.get("gates")) is not None:
        for name, own in gates.groupby("id"):
            levels = own.pivot_table("gate", "slice", "level")
            lines = [
                Line(f"level {level}", COLOURS[place % len(COLOURS)], _rounded(levels[level].to_numpy(float), 3))
                for place, level in enumerate(levels.columns)
            ]
            charts[str(name)].append(Chart("slice gate", "slice", levels.index.tolist(), lines))
    return charts


def _key(identity: Sequence[object], preview: bytes) -> str:
    """The same for the same result, wherever its folder lies. A mark must not pass to another mask of that id."""
    return hashlib.sha256(repr(list(identity)).encode() + preview).hexdigest()[:20]


def _cohort_warnings(results: Results, view: View) -> dict[str, list[str]]:
    found: dict[str, list[str]] = defaultdict(list)
    if view.cohort_table in results.tables:
        cohort = results.tables[view.cohort_table]
        for name, warnings in zip(_texts(cohort, "id"), _texts(cohort, "warnings"), strict=True):
            found[name] += warnings.split("; ")
    return found


def entries(results: Results, cases: pd.DataFrame, scores: pd.Series, view: View) -> list[Entry]:
    charts, of_cohort = _charts(results), _cohort_warnings(results, view)
    texts = [_texts(cases, column) for column in (*NAMING, "status", "error", "warnings")]
    outcomes = cases.filter(regex="^(fingerprint$|volume_ml_|p_)").to_numpy(object).tolist()
    found = []
    for name, patient, visit, status, error, warnings, rank, outcome in zip(
        *texts, cells(scores), outcomes, strict=True
    ):
        script = results.folder / "previews" / name / "preview.js"
        failed = status == "failed"
        preview = script.read_bytes() if not failed and script.is_file() else b""
        key = _key([results.summary["bundle"], name, *outcome], preview)
        reasons = dict.fromkeys([error if failed else "", *warnings.split("; "), *of_cohort[name]])
        in_words = "; ".join(filter(None, reasons))
        found.append(Entry(name, patient, visit, key, bool(preview), failed, in_words, rank, charts[name]))
    return found
