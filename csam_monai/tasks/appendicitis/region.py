"""The right lower abdomen of a CT, on the classifier's grid."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from csam_monai.errors import fault
from csam_monai.geometry import Grid
from csam_monai.tasks.appendicitis.landmarks import Landmarks, find_landmarks
from csam_monai.transforms.geometry import placed

BELOW_CREST_MM, BELOW_LUNGS_MM = 10, 190
LEAST_LENGTH_MM = 80  # the appendix lies anywhere within about this span
LEAST_BELOW_MM = 30  # of scan below the box's middle
RIGHT_OF_CENTRE = 0.2  # of the body's width


def box_weights(start: float, step: float, count: int, spacing: float, size: int) -> np.ndarray:
    """(count, size): each new sample's share of each voxel. A box as wide as the coarser of the two grids.

    That is an average where samples are wider than voxels and linear interpolation where they are narrower.
    """
    width = max(step, spacing)
    offsets = (start + (np.arange(count) + 0.5) * step)[:, None] - np.arange(size) * spacing
    return (np.clip((width + spacing) / 2 - np.abs(offsets), 0, spacing) / width).astype(np.float32)


def _height(name: str, marks: Landmarks, length: float) -> tuple[float, list[str]]:
    """Of the box's middle, with any warning. A scan that may not show the appendix is refused: it would look normal."""
    height, warnings = -np.inf, []
    if marks.iliac_crest is not None:
        height = marks.iliac_crest - BELOW_CREST_MM
    elif marks.lung_base is not None:
        height, warnings = marks.lung_base - BELOW_LUNGS_MM, ["no pelvic bone found: check the region in the report"]
    misses = {
        f"only {length:.0f} mm of scan": length < LEAST_LENGTH_MM,
        "no pelvis, or only its upper edge": height < LEAST_BELOW_MM,
        "a scan that ends well below the iliac crest": marks.ends_in_pelvis,
    }
    for found in (found for found, holds in misses.items() if holds):
        expected = f"at least {LEAST_LENGTH_MM} mm of the lower abdomen, from the iliac crest down"
        raise fault(name, found=found, expected=expected, remedy="Give the whole abdominal series.")
    return height, warnings


class AbdomenRegiond(Transform):
    """Window `image` to [0, 1] and cut a box around the right iliac fossa, placed by the body and the iliac crest.

    Thin slices are averaged. A scan shorter than the box is taken whole, with fewer slices and no padding. `region`
    gets the box (`start` and `stop` in the stack's voxels) and each new slice's index in the stored scan.

    Args:
        window_hu: the Hounsfield values that become 0 and 1.
        size: pixels along each side. width_mm: their extent.
        num_slices, slice_mm: the most slices, and their spacing.
    """

    def __init__(
        self,
        *,
        window_hu: Sequence[float] = (-160, 240),
        size: int = 224,
        width_mm: float = 240,
        num_slices: int = 64,
        slice_mm: float = 5,
    ) -> None:
        self.window_hu, self.size, self.width_mm = window_hu, size, width_mm
        self.num_slices, self.slice_mm = num_slices, slice_mm

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        stack, name, ct = data["stack"], data["scan"].name, data["image"][0].as_subclass(torch.Tensor)
        spacing = stack.grid.spacing
        marks = find_landmarks(ct.numpy(), spacing)
        if marks is None or marks.body_width.max() < 100:
            raise fault(
                name, found="no body 10 cm wide", expected="an abdomen", remedy="Check the scan and its spacing."
            )
        length = ct.shape[2] * spacing[2]
        height, warnings = _height(name, marks, length)
        count = min(self.num_slices, max(round(length / self.slice_mm), 1))
        slice_step = min(self.slice_mm, length / count)
        bottom = np.clip(height - count * slice_step / 2, -spacing[2] / 2, length - spacing[2] / 2 - count * slice_step)
        near = np.argsort(np.abs(marks.heights - height))[:30]
        centre = np.median(marks.body_centre[near], 0) + (RIGHT_OF_CENTRE * np.median(marks.body_width[near]), 0)
        start = np.append(centre - self.width_mm / 2, bottom)
        steps, counts = np.array([self.width_mm / self.size] * 2 + [slice_step]), (self.size, self.size, count)
        weights = [box_weights(*axis) for axis in zip(start, steps, counts, spacing, ct.shape, strict=True)]

        used = [slice(index[0], index[-1] + 1) for index in (np.flatnonzero(w.any(0)) for w in weights)]
        low, high = self.window_hu
        wx, wy, wz = (torch.from_numpy(w[:, span]) for w, span in zip(weights, used, strict=True))
        planes = ct[tuple(used)].permute(2, 1, 0).clamp(low, high).sub_(low).div_(high - low)
        planes = wy @ (wz @ planes.flatten(1)).view(count, *planes.shape[1:]) @ wx.T
        stored = np.arange(ct.shape[2])[:: int(stack.orientation[stack.stored.axial_axis, 1])]
        centres = (bottom + (np.arange(count) + 0.5) * slice_step) / spacing[2]
        region = {
            "start": start / spacing,
            "stop": (start + steps * counts) / spacing,
            "slices": stored[np.rint(centres).astype(int)],
        }
        facts = replace(
            data["facts"], warnings=[*data["facts"].warnings, *warnings], **self._slice_labels(data, weights[2], stored)
        )
        # Rows run front to back and columns right to left, as radiologists and pretrained networks see a slice.
        to_stack = np.diag([*(steps / spacing * (-1, -1, 1)), 1])[:, [1, 0, 2, 3]]
        to_stack[:3, 3] = (start + steps * (self.size - 0.5, self.size - 0.5, 0.5)) / spacing
        image = placed(planes.flip(1, 2).permute(1, 2, 0)[None], Grid(counts, stack.grid.affine @ to_stack))
        return {**data, "image": image, "ct": ct, "region": region, "facts": facts}

    @staticmethod
    def _slice_labels(data: Mapping[str, Any], weights: np.ndarray, stored: np.ndarray) -> dict[str, list[int]]:
        """1 for a new slice made mostly of positive ones, 0 for one with none of them, and -1 between."""
        positive = data.get("positive_slices")
        if positive is None:
            return {}
        if data["stack"].stored.axial_axis != 2 or max(positive, default=0) >= len(stored):
            expected = f"indices below {len(stored)} along a third axis that runs head to foot"
            raise fault(
                data["scan"].name, found=f"the positive slices {positive}", expected=expected, remedy="Correct them."
            )
        share = weights @ np.isin(stored, positive)
        return {"slice_labels": np.where(share > 0.5, 1, np.where(share > 0, -1, 0)).tolist()}
