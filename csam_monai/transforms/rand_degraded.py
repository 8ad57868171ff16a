"""Augmentation that imitates poor acquisitions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import RandomizableTransform
from scipy import ndimage
from torch import Tensor

from csam_monai.transforms.geometry import bare

MOST_BLUR_PIXELS, MOST_NOISE = 2.5, 0.3  # noise as a share of the brightest signal
MOST_SPECKS = 0.02  # of the voxels
MOST_MARGIN_PIXELS, MOST_EXTRA_SLICES = 16, 4


class RandDegradedd(RandomizableTransform):
    """Random blur, Rician noise, bright specks, a tight crop round the organ, and further slices beyond it.

    Each is applied on its own with probability `prob`. The image, which must be MR, is then standardised anew, as such
    a scan would have been, so this goes before the training window.
    """

    def __init__(self, prob: float = 0.1) -> None:
        super().__init__(prob)

    def _blurred(self, image: Tensor) -> Tensor:
        return torch.from_numpy(
            ndimage.gaussian_filter(image.numpy(), self.R.uniform(0.5, MOST_BLUR_PIXELS), axes=(1, 2))
        )

    def _noisy(self, image: Tensor) -> Tensor:
        signal, generator = image - image.min(), torch.Generator().manual_seed(self.R.randint(2**31))
        real, imaginary = (
            torch.randn(2, *image.shape, generator=generator) * self.R.uniform(0, MOST_NOISE) * signal.max()
        )
        return torch.hypot(signal + real, imaginary)

    def _specked(self, image: Tensor) -> Tensor:
        hit = self.R.randint(image.numel(), size=int(self.R.uniform(0, MOST_SPECKS) * image.numel()))
        brightness = image.max() * self.R.uniform(0.5, 2)
        return image.flatten().index_fill(0, torch.from_numpy(hit), brightness).view(image.shape)

    def _around(self, label: Tensor) -> tuple[slice, ...]:
        (box,) = ndimage.find_objects((label[0] > 0).any(2).numpy().astype(np.uint8))
        margins = self.R.randint(MOST_MARGIN_PIXELS, size=(2, 2))
        return tuple(
            slice(max(side.start - low, 0), side.stop + high) for side, (low, high) in zip(box, margins, strict=True)
        )

    def _beyond(self, image: Tensor, label: Tensor, end: int) -> Tensor:
        """A slice that might lie past that end: the last one, with the tissue beside the organ mirrored over it."""
        plane, organ = image[..., end], label[0, ..., end].numpy() > 0
        if organ.any():
            covered = ndimage.binary_dilation(organ, iterations=self.R.randint(3, 8))
            nearest_outside = ndimage.distance_transform_edt(covered, return_distances=False, return_indices=True)
            mirrored = (2 * nearest_outside - np.indices(organ.shape)).clip(0, np.reshape(organ.shape, (2, 1, 1)) - 1)
            plane = plane[:, *torch.from_numpy(mirrored)]
        return plane.roll(self.R.randint(-4, 5, 2).tolist(), (1, 2))[..., None]

    def _lengthened(self, image: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        counts = self.R.randint(MOST_EXTRA_SLICES + 1, size=2).tolist()
        before, after = (
            [self._beyond(image, label, end) for _ in range(n)] for end, n in zip((0, -1), counts, strict=True)
        )
        return torch.cat([*before, image, *after], 3), torch.nn.functional.pad(label, counts)

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        lengthens, crops, blurs, adds_noise, adds_specks = chosen = self.R.rand(5) < self.prob
        if not chosen.any():
            return dict(data)
        image, label = bare(data["image"]), bare(data["label"])
        if lengthens:
            image, label = self._lengthened(image, label)
        if crops and label.any():
            box = self._around(label)
            image, label = image[:, *box], label[:, *box]
        image = self._blurred(image) if blurs else image
        image = self._noisy(image) if adds_noise else image
        image = self._specked(image) if adds_specks else image
        deviation, mean = torch.std_mean(image, (1, 2, 3), keepdim=True)
        return {**data, "image": (image - mean) / deviation.clamp(min=1e-6), "label": label}
