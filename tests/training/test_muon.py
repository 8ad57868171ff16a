import copy
import sys

import pytest
import torch

from csam_monai.training import muon
from csam_monai.training.muon import Muon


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


@pytest.mark.parametrize("method", [muon._one_by_one, muon._in_batches])
def test_each_way_applies_the_polynomial_to_the_singular_values(method, monkeypatch):
    monkeypatch.setattr(muon, "has_bfloat16", lambda device: False)
    torch.manual_seed(0)
    matrices = [torch.randn(shape, dtype=torch.double) for shape in [(16, 16), (20, 90), (64, 70), (65, 140)]]
    found = dict(method([matrix.clone() for matrix in matrices]))
    for index, matrix in enumerate(matrices):
        left, values, right = torch.linalg.svd(matrix / matrix.norm(), full_matrices=False)
        for _ in range(5):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        torch.testing.assert_close(found[index], left * values @ right)


def test_the_saved_state_keeps_its_format_and_resumes_exactly():
    def step(layer, optimizer):
        def closure():
            optimizer.zero_grad()
            loss = layer(torch.eye(16)).square().sum()
            loss.backward()
            return loss

        return optimizer.step(closure)

    layer = torch.nn.Linear(16, 16)
    optimizer = Muon(layer.parameters(), lr=0.01)
    first_loss = step(layer, optimizer)
    saved = copy.deepcopy(optimizer.state_dict())
    assert [list(state) for state in saved["state"].values()] == [
        ["step", "momentum"],
        ["step", "exp_avg", "exp_avg_sq"],
    ]
    assert (
        saved["param_groups"]
        == torch.optim.AdamW(layer.parameters(), 0.01, weight_decay=0).state_dict()["param_groups"]
    )

    twin = copy.deepcopy(layer)
    resumed = Muon(twin.parameters(), lr=0.5)
    resumed.load_state_dict(saved)
    assert step(twin, resumed) == step(layer, optimizer) < first_loss
    torch.testing.assert_close(twin.state_dict(), layer.state_dict(), rtol=0, atol=0)


def test_a_rate_held_in_a_tensor_takes_the_same_steps(monkeypatch):
    # AdamW allows that on a GPU alone.
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_get_capturable_supported_devices", lambda **_: ["cpu"])
    results = []
    for rate, arguments in ((0.01, {}), (1.0, {"rate": torch.tensor(0.01)})):
        torch.manual_seed(0)
        layer = torch.nn.Conv2d(16, 16, 3)
        optimizer = Muon(layer.parameters(), lr=rate, weight_decay=0.5)
        for _ in range(3):
            for parameter in layer.parameters():
                parameter.grad = torch.randn_like(parameter)
            optimizer.step(**arguments)
        results.append(list(layer.parameters()))
    torch.testing.assert_close(*results)
