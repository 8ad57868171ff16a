"""Intensity normalisation, by kind of input."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform

from csam_monai.data import Task
from csam_monai.errors import CsamError, choose
from csam_monai.transforms.geometry import bare, grid_of, placed
from csam_monai.transforms.spikes import without_spikes


class Scale(NamedTuple):
    """x becomes (clip(x, low, high) - centre) / span."""

    low: float
    high: float
    centre: float
    span: float


UNCALIBRATED = ("mr", "cine", "t2", "hbv")
USUAL_SCALES = {"adc": Scale(0, 3500, 1000, 500), "ct": Scale(-1000, 1500, 0, 300)}


class Normalised(MapTransform):
    """Brings each channel to about zero mean and unit variance.

    MR has no absolute scale: it is freed of spikes, clipped to its own 0.5th and 99.5th percentiles, then standardised
    over the volume. Calibrated inputs (ADC, CT, other maps) keep theirs, through one fixed `Scale`. A mask's labels
    run from 0 to 1.

    Args:
        scales: input -> [low, high, centre, span], in place of the usual one for its kind.
    """

    def __init__(
        self, keys: KeysCollection = "image", *, task: Task, scales: Mapping[str, Sequence[float]] | None = None
    ) -> None:
        super().__init__(keys)
        for name in scales or ():
            choose("input in `scales`", name, task.inputs)
        masks = {kind: Scale(0, len(labels), 0, len(labels)) for kind, labels in task.mask_inputs.items()}
        self.scales: list[Scale | None] = []
        for name, kind in task.inputs.items():
            scale = Scale(*scales[name]) if scales and name in scales else (USUAL_SCALES | masks).get(kind)
            if scale is None and kind not in UNCALIBRATED:
                raise CsamError(f"Normalised needs `scales` for the {kind} input {name}: [low, high, centre, span].")
            self.scales.append(scale)

    def _normalised(self, image: torch.Tensor) -> torch.Tensor:
        result = torch.empty_like(image)
        for scale, source, channel in zip(self.scales, image, result, strict=True):
            if scale is not None:
                torch.clamp(source, scale.low, scale.high, out=channel).sub_(scale.centre).div_(scale.span)
                continue
            source = torch.from_numpy(without_spikes(source.numpy()))
            low, high = np.percentile(source.numpy().ravel("K"), [0.5, 99.5])
            channel.copy_(source.clamp(low, high) if high > low else source)
            # In float32 the mean would depend on the number of threads.
            mean, deviation = float(channel.mean(dtype=torch.float64)), float(channel.std())
            channel.sub_(mean).div_(deviation)
        return result

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        keys = self.key_iterator(data)
        return {**data, **{key: placed(self._normalised(bare(data[key])), grid_of(data[key])) for key in keys}}
