"""The pixel size, the window, the slices and the network that fit a data set into a training step."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from csam_monai.planning.choice import Choice
from csam_monai.planning.measuring import Measures, Structure

STEP_VOXELS = 150_000
LARGE = 90  # the percentile that a window must hold; inference adds windows for the rest
MARGIN_SHARE, MARGIN_MM = 0.15, 25  # of surroundings, for a window to show
NEARLY_THE_VIEW = 0.8
SMALLEST_WINDOW, ORGAN_WINDOW, VIEW_WINDOW, LARGEST_WINDOW = 32, 112, 128, 256  # pixels
PIXELS_ACROSS, SLICES_ACROSS = 4, 3  # of the thinnest structure, where the scans have them
FEWEST_SLICES, MOST_SLICES = 4, 64  # in a step; in a volume, for inference to stay cheap
WORTH_RESAMPLING = 1.05  # a smaller change would only blur
CLOSE_SLICES_MM = 5
LEAST_CONTEXT = 96  # acquired pixels: a tiny structure is known by where it lies
PATCH, FEATURES = 2, (32, 64, 128, 256, 320)
LARGEST_FOR_FOUR_LEVELS = 160


@dataclass(frozen=True)
class Window:
    pixel_mm: float
    shape: list[int]
    whole_view: bool
    holds_all: bool  # of a case's structures at once
    features: list[int]
    choices: list[Choice]


@dataclass(frozen=True)
class Slices:
    slice_mm: float | None  # None keeps them as acquired
    usual: int
    per_step: int | None  # None takes them all
    choice: Choice
    could_miss: bool = False  # a structure may lie between the slices of a step
    neighbours: bool = False  # the network passes features between adjacent slices


def _least(
    cases: Sequence[Measures], labels: Mapping[str, int], length: Callable[[Structure], float]
) -> tuple[float, str]:
    """The smallest of the structures' typical lengths, and whose it is."""
    seen = {name: [length(c.structures[v]) for c in cases if v in c.structures] for name, v in labels.items()}
    return min((float(np.median(lengths)), name) for name, lengths in seen.items() if lengths)


def _two_digits(mm: float, rounding: Callable[[float], int]) -> float:
    decimals = 1 - math.floor(math.log10(mm))
    return round(rounding(round(mm * 10**decimals, 3)) / 10**decimals, decimals)


def plan_window(cases: Sequence[Measures], labels: Mapping[str, int]) -> Window:
    acquired = float(np.median([case.grid.spacing[:2] for case in cases]))
    view = np.percentile([case.view[:2] for case in cases], LARGE, axis=0)
    extent = np.percentile([case.extent[:2].max() for case in cases if case.structures], LARGE)
    thickness, thinnest = _least(cases, labels, lambda structure: structure.thickness)

    wanted = max((1 + MARGIN_SHARE) * extent + MARGIN_MM, LEAST_CONTEXT * acquired)
    whole_view = bool(wanted >= NEARLY_THE_VIEW * view.max())
    field = view if whole_view else np.minimum(wanted, view)
    usual = VIEW_WINDOW if whole_view else ORGAN_WINDOW
    to_fit, finest_needed = field.max() / usual, thickness / PIXELS_ACROSS
    if min(to_fit, finest_needed) <= WORTH_RESAMPLING * acquired:
        pixel, why = _two_digits(acquired, math.floor), "About as acquired"
        why += f", since {thinnest} is only {thickness:.2g} mm thick." if finest_needed < to_fit else "."
    elif finest_needed < to_fit:
        pixel = _two_digits(finest_needed, math.floor)
        why = f"Acquired at {acquired:.3g} mm; {thinnest} is {thickness:.2g} mm thick and needs {PIXELS_ACROSS} pixels."
    else:
        pixel = _two_digits(to_fit, math.ceil)
        why = f"Acquired at {acquired:.3g} mm; at this size {field.max():.0f} mm fit into {usual} pixels."

    levels = 4 if field.max() / pixel <= LARGEST_FOR_FOUR_LEVELS else 5
    multiple = PATCH * 2 ** (levels - 1)
    # The margin around an organ can give a little, but a view must fit.
    counts = np.ceil(np.round(field / pixel) / multiple - (0 if whole_view else 0.5))
    shape = np.clip(counts * multiple, max(SMALLEST_WINDOW, 2 * multiple), LARGEST_WINDOW).astype(int).tolist()
    whole_view = whole_view and bool((np.round(view / pixel) <= shape).all())
    holds_all = whole_view or bool(max(shape) * pixel >= extent)

    spans = f"The structures span up to {extent:.0f} mm of a view of {view.max():.0f} mm, in nine cases of ten"
    if whole_view:
        place, reason = "the whole view", f"{spans}. With their surroundings, that leaves nothing to search."
    elif holds_all:
        place, reason = "around the structures", f"{spans}, so inference finds them first."
    else:
        place, reason = "around one region at a time", f"{spans}: too far for one window, so inference lays several."
    features = list(FEATURES[:levels])
    choices = [
        Choice("pixels", f"{pixel:g} mm", why),
        Choice("window", f"{shape[0]} x {shape[1]} pixels ({max(shape) * pixel:.0f} mm), {place}", reason),
        Choice(
            "network",
            f"a U-Net with cross-slice attention, of {', '.join(map(str, features))} channels",
            f"With {levels} levels, the deepest sees the window as {shape[0] // multiple} x {shape[1] // multiple}.",
        ),
    ]
    return Window(pixel, shape, whole_view, holds_all, features, choices)


def plan_slices(cases: Sequence[Measures], labels: Mapping[str, int], window: Sequence[int]) -> Slices:
    acquired, lengths = np.array([(case.grid.spacing[2], case.view[2]) for case in cases]).T
    counts, slice_mm = lengths / acquired, None
    reason = f"Scans have {counts.min():.0f} to {counts.max():.0f} slices."
    depth, _ = _least(cases, labels, lambda structure: structure.depth)
    coarsest = min(np.median(lengths) / MOST_SLICES, depth / SLICES_ACROSS)
    if np.percentile(counts, LARGE) > MOST_SLICES and coarsest > 1.25 * np.percentile(acquired, 100 - LARGE):
        slice_mm = _two_digits(max(coarsest, np.median(acquired)), round)
        counts = np.maximum(np.round(lengths / slice_mm), 1)
        reason += f" Fewer make inference cheap, and the flattest structure ({depth:.2g} mm) still shows."

    usual, room = round(float(np.median(counts))), max(round(STEP_VOXELS / math.prod(window)), FEWEST_SLICES)
    spacing = "as acquired" if slice_mm is None else f"{slice_mm:g} mm apart"
    if usual <= 2 * room and counts.max() <= 3 * room:  # leaving slices out would not halve the cost
        neighbours = bool((slice_mm or np.median(acquired)) < CLOSE_SLICES_MM)
        if neighbours:
            reason += " They lie close, so the network passes features between neighbours."
        choice = Choice("slices", f"{spacing}, all in each step", reason)
        return Slices(slice_mm, usual, None, choice, neighbours=neighbours)
    reason += f" A step has room for {room}, one from each of as many runs; inference sees them all."
    length, shortest = _least(cases, labels, lambda structure: structure.extent[2])
    could_miss = bool(length < 2 * np.median(lengths) / room)
    if could_miss:
        reason += f" {shortest} could lie between them, so they are chosen to show a structure."
    return Slices(slice_mm, usual, room, Choice("slices", f"{spacing}, {room} in each step", reason), could_miss)
