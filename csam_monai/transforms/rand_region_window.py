"""The training crop for structures that lie further apart than a window is wide."""

from collections.abc import Mapping
from typing import Any

import torch
from scipy import ndimage

from csam_monai.transforms.rand_window import RandWindowd


class RandRegionWindowd(RandWindowd):
    """`RandWindowd` around one region of one structure, each chosen at random, so that the smallest is seen as well."""

    def cut(self, volumes: Mapping[Any, torch.Tensor], organ: torch.Tensor) -> dict[Any, torch.Tensor]:
        structures = organ[organ > 0].unique()
        if len(structures):
            outline = (organ == structures[self.R.randint(len(structures))]).any(2)
            regions, count = ndimage.label(outline.numpy())
            organ = torch.from_numpy(regions == 1 + self.R.randint(count))[:, :, None]
        return super().cut(volumes, organ)
