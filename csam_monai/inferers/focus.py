"""Find the organ, then segment it in windows like those of training."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from monai.inferers import Inferer
from scipy import ndimage
from torch import Tensor

from csam_monai.inferers.outputs import main_output
from csam_monai.runtime import autocast

Box = tuple[tuple[int, int], ...]  # (start, stop) along height and width
MARGIN = 4  # pixels that must separate the organ from the edge of its windows
FEWEST_SLICES_TO_HALVE = 6
NEAR_THE_PEAK = 0.9
CONFIDENCE_POWER = 8  # a voxel at 0.9 counts as half of one, and a voxel at 0.5 as nothing
NO_VOXELS = 1e-3  # keeps the logarithm finite


def _starts(span: tuple[int, int], size: int, window: int, overlap: float) -> list[int]:
    low, high = max(span[0] - MARGIN, 0), min(span[1] + MARGIN, size)
    if high - low <= window:
        return [(low + high - window) // 2]
    count = math.ceil((high - low - window) / (window * (1 - overlap))) + 1
    return [round(start) for start in np.linspace(low, high - window, count)]


def _bounds(mask: Tensor) -> Box | None:
    boxes = ndimage.find_objects(mask.any(2).cpu().numpy().astype(np.uint8))
    return tuple((side.start, side.stop) for side in boxes[0]) if boxes else None


def _main_body(structures: Tensor) -> Tensor:
    """The connected region most like the organ, from its structures' probabilities (K - 1, H, W, L).

    Size alone would mislead: a look-alike can be large, but it is seldom confident of every structure at once.
    With no foreground at all, the region is around the likeliest voxel.
    """
    foreground = structures.sum(0).cpu().numpy().T
    regions, _ = ndimage.label(foreground >= min(0.5, NEAR_THE_PEAK * foreground.max()))
    inside = regions > 0
    confident_voxels = [
        np.bincount(regions[inside], structure.T[inside] ** CONFIDENCE_POWER)[1:]
        for structure in structures.cpu().numpy()
    ]
    likeness = np.log(np.array(confident_voxels) + NO_VOXELS).sum(0)  # a product, which a missing structure ruins
    return torch.from_numpy(likeness.argmax() + 1 == regions.T)


class FocusInferer(Inferer):
    """(B, C, H, W, L) -> probabilities (B, K, H, W, L), without ever seeing a label.

    CSAM pools over all that it is shown, so the network only gets windows of its training size. Windows tile the whole
    view to find the organ. Then one window is centred on it, or as many as it takes: they grow until the organ is clear
    of their edge. Beyond them is background.

    Args:
        window: height and width in pixels.
        mirror: average the final windows with their `mirrors`, each a set of axes of (H, W, L) to flip. The default
            flips every axis in half of four passes. Name only axes that training flips.
        single_organ: look only around the likeliest region. False covers every region.
        guide_channel: the organ is already marked in this input channel, so skip the search.
        precision: `auto`, `float32` or `bfloat16`.
    """

    gives_probabilities = True

    def __init__(
        self,
        *,
        window: Sequence[int],
        mirror: bool = True,
        mirrors: Sequence[Sequence[int]] = ((0, 1), (0, 2), (1, 2)),
        single_organ: bool = True,
        guide_channel: int | None = None,
        precision: str = "auto",
    ) -> None:
        self.window = tuple(window)
        self.mirrors = [[], *([axis + 1 for axis in axes] for axes in mirrors if mirror)]
        self.single_organ, self.guide_channel, self.precision = single_organ, guide_channel, precision

    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        return torch.stack([self.segment(image, network)[0] for image in inputs.as_subclass(Tensor)])

    @torch.no_grad()
    def segment(self, image: Tensor, network: Callable[..., Tensor]) -> tuple[Tensor, Box]:
        """One volume's probabilities, and the region that its final windows were laid over."""

        def predict(window: Tensor) -> Tensor:
            logits = main_output(network(window[None]))[0]
            if not logits.sum().isfinite():
                raise FloatingPointError("The network gave non-finite values; its weights are damaged.")
            return logits.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format).softmax(0)

        def mirrored(window: Tensor) -> Tensor:
            passes = [predict(window.flip(axes)).permute(0, 2, 3, 1).flip(axes) for axes in self.mirrors]
            return sum(passes[1:], passes[0]) / len(passes)

        view: Box = tuple((0, size) for size in image.shape[1:3])
        if all(size <= window for (_, size), window in zip(view, self.window, strict=True)):
            box = view
        elif self.guide_channel is not None:
            box = _bounds(image[self.guide_channel] > 0) or view
        else:
            box = self._search(image, view, lambda window: predict(window).permute(0, 2, 3, 1)) or view
        while True:
            probabilities = self.tile(image, box, mirrored)
            foreground = probabilities[1:].sum(0)
            found = self._organ(probabilities[1:]) if foreground.max() > 0.5 else None
            grown = self._grow(box, found or box, view)
            if grown == box:
                probabilities[0] = (1 - foreground).clamp_(min=0)
                return probabilities, box
            box = grown

    def _search(self, image: Tensor, view: Box, predict: Callable[[Tensor], Tensor]) -> Box | None:
        """One organ shows on every second slice too, at half the cost. Scattered regions may not."""
        if self.single_organ and image.shape[3] >= FEWEST_SLICES_TO_HALVE:
            structures = self.tile(image[..., 1::2], view, predict, overlap=0.2)[1:]
            if (structures.flatten(1).amax(1) > 0.5).all():
                return self._organ(structures)
        return self._organ(self.tile(image, view, predict, overlap=0.2)[1:])

    def _organ(self, structures: Tensor) -> Box | None:
        return _bounds(_main_body(structures) if self.single_organ else structures.sum(0) > 0.5)

    def _grow(self, box: Box, organ: Box, view: Box) -> Box:
        """`box`, extended on each side where the organ comes within `MARGIN` of the windows' edge."""
        grown = []
        for (low, high), (first, last), (_, size), window in zip(box, organ, view, self.window, strict=True):
            starts = _starts((low, high), size, window, 0.5)
            if first - starts[0] < MARGIN and starts[0] > 0:
                low = min(low, max(first - window // 8, 0))
            if starts[-1] + window - last < MARGIN and starts[-1] + window < size:
                high = max(high, min(last + window // 8, size))
            grown.append((low, high))
        return tuple(grown)

    def tile(self, image: Tensor, box: Box, predict: Callable[[Tensor], Tensor], overlap: float = 0.5) -> Tensor:
        """Blend `predict` over windows that cover `box`. The result has the image's size, and is zero elsewhere."""
        height, width = self.window
        ramps = [torch.hann_window(size + 2, periodic=False, device=image.device)[1:-1] for size in self.window]
        weight = (ramps[0][:, None] * ramps[1])[:, :, None]
        total, weights = None, image.new_zeros(*image.shape[1:3], 1)
        starts = [
            _starts(span, size, side, overlap)
            for span, size, side in zip(box, image.shape[1:3], self.window, strict=True)
        ]
        for top, left in itertools.product(*starts):
            bottom, right = image.shape[1] - top - height, image.shape[2] - left - width
            with autocast(image.device, self.precision):
                values = predict(F.pad(image, [0, 0, -left, -right, -top, -bottom]))
            if total is None:
                total = image.new_zeros(len(values), image.shape[3], *image.shape[1:3]).permute(0, 2, 3, 1)
            in_image = slice(max(top, 0), top + height), slice(max(left, 0), left + width)
            in_window = slice(max(-top, 0), height + min(bottom, 0)), slice(max(-left, 0), width + min(right, 0))
            total[:, *in_image].addcmul_(values[:, *in_window], weight[in_window])
            weights[in_image] += weight[in_window]
        assert total is not None
        return total.div_(weights.clamp_(min=1e-20))
