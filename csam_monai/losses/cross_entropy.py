"""The paper's plain cross entropy."""

import torch.nn.functional as F
from torch import Tensor, nn


class CrossEntropyLoss(nn.Module):
    """torch's, for labels in MONAI's form (B, 1, ...)."""

    def forward(self, logits: Tensor, label: Tensor) -> Tensor:
        return F.cross_entropy(logits, label[:, 0].long())
