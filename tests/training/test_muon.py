import copy

import pytest
import torch

from csam_monai.training import Muon


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="this torch has no Muon to compare with")
@pytest.mark.parametrize("shape", [(24, 8, 3, 3), (64, 16)])
def test_kernels_follow_torchs_muon_and_the_rest_adamw(shape):
    torch.manual_seed(0)
    kernel, bias = torch.zeros(shape), torch.ones(5)
    matrix, other = kernel.flatten(1).clone(), copy.deepcopy(bias)
    options = {"lr": 0.01, "weight_decay": 0.1}
    references = (
        torch.optim.Muon([matrix], adjust_lr_fn="match_rms_adamw", **options),
        torch.optim.AdamW([other], **options),
    )
    ours = Muon([kernel, bias], **options)
    for _ in range(4):
        kernel.grad, bias.grad = torch.randn(shape), torch.randn(5)
        matrix.grad, other.grad = kernel.grad.flatten(1).clone(), bias.grad.clone()
        for optimizer in (ours, *references):
            optimizer.step()
    assert torch.equal(bias, other) and (kernel.flatten(1) - matrix).norm() < 0.03 * matrix.norm()
