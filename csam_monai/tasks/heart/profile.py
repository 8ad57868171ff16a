"""One frame's structures, slice by slice, and whether the stack shows the whole ventricle."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from csam_monai.geometry import Grid
from csam_monai.io.mask_names import label_named
from csam_monai.io.mask_shapes import section_sizes
from csam_monai.tasks.heart.masks import MASK_RULES, STRUCTURES

RIGHT, WALL, LEFT = STRUCTURES
SAMPLES = 48  # along each side of a slice
DARK = 0.3  # of the usual brightness
FEWEST_SLICES = 4
# Shares of the cavity's largest section. In ACDC's expert masks the apical end of the stack has at most 0.42.
NOT_A_TIP, NOT_NEAR_A_TIP = 0.55, 0.8
NOT_A_SPECK, FULL = 0.25, 0.85
# The cavity's length over its diameter at end-diastole. ACDC's least is 0.93, and 1.07 where the base fills the end.
TOO_SHORT, TOO_SHORT_WITH_OPEN_BASE = 0.85, 1.05
UNCOVERED = "the stack does not cover the ventricle"


def heart_labels(labels: Mapping[str, int]) -> dict[str, int]:
    """The value of each of the three structures that a task has, under any of its usual names."""
    numbered = {name: number for number, name in enumerate(STRUCTURES)}
    meanings = {value: label_named(name, numbered, MASK_RULES) for name, value in labels.items()}
    return {STRUCTURES[number]: value for value, number in meanings.items() if number is not None}


def thinned(image: np.ndarray) -> np.ndarray:
    """(H, W, ...) -> (pixels, ...): enough of each slice to judge its signal by."""
    down, across = (max(side // SAMPLES, 1) for side in image.shape[:2])
    return image[::down, ::across].astype(np.float32).reshape(-1, *image.shape[2:])


def dark_among(pixels: np.ndarray) -> np.ndarray:
    """Which columns of (pixels, N) are blank, or far darker than the others."""
    low, high = np.percentile(pixels, [2, 98], axis=0)
    brightness = np.where(high > low, high - low.min(), 0)
    lit = brightness[brightness > 0]
    return brightness < (DARK * np.quantile(lit, 0.75, method="higher") if len(lit) else 0)


@dataclass(frozen=True)
class Profile:
    """All that heart function needs of one frame. Every field can be stored as JSON."""

    ml: dict[str, list[float]]  # in each slice, by structure
    slice_mm: float
    dark: list[int]  # slices without signal
    doubt: float = 0.0  # the model's entropy per voxel of the mask

    @classmethod
    def of(cls, mask: np.ndarray, grid: Grid, labels: Mapping[str, int], image: np.ndarray | None = None) -> Profile:
        """The arrays have their slices last. Without an `image`, no slice counts as dark."""
        ml = {name: (section_sizes(mask == value) * grid.voxel_ml).tolist() for name, value in labels.items()}
        dark = [] if image is None else np.flatnonzero(dark_among(thinned(image))).tolist()
        return cls(ml, float(grid.spacing[2]), dark)

    def volume(self, name: str) -> float:
        """NaN for a structure that is absent: no living heart has a volume of nothing."""
        return math.fsum(self.ml.get(name, ())) or math.nan

    @property
    def leading(self) -> str:
        """The structure by which coverage and the phases are judged."""
        return next((name for name in (LEFT, RIGHT, WALL) if any(self.ml.get(name, ()))), LEFT)

    def shares(self, name: str) -> np.ndarray:
        """Each slice's section over the largest. Dark slices at the ends are no part of the stack."""
        sections = np.array(self.ml.get(name) or [0.0])
        lit = np.setdiff1d(np.arange(len(sections)), self.dark)
        return sections[lit[0] : lit[-1] + 1] / (sections.max() or 1) if len(lit) else sections

    @property
    def elongation(self) -> float:
        """The left ventricle's length over its largest diameter."""
        sections = np.array(self.ml[LEFT])
        diameter_mm = 2 * math.sqrt(1000 * sections.max() / self.slice_mm / math.pi)
        return np.count_nonzero(sections) * self.slice_mm / diameter_mm


def interruption(frame: Profile) -> str | None:
    """Why part of the ventricle is missing between the ends of the stack."""
    sections = np.array(frame.ml.get(frame.leading) or [0.0])
    if not sections.any():
        return None
    first, last = np.flatnonzero(sections)[[0, -1]]
    hidden = set(range(first, last + 1))
    # A dark slice next to a broad end may hide the base, unless the stack is padded at both its ends.
    if not {0, len(sections) - 1} <= set(frame.dark):
        hidden |= {end + step for end, step in ((first, -1), (last, 1)) if sections[end] > NOT_A_TIP * sections.max()}
    if hidden.intersection(frame.dark):
        return "dark slices run through the ventricle"
    first, last = np.flatnonzero(sections >= NOT_A_SPECK * sections.max())[[0, -1]]
    if gaps := np.count_nonzero(sections[first:last] == 0):
        return f"the {frame.leading.replace('_', ' ')} is missing in {gaps} of the slices that run through it"
    return None


def _tapers(shares: np.ndarray) -> bool:
    """Whether the ventricle begins as an apex does. A base is broad by its second slice."""
    tip, second = shares[np.flatnonzero(shares)[:2]]
    return bool(tip <= NOT_A_TIP and second <= NOT_NEAR_A_TIP)


def _lacks_apex(diastole: Profile) -> bool:
    shares = diastole.shares(diastole.leading)
    if _tapers(shares) or _tapers(shares[::-1]):
        return False
    right = diastole.shares(RIGHT)
    if not right.any():
        return True
    # An aneurysm ends abruptly too. The right ventricle, which is broad at the base, tells which end is the apex.
    first, last = np.flatnonzero(shares)[[0, -1]]
    apex = -1 if np.average(np.arange(len(right)), weights=right) < (first + last) / 2 else 0
    return bool(shares[apex] > NOT_A_TIP)


def uncovered(frame: Profile, systole: Profile | None = None) -> str | None:
    """Why the stack cannot hold the whole ventricle. With `systole`, the other `frame` is end-diastole.

    The apex shows as a taper. The base has none, and many stacks end right at it. It counts as missing where a short
    ventricle still fills the last slice in systole, when the valves have moved towards the apex.
    """
    shares = frame.shares(frame.leading)
    narrow, broad = (0, -1) if shares[0] < shares[-1] else (-1, 0)
    if not shares[broad]:
        return None
    if (count := np.count_nonzero(shares)) < FEWEST_SLICES and (systole or shares[narrow]):
        return f"{UNCOVERED}: it shows in only {count} of the slices"
    if frame.leading == WALL or shares[broad] <= NOT_A_TIP:  # a wall's section hardly tapers
        return None
    if systole is None:  # it may be in systole itself, when the cavity can end abruptly
        return f"{UNCOVERED}: the apex is missing" if shares[narrow] > NOT_NEAR_A_TIP else None
    if _lacks_apex(frame):
        return f"{UNCOVERED}: the apex is missing"
    if frame.leading != LEFT:
        return None
    if frame.elongation < TOO_SHORT:
        return f"{UNCOVERED}: too little of its length is there"
    if frame.elongation < TOO_SHORT_WITH_OPEN_BASE and min(shares[broad], systole.shares(LEFT)[broad]) >= FULL:
        return f"{UNCOVERED}: the base is missing"
    return None
