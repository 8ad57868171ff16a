"""Dice lost on degraded out-of-fold ACDC scans, and how many of the failures the review score flags.

    python scripts/benchmarks/degraded.py score RUN DATA TABLE.csv [--kinds clean blur] [--every 2]
    python scripts/benchmarks/degraded.py report TABLE.csv [MORE.csv ...]

RUN is a heart run, whose validation cases are scored, and DATA the folder that holds acdc/ and sunnybrook/.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from csam_monai.io.mask_shapes import bounding_box


@dataclass(frozen=True)
class Sample:
    image: np.ndarray
    truth: np.ndarray
    spacing: np.ndarray

    @property
    def bright(self) -> float:
        return float(np.percentile(self.image, 99.5))


Degradation = Callable[[Sample, np.random.Generator], Sample]


def blur(sample: Sample, _: np.random.Generator) -> Sample:
    """A Gaussian of 3 mm."""
    return replace(sample, image=ndimage.gaussian_filter(sample.image, [*(3 / sample.spacing[:2]), 0]))


def noise(share: float) -> Degradation:
    """Rician, with this share of the bright level as its standard deviation."""

    def noisy(sample: Sample, random: np.random.Generator) -> Sample:
        real, imaginary = share * sample.bright * random.standard_normal((2, *sample.image.shape), np.float32)
        return replace(sample, image=np.hypot(sample.image + real, imaginary))

    return noisy


def spikes(sample: Sample, random: np.random.Generator) -> Sample:
    """One voxel in a hundred is ten times the bright level."""
    hit = random.random(sample.image.shape, np.float32) < 0.01
    return replace(sample, image=np.where(hit, np.float32(10 * sample.bright), sample.image))


def dark_slices(sample: Sample, random: np.random.Generator) -> Sample:
    """Two slices through the heart keep a tenth of their signal."""
    image = sample.image.copy()
    image[:, :, random.choice(np.flatnonzero(sample.truth.any((0, 1))), 2, replace=False)] *= 0.1
    return replace(sample, image=image)


def tight_crop(sample: Sample, _: np.random.Generator) -> Sample:
    """Three pixels round the heart."""
    box = tuple(slice(max(side.start - 3, 0), side.stop + 3) for side in bounding_box(sample.truth)[:2])
    return replace(sample, image=sample.image[box], truth=sample.truth[box])


def extra_slices(sample: Sample, _: np.random.Generator) -> Sample:
    """Four more at each end. ACDC has none, so they are the end slices with other tissue faded in over the heart."""
    heart = ndimage.binary_dilation(sample.truth.any(2), iterations=4)
    cover = ndimage.gaussian_filter(heart.astype(np.float32), 3)
    steps = np.round(100 / sample.spacing[:2]).astype(int)
    shifts = [(steps[0], 0), (0, steps[1]), (-steps[0], 0), (0, -steps[1])]
    before, after = (
        np.stack([end * (1 - cover) + np.roll(end, shift, (0, 1)) * cover for shift in shifts], 2)
        for end in (sample.image[:, :, 0], sample.image[:, :, -1])
    )
    image = np.concatenate([before, sample.image, after], 2)
    return replace(sample, image=image, truth=np.pad(sample.truth, [(0, 0), (0, 0), (4, 4)]))


def scaled(factor: float) -> Degradation:
    """The header makes the heart this many times as wide."""
    return lambda sample, _: replace(sample, spacing=sample.spacing * [factor, factor, 1])


def shading(sample: Sample, random: np.random.Generator) -> Sample:
    """A coil's gain that falls by e every 5 cm, in any direction, and levels off beyond the heart."""
    angle, centre = random.uniform(0, 2 * np.pi), np.argwhere(sample.truth).mean(0)
    rows, columns = ((np.arange(sample.image.shape[a]) - centre[a]) * sample.spacing[a] for a in (0, 1))
    along = np.clip(rows[:, None] * np.cos(angle) + columns * np.sin(angle), -75, 75)
    return replace(sample, image=sample.image * np.exp(along / 50, dtype=np.float32)[:, :, None])


def ghosts(sample: Sample, _: np.random.Generator) -> Sample:
    """Two copies at 60%, 3 cm to either side, as from breathing."""
    step = round(30 / sample.spacing[1])
    copies = np.roll(sample.image, step, 1) + np.roll(sample.image, -step, 1)
    return replace(sample, image=sample.image + 0.6 * copies)


TUNED_ON: dict[str, Degradation] = {
    "clean": lambda sample, _: sample,
    "blur": blur,
    "noise_10": noise(0.1),
    "tight_crop": tight_crop,
    "extra_slices": extra_slices,
    "half_size": scaled(0.5),
}
HELD_BACK: dict[str, Degradation] = {
    "noise_25": noise(0.25),
    "spikes": spikes,
    "dark_slices": dark_slices,
    "oversize": scaled(1.7),
    "shading": shading,
    "ghosts": ghosts,
}
