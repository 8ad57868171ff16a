"""Intensity normalisation, by kind of input."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from csam_monai.data.task import Task

# kind: the value that becomes 0, the span that becomes 1, and the range kept
FIXED_SCALES = {"adc": (1000.0, 500.0, (0.0, 3500.0)), "zones": (0.0, 2.0, (0.0, 2.0))}


class Normalised(Transform):
    """Clip each MR channel of `image` to its 0.5th and 99.5th percentiles, then take (x - mean) / std over the volume.

    ADC is a physical quantity and keeps its absolute scale: (x - 1000) / 500. Zones become 0, 0.5 and 1.
    """

    def __init__(self, *, task: Task) -> None:
        self.kinds = list(task.inputs.values())

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image = torch.empty_like(data["image"])
        for kind, source, channel in zip(self.kinds, data["image"], image, strict=True):
            if kind in FIXED_SCALES:
                centre, span, (low, high) = FIXED_SCALES[kind]
                torch.clamp(source, low, high, out=channel)
            else:
                low, high = np.percentile(source.numpy().ravel("K"), [0.5, 99.5])
                channel.copy_(source.clamp(low, high) if high > low else source)
                centre, span = float(channel.mean()), float(channel.std())
            channel.sub_(centre).div_(span)
        return {**data, "image": image}
