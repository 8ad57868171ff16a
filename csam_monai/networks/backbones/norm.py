"""Normalisation followed by leaky ReLU, for features whose batch is the slices of whole volumes."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from csam_monai.networks.eager import is_capturing, needs_plain_backward, use_cpu_kernels
from csam_monai.networks.shared_pass import volumes_in_pass

SLOPE, EPSILON = 0.01, 1e-5
# Below this size a call per slice costs more than torch's copy out of channels-last.
SMALLEST_FUSED_SLICE = 1 << 13


def _instance_norm_gradient(output: Tensor, scales: Tensor, grad: Tensor | None, grad_scales: Tensor | None) -> Tensor:
    """For n = s (x - mean x) over N pixels, with gradient g: s (g - mean g - n mean(g n)). ds/dx = -s^2 n / N."""
    pixels, per_channel = list(range(2, output.dim())), [*scales.shape] + [1] * (output.dim() - 2)
    normalised, scales = F.leaky_relu(output, 1 / SLOPE), scales.view(per_channel)
    result = torch.zeros_like(output)
    if grad is not None:
        grad = torch.where(output > 0, grad, SLOPE * grad)
        along_normalised = (grad * normalised).mean(pixels, keepdim=True)
        result = scales * (grad - grad.mean(pixels, keepdim=True) - normalised * along_normalised)
    if grad_scales is not None:
        result = result - grad_scales.reshape(per_channel) * scales**2 * normalised / output.shape[2:].numel()
    return result


class _InstanceNormInPlace(torch.autograd.Function):
    """One slice at a time, in cache and in channels-last, which torch's instance norm would copy out of and back into.

    Leaky ReLU can be inverted, so the backward pass needs only the output, which the next convolution keeps anyway.
    Second derivatives also pass through the reciprocal deviations (L, C), so those are a second output.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        scales = []
        for image in x.split(1):
            normalised, _, scale = torch.native_batch_norm(image, None, None, None, None, True, 0.0, EPSILON)
            torch.ops.aten.leaky_relu.out(normalised, SLOPE, out=image)
            scales.append(scale)
        stacked = torch.stack(scales)
        ctx.mark_dirty(x)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x, stacked)
        return x, stacked

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, grad_scales: Tensor | None) -> Tensor:
        output, scales = ctx.saved_tensors
        if grad is None or grad_scales is not None or needs_plain_backward(grad):
            return _instance_norm_gradient(output, scales, grad, grad_scales)
        scales = scales.to(torch.promote_types(scales.dtype, torch.float32))
        zero, one = torch.zeros_like(scales[0]), torch.ones_like(scales[0])
        result = torch.empty_like(output)
        for image, grad_image, scale, into in zip(output.split(1), grad.split(1), scales, result.split(1), strict=True):
            torch.ops.aten.leaky_relu_backward.grad_input(grad_image, image, SLOPE, True, grad_input=into)
            normalised = F.leaky_relu(image, 1 / SLOPE)
            into.copy_(
                torch.ops.aten.native_batch_norm_backward(
                    into, normalised, scale, None, None, zero, one, True, EPSILON, [True, False, False]
                )[0]
            )
        return result


class InstanceNormAct(nn.Module):
    """The paper's: statistics per slice and channel, no affine terms. May overwrite its input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.slope = SLOPE

    def forward(self, x: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            # Autograd lets no function with two outputs overwrite a view.
            may_overwrite = use_cpu_kernels(x) and not (x.requires_grad and x._base is not None)
            if may_overwrite and x.shape[1:].numel() >= SMALLEST_FUSED_SLICE:
                return _InstanceNormInPlace.apply(x)[0]
        return F.leaky_relu(F.instance_norm(x), self.slope)


class VolumeNormAct(nn.Module):
    """Statistics per channel over the whole volume, in training and inference alike, with affine terms."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.slope = SLOPE
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            if is_capturing():  # ONNX runtimes have no batch norm on the batch's own statistics
                as_one_image = x.transpose(0, 1).flatten(1, 2)[None]
                y = F.instance_norm(as_one_image, weight=self.weight, bias=self.bias)
                return F.leaky_relu(y[0].view_as(x.transpose(0, 1)).transpose(0, 1), self.slope)
            if volumes_in_pass() > 1:
                return F.leaky_relu(self._each_volume(x), self.slope)
        return F.leaky_relu_(F.batch_norm(x, None, None, self.weight, self.bias, True), self.slope)

    @torch.jit.unused
    def _each_volume(self, x: Tensor) -> Tensor:
        by_pixel = x.movedim(1, -1)
        volumes = by_pixel.reshape(volumes_in_pass(), -1, x.shape[1])
        normalised = F.instance_norm(volumes.mT, weight=self.weight, bias=self.bias)
        return normalised.mT.reshape(by_pixel.shape).movedim(-1, 1)


NORMS = {"instance": InstanceNormAct, "volume": VolumeNormAct}
