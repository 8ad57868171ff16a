"""The bundle that a run leaves: the trained variant in its own configs, naming no patient and no path."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from csam_monai.bundle.runner import MODEL_IDS, PER_USE, TRACKING_IDS, needed_by
from csam_monai.data.task import Task
from csam_monai.files import read_json, write_file, write_json

# By name: a user's own overlays beside them may hold paths.
COPIED = (
    "LICENSE",
    "docs/data_license.txt",
    "configs/logging.conf",
    "configs/long.json",
    "configs/multi_gpu_train.json",
    "configs/paper.json",
)


def portable(config: Mapping[str, Any]) -> dict[str, Any]:
    """The training config without what belongs to one use of it."""
    kept = {key: PER_USE.get(key, value) for key, value in config.items() if key not in TRACKING_IDS}
    for part, cases in (("train", "train"), ("validate", "validation")):
        kept[part] = {**kept[part], "dataset": {**kept[part]["dataset"], "data": f"$@split.{cases}"}}
    handlers = [h for h in kept["train"]["handlers"] if isinstance(h, dict) and h.get("_target_") != "CheckpointLoader"]
    kept["train"]["handlers"] = handlers
    if isinstance(kept["train"]["trainer"]["max_epochs"], int):  # as MONAI Label sets it
        kept["epochs"] = kept["train"]["trainer"]["max_epochs"]
        kept["train"]["trainer"] = {**kept["train"]["trainer"], "max_epochs": "@epochs"}
    kept["training_data"] = {**kept["training_data"], "split": "@split"}
    return kept


def _metadata(
    source: Path, inputs: Mapping[str, str], labels: Mapping[str, int], size: list[Any] | None
) -> dict[str, Any]:
    metadata = read_json(source / "configs" / "metadata.json")
    metadata["eval_metrics"] = {}
    formats = metadata["network_data_format"]
    formats["inputs"]["image"] |= {"num_channels": len(inputs), "channel_def": dict(enumerate(inputs.values()))}
    if size:
        formats["inputs"]["image"]["spatial_shape"] = size
    if labels:
        names = {0: "background"} | {value: name for name, value in sorted(labels.items(), key=lambda item: item[1])}
        formats["outputs"]["pred"] |= {"num_channels": len(names), "channel_def": names, "spatial_shape": size}
    return metadata


def copy_code(bundle: Path) -> None:
    """The installed package itself, so that the bundle runs where it is not installed."""
    package = Path(__file__).resolve().parent.parent
    for file in (*package.rglob("*.py"), *package.glob("reports/templates/*.*")):
        write_file(bundle / package.name / file.relative_to(package), file.read_bytes())


def write_configs(bundle: Path, source: Path, config: Mapping[str, Any], task: Task) -> None:
    """`task.trained_on` must be that of the new weights."""
    training = portable(config)
    model = needed_by(training, MODEL_IDS) | {"trained_on": task.trained_on}
    plane = config.get("window") or ([config["size"]] * 2 if "size" in config else None)
    metadata = _metadata(source, task.inputs, task.labels, plane and [*plane, config["num_slices"]])
    for name in COPIED:
        if (source / name).is_file():
            write_file(bundle / name, (source / name).read_bytes())
    if "bundle_code" in config:  # trained from an exported bundle
        copy_code(bundle)
    for name in ("evaluate.json", "inference.json"):
        original = read_json(source / "configs" / name)
        write_json(bundle / "configs" / name, {key: PER_USE.get(key, value) for key, value in original.items()} | model)
    write_json(bundle / "configs" / "train.json", training)
    write_json(bundle / "configs" / "metadata.json", metadata)
