"""The few slices of a case that its report shows."""

from __future__ import annotations

import numpy as np
import torch
import torch.nn.functional as F

from csam_monai.geometry import Stack

SIDE, SHOWN = 160, 4


def _slices(marked: np.ndarray, interest: np.ndarray) -> np.ndarray:
    """The most interesting slice from each part of the organ."""
    span = np.flatnonzero(marked) if marked.any() else np.arange(len(marked))
    return np.array([part[interest[part].argmax()] for part in np.array_split(span, min(SHOWN, len(span)))])


def segmentation_preview(
    stack: Stack, image: np.ndarray, mask: np.ndarray, uncertainty: np.ndarray, truth: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Squares (N, SIDE, SIDE) around the organ, as radiologists view them, on the most wrong or doubtful slices."""
    given = {"image": image, "mask": mask, "uncertainty": uncertainty} | ({} if truth is None else {"truth": truth})
    arrays = {name: stack.from_stored(array)[::-1, ::-1].T for name, array in given.items()}
    organ = (arrays["mask"] > 0) | (arrays.get("truth", arrays["mask"]) > 0)
    interest = arrays["uncertainty"] if truth is None else arrays["mask"] != arrays["truth"]
    chosen = _slices(organ.max((1, 2)), interest.sum((1, 2)))

    pixels = np.argwhere(organ.any(0)) if organ.any() else np.array([(0, 0), np.array(organ.shape[1:]) - 1])
    spacing = stack.grid.spacing[1::-1]
    view = np.array(organ.shape[1:]) * spacing
    side = np.clip(1.4 * ((np.ptp(pixels, axis=0) + 1) * spacing).max(), 0.3 * view.max(), view.max())
    scale, centre = side / view, (pixels.min(0) + pixels.max(0) + 1) / organ.shape[1:] - 1
    theta = torch.tensor([[[scale[1], 0, centre[1]], [0, scale[0], centre[0]]]], dtype=torch.float32)
    points = F.affine_grid(theta, [1, 1, SIDE, SIDE], align_corners=False)

    def cut(name: str) -> np.ndarray:
        planes = torch.from_numpy(np.array(arrays[name][chosen], np.float32))[None]
        return F.grid_sample(planes, points, "bilinear" if name == "image" else "nearest", align_corners=False)[
            0
        ].numpy()

    preview = {name: cut(name) for name in arrays}
    preview["image"] = np.interp(preview["image"], np.percentile(preview["image"], [1, 99.5]), (0, 255))
    stored = np.arange(len(organ))[:: int(stack.orientation[stack.stored.slice_axis, 1])]
    return {name: planes.astype(np.uint8) for name, planes in preview.items()} | {"slices": stored[chosen]}
