import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from csam_monai.networks import CSAM
from csam_monai.networks.attention import passes
from scripts.benchmarks import literal

SWITCHES = ("semantic", "positional", "slice_attention", "uncertainty")


def values_and_gradients(function, x, block):
    torch.manual_seed(1)
    output = function(x)
    direction = torch.randn(output.shape, dtype=output.dtype)
    return output, *torch.autograd.grad(output, [x, *block.parameters()], direction, materialize_grads=True)


def assert_literal(block, x):
    x.requires_grad_()
    expected = values_and_gradients(lambda f: literal.csam(block, f), x, block)
    for path in (lambda f: block(f[None])[0], block._refine_plainly):
        torch.testing.assert_close(values_and_gradients(path, x, block), expected)


@pytest.mark.parametrize("on", itertools.product([True, False], repeat=4))
@pytest.mark.parametrize("training", [True, False])
def test_each_switch_gives_the_literal_values_and_gradients(on, training):
    torch.manual_seed(0)
    block = CSAM(32, 6, **dict(zip(SWITCHES, on, strict=True))).double().train(training)
    assert_literal(block, torch.randn(6, 32, 9, 7, dtype=torch.double))


@given(st.tuples(st.integers(1, 7), st.integers(1, 20), st.integers(1, 9), st.integers(1, 9)), st.booleans())
def test_any_shape_and_memory_order_is_literal(shape, channels_last):
    torch.manual_seed(0)
    x = torch.randn(shape, dtype=torch.double)
    assert_literal(CSAM(shape[1], shape[0]).double(), x.to(memory_format=torch.channels_last) if channels_last else x)


@pytest.mark.parametrize("order", [torch.contiguous_format, torch.channels_last])
def test_large_volumes_go_block_by_block(monkeypatch, order):
    monkeypatch.setattr(passes, "LARGE_BYTES", 1)
    monkeypatch.setattr(passes, "BLOCK_BYTES", 2 * 8 * 5 * 5 * 8)
    assert_literal(CSAM(8, 5).double(), torch.randn(5, 8, 5, 5, dtype=torch.double).to(memory_format=order))


def test_a_cropped_input_is_literal_and_its_output_can_be_changed_in_place():
    block, x = CSAM(8, 5).double().eval(), torch.randn(5, 8, 9, 9, dtype=torch.double)[:, :, 2:, ::2]
    assert_literal(block, x)
    found, expected = block(x[None])[0].relu_(), literal.csam(block, x).relu()
    torch.testing.assert_close(torch.autograd.grad(found.sum(), x), torch.autograd.grad(expected.sum(), x))


@pytest.mark.parametrize("seed", range(5))
def test_every_parameter_trains(seed):
    torch.manual_seed(seed)
    block = CSAM(16, 6)
    block(torch.randn(1, 6, 16, 8, 8)).square().sum().backward()
    assert [name for name, parameter in block.named_parameters() if not parameter.grad.any()] == []


def test_training_draws_from_the_low_rank_gaussian():
    torch.manual_seed(0)
    gaussian, v = CSAM(4, 3).slice_gate.gaussian, 8 * torch.randn(3)
    with torch.no_grad():
        draws, factor = torch.stack([gaussian(v) for _ in range(6000)]), gaussian.factor(v).view(3, 5)
        covariance = factor @ factor.T + torch.diag(gaussian.log_diagonal(v).exp())
        torch.testing.assert_close(draws.mean(0), gaussian.mean(v), atol=0.05, rtol=0)
        torch.testing.assert_close(draws.T.cov(), covariance, atol=0.06 * float(covariance.max()), rtol=0)


@pytest.mark.parametrize("slices", [1, 3, 20, 45])
def test_inference_repeats_and_volumes_stay_apart_at_any_slice_count(slices):
    block, x = CSAM(8, 20).eval(), torch.randn(2, slices, 8, 6, 6)
    assert torch.equal(block(x), block(x))
    torch.testing.assert_close(block(x)[1:], block(x[1:]))


@pytest.mark.parametrize("offset", [0, -1, -6])  # some or all pixels are negative in every channel
def test_bfloat16_is_close_to_float32(offset):
    torch.manual_seed(0)
    block, x = CSAM(16, 5).eval(), (torch.randn(5, 16, 12, 12) + offset).bfloat16()
    assert torch.equal(passes._channel_maxima(x), x.amax(1))
    x, direction = x.to(memory_format=torch.channels_last).requires_grad_(), torch.randn(x.shape)
    with torch.autocast("cpu", torch.bfloat16):
        output = block(x[None])[0]
    assert output.dtype == torch.bfloat16
    expected = literal.csam(block, x.float())
    torch.testing.assert_close(output.float(), expected, atol=0.01, rtol=0.03)
    found, wanted = (torch.autograd.grad((y * direction).sum(), x)[0].float() for y in (output, expected))
    assert (found - wanted).norm() < 0.03 * wanted.norm()


@pytest.mark.parametrize("off", [None, *SWITCHES[:3]])
def test_a_batch_in_one_pass_is_each_volume_alone(off):
    block, x = CSAM(8, 5, **({off: False} if off else {})).double().eval(), torch.randn(3, 4, 8, 6, 5).double()
    x.requires_grad_()
    torch.testing.assert_close(*(values_and_gradients(path, x, block) for path in (block._refine_plainly, block)))


def test_each_volume_of_a_batch_draws_its_own_slice_gate():
    assert not torch.equal(*CSAM(4, 3)._refine_plainly(torch.randn(3, 4, 5, 5).expand(2, -1, -1, -1, -1)))


def test_a_traced_graph_is_the_same_with_and_without_gradients():
    block, x = CSAM(4, 5).eval(), torch.randn(1, 5, 4, 6, 6)
    torch.testing.assert_close(torch.jit.trace(block, x, check_trace=True)(x), block(x))


def test_a_graph_captured_at_the_nominal_slice_count_takes_others():
    block, x = CSAM(4, 5).eval(), torch.randn(1, 7, 4, 6, 6)
    graph = torch.jit.trace(block, torch.randn(1, 5, 4, 6, 6), check_trace=False)
    torch.testing.assert_close(graph(x), block(x))
