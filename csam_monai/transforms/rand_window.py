"""The training crop."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from monai.transforms import RandomizableTransform

from csam_monai.transforms.choose_labels import likeliest

WARP_KNOTS = 5  # along each side of the window


class RandWindowd(RandomizableTransform):
    """Cut a rotated and scaled in-plane window from `image` and `label`, through all slices, in one interpolation.

    CSAM and the normalisation pool over the whole window, so training shows the network the two kinds of window that
    `FocusInferer` will: one centred on the organ, and (with probability `anywhere`) one placed at random, which teaches
    it that a window may hold no organ. A case with an empty label gets a random place. Pixels beyond the scan are zero.

    Args:
        window: height and width in pixels.
        slices: keep at most this many central slices, as the paper does. The default keeps all.
        rotate: the largest rotation, in degrees.
        scale: the zoom is log-uniform between 1 / `scale` and `scale`.
        stretch: the same for the ratio of the two axes.
        shift: the largest offset from the centre, as a share of the window.
        warp: bend half of the windows smoothly, all slices alike. The deviation of each knot, as a share of the window.
        prob: of rotating, scaling and stretching at all.
        centre: `organ`, or `view` for the paper's centre crop.
        guide_channel: find the organ in this channel of the image instead of in the label.
    """

    def __init__(
        self,
        *,
        window: Sequence[int],
        slices: int | None = None,
        rotate: float = 0,
        scale: float = 1,
        stretch: float = 1,
        shift: float = 0,
        warp: float = 0,
        anywhere: float = 0,
        prob: float = 1,
        centre: str = "organ",
        guide_channel: int | None = None,
    ) -> None:
        super().__init__(prob)
        self.window, self.slices = np.array(window), slices
        self.rotate, self.scale, self.stretch, self.shift, self.warp = rotate, scale, stretch, shift, warp
        self.anywhere, self.centre, self.guide_channel = anywhere, centre, guide_channel

    def _centre(self, organ: torch.Tensor) -> np.ndarray:
        size = np.array(organ.shape[:2])
        if self.centre == "view":
            return size / 2
        pixels = (organ.amax(2) > 0).nonzero().numpy()
        if len(pixels) == 0 or self.R.rand() < self.anywhere:
            return size / 2 + self.R.uniform(-1, 1, 2) * np.maximum(size - 0.6 * self.window, self.window / 4) / 2
        low, high = pixels.min(0), pixels.max(0) + 1
        slack = np.maximum(self.shift * self.window, (high - low - self.window) / 2)
        return (low + high) / 2 + self.R.uniform(-1, 1, 2) * slack

    def _matrix(self) -> np.ndarray:
        if self.R.rand() >= self.prob:
            return np.eye(2)
        angle, zoom, ratio = self.R.uniform(-1, 1, 3) * (math.radians(self.rotate), 1, 1)
        rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        return rotation * self.scale**zoom * self.stretch ** np.array([ratio / 2, -ratio / 2])

    def _bends(self, size: Sequence[int]) -> torch.Tensor:
        """Displacements for `grid_sample`, over an image of this size."""
        spread = (2 * self.warp * self.window / size)[::-1, None, None]
        knots = torch.tensor(self.R.normal(0, spread, (1, 2, WARP_KNOTS, WARP_KNOTS)), dtype=torch.float32)
        return F.interpolate(knots, self.window.tolist(), mode="bicubic", align_corners=True).permute(0, 2, 3, 1)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        first = max(data["image"].shape[3] - self.slices, 0) // 2 if self.slices else 0
        image, label = (data[key][..., first:][..., : self.slices] for key in ("image", "label"))
        # Whole pixels, so that a window without rotation is as sharp as those at inference.
        centre = np.round(self._centre(label[0] if self.guide_channel is None else image[self.guide_channel]))
        theta = np.column_stack([self._matrix() * self.window / 2, centre]) * 2 / np.array(image.shape[1:3])[:, None]
        theta[:, 2] -= 1
        xy_first = torch.tensor(theta[::-1][:, [1, 0, 2]].copy(), dtype=torch.float32)
        points = F.affine_grid(xy_first[None], [1, 1, *self.window.tolist()], align_corners=False)
        if self.warp and self.R.rand() < 0.5:
            points += self._bends(image.shape[1:3])

        def cut(volume: torch.Tensor) -> torch.Tensor:
            planes = volume.permute(0, 3, 1, 2).flatten(0, 1)[None].float()
            return F.grid_sample(planes, points, align_corners=False).view(len(volume), -1, *points.shape[1:3])

        # Interpolating each structure's mask gives smoother outlines than taking the nearest label.
        shares = cut(label == torch.arange(1, max(int(label.max()), 1) + 1).view(-1, 1, 1, 1))
        labels = likeliest(torch.cat([1 - shares.sum(0, keepdim=True), shares]))
        return {**data, "image": cut(image).permute(0, 2, 3, 1), "label": labels[None].permute(0, 2, 3, 1)}
