"""The Medical Segmentation Decathlon and nnU-Net's raw format, which both describe themselves in dataset.json."""

from __future__ import annotations

import re
from pathlib import Path

from csam_monai.data.case import Case, patient_of
from csam_monai.data.layouts.names import channels, label_values
from csam_monai.data.layouts.walk import scans_by_stem
from csam_monai.data.task import Task
from csam_monai.errors import fault
from csam_monai.files import read_json
from csam_monai.io import Source


def read(root: Path, task: Task) -> list[Case] | None:
    path = root / "dataset.json"
    if not path.is_file():
        return None
    description = read_json(path)
    names, labels = description.get("channel_names") or description.get("modality"), description.get("labels")
    if not isinstance(names, dict) or not isinstance(labels, dict):
        expected = "'labels', and 'channel_names' or 'modality'"
        raise fault(path, found=f"the keys {list(description)}", expected=expected, remedy="Add them.")
    if all(key.isdigit() for key in labels):  # the Decathlon's direction
        labels = {name: int(value) for value, name in labels.items()}
    values, wanted = label_values(path, labels, task), channels(path, names, task)

    cases = []
    for part in ("Tr", "Ts"):
        images, masks = scans_by_stem(root / f"images{part}"), scans_by_stem(root / f"labels{part}")
        file_per_channel = "channel_names" in description or all(re.search(r"_000\d$", name) for name in images)
        identifiers = {re.sub(r"_\d{4}$", "", name) if file_per_channel else name for name in images}
        for identifier in sorted(identifiers | set(masks)):
            # A file that should be there keeps its path, so that the check names it.
            inputs = {}
            for name, channel in wanted.items():
                key = f"{identifier}_{channel:04d}" if file_per_channel else identifier
                index = None if file_per_channel or len(names) == 1 else channel
                inputs[name] = Source(images.get(key, root / f"images{part}" / key), index)
            label = Source(masks.get(identifier, root / f"labels{part}" / identifier), values=values) if masks else None
            cases.append(Case(identifier, patient_of(identifier), inputs, label, held_out=part == "Ts"))
    return cases
