"""Hand-tuned CPU kernels have their own backward passes, which only eager PyTorch can run."""

import torch


def use_cpu_kernels(x: torch.Tensor) -> bool:
    return x.device.type == "cpu" and not is_capturing()


def is_capturing() -> bool:
    return torch.jit.is_tracing() or torch.compiler.is_compiling()
