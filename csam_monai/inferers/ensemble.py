"""Several trained networks as one."""

import torch
from torch import Tensor, nn


class Ensemble(nn.ModuleList):
    """Logits whose softmax is the mean of the members' probabilities."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([member(x).float().log_softmax(1) for member in self]).logsumexp(0)
