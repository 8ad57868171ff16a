"""The frames of a series in time. The organ stays in one place, so it is sought once and they share the windows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from csam_monai.geometry import Grid, Stack
from csam_monai.inference.segmentation import Segmentation, Segmenter
from csam_monai.inferers.focus import Focused, FocusInferer, slices_of
from csam_monai.inferers.lanes import in_lanes
from csam_monai.inferers.main_body import Box
from csam_monai.io import Scan
from csam_monai.transforms.chains import Data
from csam_monai.transforms.geometry import bare, grid_of, placed, resized_grid


def _interpolation(span: tuple[int, int], size: int, new_size: int) -> tuple[Tensor, tuple[int, int]]:
    """For an axis that is resized: the matrix that interpolates `span` linearly, and the new pixels that it fills."""
    places = ((torch.arange(new_size) + 0.5) * size / new_size - 0.5).clamp(0, size - 1)
    inside = ((places >= span[0]) & (places <= span[1] - 1)).nonzero()[:, 0]
    weights = (1 - (places[inside, None] - torch.arange(*span)).abs()).clamp(min=0)
    return weights, (int(inside[0]), int(inside[-1]) + 1)


def _stored_part(stack: Stack, box: Box) -> tuple[slice, ...]:
    """Where a box of the stack's planes lies in the stored array."""
    spans, part = [*box, (0, stack.grid.shape[2])], []
    for (axis, direction), size in zip(stack.orientation.astype(int), stack.stored.shape, strict=True):
        start, stop = spans[axis]
        part.append(slice(start, stop) if direction > 0 else slice(size - stop, size - start))
    return tuple(part)


def _cropped(data: Data, box: Box) -> Data:
    """As if the scan had shown nothing but `box`, and had not been resampled."""
    part = _stored_part(data["stack"], box)
    array, affine = data["scan"].array[part], data["scan"].grid.affine.copy()
    affine[:, 3] = affine @ [*(side.start for side in part), 1]
    scan = replace(data["scan"], array=array, grid=Grid(array.shape, affine))
    stack, as_read = replace(data["stack"], stored=scan.grid), data["as_read"][:, *slices_of(box)]
    image = placed(torch.from_numpy(as_read), stack.grid)
    return {**data, "scan": scan, "stack": stack, "as_read": as_read, "image": image}


def _only_resized_in_plane(data: Data) -> bool:
    grid, scan = grid_of(data["image"]), data["stack"].grid
    return grid.shape[2] == scan.shape[2] and resized_grid(grid, scan.shape).matches(scan)


class Frames:
    """The masks of a series' frames, in `found`. Each covers the part of the scan that the windows do.

    Frames get one pass at first, and `refine` adds the mirrored passes where they matter. A pipeline that cannot share
    windows, such as one with a stock inferer, segments each frame in full and alone.

    Args:
        data: each frame, preprocessed. The organ is sought in the first.
    """

    def __init__(self, segmenter: Segmenter, data: Mapping[int, Data]) -> None:
        self.segmenter, self.pipeline, self.data = segmenter, segmenter.pipeline, data
        self.found: dict[int, Segmentation] = {}
        self.unrefined: set[int] = set()
        inferer = self.pipeline.inferer
        if isinstance(inferer, FocusInferer) and not segmenter.reads_gates and all(map(self._can_share, data.values())):
            self.inferer = inferer
            self._segment_together()
        else:
            self.found = {frame: segmenter.from_prepared(own) for frame, own in data.items()}

    def _can_share(self, data: Data) -> bool:
        return _only_resized_in_plane(data) and data["image"].shape == next(iter(self.data.values()))["image"].shape

    def _image(self, frame: int) -> Tensor:
        return bare(self.data[frame]["image"]).to(self.pipeline.device)

    def _segment(self, frames: Sequence[int], mirror: bool) -> dict[int, Focused]:
        images = [self._image(frame) for frame in frames]
        return dict(
            zip(frames, self.inferer.segment_within(images, self.box, self.pipeline.logits, mirror), strict=True)
        )

    def _segment_together(self) -> None:
        first, *others = self.data
        image = self._image(first)
        focused = {first: self.inferer.segment(image, self.pipeline.logits)}
        self.box, waiting = focused[first].box, others
        while waiting:
            focused |= self._segment(waiting, mirror=False)
            self.unrefined = set(waiting) if len(self.inferer.mirrors) > 1 else set()
            boxes = np.array([self.inferer.grown(one, image) for one in focused.values()])
            grown = tuple(zip(boxes[..., 0].min(0).tolist(), boxes[..., 1].max(0).tolist(), strict=True))
            self.box, waiting = grown, [] if grown == self.box else list(self.data)
        self._restore(focused)

    def _restored(self, data: Data, focused: Focused) -> Segmentation:
        sizes = zip(focused.region, data["image"].shape[1:3], data["stack"].grid.shape[:2], strict=True)
        (down, rows), (across, columns) = (_interpolation(*axis) for axis in sizes)
        planes = down @ focused.probabilities.permute(0, 3, 1, 2).cpu() @ across.T
        return self.segmenter.from_focused(_cropped(data, (rows, columns)), focused, planes.permute(0, 2, 3, 1))

    def _restore(self, focused: Mapping[int, Focused]) -> None:
        restored = in_lanes(lambda frame: self._restored(self.data[frame], focused[frame]), focused)
        self.found.update(zip(focused, restored, strict=True))

    def refine(self, frames: Iterable[int]) -> list[int]:
        """Returns those of the frames that had not had the mirrored passes."""
        waiting = sorted(self.unrefined.intersection(frames))
        if waiting:
            self._restore(self._segment(waiting, mirror=True))
            self.unrefined.difference_update(waiting)
        return waiting


def joined(scan: Scan, frames: Mapping[int, Segmentation], name: str, marks: Mapping[str, int]) -> Segmentation:
    """The whole series, whose input has this `name`. Its mask is empty in the frames that are left out."""
    any_frame = next(iter(frames.values()))
    mask, uncertainty = (np.zeros(scan.array.shape, np.uint8, order="F") for _ in range(2))
    for frame, found in frames.items():
        corner = np.rint(scan.grid.indices_of(found.scan.grid, np.zeros(3))).astype(int)
        part = tuple(map(slice, corner, corner + found.mask.shape, strict=True))
        mask[..., frame][part] = found.mask
        if found.uncertainty is not None:
            uncertainty[..., frame][part] = found.uncertainty
    stack = replace(any_frame.stack, stored=scan.grid)
    series = Segmentation(scan, stack, any_frame.facts, mask, {name: scan.array}, marks=marks)
    if any_frame.uncertainty is not None:
        series.uncertainty = uncertainty
    return series
