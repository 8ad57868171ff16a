"""The part of a bundle's README that describes its weights."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from csam_monai.files import write_file
from csam_monai.reports.page import cell
from csam_monai.reports.view import PLAIN, View

SECTION = re.compile(r"(?ms)^## These weights\n.*?(?=^## |\Z)")


def _scores(summary: dict[str, Any]) -> list[str]:
    lines = [
        f"Validation scores of the last weights, on {summary['cases']} cases of {summary['patients']} patients:",
        "",
    ]
    if "structures" in summary:
        lines += ["| structure | Dice | RAVD | HD95, mm |", "|---|---|---|---|"]
        lines += [
            f"| {name} | {cell(s['dice'])} | {cell(s['ravd'])} | {cell(s['hd95'], 1)} |"
            for name, s in summary["structures"].items()
        ]
        lines.append(f"| mean | {cell(summary['mean_dice'], 4)} | | |")
    if "lesion_ap" in summary:
        lines += ["", f"Patient AUC {cell(summary['auc'])}, lesion AP {cell(summary['lesion_ap'])}."]
    if "questions" in summary:
        keys = ("auc", "auc_interval", "sensitivity", "specificity")
        lines += ["| question | AUC | 95% interval | sensitivity | specificity |", "|---|---|---|---|---|"]
        lines += [
            f"| {name} | {' | '.join(cell(q.get(key)) for key in keys)} |" for name, q in summary["questions"].items()
        ]
        lines += ["", "The thresholds were fixed on these cases, so sensitivity and specificity are optimistic."]
    if summary["seen_in_training"]:
        lines += [
            "",
            f"The weights that were fine-tuned had already seen {summary['seen_in_training']} of these cases.",
        ]
    return lines


def write_model_card(
    bundle: Path, source: Path, provenance: dict[str, Any], summary: dict[str, Any] | None, view: View = PLAIN
) -> None:
    """The source bundle's README, with its section "These weights" rewritten."""
    seen = provenance["trained_on"]
    lines = [
        "## These weights",
        "",
        f"`{provenance['variant']}`, {provenance['parameters']:,} parameters, "
        f"{'fine-tuned' if provenance['fine_tuned'] else 'trained'} for {provenance['epochs']} epochs on "
        f"{provenance['training_cases']} cases.",
        f"Pixels were {cell(seen['pixel_mm'], 2)} mm and slices {cell(seen['slice_mm'], 1)} mm apart.",
        "`configs/train.json` is the exact recipe.",
        "",
    ]
    if summary is not None:
        lines += _scores(summary)
    else:
        lines.append(
            "There were no validation cases, so there are no scores."
            if "epochs_done" in provenance
            else "Training has not finished."
        )
    readme = source / "docs" / "README.md"
    original, section = readme.read_text("utf-8") if readme.is_file() else "", "\n".join(lines) + "\n\n"
    write_file(
        bundle / "docs" / "README.md",
        SECTION.sub(lambda _: section, original) if SECTION.search(original) else f"{original}\n{section}",
    )
