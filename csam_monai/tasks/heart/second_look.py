"""A second try for scans unlike those of training: a tight crop, or a heart of unusual size."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from csam_monai.geometry import Grid
from csam_monai.inference.segmentation import Segmentation, Segmenter
from csam_monai.inferers import FocusInferer
from csam_monai.tasks.heart.anatomy import USUAL_DIAMETER_MM, outer_diameter
from csam_monai.tasks.heart.profile import LEFT, WALL, heart_labels
from csam_monai.transforms.chains import Data
from csam_monai.transforms.geometry import bare, grid_of, placed, resize, resized_grid

FAMILIAR_DIAMETERS_MM = (44, 110)  # ACDC's left ventricles, with their walls, span 46 to 96
MOST_ZOOM = 2
TIGHT = 0.85  # of the window


@dataclass(frozen=True)
class Adjustment:
    """Enlarges a preprocessed image by `zoom`, then extends it with its own reflection to `least_size`."""

    zoom: float
    least_size: tuple[int, ...]

    def __call__(self, data: Data) -> Data:
        size = [round(side * self.zoom) for side in data["image"].shape[1:3]] + [data["image"].shape[3]]
        image, grid = resize(bare(data["image"]), size).numpy(), resized_grid(grid_of(data["image"]), size)
        margins = [max(least - side + 1, 0) // 2 for least, side in zip(self.least_size, size[:2], strict=True)]
        image = np.pad(image, [(0, 0), *((margin, margin) for margin in margins), (0, 0)], "reflect")
        affine = grid.affine.copy()
        affine[:, 3] = affine @ [-margins[0], -margins[1], 0, 1]
        return {**data, "image": placed(torch.from_numpy(image), Grid(image.shape[1:], affine))}


def _adjustment(segmenter: Segmenter, data: Data, found: Segmentation) -> Adjustment | None:
    inferer, labels = segmenter.pipeline.inferer, heart_labels(segmenter.pipeline.task.labels)
    if not isinstance(inferer, FocusInferer) or found.disagreement is None:
        return None
    zoom = 1.0
    if LEFT in labels and WALL in labels:
        ventricle = found.stack.from_stored((found.mask == labels[LEFT]) | (found.mask == labels[WALL]))
        diameter = outer_diameter(ventricle, found.stack.grid)
        if diameter and not FAMILIAR_DIAMETERS_MM[0] < diameter < FAMILIAR_DIAMETERS_MM[1]:
            zoom = float(np.clip(USUAL_DIAMETER_MM / diameter, 1 / MOST_ZOOM, MOST_ZOOM))
    is_tight = (np.divide(data["image"].shape[1:3], inferer.window) < TIGHT).any()
    return Adjustment(zoom, inferer.window) if is_tight or zoom != 1 else None


def second_look(segmenter: Segmenter, data: Data, first: Segmentation) -> tuple[Segmentation, Adjustment | None]:
    """The better mask, and the adjustment that gave it.

    The mirrored passes decide, so a model that was trained on small hearts or tight crops keeps its first look.
    """
    if adjustment := _adjustment(segmenter, data, first):
        second = segmenter.from_prepared(adjustment(data))
        assert first.disagreement is not None and second.disagreement is not None
        if second.mask.any() and second.disagreement.mean() < first.disagreement.mean():
            return second, adjustment
    return first, None
