"""All folds of one variant, and their pooled out-of-fold results."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from csam_monai.bundle.folders import find_bundle
from csam_monai.bundle.runner import build, run_config
from csam_monai.data.cache import remove_cache
from csam_monai.errors import CsamError, fault
from csam_monai.evaluation.summary import headline, summarise
from csam_monai.files import claim, refuse_to_overwrite
from csam_monai.inference.results import RESULT_NAMES, Results

log = logging.getLogger(__name__)


def training_files(bundle: str | Path, overlays: str | Sequence[str]) -> list[Path]:
    """train.json and its overlays, each a path or the name of a file beside it."""
    configs = find_bundle(bundle) / "configs"
    files = [configs / "train.json"]
    for overlay in [overlays] if isinstance(overlays, str) else overlays:
        found = [path for path in (Path(overlay), configs / overlay, configs / f"{overlay}.json") if path.is_file()]
        if not found:
            raise fault(overlay, found="no such overlay", expected=f"a file, or one in {configs}", remedy="Correct it.")
        files.append(found[0])
    return files


def pool(folds: Mapping[str, Results], folder: Path) -> Results:
    parts = list(folds.values())
    for name, fold in folds.items():
        fold.tables["cases"].insert(2, "fold", name.removeprefix("fold_"))
    tables = {name: pd.concat([part.tables[name] for part in parts], ignore_index=True) for name in parts[0].tables}
    first = parts[0].summary
    summary: dict[str, Any] = {
        key: first[key]
        for key in ("bundle", "kind", "scored", "labels", "variant", "parameters", "uncertainty")
        if key in first
    }
    summary |= {"training_seconds": np.mean([part.summary["training_seconds"] for part in parts])} | summarise(
        first["kind"], tables
    )
    summary["folds"] = {
        name: {key: fold.summary.get(key) for key in ("cases", "mean_dice", "auc")} for name, fold in folds.items()
    }
    if summary["seen_in_training"]:
        summary["warning"] = (
            f"The starting weights had seen {summary['seen_in_training']} of these cases, so the scores are optimistic."
        )
    elif "thresholds" in first:
        summary["warning"] = "Each fold's thresholds were fixed on its own cases, so only AUC is out of fold."
    pooled = Results(folder, summary, tables)
    pooled.write({name: part.preview(name) for part in parts for name in part.tables["cases"]["id"]})
    return pooled


def cross_validate(
    bundle: str | Path,
    dataset_dir: str,
    output_dir: str | Path,
    overlays: str | Sequence[str],
    options: Mapping[str, Any],
) -> Path:
    if fixed := {"fold", "resume", "holdout"} & set(options):
        raise CsamError(f"crossval runs every fold and always resumes. Drop --{min(fixed)}.")
    files, folder = training_files(bundle, overlays), Path(output_dir).absolute()
    shared = {"dataset_dir": dataset_dir, "holdout": None, "cache_dir": folder / "cache", **options}
    (split,) = build(files, ["split"], **shared)
    folds = {}
    with claim(folder):
        if not any(folder.glob("fold_*")):
            refuse_to_overwrite(folder, RESULT_NAMES)
        for name in (name for name in split.groups if name != "test"):
            run_config(files, **shared, fold=int(name.removeprefix("fold_")), output_dir=folder / name, resume=True)
            folds[name] = Results.read(folder / name)
        log.info("Out of fold: %s", headline(pool(folds, folder).summary))
        remove_cache(folder / "cache")
    return folder
