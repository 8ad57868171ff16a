"""Intensity augmentation that leaves calibrated channels alone."""

from collections.abc import Mapping
from typing import Any

import torch
from monai.transforms import RandAdjustContrast, RandGaussianNoise, RandomizableTransform

from csam_monai.data.task import Task
from csam_monai.transforms.normalise import FIXED_SCALES


class RandContrastd(RandomizableTransform):
    """MONAI's random gamma and Gaussian noise on each MR channel of `image`. ADC and zones keep their values."""

    def __init__(
        self, *, task: Task, gamma: tuple[float, float] = (0.6, 1.6), prob: float = 0.4, noise_prob: float = 0.15
    ) -> None:
        super().__init__()
        self.varied = [kind not in FIXED_SCALES for kind in task.inputs.values()]
        self.steps = RandAdjustContrast(prob, gamma), RandGaussianNoise(noise_prob, std=0.15)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        channels = []
        for channel, varied in zip(data["image"].split(1), self.varied, strict=True):
            for step in self.steps if varied else ():
                step.set_random_state(state=self.R)
                channel = step(channel)
            channels.append(channel.as_subclass(torch.Tensor))
        return {**data, "image": torch.cat(channels)}
