"""Dice plus cross entropy, over every head of a network in one pass."""

import math
from collections.abc import Sequence
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from csam_monai.errors import CsamError

SMOOTHING = 1e-5
SMALLEST_HEAD_WEIGHT = 1 / 16


class SupervisedDiceCE(nn.Module):
    """The sum over heads i of max(2^-i, 1/16) (soft Dice loss of the foreground classes + cross entropy).

    It takes logits (B, K, H, W, L) or a list of them, and a label (B, 1, H, W, L), from which a coarser head takes the
    nearest voxels. Value and gradient are those of MONAI's
    `DeepSupervisionLoss(DiceCELoss(include_background=False, to_onehot_y=True, softmax=True), weight_mode="exp")`,
    in far fewer operations, none of which waits for a GPU.
    """

    takes_every_head = True

    def forward(self, heads: Tensor | Sequence[Tensor], label: Tensor) -> Tensor:
        heads = [heads] if isinstance(heads, Tensor) else heads
        batch, classes = heads[0].shape[:2]
        if classes < 2 or label.shape[:2] != (batch, 1) or label.dim() != heads[0].dim():
            raise CsamError(
                "SupervisedDiceCE takes logits (batch, 2 or more classes, ...) and a label (batch, 1, ...), "
                f"not {list(heads[0].shape)} and {list(label.shape)}."
            )
        with torch.autocast(label.device.type, enabled=False):
            return _loss([_slices_first(head) for head in heads], _slices_first(label).contiguous())


def _slices_first(volumes: Tensor) -> Tensor:
    """The order in which the networks keep their logits in memory. A MetaTensor sheds its slow bookkeeping."""
    return volumes.as_subclass(Tensor).movedim(-1, 2)


def _label_for(head: Tensor, label: Tensor) -> Tensor:
    size = head.shape[2:]
    return label if size == label.shape[2:] else F.interpolate(label, size=size, mode="nearest-exact")


def _loss(heads: list[Tensor], label: Tensor) -> Tensor:
    # The heads' voxels lie end to end, in rows of a length that divides every head: (B, K, rows, length).
    batch, classes = heads[0].shape[:2]
    voxels = [head.shape[2:].numel() for head in heads]
    length, dtype = math.gcd(*voxels), torch.promote_types(heads[0].dtype, torch.float32)
    logits = torch.cat([head.reshape(batch, classes, -1, length) for head in heads], 2)
    truth = torch.cat([_label_for(head, label.float()).reshape(batch, 1, -1, length) for head in heads], 2).long()

    log_probabilities = logits.log_softmax(1, dtype=dtype)
    probabilities = log_probabilities.exp()
    numbers = torch.arange(classes, device=truth.device)[:, None, None]
    is_class = (truth == numbers).to(dtype)
    overlap = (probabilities * is_class).sum(3)
    sizes = probabilities.sum(3) + is_class.sum(3)
    log_likelihood = log_probabilities.gather(1, truth).sum(3)

    in_head, dice_weights, row_weights = _tables(tuple(voxels), length, batch, classes, dtype, logits.device)
    half_dice = (overlap @ in_head + SMOOTHING / 2) / (sizes @ in_head + SMOOTHING)
    return (torch.rsub(half_dice, 1, alpha=2) * dice_weights).sum() - (log_likelihood * row_weights).sum()


@cache  # a recorded graph reads them, so they must stay where they are
@torch.inference_mode(False)
def _tables(
    voxels: tuple[int, ...], length: int, batch: int, classes: int, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, ...]:
    """Which head each row is in (rows, heads), the weight of each Dice loss (K, heads), and that of each row (rows)."""
    counts = torch.tensor(voxels)
    in_head = torch.eye(len(voxels), dtype=dtype).repeat_interleave(counts // length, 0)
    head_weights = (0.5 ** torch.arange(len(voxels), dtype=dtype)).clamp(min=SMALLEST_HEAD_WEIGHT) / batch
    is_foreground = torch.arange(classes)[:, None] > 0
    tables = in_head, is_foreground * head_weights / (classes - 1), in_head @ (head_weights / counts)
    return tuple(table.to(device, non_blocking=True) for table in tables)
