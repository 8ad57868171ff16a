import pytest
import torch
import torch.nn.functional as F

from csam_monai.networks.backbones.upconv import FEWEST_CHANNELS_TO_MIX_FIRST, UpConv


@pytest.mark.parametrize("size", [(1, 1), (3, 5)])
def test_mixing_first_is_upsampling_then_convolving(size):
    torch.manual_seed(0)
    up = UpConv(2, FEWEST_CHANNELS_TO_MIX_FIRST, 4).double()
    x = torch.randn(2, FEWEST_CHANNELS_TO_MIX_FIRST, *size, dtype=torch.double, requires_grad=True)
    expected = F.conv2d(F.interpolate(x, scale_factor=2, mode="bilinear"), up[1].weight, up[1].bias, padding=1)
    direction, found = torch.randn_like(expected), up(x)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, [x, *up.parameters()], direction) for y in (found, expected)))
    torch.testing.assert_close(torch.jit.script(up)(x), expected)
