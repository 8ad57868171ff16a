"""Second derivatives, forward mode and `torch.func`, through every hand-written backward pass."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import func
from torch.autograd import gradcheck, gradgradcheck
from torch.utils.checkpoint import checkpoint

from csam_monai.networks import CSAM, SliceSegmenter
from csam_monai.networks.backbones import norm
from csam_monai.tasks.appendicitis.network import AppendicitisNet
from scripts.benchmarks import literal


@pytest.fixture(autouse=True)
def seeded_with_every_kernel(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(norm, "SMALLEST_FUSED_SLICE", 1)


def randn(*shape):
    return torch.randn(shape, dtype=torch.double, requires_grad=True)


def penalty_gradients(function, x, module, loss=torch.sin):
    """The gradients of a gradient penalty."""
    torch.manual_seed(1)
    inputs = [x, *(parameter for parameter in module.parameters() if parameter.requires_grad)]
    first = torch.autograd.grad(loss(function(x)).sum(), inputs, create_graph=True, materialize_grads=True)
    return first, torch.autograd.grad(sum(g.square().sum() for g in first), inputs, materialize_grads=True)


def assert_checks_pass(function, *inputs):
    assert gradcheck(function, inputs, fast_mode=True, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(function, inputs, fast_mode=True, check_fwd_over_rev=True, check_batched_grad=True)


@pytest.mark.parametrize("on", itertools.product([True, False], repeat=3))
@pytest.mark.parametrize("loss", [torch.sin, torch.clone])  # a linear loss sends no second gradient to the output
def test_a_gradient_penalty_is_literal(on, loss):
    block = CSAM(8, 3, **dict(zip(("semantic", "positional", "slice_attention"), on, strict=True))).double()
    x, loss = randn(3, 8, 5, 4), loss if any(on) else torch.sin
    expected = penalty_gradients(lambda f: literal.csam(block, f), x, block, loss)
    for path in (lambda f: block(f[None])[0], lambda f: checkpoint(block, f[None], use_reentrant=False)[0]):
        torch.testing.assert_close(penalty_gradients(path, x, block, loss), expected)


@pytest.mark.parametrize("slices", [3, 2])
@pytest.mark.parametrize("needs_grad", ["input", "parameters", "both"])
def test_csam_agrees_with_finite_differences(slices, needs_grad):
    block, x = CSAM(4, 3).double().eval(), randn(2, slices, 4, 3, 3).requires_grad_(needs_grad != "parameters")
    names, parameters = zip(*block.requires_grad_(needs_grad != "input").named_parameters(), strict=True)

    def refined(x, *values):
        return func.functional_call(block, dict(zip(names, values, strict=True)), x)

    assert_checks_pass(refined, x, *parameters)


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (1, 2, 3, 3, 3)])
def test_the_in_place_instance_norm_agrees_with_finite_differences(shape):
    layer, x = norm.InstanceNormAct(shape[1]), randn(*shape)
    assert "InPlace" in layer(x.clone()).grad_fn.name()
    assert gradgradcheck(lambda x: layer(x.clone()), x, check_batched_grad=True)
    torch.testing.assert_close(
        penalty_gradients(lambda x: layer(x.clone()), x, layer),
        penalty_gradients(lambda x: F.leaky_relu(F.instance_norm(x)), x, layer),
    )


def test_jacobians_and_hessians_are_literal():
    block, x = CSAM(4, 3).double().eval(), randn(3, 4, 3, 2)
    ours, theirs = (lambda f: block(f[None])[0]), (lambda f: literal.csam(block, f))
    expected = torch.autograd.functional.jacobian(theirs, x)
    torch.testing.assert_close(func.jacrev(ours)(x), expected)
    torch.testing.assert_close(func.jacfwd(ours)(x), expected)
    torch.testing.assert_close(torch.autograd.functional.jacobian(ours, x, vectorize=True), expected)
    output, directions = ours(x), torch.eye(x.numel(), dtype=x.dtype).view(-1, *x.shape)
    rows = func.vmap(lambda direction: torch.autograd.grad(output, x, direction, retain_graph=True)[0])(directions)
    torch.testing.assert_close(rows.view_as(expected), expected)
    torch.testing.assert_close(*(func.hessian(lambda f, g=g: g(f).sin().sum())(x) for g in (ours, theirs)))


def test_vmap_draws_a_slice_gate_for_each_volume():
    volumes = torch.randn(1, 1, 3, 4, 3, 3).expand(2, -1, -1, -1, -1, -1)
    assert not torch.equal(*func.vmap(CSAM(4, 3), randomness="different")(volumes))


SWIN = {"img_size": 56, "embed_dim": 4, "depths": (2,), "num_heads": (1,)}
NETWORKS = {
    "csam": (lambda: CSAM(4, 3), (3, 4, 3, 3)),
    "instance norm": (lambda: SliceSegmenter(1, 2, 3, features=(4, 6)), (1, 8, 8, 2)),
    "volume norm": (
        lambda: SliceSegmenter(1, 2, 3, features=(4, 6), patch=2, backbone_options={"norm": "volume"}),
        (1, 8, 8, 2),
    ),
    "swin": (lambda: AppendicitisNet(swin=SWIN), (1, 56, 56, 2)),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_per_sample_gradients_and_hessian_products_agree_with_autograd(name):
    build, shape = NETWORKS[name]
    network, samples = build().double().eval(), randn(2, *shape)
    parameters = dict(network.named_parameters())

    def loss(parameters, sample):
        return func.functional_call(network, parameters, sample[None]).sin().sum()

    together = func.vmap(func.grad(loss), (None, 0))(parameters, samples)
    for index, sample in enumerate(samples):
        alone = torch.autograd.grad(loss(parameters, sample), list(parameters.values()), materialize_grads=True)
        torch.testing.assert_close([gradient[index] for gradient in together.values()], list(alone))

    x, direction = samples.detach()
    forward_over_reverse = func.jvp(func.grad(lambda x: loss(parameters, x)), (x,), (direction,))[1]
    twice_backward = torch.autograd.functional.vhp(lambda x: loss(parameters, x), x, direction)[1]
    torch.testing.assert_close(forward_over_reverse, twice_backward)
