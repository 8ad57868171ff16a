"""The Medical Segmentation Decathlon and nnU-Net's raw format, which both describe themselves in dataset.json."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from csam_monai.data.case import Case
from csam_monai.data.layouts.columns import RESERVED
from csam_monai.data.layouts.found import Found
from csam_monai.data.layouts.provenance import label_names
from csam_monai.data.layouts.walk import Folder
from csam_monai.data.task import Task
from csam_monai.data.words import column_name, sequence_named
from csam_monai.errors import CsamError, fault
from csam_monai.files import read_json
from csam_monai.io import Source
from csam_monai.io.read import stem

# nnU-Net chooses a normalisation by the channel's name, so these say nothing about what the channel shows.
NORMALISATIONS = ("ct", "nonorm", "zscore", "rescale_to_0_1")


def description_of(folder: Folder) -> Path | None:
    """The root may also be one of the data set's image folders."""
    if re.fullmatch(r"imagest[rs]", folder.root.name.lower()) and folder.root.is_dir():
        return Folder(folder.root.parent).named("dataset.json")
    return folder.named("dataset.json") if folder.named("imagesTr") or folder.named("imagesTs") else None


def channels_and_labels(path: Path) -> tuple[dict[int, str], dict[str, Any]]:
    description = read_json(path)
    channels, labels = description.get("channel_names") or description.get("modality"), description.get("labels")
    if isinstance(channels, list):
        channels = dict(enumerate(channels))
    if not isinstance(channels, dict) or not isinstance(labels, dict):
        expected = "'labels', and 'channel_names' or 'modality'"
        raise fault(path, found=f"the keys {list(description)}", expected=expected, remedy="Add them.")
    for pairs in (list(channels.items()), [(number, name) for name, number in channels.items()]):
        if all(str(number).isdigit() for number, _ in pairs):
            return dict(sorted((int(number), str(name)) for number, name in pairs)), labels
    expected = 'a number for each, as in {"0": "T2"}'
    raise fault(path, found=f"the channel_names {channels}", expected=expected, remedy="Write them so.")


def input_names(channels: Mapping[int, str]) -> dict[int, str]:
    """A name for each channel that can serve as an input's: unique, and not one of a manifest's own columns."""
    names = {number: column_name(name) or "channel" for number, name in channels.items()}
    counts = Counter(names.values())
    return {n: name if counts[name] == 1 and name not in RESERVED else f"{name}_{n}" for n, name in names.items()}


def _sequences(name: str) -> set[str]:
    words = [name.replace("_", ""), *name.split("_")]
    return {kind for word in words if (kind := sequence_named(word))}


def _wanted_channels(where: Path, channels: Mapping[int, str], task: Task) -> dict[str, int]:
    """The task's inputs -> channel number. A mask that the data set lacks is left out, since it may be made."""
    theirs = input_names(channels)
    found: dict[str, int] = {}
    for name, kind in task.inputs.items():
        mask_words = task.conventions.mask_input_words.get(kind, "(?!)")
        matches = [n for n, their in theirs.items() if their == column_name(name)] or [
            n for n, their in theirs.items() if kind in _sequences(their) or re.fullmatch(mask_words, their)
        ]
        if len(matches) == 1:
            found[name] = matches[0]
    lacking = [name for name, kind in task.inputs.items() if name not in found and kind not in task.mask_inputs]
    spare = [number for number in theirs if number not in found.values()]
    if len(lacking) == len(spare) == 1:
        kind, their = task.inputs[lacking[0]], column_name(channels[spare[0]])
        is_vague = their in NORMALISATIONS and len(theirs) > 1
        contradicts = sequence_named(kind) and _sequences(their) - {kind}
        if is_vague or (len(theirs) == 1 and not contradicts):
            found[lacking.pop()] = spare[0]
    if lacking:
        expected = f"exactly one named {lacking[0] if task.in_channels > 1 else task.inputs[lacking[0]]}"
        raise fault(where, found=f"the channels {dict(channels)}", expected=expected, remedy="Name them so there.")
    return {name: found[name] for name in task.inputs if name in found}


def _listed_masks(description: Mapping[str, Any]) -> dict[str, str]:
    """A mask's stem -> its image's, where the Decathlon's lists pair files of different names."""
    lists = (description.get(part) for part in ("training", "validation"))
    pairs = [pair for entries in lists if isinstance(entries, list) for pair in entries if isinstance(pair, dict)]
    return {stem(Path(str(pair.get("label")))): stem(Path(str(pair.get("image")))) for pair in pairs}


def read(folder: Folder, task: Task) -> Found | None:
    path = description_of(folder)
    if path is None:
        return None
    channels, labels = channels_and_labels(path)
    wanted, description = _wanted_channels(path, channels, task), read_json(path)
    found = Found(used={path}, unlisted="not an image, channel or label that the bundle takes from dataset.json")
    try:
        names = label_names(path, labels)
    except CsamError as error:
        names, found.unusable_labels = {}, str(error)

    is_part = path.parent != folder.root
    whole, image_of = Folder(path.parent) if is_part else folder, _listed_masks(description)
    for part in [folder.root.name[-2:].title()] if is_part else ["Tr", "Ts"]:
        images = whole.scans_by_stem(f"images{part}")
        masks = {image_of.get(name, name): mask for name, mask in whole.scans_by_stem(f"labels{part}").items()}
        firsts = sum(name.endswith("_0000") for name in images)
        file_per_channel = 2 * firsts * len(channels) >= len(images) and not any(name in masks for name in images)
        identifiers = {re.sub(r"_\d{4}$", "", name) if file_per_channel else name for name in images}
        for identifier in sorted(identifiers | set(masks)):
            # A file that should be there keeps its path, so that the check names it.
            inputs = {}
            for name, channel in wanted.items():
                key = f"{identifier}_{channel:04d}" if file_per_channel else identifier
                index = None if file_per_channel or len(channels) == 1 else channel
                if len(channels) == 1 and key not in images and identifier in images:
                    key = identifier
                inputs[name] = Source(images.get(key, whole.root / f"images{part}" / key), index)
            mask = masks.get(identifier, whole.root / "labelsTr" / identifier if masks and part == "Tr" else None)
            label = Source(mask, names=names or None) if mask and not task.questions else None
            found.cases.append(Case(identifier, "", inputs, label, held_out=part == "Ts" and not is_part))
    return found
