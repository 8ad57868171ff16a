"""Intensity augmentation that leaves calibrated channels alone."""

from collections.abc import Mapping
from typing import Any

import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, RandAdjustContrast, RandGaussianNoise, RandomizableTransform

from csam_monai.data import Task
from csam_monai.transforms.geometry import bare, in_place_of
from csam_monai.transforms.normalise import UNCALIBRATED


class RandContrastd(RandomizableTransform, MapTransform):
    """MONAI's random gamma and Gaussian noise, on each MR channel. Calibrated channels keep their values."""

    def __init__(
        self,
        keys: KeysCollection = "image",
        *,
        task: Task,
        gamma: tuple[float, float] = (0.6, 1.6),
        prob: float = 0.4,
        noise_prob: float = 0.15,
    ) -> None:
        MapTransform.__init__(self, keys)
        RandomizableTransform.__init__(self)
        self.varied = [kind in UNCALIBRATED for kind in task.inputs.values()]
        self.steps = RandAdjustContrast(prob, gamma), RandGaussianNoise(noise_prob, std=0.15)

    def _varied(self, channel: torch.Tensor) -> torch.Tensor:
        for step in self.steps:
            step.set_random_state(state=self.R)
            channel = step(channel)  # type: ignore[assignment]
        return bare(channel)

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        result = dict(data)
        for key in self.key_iterator(data):
            channels = zip(bare(data[key]).split(1), self.varied, strict=True)
            image = torch.cat([self._varied(channel) if varied else channel for channel, varied in channels])
            result[key] = in_place_of(data[key], image)
        return result
