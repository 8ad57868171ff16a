"""Configs of format 1, brought to today's form in memory. The files stay as they are."""

from __future__ import annotations

from typing import Any

from csam_monai.bundle.entries import Entries, components
from csam_monai.names import MOVED, PACKAGE

CONFIG = {"_target_": "csam_monai.bundle.running_config"}
STOCK_APP = {"_target_": "csam_monai.deploy.stock_app.adapt", "config": CONFIG}


def is_format_1(entries: Entries) -> bool:
    return "config" not in entries


def _analysis(entries: Entries, analysis: Entries) -> None:
    """Format 1 told a heart from its inputs, and read the thresholds of a classifier only."""
    if analysis["_target_"].endswith(".SegmentationAnalysis") and "cine" in entries["inputs"].values():
        analysis["_target_"] = "csam_monai.tasks.heart.HeartAnalysis"
    if "train" not in entries:
        analysis["bundle_root"] = "@bundle_root"


def _training(entries: Entries) -> None:
    train, trainer = entries["train"], entries["train"]["trainer"]
    entries["analysis"] = entries["validate"]["evaluator"]["analysis"]
    entries["validate"]["evaluator"] = {
        "_target_": "csam_monai.training.Validator",
        "dataset": "@validate#dataset",
        "analysis": "@analysis",
    }
    data = entries.pop("training_data")
    if "auxiliary_dir" in data:
        entries["auxiliary_data"] = {
            "_target_": "csam_monai.tasks.appendicitis.AuxiliarySlices",
            "task": "@task",
            "folder": data["auxiliary_dir"],
            "per_class": data["auxiliary_slices"],
        }
    renamed = {"loss_function": "loss", "train_handlers": "handlers"}
    kept = {renamed.get(key, key): value for key, value in trainer.items() if key not in ("run", "network", "device")}
    train["trainer"] = kept | {
        "_target_": "csam_monai.training.build_trainer",
        "config": "@config",
        "dataset": "@train#dataset",
    }
    train["handlers"] = [handler for handler in train["handlers"] if not _is(handler, "training.Progress")]
    if _is(schedule := entries["schedule"], "training.ReduceOnPlateau"):
        entries["schedule"] = {
            "_target_": "torch.optim.lr_scheduler.ReduceLROnPlateau",
            "optimizer": "@optimizer",
            "mode": "max",
            "threshold": 0,
            "patience": schedule.get("patience", 5),
            "factor": schedule.get("reduction", 0.5),
        }
    if "window" in entries:  # it segments
        entries |= {"steps": None, "finetuning": {"steps": 320, "learning_rate": 0.0005}}
    # The runner has already counted the steps, so this one takes the last one's place.
    entries["initialize"][-1] = {**STOCK_APP, "_requires_": entries["initialize"][-1]}


def _is(component: Any, name: str) -> bool:
    return isinstance(component, dict) and component.get("_target_") == f"{PACKAGE}.{name}"


def migrate(entries: Entries) -> None:
    if not is_format_1(entries):
        return
    entries["config"] = CONFIG
    if "train" in entries:
        _training(entries)
    else:
        evaluator = entries["evaluator"]
        factory = "inference.build_predictor" if _is(evaluator, "evaluation.Predictor") else "evaluation.build_scorer"
        entries["evaluator"] = {"_target_": f"{PACKAGE}.{factory}", "config": "@config"}
    _analysis(entries, entries["analysis"])
    entries["pipeline"]["precision"] = "@precision"
    for _, component in components(entries):
        if moved := MOVED.get(str(component["_target_"]).removeprefix(f"{PACKAGE}.")):
            component["_target_"] = f"{PACKAGE}.{moved}"
