"""report.html, from a folder of saved results."""

from __future__ import annotations

from pathlib import Path

from csam_monai.files import write_file, write_table
from csam_monai.inference.results import Results
from csam_monai.reports.figures import label_colours
from csam_monai.reports.page import render
from csam_monai.reports.review import Listing, case_columns, entries, listing, worst_first
from csam_monai.reports.scores import fine_tuning, score_sections, uncertainty_sections
from csam_monai.reports.view import PLAIN, View
from csam_monai.reports.words import words

LEAST_LISTED = 5  # cases to look at, even where none has a warning


def write_report(folder: str | Path, view: View = PLAIN) -> Path:
    """Also writes the files of the view's sections. The page finds its pictures in `previews/` beside it."""
    results = Results.read(Path(folder))
    summary, tables = results.summary, results.tables
    sections = [*score_sections(results), *view.sections(results), *uncertainty_sections(summary)]
    for name, content in (file for section in sections for file in section.files.items()):
        if isinstance(content, str):
            write_file(results.folder / name, content)
        else:
            write_table(results.folder / name, content)

    ordered, scores, order = worst_first(results, view)
    cases = entries(results, ordered, scores, view)
    cohort: Listing | None = None
    if view.cohort_table in tables and len(tables[view.cohort_table]):
        cohort = listing(results, view.cohort_table, tables[view.cohort_table], view, view.cohort_columns)
    labels = summary.get("labels") or {}
    data = {
        "cases": cases,
        "table": listing(results, "cases", ordered, view, case_columns(results, view)),
        "cohort": cohort,
        "details": [listing(results, name, tables[name], view) for name in view.case_tables if name in tables],
        "labels": [
            {"name": words(name), "value": labels[name], "colour": colour}
            for name, colour in label_colours(labels).items()
        ],
    }
    return render(
        "report.html",
        results.folder / "report.html",
        summary=summary,
        fine_tuning=fine_tuning(summary),
        order=order,
        to_look_at=[case for place, case in enumerate(cases) if case.failed or case.reasons or place < LEAST_LISTED],
        sections=sections,
        data=data,
    )
