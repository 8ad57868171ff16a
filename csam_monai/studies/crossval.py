"""All folds of one variant, and their pooled out-of-fold results."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from csam_monai import __version__
from csam_monai.bundle.folders import RECORD, config_files
from csam_monai.bundle.runner import build, run_config
from csam_monai.data.cache import remove_cache
from csam_monai.errors import CsamError
from csam_monai.evaluation.analysis import ScoredAnalysis
from csam_monai.evaluation.summary import counts_of, headline
from csam_monai.files import claim, read_record, refuse_to_overwrite
from csam_monai.inference.results import Results, Tables, write_preview

log = logging.getLogger(__name__)
DESCRIBING = ("bundle", "kind", "scored", "labels", "variant", "parameters", "uncertainty", "carried_columns")


def _pooled_summary(folds: Mapping[str, Results], tables: Tables, analysis: ScoredAnalysis) -> dict[str, Any]:
    summaries = [fold.summary for fold in folds.values()]
    summary = {key: summaries[0][key] for key in DESCRIBING if key in summaries[0]}
    summary["training_seconds"] = np.mean([one["training_seconds"] for one in summaries])
    summary |= counts_of(tables["cases"]) | analysis.summarise(tables)
    figures = ("cases", "mean_dice", "auc")
    summary["folds"] = {name: {key: fold.summary.get(key) for key in figures} for name, fold in folds.items()}
    if seen := summary["seen_in_training"]:
        summary["warning"] = f"The starting weights had seen {seen} of these cases, so the scores are optimistic."
    elif "warning" in summaries[0]:
        summary["warning"] = summaries[0]["warning"]
    elif analysis.task.classifies:
        summary["warning"] = "Each fold's thresholds were fixed on its own cases, so only AUC is out of fold."
    return summary


def pool(folds: Mapping[str, Results], folder: Path, analysis: ScoredAnalysis) -> Results:
    for name, fold in folds.items():
        fold.tables["cases"].insert(2, "fold", name.removeprefix("fold_"))
        for identifier in fold.tables["cases"]["id"]:
            write_preview(folder, identifier, fold.preview(identifier))
    names = dict.fromkeys(name for fold in folds.values() for name in fold.tables)
    tables = {
        name: pd.concat([fold.tables[name] for fold in folds.values() if name in fold.tables], ignore_index=True)
        for name in names
    }
    pooled = Results(folder, _pooled_summary(folds, tables, analysis), tables)
    pooled.write()
    analysis.report(folder)
    return pooled


def _began_with_an_older_release(run: Path) -> bool:
    record = read_record(run / RECORD)
    return "began_in_format" in record or record["versions"]["csam_monai"] != __version__


def cross_validate(
    bundle: str | Path,
    dataset_dir: str,
    output_dir: str | Path,
    overlays: str | Sequence[str],
    options: Mapping[str, Any],
) -> Path:
    if fixed := {"fold", "resume", "holdout"} & set(options):
        raise CsamError(f"crossval runs every fold and always resumes. Drop --{min(fixed)}.")
    files, folder = config_files(bundle, "train.json", overlays), Path(output_dir).absolute()
    shared = {"dataset_dir": dataset_dir, "holdout": None, "cache_dir": folder / "cache", **options}
    split, analysis = build(files, ["split", "analysis"], **shared)
    folds = {}
    with claim(folder):
        if not any(folder.glob("fold_*")):
            refuse_to_overwrite(folder, analysis.file_names)
        for name in (name for name in split.groups if name != "test"):
            run_config(files, **shared, fold=int(name.removeprefix("fold_")), output_dir=folder / name, resume=True)
            folds[name] = Results.read(folder / name)
            if _began_with_an_older_release(folder / name):  # the other folds must have its recipe, not today's
                files = config_files(folder / name, "train.json")
        log.info("Out of fold: %s", headline(pool(folds, folder, analysis).summary))
        remove_cache(folder / "cache")
    return folder
