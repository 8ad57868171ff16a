"""Several trained networks as one."""

import torch
from torch import Tensor, nn

from csam_monai.inferers.outputs import main_output


class Ensemble(nn.ModuleList):
    """Logits whose softmax is the mean of the members' probabilities."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([main_output(member(x)).float().log_softmax(1) for member in self]).logsumexp(0)
