"""An experiment file: named variants of one bundle, trained under one protocol."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from csam_monai.bundle.entries import references
from csam_monai.bundle.folders import config_files, find_bundle, shipped_bundles
from csam_monai.bundle.runner import build, run_config
from csam_monai.data.cache import remove_cache
from csam_monai.errors import choose, fault, suggest
from csam_monai.files import read_json
from csam_monai.studies.crossval import cross_validate

log = logging.getLogger(__name__)
KEYS = ("description", "bundle", "protocol", "variants")
# What scoring the test patients needs of training's options.
FOR_EVALUATION = ("device", "precision", "series", "zonal_bundle")


def shipped_experiments() -> dict[str, Path]:
    return {
        f"{name}/{path.stem}": path
        for name, bundle in shipped_bundles().items()
        for path in sorted(bundle.glob("experiments/*.json"))
    }


def _read(file: str) -> tuple[dict[str, Any], Path]:
    path = Path(file) if Path(file).is_file() else choose("experiment", file, shipped_experiments())
    plan = read_json(path)
    for key in set(plan) - set(KEYS):
        raise fault(path, found=f"the key '{key}'", expected="a known one", remedy=suggest(key, KEYS))
    variants = plan.get("variants")
    if (
        not isinstance(variants, dict)
        or not variants
        or not all(isinstance(options, dict) for options in variants.values())
    ):
        raise fault(path, found="no variants", expected='"variants": {"name": {options}, ...}', remedy="Add them.")
    for name in variants:
        if not re.fullmatch(r"\w[\w+.-]*", name) or name in ("cache", "comparison"):
            raise fault(
                path, found=f"the variant '{name}'", expected="a name for a folder of its own", remedy="Rename it."
            )
    choose("protocol", plan.setdefault("protocol", "crossval"), {"crossval": 0, "holdout": 0})
    return plan, find_bundle(plan.get("bundle", path.resolve().parent.parent))


def _as_list(names: str | Sequence[str]) -> list[str]:
    return names.split(",") if isinstance(names, str) else [str(name) for name in names]


def _options_read(files: Sequence[Path]) -> set[str]:
    return references({key: value for file in files for key, value in read_json(file).items()})


def variants_of(
    file: str, folder: Path, only: str | Sequence[str] | None, options: Mapping[str, Any]
) -> tuple[str, Path, dict[str, tuple[list[str], dict[str, Any]]]]:
    """The protocol, the bundle, and each variant's overlays and options."""
    plan, bundle = _read(file)
    jobs = {}
    for name in plan["variants"] if only is None else _as_list(only):
        own = choose("variant", name, plan["variants"])
        overlays = [*_as_list(options.get("overlay", ())), *_as_list(own.get("overlay", ()))]
        files = config_files(bundle, "train.json", overlays)
        # An option for every variant does not concern one whose overlay replaces the part that reads it.
        dropped = {"overlay"} | _options_read(files[:1]) - _options_read(files)
        settings = {"cache_dir": folder.absolute() / "cache", **options, **own}
        jobs[name] = overlays, {key: value for key, value in settings.items() if key not in dropped}
        build(files, ["network_def"], **jobs[name][1])  # a typo must not wait for its turn
    return plan["protocol"], bundle, jobs


def run_experiment(
    file: str, dataset_dir: str, folder: Path, only: str | Sequence[str] | None, options: Mapping[str, Any]
) -> dict[str, Path]:
    """Each variant's folder of results: out of fold, of one --fold, or of the `holdout` protocol's test patients."""
    protocol, bundle, jobs = variants_of(file, folder, only, options)
    results = {}
    for name, (overlays, settings) in jobs.items():
        log.info("Variant %s", name)
        run = results[name] = folder / name
        if protocol == "crossval" and "fold" not in settings:
            cross_validate(bundle, dataset_dir, run, overlays, settings)
            continue
        run_config(
            config_files(bundle, "train.json", overlays),
            **settings,
            dataset_dir=dataset_dir,
            output_dir=run,
            resume=True,
        )
        if protocol == "holdout":
            results[name] = run / "test"
            if not (run / "test" / "summary.json").is_file():
                shared = {key: value for key, value in settings.items() if key in FOR_EVALUATION}
                run_config(
                    [find_bundle(run) / "configs" / "evaluate.json"],
                    **shared,
                    dataset_dir=dataset_dir,
                    output_dir=run / "test",
                    fold="test",
                )
    remove_cache(folder / "cache")
    return results
