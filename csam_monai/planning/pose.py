"""Which flips and rotations leave every label meaning what it did."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from csam_monai.planning.choice import Choice
from csam_monai.planning.measuring import Measures, Structure, left_right_axis

ALIKE = 1.5  # the largest ratio of two look-alikes' volumes, and of their thicknesses
ALIKE_EXPOSURE = 0.3
MOST_ORGANS = 12  # whose arrangement is followed
APART = 0.15  # of the structures' extent: between nearer centres, the direction is noise
FREE_DEGREES = 16  # patients on a table differ by less
OBLIQUE_DEGREES = 30
MOST = 0.75  # of the cases, or of a structure
ASIDE = 0.25  # of a structure's width, from the centre of them all
USUAL_ROTATION = {True: 15, False: 20}  # by whether the window is the whole view, whose corners rotation empties


@dataclass(frozen=True)
class Pose:
    """`flips` are axes of (H, W, L), and `rotate` is in degrees."""

    flips: list[int]
    rotate: int
    choice: Choice

    @property
    def mirrors(self) -> list[list[int]]:
        """For inference. Three pairs flip every axis in half of four passes."""
        return [[0, 1], [0, 2], [1, 2]] if len(self.flips) == 3 else [[axis] for axis in self.flips]


def _together(cases: Sequence[Measures], a: int, b: int) -> Iterator[tuple[Structure, Structure]]:
    return ((case.structures[a], case.structures[b]) for case in cases if {a, b} <= case.structures.keys())


def _look_alikes(cases: Sequence[Measures], labels: Mapping[str, int]) -> tuple[str, str] | None:
    """Two structures that differ in little but their place, which a mirror would exchange."""
    typical = {}
    for name, value in labels.items():
        if seen := [case.structures[value] for case in cases if value in case.structures]:
            typical[name] = np.median([(np.log(s.ml), np.log(s.thickness), s.exposed) for s in seen], axis=0)
    limits = np.log(ALIKE), np.log(ALIKE), ALIKE_EXPOSURE
    pairs = itertools.combinations(typical, 2)
    return next(((a, b) for a, b in pairs if (np.abs(typical[a] - typical[b]) < limits).all()), None)


def _turning(cases: Sequence[Measures], organs: Sequence[int]) -> float:
    """The circular deviation, in degrees, of the steadiest direction from one organ to another."""
    extent = np.median([case.extent[:2].max() for case in cases])
    deviations = []
    for a, b in itertools.combinations(organs[:MOST_ORGANS], 2):
        offsets = np.array([complex(*(one.centre - other.centre)[:2]) for one, other in _together(cases, a, b)])
        # Where one lies anywhere in or around the other, it is not the patient who turns.
        if len(offsets) > 2 and np.percentile(np.abs(offsets), 10) > APART * extent:
            agreement = np.abs(np.mean(np.exp(1j * np.angle(offsets))))
            deviations.append(np.degrees(np.sqrt(-2 * np.log(np.clip(agreement, 1e-9, 1)))))
    return float(min(deviations, default=0))


def _why_no_direction(cases: Sequence[Measures]) -> str | None:
    """What the scans' headers say against a fixed direction of the anatomy in the slices."""
    tilts = [np.degrees(np.arccos(min(np.abs(case.grid.directions[:, 2]).max(), 1))) for case in cases]
    if np.median(tilts) > OBLIQUE_DEGREES:
        return "The slices are oblique, so they follow the organ and not the patient"
    if Counter(case.grid.plane for case in cases).most_common(1)[0][1] < MOST * len(cases):
        return "The scans come in several planes"
    return None


def _one_sided(cases: Sequence[Measures], labels: Mapping[str, int]) -> str | None:
    """A structure that keeps to one side of the view, or of the other structures wherever the view was placed."""
    shares: dict[int, list[float]] = defaultdict(list)
    offsets: dict[int, list[float]] = defaultdict(list)
    for case in cases:
        axis, centre = left_right_axis(case.grid), case.centre
        for value, structure in case.structures.items():
            shares[value].append(structure.on_the_right)
            offsets[value].append((structure.centre - centre)[axis] / structure.extent[axis])
    for name, value in labels.items():
        if shares[value]:
            to_each_side = np.mean(np.array(offsets[value])[:, None] * (1, -1) > ASIDE, axis=0)
            if not 1 - MOST <= np.mean(shares[value]) <= MOST or to_each_side.max() > MOST:
                return name
    return None


def plan_pose(cases: Sequence[Measures], labels: Mapping[str, int], organs: Sequence[int], whole_view: bool) -> Pose:
    cases = [case for case in cases if case.structures]
    rotate, topic = USUAL_ROTATION[whole_view], "flips and rotation"
    alike, one_sided = _look_alikes(cases, labels), _one_sided(cases, labels)
    if (degrees := _turning(cases, organs)) > FREE_DEGREES:
        free = f"The structures' arrangement turns by {degrees:.0f} degrees from case to case (standard deviation)"
        can_mirror = not alike
    else:
        # A lone structure on one side may have a twin that nobody labelled.
        free, can_mirror = _why_no_direction(cases) or "", not alike and (len(organs) > 1 or not one_sided)
    if free and can_mirror:
        reason = f"{free}, and no two structures could be taken for each other."
        return Pose([0, 1, 2], 180, Choice(topic, "every flip, and any rotation", reason))
    if free:
        rotate = 45  # half of the quarter turn at which left and right lose their meaning
    if alike and (free or one_sided):
        reason = f"{' and '.join(alike)} are alike in size and shape, so only their places tell them apart."
    elif one_sided:
        reason = f"{one_sided} keeps to one side, so a mirror image would be no real anatomy."
    else:
        axis = Counter(left_right_axis(case.grid) for case in cases).most_common(1)[0][0]
        reason = "The anatomy has a fixed direction, and every structure lies as much on the left as on the right."
        return Pose([axis], rotate, Choice(topic, f"left to right only, and up to {rotate} degrees", reason))
    return Pose([], rotate, Choice(topic, f"no flips, and up to {rotate} degrees", reason))
