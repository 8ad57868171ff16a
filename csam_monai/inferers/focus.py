"""Find the organ, then segment it in windows like those of training."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from monai.inferers import Inferer
from scipy import ndimage
from torch import Tensor

from csam_monai.inferers.lanes import in_lanes
from csam_monai.inferers.main_body import NO_VOXELS, Box, main_body
from csam_monai.inferers.outputs import main_output
from csam_monai.runtime import autocast

Corner = tuple[int, ...]  # of a window: top and left, which may lie outside the image
Network = Callable[..., Tensor]
MARGIN = 4  # pixels that must separate the organ from the edge of its windows
FEWEST_SLICES_TO_HALVE = 6
# Certainties. The final passes give most hearts over 0.8, and gave none of their look-alikes 0.7.
WORTH_A_LOOK, CONVINCING = 0.6, 0.73
MOST_GLANCES = 3
SEARCH_OVERLAP, FINAL_OVERLAP = 0.2, 0.5
VOXELS_IN_A_PASS = 2**22  # off the CPU: some thirty windows of a small network, and a few gigabytes for the largest


@dataclass
class Focused:
    """What the final windows showed of one volume."""

    probabilities: Tensor  # (K, h, w, L), of `region` alone
    region: Box  # the part of the view that the windows cover
    box: Box  # what they were laid over
    disagreement: Tensor | None  # by structure: the mirrored passes' mean distance from their average, over its size

    def in_view(self, size: Sequence[int]) -> Tensor:
        """(K, H, W, L). Beyond the windows is background."""
        whole = _widened(self.probabilities, self.region, size)
        whole[0] = 1
        whole[0][slices_of(self.region)] = self.probabilities[0]
        return whole


def slices_of(box: Box) -> tuple[slice, ...]:
    return tuple(slice(*span) for span in box)


def _zeros(like: Tensor, size: Sequence[int]) -> Tensor:
    """(C, *size, L), with slices outside rows and columns in memory."""
    return like.new_zeros(len(like), like.shape[3], *size).permute(0, 2, 3, 1)


def _widened(values: Tensor, region: Box, size: Sequence[int]) -> Tensor:
    whole = _zeros(values, size)
    whole[:, *slices_of(region)] = values
    return whole


def _view(image: Tensor) -> Box:
    return tuple((0, size) for size in image.shape[1:3])


def _thinned(image: Tensor) -> Tensor:
    return image[..., 1::2] if image.shape[3] >= FEWEST_SLICES_TO_HALVE else image


def _starts(span: tuple[int, int], size: int, window: int, overlap: float) -> list[int]:
    low, high = max(span[0] - MARGIN, 0), min(span[1] + MARGIN, size)
    if high - low <= window:
        return [(low + high - window) // 2]
    count = math.ceil((high - low - window) / (window * (1 - overlap))) + 1
    return [round(start) for start in np.linspace(low, high - window, count)]


def _bounds(mask: Tensor) -> Box | None:
    boxes = ndimage.find_objects(mask.cpu().numpy().any(2).astype(np.uint8))
    return tuple((side.start, side.stop) for side in boxes[0]) if boxes else None


def _disagreement(by_window: Sequence[Sequence[Tensor]], means: Sequence[Tensor]) -> Tensor:
    distances, masses = [], []
    for passes, mean in zip(by_window, means, strict=True):
        distances += [(one[1:] - mean[1:]).abs_().sum((1, 2, 3)) / len(passes) for one in passes]
        masses.append(mean[1:].sum((1, 2, 3)))
    return torch.stack(distances).sum(0) / (torch.stack(masses).sum(0) + NO_VOXELS)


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
        centre_first: look near the centre first, and skip the search if the final passes are sure of every structure
            there. It suits an organ of several structures that is seldom far from the centre, such as the heart.
            With one structure, or a twin elsewhere in the view, certainty does not rule out a better region.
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
        centre_first: bool = False,
        guide_channel: int | None = None,
        precision: str = "auto",
    ) -> None:
        self.window = tuple(window)
        flips = [[axis + 1 for axis in axes] for axes in mirrors]
        self.mirrors = [[], *flips] if mirror else [[]]
        # A look-alike seldom convinces from two sides, and the final passes may have only one.
        self.mirror_of_glances = flips[0] if flips else []
        self.single_organ, self.guide_channel, self.precision = single_organ, guide_channel, precision
        self.centre_first = centre_first and single_organ and guide_channel is None

    def __call__(self, inputs: Tensor, network: Network, *args: Any, **kwargs: Any) -> Tensor:
        images = inputs.as_subclass(Tensor)
        return torch.stack([self.segment(image, network).in_view(image.shape[1:3]) for image in images])

    @torch.no_grad()
    def segment(self, image: Tensor, network: Network) -> Focused:
        """One volume (C, H, W, L)."""
        if self.centre_first and (box := self._near_the_centre(image, network)):
            found = self._segment_around(image, box, network)
            if main_body(found.probabilities[1:]).certainty >= CONVINCING:
                return found
        return self._segment_around(image, self._locate(image, network), network)

    def _segment_around(self, image: Tensor, box: Box, network: Network) -> Focused:
        while True:
            (found,) = self.segment_within([image], box, network)
            box = self.grown(found, image)
            if box == found.box:
                return found

    def segment_within(
        self, images: Sequence[Tensor], box: Box, network: Network, mirror: bool = True
    ) -> Iterator[Focused]:
        """Volumes of one size whose organ is known to lie in `box`, such as the frames of a series."""
        return self._averaged(images, box, network, self.mirrors if mirror else [[]])

    @torch.no_grad()
    def _averaged(
        self, images: Sequence[Tensor], box: Box, network: Network, mirrors: Sequence[list[int]]
    ) -> Iterator[Focused]:
        size = images[0].shape[1:3]
        corners = self._corners(box, size, FINAL_OVERLAP)
        windows = (self._cut(image, corner) for image in images for corner in corners)
        passes = self._predicted((window.flip(axes) for window in windows for axes in mirrors), network)
        for _ in images:
            by_window = [[next(passes).flip(axes) for axes in mirrors] for _ in corners]
            means = [sum(own[1:], own[0]) / len(own) for own in by_window]
            probabilities, region = self._blend(means, corners, size)
            probabilities[0] = (1 - probabilities[1:].sum(0)).clamp_(min=0)
            yield Focused(probabilities, region, box, _disagreement(by_window, means) if len(mirrors) > 1 else None)

    def tile(self, image: Tensor, box: Box, predict: Callable[[Tensor], Tensor]) -> Tensor:
        """Blend `predict` over windows that cover `box`. The result has the image's size, and is zero elsewhere."""
        size = image.shape[1:3]
        corners = self._corners(box, size, FINAL_OVERLAP)
        with autocast(image.device, self.precision):
            values = [predict(self._cut(image, corner)) for corner in corners]
        return _widened(*self._blend(values, corners, size), size)

    def grown(self, found: Focused, image: Tensor) -> Box:
        """Its box, extended on each side where the organ comes within `MARGIN` of the windows' edge."""
        structures = found.probabilities[1:]
        anything = _bounds(structures.sum(0) >= 0.5)
        if anything is None or self._clear_of(anything, found, image) == found.box:
            return found.box  # without the cost of telling the organ from its look-alikes
        return self._clear_of(self._organ(structures) or anything, found, image)

    def _clear_of(self, organ: Box, found: Focused, image: Tensor) -> Box:
        """`organ` is counted from the corner of the region."""
        grown = []
        for axis, ((low, high), (start, stop)) in enumerate(zip(found.box, found.region, strict=True)):
            first, last = (start + edge for edge in organ[axis])
            size, step = image.shape[axis + 1], self.window[axis] // 8
            if first - start < MARGIN and start > 0:
                low = min(low, max(first - step, 0))
            if stop - last < MARGIN and stop < size:
                high = max(high, min(last + step, size))
            grown.append((low, high))
        return tuple(grown)

    def _fits_a_window(self, image: Tensor) -> bool:
        return all(size <= window for size, window in zip(image.shape[1:3], self.window, strict=True))

    def _near_the_centre(self, image: Tensor, network: Network) -> Box | None:
        """The box of what may be the organ. A window starts at the centre, and follows it until all of it shows."""
        if self._fits_a_window(image):
            return None
        box = tuple((size // 2, size // 2) for size in image.shape[1:3])
        for _ in range(MOST_GLANCES):
            (seen,) = self._averaged([_thinned(image)], box, network, [self.mirror_of_glances])
            body = main_body(seen.probabilities[1:])
            if body.certainty < WORTH_A_LOOK:
                return None
            spans = zip(seen.region, body.box, strict=True)
            box = tuple((start + first, start + last) for (start, _), (first, last) in spans)
            if self._clear_of(body.box, seen, image) == seen.box:
                break
        return box

    def _locate(self, image: Tensor, network: Network) -> Box:
        view = _view(image)
        if self._fits_a_window(image):
            return view
        if self.guide_channel is not None:
            return _bounds(image[self.guide_channel] > 0) or view
        # One organ shows on every second slice too, at half the cost. Scattered regions may not.
        if self.single_organ and image.shape[3] >= FEWEST_SLICES_TO_HALVE:
            structures = self._search(_thinned(image), network)
            if (structures.flatten(1).amax(1) > 0.5).all():
                return self._organ(structures) or view
        return self._organ(self._search(image, network)) or view

    def _search(self, image: Tensor, network: Network) -> Tensor:
        """The structures' probabilities over the whole view."""
        corners = self._corners(_view(image), image.shape[1:3], SEARCH_OVERLAP)
        passes = self._predicted((self._cut(image, corner) for corner in corners), network)
        return self._blend((one[1:] for one in passes), corners, image.shape[1:3])[0]

    def _organ(self, structures: Tensor) -> Box | None:
        return main_body(structures).box if self.single_organ else _bounds(structures.sum(0) > 0.5)

    def _corners(self, box: Box, size: Sequence[int], overlap: float) -> list[Corner]:
        axes = zip(box, size, self.window, strict=True)
        return list(itertools.product(*(_starts(span, length, side, overlap) for span, length, side in axes)))

    def _cut(self, image: Tensor, corner: Corner) -> Tensor:
        (top, left), (height, width) = corner, self.window
        return F.pad(image, [0, 0, -left, left + width - image.shape[2], -top, top + height - image.shape[1]])

    def _predicted(self, windows: Iterator[Tensor], network: Network) -> Iterator[Tensor]:
        """Each window's probabilities. On a CPU a pass holds one window, which suits its cache; a GPU would idle."""
        first = next(windows)
        windows, predict = itertools.chain([first], windows), partial(self._pass, network)
        if first.device.type == "cpu":
            passes: Iterator[Tensor] = in_lanes(predict, (window[None] for window in windows))
        else:
            count = max(VOXELS_IN_A_PASS // first[0].numel(), 1)
            passes = (predict(torch.stack([one, *itertools.islice(windows, count - 1)])) for one in windows)
        return itertools.chain.from_iterable(passes)

    @torch.no_grad()
    def _pass(self, network: Network, batch: Tensor) -> Tensor:
        with autocast(batch.device, self.precision):
            logits = main_output(network(batch))
        planes = logits.permute(0, 1, 4, 2, 3).to(torch.float32, memory_format=torch.contiguous_format)
        if not planes.sum().isfinite():
            raise FloatingPointError("The network gave non-finite values; its weights are damaged.")
        return planes.softmax(1).permute(0, 1, 3, 4, 2)

    def _blend(self, values: Iterable[Tensor], corners: Sequence[Corner], size: Sequence[int]) -> tuple[Tensor, Box]:
        """The weighted mean of the windows' values over the region that they cover, and that region."""
        region = tuple(
            (max(first, 0), min(last + side, length))
            for first, last, side, length in zip(corners[0], corners[-1], self.window, size, strict=True)
        )
        extent = [stop - start for start, stop in region]
        total = None
        for corner, value in zip(corners, values, strict=True):
            if total is None:
                rows, columns = (torch.hann_window(n + 2, False, device=value.device)[1:-1] for n in self.window)
                weight = (rows[:, None] * columns)[:, :, None]
                total, weights = _zeros(value, extent), weight.new_zeros(*extent, 1)
            in_region, in_window = [], []
            for edge, side, (start, stop) in zip(corner, self.window, region, strict=True):
                low, high = max(edge, start), min(edge + side, stop)
                in_region.append(slice(low - start, high - start))
                in_window.append(slice(low - edge, high - edge))
            total[:, *in_region].addcmul_(value[:, *in_window], weight[*in_window])
            weights[*in_region] += weight[*in_window]
        assert total is not None
        return total.div_(weights.clamp_(min=1e-20)), region
