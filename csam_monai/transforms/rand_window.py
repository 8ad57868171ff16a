"""The training crop."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from monai.config import KeysCollection
from monai.transforms import MapTransform, RandomizableTransform

from csam_monai.errors import choose
from csam_monai.io.masks import IGNORED
from csam_monai.transforms.geometry import bare
from csam_monai.transforms.labels import interpolated_labels

WARP_KNOTS = 5  # along each side of the window
RARELY = 0.15


class RandWindowd(RandomizableTransform, MapTransform):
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
        rare_sizes: now and then the organ is shown at a size between these two multiples of its own instead.
        shift: the largest offset from the centre, as a share of the window.
        warp: elastic deformation of half of the windows, all slices alike: a knot's deviation, in windows.
        prob: of rotating, scaling and stretching at all.
        centre: `organ`, or `view` for the paper's centre crop.
        guide_channel: find the organ in this channel of the image instead of in the label.
    """

    def __init__(
        self,
        keys: KeysCollection = ("image", "label"),
        *,
        window: Sequence[int],
        slices: int | None = None,
        rotate: float = 0,
        scale: float = 1,
        stretch: float = 1,
        rare_sizes: Sequence[float] | None = None,
        shift: float = 0,
        warp: float = 0,
        anywhere: float = 0,
        prob: float = 1,
        centre: str = "organ",
        guide_channel: int | None = None,
    ) -> None:
        MapTransform.__init__(self, keys)
        RandomizableTransform.__init__(self, prob)
        choose("`centre`", centre, {"organ": 0, "view": 0})
        self.window, self.slices = np.array(window), slices
        self.rotate, self.scale, self.stretch, self.shift, self.warp = rotate, scale, stretch, shift, warp
        self.anywhere, self.centre, self.guide_channel, self.rare_sizes = anywhere, centre, guide_channel, rare_sizes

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
        step = self.scale**zoom
        if self.rare_sizes and self.R.rand() < RARELY:
            step = 1 / math.exp(self.R.uniform(*np.log(self.rare_sizes)))
        return rotation * step * self.stretch ** np.array([ratio / 2, -ratio / 2])

    def _elastic_shifts(self, size: np.ndarray) -> torch.Tensor:
        """Displacements for `grid_sample`, over an image of this size."""
        spread = (2 * self.warp * self.window / size)[::-1, None, None]
        knots = torch.tensor(self.R.normal(0, spread, (1, 2, WARP_KNOTS, WARP_KNOTS)), dtype=torch.float32)
        return F.interpolate(knots, self.window.tolist(), mode="bicubic", align_corners=True).permute(0, 2, 3, 1)

    def _points(self, organ: torch.Tensor) -> torch.Tensor:
        """Where each of the window's pixels is taken from, for `grid_sample`."""
        size = np.array(organ.shape[:2])
        # Whole pixels, so that a window without rotation is as sharp as those at inference.
        centre = np.round(self._centre(organ))
        theta = np.column_stack([self._matrix() * self.window / 2, centre]) * 2 / size[:, None]
        theta[:, 2] -= 1
        width_first = torch.tensor(theta[::-1][:, [1, 0, 2]].copy(), dtype=torch.float32)
        points = F.affine_grid(width_first[None], [1, 1, *self.window.tolist()], align_corners=False)
        return points + self._elastic_shifts(size) if self.warp and self.R.rand() < 0.5 else points

    def cut(self, volumes: Mapping[Any, torch.Tensor], organ: torch.Tensor) -> dict[Any, torch.Tensor]:
        """The same window of each volume. `organ` (H, W, L) is above zero where the window belongs."""
        points = self._points(organ)

        def sample(volume: torch.Tensor) -> torch.Tensor:
            planes = bare(volume).permute(0, 3, 1, 2).flatten(0, 1)[None].float()
            window = F.grid_sample(planes, points, align_corners=False).view(len(volume), -1, *points.shape[1:3])
            return window.permute(0, 2, 3, 1)

        return {key: interpolated_labels(v, sample) if key == "label" else sample(v) for key, v in volumes.items()}

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        first = max(data["image"].shape[3] - self.slices, 0) // 2 if self.slices else 0
        volumes = {key: bare(data[key])[..., first:][..., : self.slices] for key in self.key_iterator(data)}
        if self.guide_channel is None:
            organ = (label := bare(data["label"])[0]) * (label != IGNORED)
        else:
            organ = bare(data["image"])[self.guide_channel]
        return {**data, **self.cut(volumes, organ)}
