"""Masks of any supported form, in a task's labels and on their image's grid."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from csam_monai.errors import fault, listing
from csam_monai.geometry import Stack, resample
from csam_monai.io.mask_files import StoredMask, read_mask, relabelled, values_in
from csam_monai.io.mask_grid import grid_around, placed_on
from csam_monai.io.mask_names import label_named, says_nothing
from csam_monai.io.mask_overlaps import merged
from csam_monai.io.mask_rules import IGNORED
from csam_monai.io.mask_shapes import bounding_box
from csam_monai.io.mask_values import Legend
from csam_monai.io.scan import Scan, Source, check_shape

__all__ = ["IGNORED", "Legend", "check_values", "label_named", "read_labels", "stored_labels"]


def stored_labels(source: Scan | Source | Path | str) -> tuple[Scan, dict[int, str]]:
    """A mask as one volume of its stored values, and the names that it gives them. Default names are left out.

    Files of one structure each, and the segments of a DICOM SEG, are numbered by sorted name.
    """
    mask = read_mask(source)
    names = {value: name for value, name in mask.names.items() if value and not says_nothing(name)}
    if not mask.layers:
        raise fault(mask.name, found="no segments", expected="a mask", remedy="Export it again.")
    if len(mask.layers) == 1:
        return mask.layers[0], names
    grid = grid_around([layer.grid for layer in mask.layers])
    check_shape(mask.name, grid.shape)
    layers = [resample(_one_volume(layer).array, layer.grid, grid, nearest=True) for layer in mask.layers]
    return Scan(merged(mask.name, layers, names), grid, mask.name), names


def read_labels(source: Scan | Source | Path | str, reference: Scan, legend: Legend) -> tuple[np.ndarray, list[str]]:
    """The mask in the legend's labels, on the stored grid of `reference`, and warnings about it.

    A mask with as many frames as `reference` keeps them.
    """
    mask, meanings = _understood(source, legend)
    if meanings.get(0) and len(mask.layers) > 1:
        found, remedy = "structures that are stored apart", "Leave 0 out of --label_values."
        raise fault(mask.name, found=found, expected="one label map, where 0 is given a meaning", remedy=remedy)
    warnings = []
    if left_out := legend.left_out(mask):
        warnings.append(f"the mask's other structures were left out: {listing(mask.names[v] for v in left_out)}")

    shapes = {layer.array.shape[3:] for layer in mask.layers}
    has_frames = reference.array.ndim == 4 and shapes == {reference.array.shape[3:]}
    frames = []
    for index in range(reference.array.shape[3] if has_frames else 1):
        layers = [layer.volume(index) if has_frames else _one_volume(layer) for layer in mask.layers]
        frames.append(_labels_on(reference, replace(mask, layers=layers), meanings, legend))
        warnings += _check_anatomy(frames[-1], reference, mask, meanings, legend)
    return np.stack(frames, axis=3) if has_frames else frames[0], list(dict.fromkeys(warnings))


def check_values(source: Scan | Source | Path | str, legend: Legend) -> None:
    """Raise those faults of a mask that show without its image."""
    _understood(source, legend)


def _understood(source: Scan | Source | Path | str, legend: Legend) -> tuple[StoredMask, dict[int, int]]:
    def needed(unread: StoredMask) -> set[int]:
        """A tool that segments a hundred structures leaves a file for each."""
        background = {value for value, name in unread.names.items() if legend.by_word(value, name) == 0}
        return set(unread.names) - background - set(legend.left_out(unread))

    mask = read_mask(source, needed)
    return mask, legend.meanings(mask, {value for layer in mask.layers for value in values_in(layer.array)})


def _one_volume(layer: Scan) -> Scan:
    if layer.array.ndim != 3:
        raise fault(layer.name, found="a 4D mask", expected="one volume of label values", remedy="Save it as 3D.")
    return layer


def _labels_on(reference: Scan, mask: StoredMask, meanings: dict[int, int], legend: Legend) -> np.ndarray:
    layers = [replace(layer, array=relabelled(layer.array, meanings)) for layer in mask.layers]
    placed = [placed_on(reference, layer, fill=meanings.get(0, 0), from_editor=mask.from_editor) for layer in layers]
    if not placed:
        return np.zeros(reference.grid.shape, np.uint8)
    return merged(mask.name, placed, {value: name for name, value in legend.labels.items()}, on_top=[IGNORED])


def _check_anatomy(
    labels: np.ndarray, reference: Scan, mask: StoredMask, meanings: dict[int, int], legend: Legend
) -> list[str]:
    """Refuses an impossible mask. One that the user insists on gives a warning."""
    if legend.rules.anatomy is None or not labels.any():
        return []
    stack = Stack.of(reference.grid)
    slices_last = stack.from_stored(labels)
    impossible = legend.rules.anatomy(slices_last[bounding_box(slices_last)], stack.grid, legend.labels)
    if impossible is None:
        return []
    changes = {value: impossible.mend[label] for value, label in meanings.items() if label in impossible.mend}

    def insisted(value: int) -> bool:
        """Overruling a name, or mapping a value to itself, has no other purpose."""
        name = mask.names.get(value, "")
        return legend.by_user(value, name) is not None and (meanings[value] == value or not says_nothing(name))

    if all(map(insisted, changes)):
        return [f"with these --label_values the mask has {impossible.found}"]
    if legend.stated is None:
        remedy = f"Renumber it: {listing(f'{value} {name}' for name, value in legend.labels.items())}."
    else:
        remedy = f"If all masks are numbered like this one, give {legend.option(mask, changes)}; otherwise renumber it."
    raise fault(mask.name, found=impossible.found, expected=impossible.expected, remedy=remedy)
