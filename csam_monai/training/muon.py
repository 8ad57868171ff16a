"""Muon for kernels and matrices. torch's own takes only matrices, and needs a second optimiser for the rest."""

from typing import Any

import torch
from torch import Tensor

from csam_monai.runtime import has_bfloat16

NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # Jordan et al., 2024
SMALLEST_SIDE = 16
ADAM_UPDATE_RMS = 0.2


def orthogonalised(matrix: Tensor, steps: int = 5) -> Tensor:
    """The same singular vectors, with every singular value brought near 1."""
    a, b, c = NEWTON_SCHULZ
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix / (matrix.norm() + 1e-12)
    x = (x.T if tall else x).to(torch.bfloat16 if has_bfloat16(x.device) else x.dtype)
    for _ in range(steps):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.T if tall else x


class Muon(torch.optim.AdamW):
    """Kernels step along their orthogonalised Nesterov momentum, and all other parameters as in AdamW.

    Both steps have the same typical size, so one learning rate and one weight decay serve.
    """

    def __init__(self, params: Any, *, lr: float, weight_decay: float = 0.0, momentum: float = 0.95) -> None:
        super().__init__(params, lr=lr, weight_decay=weight_decay)
        self.momentum = momentum

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                if kernel.grad is None or kernel.dim() < 2 or min(len(kernel), kernel[0].numel()) < SMALLEST_SIDE:
                    continue
                # AdamW expects a step count in every state that it loads.
                state = self.state[kernel] or {"step": torch.zeros(()), "momentum": torch.zeros_like(kernel)}
                self.state[kernel] = state
                direction = kernel.grad.lerp_(state["momentum"].lerp_(kernel.grad, 1 - self.momentum), self.momentum)
                rows = direction.movedim(1, -1)  # channels-last, so flattening copies nothing
                update = orthogonalised(rows.flatten(1))
                size = group["lr"] * ADAM_UPDATE_RMS * max(update.shape) ** 0.5
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.movedim(1, -1).add_(update.reshape(rows.shape), alpha=-size)
                kernel.grad = None  # AdamW passes over it
        super().step()
