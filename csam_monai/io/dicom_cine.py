"""A cine's phases in order, and its stack joined from series that each hold a slice or a few."""

from __future__ import annotations

import re
from itertools import pairwise

import numpy as np

from csam_monai.io.dicom_frame import Frame
from csam_monai.io.dicom_geometry import (
    degrees_between,
    depths_of,
    normal_of,
    on_lattice,
    same_orientation,
    same_pixels,
)
from csam_monai.io.dicom_series import Series

WHOLE_STACK = 5  # slices; planning, long-axis and tagging scans have fewer
SAME_SLICE_MM = 1


def phases_of(frames: list[Frame]) -> list[Frame]:
    """One position's images in time order. Of a slice that was scanned again, the latest whole cycle."""
    cycles: list[list[Frame]] = []
    for frame in sorted(frames, key=lambda frame: frame.acquisition_order):
        if not cycles or frame.trigger_time < cycles[-1][-1].trigger_time:
            cycles.append([])
        cycles[-1].append(frame)
    if len(cycles) > 1 and min(map(len, cycles)) > 1:
        starts = [cycle[0].trigger_time for cycle in cycles]
        interval = min(cycle[1].trigger_time - cycle[0].trigger_time for cycle in cycles)
        if max(starts) - min(starts) < interval / 4:  # else the images are only numbered out of order
            frames = max(reversed(cycles), key=len)

    def time(frame: Frame) -> tuple[float, ...]:
        numbers = frame.number("TemporalPositionIndex", "TemporalPositionIdentifier"), frame.number("InstanceNumber")
        return frame.trigger_time, *(number or 0 for number in numbers), frame.index

    return sorted(frames, key=time)


def _same_sequence(first: Series, second: Series) -> bool:
    """Parallel, and acquired alike. The numbers in a sequence's name follow the heart rate."""

    def sequence(series: Series) -> tuple[object, ...]:
        frame = series.first
        name = re.sub(r"[\d*]", "", frame.text("SequenceName"))
        return name, frame.all("ScanningSequence"), frame.is_derived, series.letter or "a"

    return degrees_between(first.first, second.first) < 3 and sequence(first) == sequence(second)


def _same_format(first: Series, second: Series) -> bool:
    a, b = first.first, second.first
    shift = np.linalg.norm(np.cross(np.subtract(a.position, b.position), normal_of(a)))
    same_phases = len(phases_of(first.slices[0])) == len(phases_of(second.slices[0]))
    return same_orientation(a, b) and same_pixels(a, b) and same_phases and bool(shift <= 0.5 * a.pixels[0])


def _depths(series: Series, normal: np.ndarray) -> np.ndarray:
    return depths_of([group[0] for group in series.slices], normal)


def _pool(members: list[Series], normal: np.ndarray) -> dict[float, list[Frame]]:
    """By depth, the slice of the first member that has one there."""
    slices: dict[float, list[Frame]] = {}
    for member in members:
        for depth, group in zip(_depths(member, normal), member.slices, strict=True):
            if all(abs(depth - taken) > SAME_SLICE_MM for taken in slices) or len(members) == 1:
                slices[depth] = group
    return dict(sorted(slices.items()))


def _one_stack(members: list[Series]) -> tuple[Series, list[Series]]:
    """From parallel series, latest first: the stack that most of them make, and those that are no part of it."""
    normal = normal_of(members[0].first)
    alike = [[other for other in members if _same_format(member, other)] for member in members]
    usual = max(alike, key=lambda group: len(_pool(group, normal))) or members[:1]
    # A slice of another format only fills a place that would stay empty. The stack is then refused, not cut short.
    ranked = usual + [member for member in members if member not in usual and len(member.slices) < WHOLE_STACK]
    depths = np.array(list(_pool(ranked, normal)))
    if len(depths) > 2 and not on_lattice(depths, depths[0], np.diff(depths).mean()).all():
        ranked = _without_strays(ranked, depths, normal)
    stack = Series([frame for group in _pool(ranked, normal).values() for frame in group], members[0].letter)
    return stack, [member for member in members if member not in ranked and len(member.slices) >= WHOLE_STACK]


def _without_strays(members: list[Series], depths: np.ndarray, normal: np.ndarray) -> list[Series]:
    """Less the series that lie between the stack's slices, as a planning slice or another whole stack does."""
    whole = next((member for member in members if len(member.slices) >= WHOLE_STACK), None)
    if whole:
        own = _depths(whole, normal)
        origin, step = own[0], float(np.median(np.diff(own)))
        return [m for m in members if m is whole or on_lattice(_depths(m, normal), origin, step).all()]
    step = float(np.median([later - earlier for earlier, later in pairwise(depths)]))
    origin = max(depths, key=lambda depth: on_lattice(depths, depth, step).sum())
    regular = depths[on_lattice(depths, origin, step)]

    def is_stray(member: Series) -> bool:
        own = _depths(member, normal)
        return bool((~on_lattice(own, origin, step) & (own > regular[0]) & (own < regular[-1])).all())

    return [member for member in members if not is_stray(member)]


def join_stacks(available: list[Series]) -> list[Series]:
    """The stacks that these series with phases make. Each position takes its latest slice."""
    families: list[list[Series]] = []
    for series in sorted(available, key=lambda series: series.recency, reverse=True):
        family = next((family for family in families if _same_sequence(family[0], series)), None)
        if family is None:
            families.append([series])
        else:
            family.append(series)
    stacks = []
    for family in families:
        while len(family) > 1:
            stack, family = _one_stack(family)
            stacks.append(stack)
        stacks += family
    return stacks
