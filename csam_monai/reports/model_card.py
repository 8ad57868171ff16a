"""The part of a bundle's README that describes its weights."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from csam_monai.files import write_file
from csam_monai.reports.scores import Summary, fine_tuning, metrics_of, table_of
from csam_monai.reports.view import PLAIN, View
from csam_monai.reports.words import cell, markdown_table, markdown_text

SECTION = re.compile(r"(?ms)^## These weights\n.*?(?=^## |\Z)")


def _training(provenance: Mapping[str, Any]) -> list[str]:
    seen = provenance["trained_on"]
    length = f"{provenance['epochs']} epochs"
    if provenance.get("steps"):
        length += f" ({provenance['steps']:,} steps)"
    lines = [
        f"`{provenance['variant']}`, {provenance['parameters']:,} parameters, "
        f"{'fine-tuned' if provenance['fine_tuned'] else 'trained'} for {length} on "
        f"{provenance['training_cases']} cases.",
        f"Pixels were {cell(seen['pixel_mm'], 2)} mm and slices {cell(seen['slice_mm'], 1)} mm apart.",
        "`configs/train.json` is the exact recipe.",
    ]
    if provenance.get("parent_unknown"):
        lines += [
            "",
            "**They started from a bare weights file, so what they saw before is unknown.** They may have seen the "
            "validation cases, or any other cases that you score them on, and no evaluation can tell.",
        ]
    return lines


def _scores(summary: Summary, view: View) -> str:
    paragraphs = [
        [f"Validation scores of the last weights, on {summary['cases']} cases of {summary['patients']} patients:"]
    ]
    if "structures" in summary:
        rows = {**summary["structures"], "mean": {"dice": cell(summary["mean_dice"], 4)}}
        paragraphs.append(markdown_table(table_of("structure", rows, metrics_of(summary))))
    if "questions" in summary:
        keys = ("auc", "auc_interval", "sensitivity", "specificity")
        paragraphs.append(markdown_table(table_of("question", summary["questions"], keys)))
        if any(question.get("sensitivity") is not None for question in summary["questions"].values()):
            paragraphs.append(
                ["The thresholds were fixed on these cases, so sensitivity and specificity are optimistic."]
            )
    paragraphs += [[markdown_text(text)] for text in (summary.get("message"), fine_tuning(summary)) if text]
    paragraphs.append(view.card_lines(summary))
    if summary["seen_in_training"]:
        count = summary["seen_in_training"]
        paragraphs.append([f"The weights that were fine-tuned had already seen {count} of these cases."])
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def write_model_card(
    bundle: Path, source: Path, provenance: Mapping[str, Any], summary: Summary | None, view: View = PLAIN
) -> None:
    """The source bundle's README, with its section "These weights" rewritten."""
    if summary is not None:
        scores = _scores(summary, view)
    elif "epochs_done" in provenance:
        scores = "There were no validation cases, so there are no scores."
    else:
        scores = "Training has not finished."
    section = "\n".join(["## These weights", "", *_training(provenance), "", scores, "", ""])
    readme = source / "docs" / "README.md"
    original = readme.read_text("utf-8") if readme.is_file() else ""
    write_file(
        bundle / "docs" / "README.md",
        SECTION.sub(lambda _: section, original) if SECTION.search(original) else f"{original}\n{section}",
    )
