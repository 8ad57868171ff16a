"""When the hand-tuned CPU kernels may run. Plain operations serve everywhere else."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad


def use_cpu_kernels(x: Tensor) -> bool:
    """They run only in eager PyTorch, and their sums would overflow in float16."""
    return x.device.type == "cpu" and x.dtype != torch.float16 and not is_capturing() and not is_transformed()


def is_capturing() -> bool:
    return torch.jit.is_tracing() or torch.compiler.is_compiling()


def is_transformed() -> bool:
    """Whether a `torch.func` transform or forward-mode differentiation is at work."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def needs_plain_backward(*grads: Tensor) -> bool:
    """Whether this backward pass is itself differentiated or batched, and so cannot work in place."""
    return torch.is_grad_enabled() or is_transformed() or any(map(torch._C._functorch.is_legacy_batchedtensor, grads))


def plain_backward(function: Callable[..., Any], inputs: Sequence[Tensor], grads: Sequence[Tensor]) -> list[Any]:
    """Each input's gradient by autograd, from `function` run again. None for an input that needs none."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # One input may descend from another. The gradient of a view leaves that path out.
        views = [tensor.view_as(tensor) for tensor in inputs]
        outputs = function(*views)
    wanted = [view for view in views if view.requires_grad]
    found = iter(torch.autograd.grad(outputs, wanted, grads, create_graph=create_graph))
    return [next(found) if view.requires_grad else None for view in views]
