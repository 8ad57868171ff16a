"""Augmentation that imitates other scanners and coils."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from monai.config import KeysCollection
from monai.transforms import MapTransform, RandomizableTransform
from torch import Tensor

from csam_monai.data import Task
from csam_monai.transforms.geometry import bare, in_place_of
from csam_monai.transforms.normalise import UNCALIBRATED

BIAS_KNOTS, TONE_KNOTS, TONE_LEVELS = 4, 6, 1024


class RandScannerd(RandomizableTransform, MapTransform):
    """Random bias field, gain per slice, tone curve, sharpness, noise, and overall gain and offset.

    Each is applied on its own with probability `prob`, to each MR channel. Calibrated channels keep their values.

    Args:
        strength: scales all of the effects.
    """

    def __init__(self, keys: KeysCollection = "image", *, task: Task, strength: float = 1, prob: float = 0.5) -> None:
        MapTransform.__init__(self, keys)
        RandomizableTransform.__init__(self, prob)
        self.varied = [kind in UNCALIBRATED for kind in task.inputs.values()]
        self.strength = strength

    def _normal(self, deviation: float, *shape: int) -> Tensor:
        return torch.from_numpy(self.R.normal(0, deviation * self.strength, shape).astype(np.float32))

    def _bias_field(self, slices: Tensor) -> Tensor:
        knots = self._normal(0.25, 1, 1, BIAS_KNOTS, BIAS_KNOTS)
        in_plane = F.interpolate(knots, slices.shape[1:], mode="bicubic", align_corners=True)[0]
        across = torch.linspace(-1, 1, len(slices))[:, None, None] * self._normal(0.15, 1)
        return slices * in_plane.exp() * across.exp()

    def _slice_gains(self, slices: Tensor) -> Tensor:
        return slices * self._normal(0.05, len(slices), 1, 1).exp()

    def _tone_curve(self, slices: Tensor) -> Tensor:
        """A random rising curve, so the order of the tissues' brightness is kept."""
        heights = F.pad(self._normal(0.5, TONE_KNOTS).exp().cumsum(0), [1, 0])
        curve = F.interpolate((heights / heights[-1])[None, None], TONE_LEVELS, mode="linear", align_corners=True)
        return curve.view(-1)[(slices * ((TONE_LEVELS - 1) / slices.max().clamp(min=1e-6))).long()]

    def _sharpness(self, slices: Tensor) -> Tensor:
        """Towards a blurred copy, or away from it."""
        shrunk = [max(round(side / self.R.uniform(1.5, 1.5 + self.strength)), 1) for side in slices.shape[1:]]
        small = F.interpolate(slices[None], shrunk, mode="bilinear", antialias=True)
        blurred = F.interpolate(small, slices.shape[1:], mode="bilinear")[0]
        return slices.lerp(blurred, self.R.uniform(-0.8, 1))

    def _noise(self, slices: Tensor) -> Tensor:
        generator = torch.Generator().manual_seed(self.R.randint(2**31))
        return slices + torch.randn(slices.shape, generator=generator) * self.R.uniform(0, 0.05 * self.strength)

    def _varied(self, channel: Tensor) -> Tensor:
        slices = channel.permute(2, 0, 1)
        darkest, mean, deviation = slices.min(), slices.mean(), slices.std()
        # The multiplying effects need the signal's own zero, which normalisation has moved.
        slices = (slices - darkest) / (slices.max() - darkest).clamp(min=1e-6)
        for effect in (self._bias_field, self._slice_gains, self._tone_curve, self._sharpness, self._noise):
            if self.R.rand() < self.prob:
                slices = effect(slices)
        if self.R.rand() < self.prob:
            mean, deviation = mean + self._normal(0.2, 1), deviation * self._normal(0.2, 1).exp()
        return ((slices - slices.mean()) * (deviation / slices.std().clamp(min=1e-6)) + mean).permute(1, 2, 0)

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            channels = zip(bare(data[key]), self.varied, strict=True)
            image = torch.stack([self._varied(channel) if varied else channel for channel, varied in channels])
            result[key] = in_place_of(data[key], image)
        return result
