"""The bundle that a run leaves: the trained variant in its own configs, naming no patient and no path."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from csam_monai.bundle.entries import MODEL_IDS, TRACKING_IDS, Entries, needed_by, without_use
from csam_monai.bundle.migration import migrate
from csam_monai.files import read_json, write_config, write_file, write_json

# By name: a user's own overlays beside them may hold paths.
COPIED = (
    "LICENSE",
    "docs/data_license.txt",
    "configs/logging.conf",
    "configs/long.json",
    "configs/multi_gpu_train.json",
    "configs/paper.json",
    "configs/robust.json",
)
PACKAGE = Path(__file__).resolve().parent.parent


def portable(entries: Mapping[str, Any]) -> Entries:
    """The training config without what belongs to one use of it."""
    kept = without_use({key: copy.deepcopy(value) for key, value in entries.items() if key not in TRACKING_IDS})
    kept["train"]["dataset"]["data"], kept["validate"]["dataset"]["data"] = "$@split.train", "$@split.validation"
    for section in (kept["train"], kept["validate"]):
        if "save_execute_config" in entries and "handlers" in section:
            section["handlers"] = [h for h in section["handlers"] if "MLFlowHandler" not in str(h)]
    kept.pop("finalize", None)  # it acts on one run's files
    trainer = kept["train"]["trainer"]
    if isinstance(trainer["max_epochs"], int):
        kept["epochs"], trainer["max_epochs"] = trainer["max_epochs"], "@epochs"
    return kept


def describe_network(metadata: Entries, entries: Mapping[str, Any]) -> None:
    """Set `network_data_format` from a training config's inputs, labels and sizes."""
    inputs, labels = entries["inputs"], entries.get("labels", {})
    formats = metadata["network_data_format"]
    *plane, slices = formats["inputs"]["image"]["spatial_shape"] or [None] * 3
    plane = entries.get("window") or ([entries["size"]] * 2 if "size" in entries else plane)
    size = [*plane, entries.get("num_slices", slices)]
    channels = {str(index): kind for index, kind in enumerate(inputs.values())}
    formats["inputs"]["image"] |= {"num_channels": len(inputs), "channel_def": channels, "spatial_shape": size}
    if formats["outputs"]["pred"]["format"] == "segmentation":
        names = {"0": "background"} | {str(labels[name]): name for name in sorted(labels, key=labels.get)}
        formats["outputs"]["pred"] |= {"num_channels": len(names), "channel_def": names, "spatial_shape": size}


def copy_code(bundle: Path) -> None:
    """The installed package itself, so that the bundle runs where it is not installed."""
    for file in (*PACKAGE.rglob("*.py"), *PACKAGE.glob("**/templates/*.*")):
        write_file(bundle / PACKAGE.name / file.relative_to(PACKAGE), file.read_bytes())


def with_model(use: Entries, training: Mapping[str, Any]) -> Entries:
    """An evaluation or inference config that spells out the model of this training config."""
    entries = without_use(use)
    migrate(entries)
    entries["analysis"] = entries["analysis"] | {"_target_": training["analysis"]["_target_"]}
    if "metrics" not in training:
        entries.pop("metrics", None)
        entries["analysis"].pop("metrics", None)
    return entries | needed_by(training, [*MODEL_IDS, *{"metrics"} & set(entries)])


def write_configs(bundle: Path, source: Path, entries: Mapping[str, Any], trained_on: Mapping[str, Any]) -> None:
    training = portable(entries)
    for name in COPIED:
        if (source / name).is_file():
            write_file(bundle / name, (source / name).read_bytes())
    if "bundle_code" in entries:  # trained from an exported bundle
        copy_code(bundle)
    metadata: Entries = read_json(source / "configs" / "metadata.json") | {"eval_metrics": {}}
    metadata.pop("short_name", None)
    describe_network(metadata, entries)
    write_json(bundle / "configs" / "metadata.json", metadata)
    for name in ("evaluate.json", "inference.json"):
        model = with_model(read_json(source / "configs" / name), training)
        write_config(bundle / "configs" / name, model | {"trained_on": trained_on})
    write_config(bundle / "configs" / "train.json", training)  # last: a run resumes from it
