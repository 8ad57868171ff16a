"""One scan's mask, from the network or from a file."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from csam_monai.data.facts import Facts
from csam_monai.errors import CsamError, choose
from csam_monai.geometry import Stack
from csam_monai.inference.pipeline import Pipeline
from csam_monai.inferers import FocusInferer
from csam_monai.inferers.focus import Focused
from csam_monai.inferers.uncertainty import entropy, gate_spread, require_gates, slice_gates
from csam_monai.io import Scan
from csam_monai.io.mask_shapes import bounding_box
from csam_monai.networks.attention.gates import LowRankGaussian, SliceGate
from csam_monai.transforms.chains import Data
from csam_monai.transforms.geometry import bare, grid_of, moved

DEFAULT_GATE_SAMPLES = 16


@dataclass
class Segmentation:
    """A mask and what belongs to it. Arrays lie on the scan's stored grid; those of a cine have frames last."""

    scan: Scan
    stack: Stack
    facts: Facts
    mask: np.ndarray
    inputs: Mapping[str, np.ndarray]  # as read, aligned
    foreground: np.ndarray | None = None  # the probability of any structure; None for a mask that was given
    measures: Mapping[str, np.ndarray] = field(default_factory=dict)  # of uncertainty, from 0 to 1; the chosen is first
    gates: np.ndarray | None = None  # (levels, slices)
    made: Mapping[str, Scan] = field(default_factory=dict)  # inputs that were missing, and that another model made
    marks: Mapping[str, int] = field(default_factory=dict)  # named frames of a cine
    truth: np.ndarray | None = None
    disagreement: np.ndarray | None = None  # of the mirrored passes, by structure; see `Focused`

    @cached_property
    def uncertainty(self) -> np.ndarray | None:
        """From 0 to 255."""
        return next((np.rint(255 * values).astype(np.uint8) for values in self.measures.values()), None)

    @cached_property
    def entropy_per_voxel(self) -> float | None:
        """All the entropy, over the mask's size."""
        size = np.count_nonzero(self.mask)
        return float(self.measures["entropy"].sum()) / size if size and "entropy" in self.measures else None


def _entropy_around(foreground: np.ndarray, probabilities: Tensor) -> Tensor:
    """Most of a view lies beyond the windows, where background is certain."""
    values = torch.zeros_like(probabilities[0])
    if (possible := foreground > 0).any():
        box = bounding_box(possible)
        values[box] = entropy(probabilities[:, *box])
    return values


class Segmenter:
    """Runs a pipeline on one volume, and measures its uncertainty.

    Args:
        uncertainty: `entropy` of the probabilities, or the spread over sampled slice `gates`.
        gate_samples: draws of the gates. Above 0, both measures are taken.
        plot_gates: record each level's slice gates.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        uncertainty: str = "entropy",
        gate_samples: int = 0,
        plot_gates: bool = False,
        seed: int = 0,
    ) -> None:
        self.pipeline, self.measure, self.plot_gates, self.seed = pipeline, uncertainty, plot_gates, seed
        least_samples = choose("--uncertainty", uncertainty, {"entropy": 0, "gates": DEFAULT_GATE_SAMPLES})
        self.gate_samples = gate_samples or least_samples
        if self.gate_samples == 1:
            raise CsamError("--gate_samples 1 has no spread. Give 2 or more, or 0 for none.")
        if self.gate_samples:
            require_gates(pipeline.network, LowRankGaussian, "--uncertainty gates or --gate_samples")
        if plot_gates:
            require_gates(pipeline.network, SliceGate, "--plot_gates")
        if self.reads_gates and not isinstance(pipeline.inferer, FocusInferer):
            raise CsamError("The gates are read in FocusInferer's windows. Keep that `inferer`, or drop the option.")
        self.using_gates = threading.Lock()  # sampling and recording them changes the network for a while

    @property
    def reads_gates(self) -> bool:
        return bool(self.gate_samples or self.plot_gates)

    @property
    def runs_in_lanes(self) -> bool:
        """Whether a case that is alone still uses both of `in_lanes`' halves of the CPU, for its passes."""
        on_cpu = self.pipeline.device.type == "cpu"
        return on_cpu and isinstance(self.pipeline.inferer, FocusInferer) and not self.reads_gates

    def with_mask(self, loaded: Data, mask: np.ndarray) -> Segmentation:
        stack, channels = loaded["stack"], loaded["as_read"]
        inputs = {
            name: stack.to_stored(channel) for name, channel in zip(self.pipeline.task.inputs, channels, strict=True)
        }
        return Segmentation(loaded["scan"], stack, loaded["facts"], mask, inputs, made=loaded.get("made", {}))

    def from_probabilities(self, data: Data, probabilities: Tensor, spread: Tensor | None = None) -> Segmentation:
        """`data` is preprocessed, and the others lie on its image's grid."""
        stack, source = data["stack"], grid_of(data["image"])
        mask, restored = self.pipeline.mask(data, probabilities)
        segmentation = self.with_mask(data, mask)
        foreground = restored[1:].numpy().sum(0)
        measures = {"entropy": _entropy_around(foreground, restored)}
        if spread is not None:
            measures["gates"] = moved(spread, source, stack.grid)[0]
        names = sorted(measures, key=lambda name: name != self.measure)
        segmentation.measures = {name: stack.to_stored(measures[name].numpy()) for name in names}
        segmentation.foreground = stack.to_stored(foreground)
        return segmentation

    def from_focused(
        self, data: Data, focused: Focused, probabilities: Tensor, spread: Tensor | None = None
    ) -> Segmentation:
        """`probabilities` are those of `focused`, on the grid of the image in `data`."""
        segmentation = self.from_probabilities(data, probabilities, spread)
        if focused.disagreement is not None:
            segmentation.disagreement = focused.disagreement.cpu().numpy()
        return segmentation

    def _with_gates(self, data: Data) -> Segmentation:
        inferer, network = self.pipeline.inferer, self.pipeline.network
        assert isinstance(inferer, FocusInferer)
        image, spread, gates = bare(data["image"]).to(self.pipeline.device), None, None
        with self.using_gates:
            focused = inferer.segment(image, network)
            if self.gate_samples:
                spread = gate_spread(inferer, image, focused.box, network, self.gate_samples, self.seed)
            if self.plot_gates:
                gates = slice_gates(inferer, image, focused.box, network).cpu().numpy()
        segmentation, stack = self.from_focused(data, focused, focused.in_view(image.shape[1:3]), spread), data["stack"]
        if gates is not None:
            segmentation.gates = gates[:, :: int(stack.orientation[stack.stored.slice_axis, 1])]
        return segmentation

    def __call__(self, inputs: Mapping[str, Any]) -> Segmentation:
        return self.from_prepared(self.pipeline.prepare(inputs))

    def from_prepared(self, data: Data) -> Segmentation:
        pipeline = self.pipeline
        if self.reads_gates:
            return self._with_gates(data)
        if not isinstance(pipeline.inferer, FocusInferer):
            return self.from_probabilities(data, pipeline.probabilities(data["image"]))
        image = bare(data["image"]).to(pipeline.device)
        focused = pipeline.inferer.segment(image, pipeline.logits)
        return self.from_focused(data, focused, focused.in_view(image.shape[1:3]))
