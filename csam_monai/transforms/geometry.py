"""Images that carry their place in the world: (C, H, W, L) `MetaTensor`s with a true affine."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from monai.data import MetaTensor
from torch import Tensor

from csam_monai.geometry import Grid, resample

SHRINKS_TOO_MUCH = 0.75  # below this ratio of sizes, plain interpolation would skip pixels


def bare(volume: Tensor) -> Tensor:
    return volume.as_subclass(Tensor)


def placed(volume: Tensor, grid: Grid) -> MetaTensor:
    return MetaTensor(bare(volume), affine=torch.tensor(grid.affine))


def grid_of(volume: MetaTensor) -> Grid:
    return Grid(tuple(volume.shape[1:]), volume.affine.numpy(force=True))


def resized_grid(grid: Grid, size: Sequence[int]) -> Grid:
    """The same physical extent, divided into `size` voxels."""
    step = np.divide(grid.shape, size)
    to_old_voxels = np.diag([*step, 1])
    to_old_voxels[:3, 3] = (step - 1) / 2
    return Grid(tuple(size), grid.affine @ to_old_voxels)


def resize(volume: Tensor, size: Sequence[int]) -> Tensor:
    """(C, H, W, L) to `size` over the same physical extent, averaging in plane where pixels grow."""
    planes = bare(volume).permute(0, 3, 1, 2)
    if tuple(size[:2]) != planes.shape[2:]:
        shrinks = size[0] < SHRINKS_TOO_MUCH * planes.shape[2]
        planes = F.interpolate(planes.contiguous(), size=list(size[:2]), mode="bilinear", antialias=shrinks)
    if size[2] != planes.shape[1]:
        planes = F.interpolate(planes[None], size=[size[2], *size[:2]], mode="trilinear")[0]
    return planes.permute(0, 2, 3, 1)


def moved(volume: Tensor, source: Grid, target: Grid, *, nearest: bool = False) -> Tensor:
    """Each channel on another grid, on the CPU. What lies outside `source` is zero."""
    if not nearest and resized_grid(source, target.shape).matches(target):
        return resize(volume, target.shape).cpu()
    channels = [resample(channel, source, target, nearest=nearest) for channel in bare(volume).numpy(force=True)]
    return torch.from_numpy(np.stack(channels))


def in_place_of(original: Tensor, values: Tensor) -> Tensor:
    """New values for the same voxels, with the original's affine if it has one."""
    return placed(values, grid_of(original)) if isinstance(original, MetaTensor) else values
