"""A way around a fault in oneDNN's bfloat16 3D convolution.

On a volume with fewer slices than its kernel, it gives wrong weight gradients or corrupts memory (seen in torch 2.14).
It is right when the input comes already padded.
"""

from torch import Tensor, nn


def _choose_padding(conv: nn.Conv3d, inputs: tuple[Tensor]) -> None:
    shallow = inputs[0].device.type == "cpu" and inputs[0].shape[2] < conv.kernel_size[0]
    conv.padding_mode = "constant" if shallow else "zeros"  # type: ignore[assignment]


def pad_shallow_volumes(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv3d) and layer.padding_mode == "zeros":
            layer.register_forward_pre_hook(_choose_padding)
