"""Folding squares of pixels into channels, and back. No pixel is lost, and the full-resolution level is spared."""

import torch.nn.functional as F
from torch import Tensor


def fold(slices: Tensor, patch: int) -> Tensor:
    """(L, C, H, W) -> (L, C patch^2, H / patch, W / patch)."""
    return F.pixel_unshuffle(slices, patch) if patch > 1 else slices


def unfold(slices: Tensor, patch: int) -> Tensor:
    """The inverse of `fold`, contiguous. `pixel_shuffle` would need a second copy for that."""
    if patch == 1:
        return slices
    count, _, height, width = slices.shape
    squares = slices.view(count, -1, patch, patch, height, width).permute(0, 1, 4, 2, 5, 3)
    return squares.reshape(count, -1, height * patch, width * patch)
