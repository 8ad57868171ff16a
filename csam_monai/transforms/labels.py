"""Between label values and a share per label."""

from collections.abc import Callable

import torch
from torch import Tensor

from csam_monai.transforms.geometry import bare


def likeliest(probabilities: Tensor) -> Tensor:
    """argmax over the first axis as uint8; torch's own is slow over a short outer axis."""
    best, labels = probabilities[0], torch.zeros_like(probabilities[0], dtype=torch.uint8)
    for value, share in enumerate(probabilities[1:], 1):
        labels.masked_fill_(share > best, value)
        best = torch.maximum(best, share)
    return labels


def interpolated_labels(label: Tensor, interpolate: Callable[[Tensor], Tensor]) -> Tensor:
    """Interpolating each structure's own mask gives smoother outlines than taking the nearest label."""
    label = bare(label).to(torch.uint8)
    present = torch.bincount(label.permute(0, 3, 1, 2).reshape(-1), minlength=2)[1:].nonzero()[:, 0] + 1
    structures = present.to(torch.uint8) if len(present) else label.new_ones(1)
    shares = interpolate((label == structures.view(-1, 1, 1, 1)).float())
    winners = likeliest(torch.cat([1 - shares.sum(0, keepdim=True), shares]))
    if structures[-1] == len(structures):
        return winners[None]
    return torch.cat([structures.new_zeros(1), structures])[winners.long()][None]
