"""Muon for kernels and matrices. torch's own takes only matrices, and needs a second optimiser for the rest."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from csam_monai.runtime import has_bfloat16

NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # Jordan et al., 2024
STEPS = 5
# Rounding errors grow twelvefold in each step taken on the Gram matrix alone, so it is made anew between these runs.
STEPS_ON_ONE_GRAM = (2, 2, 1)
# On a GPU, matrices whose short sides are within the same one of these bounds are padded into one batch.
SHARED_SIDES = (64, 256)
SMALLEST_SIDE = 16
ADAM_UPDATE_RMS = 0.2


def _newton_schulz(x: Tensor) -> Tensor:
    """X <- (a + b G + c G^2) X with G = X X^T, on a wide matrix or a batch of them."""
    a, b, c = NEWTON_SCHULZ
    add_product = torch.addmm if x.dim() == 2 else torch.baddbmm
    for _ in range(STEPS):
        gram = x @ x.mT
        x = add_product(x, add_product(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def _newton_schulz_on_gram(x: Tensor) -> Tensor:
    """The same for one matrix. A step X <- F X takes G to F G F, so most products can be of small square matrices."""
    a, b, c = NEWTON_SCHULZ

    def factor_for(gram: Tensor) -> Tensor:
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        diagonal = factor.diagonal()
        diagonal.copy_(diagonal.to(torch.float64) + a)  # an addition in bfloat16 would round `a` first
        return factor

    for steps in STEPS_ON_ONE_GRAM:
        gram = x @ x.T
        product = factor = factor_for(gram)
        for _ in range(steps - 1):
            gram = factor @ gram @ factor
            factor = factor_for(gram)
            product = factor @ product
        x = product @ x
    return x


def _working_dtype(matrix: Tensor) -> torch.dtype:
    return torch.bfloat16 if has_bfloat16(matrix.device) else torch.promote_types(matrix.dtype, torch.float32)


def _one_by_one(matrices: list[Tensor]) -> Iterator[tuple[int, Tensor]]:
    for index, matrix in enumerate(matrices):
        x = matrix.div_(matrix.norm() + 1e-12).to(_working_dtype(matrix))
        saves_arithmetic = x.shape[1] >= 2 * x.shape[0]
        yield index, _newton_schulz_on_gram(x) if saves_arithmetic else _newton_schulz(x)


def _in_batches(matrices: list[Tensor]) -> Iterator[tuple[int, Tensor]]:
    """Rows and columns of zeros stay zero and change nothing else, so matrices of different shapes share the steps."""
    batches = defaultdict(list)
    for index, matrix in enumerate(matrices):
        bound = next((side for side in SHARED_SIDES if len(matrix) <= side), matrix.shape)
        batches[matrix.device, bound].append(index)
    for indices in batches.values():
        shapes, first = [matrices[index].shape for index in indices], matrices[indices[0]]
        padded = first.new_zeros(len(shapes), *map(max, zip(*shapes, strict=True)), dtype=_working_dtype(first))
        for index, (rows, columns), into in zip(indices, shapes, padded, strict=True):
            into[:rows, :columns] = matrices[index]
        padded /= torch.linalg.vector_norm(padded, dim=(1, 2), keepdim=True) + 1e-12
        for index, (rows, columns), result in zip(indices, shapes, _newton_schulz(padded), strict=True):
            yield index, result[:rows, :columns]


def orthogonalised(matrices: list[Tensor]) -> Iterator[tuple[int, Tensor]]:
    """Each matrix's index, and the same singular vectors with every singular value near 1. May overwrite the matrices.

    A CPU is spared arithmetic, and a GPU launches.
    """
    is_tall = [matrix.shape[0] > matrix.shape[1] for matrix in matrices]
    wide = [matrix.T if tall else matrix for matrix, tall in zip(matrices, is_tall, strict=True)]
    for index, result in (_one_by_one if matrices[0].device.type == "cpu" else _in_batches)(wide):
        yield index, result.T if is_tall[index] else result


def _is_kernel(parameter: Tensor) -> bool:
    return parameter.dim() >= 2 and min(len(parameter), parameter.shape[1:].numel()) >= SMALLEST_SIDE


class Muon(torch.optim.AdamW):
    """Kernels step along their orthogonalised Nesterov momentum, and all other parameters as in AdamW.

    Both steps have the same typical size, so one learning rate and one weight decay serve. A step uses up the kernels'
    gradients.
    """

    def __init__(self, params: Any, *, lr: float, weight_decay: float = 0.0, momentum: float = 0.95) -> None:
        super().__init__(params, lr=lr, weight_decay=weight_decay)
        self.momentum = momentum

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None, rate: Tensor | None = None) -> Any:
        """A `rate` on the GPU stands in for the learning rate, so that the step can be recorded as a graph."""
        with torch.enable_grad():
            loss = closure() if closure else None
        for own in self.param_groups:
            group = own if rate is None else own | {"lr": rate}
            stepping = [parameter for parameter in group["params"] if parameter.grad is not None]
            if kernels := [parameter for parameter in stepping if _is_kernel(parameter)]:
                self._step_kernels(kernels, group)
            if others := [parameter for parameter in stepping if not _is_kernel(parameter)]:
                self._step_others(others, group)
        return loss

    def _states(self, parameters: list[Any], *names: str) -> list[list[Tensor]]:
        """For each name, that tensor of every parameter. AdamW expects a step count in every state that it loads."""
        for parameter in parameters:
            if not self.state[parameter]:
                averages = {name: torch.zeros_like(parameter) for name in names if name != "step"}
                self.state[parameter] = {"step": torch.zeros(()), **averages}
        return [[self.state[parameter][name] for parameter in parameters] for name in names]

    def _step_kernels(self, kernels: list[Any], group: dict[str, Any]) -> None:
        (momenta,) = self._states(kernels, "momentum")
        directions = [kernel.grad for kernel in kernels]
        torch._foreach_lerp_(momenta, directions, 1 - self.momentum)
        torch._foreach_lerp_(directions, momenta, self.momentum)
        rate = group["lr"]
        torch._foreach_mul_(kernels, 1 - rate * group["weight_decay"])
        # Kernels are channels-last, so flattening them in this order copies nothing.
        for index, update in orthogonalised([direction.movedim(1, -1).flatten(1) for direction in directions]):
            rows = kernels[index].movedim(1, -1)
            if isinstance(rate, Tensor):
                rows.addcmul_(update.reshape(rows.shape), rate, value=-ADAM_UPDATE_RMS * max(update.shape) ** 0.5)
            else:
                rows.add_(update.reshape(rows.shape), alpha=-rate * ADAM_UPDATE_RMS * max(update.shape) ** 0.5)
            kernels[index].grad = None

    def _step_others(self, parameters: list[Any], group: dict[str, Any]) -> None:
        names = ["step", "exp_avg", "exp_avg_sq"] + ["max_exp_avg_sq"] * group["amsgrad"]
        steps, means, squares, *largest = self._states(parameters, *names)
        # AdamW counts beside the rate: on the GPU in a graph, and else on the host.
        capturable = isinstance(group["lr"], Tensor)
        steps = [step.to(group["lr"].device if capturable else "cpu") for step in steps]
        for parameter, step in zip(parameters, steps, strict=True):
            self.state[parameter]["step"] = step
        largest_squares = largest[0] if largest else []
        tensors = parameters, [parameter.grad for parameter in parameters], means, squares, largest_squares, steps
        options = {name: group[name] for name in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
        adamw(
            *tensors, foreach=True, capturable=capturable, beta1=group["betas"][0], beta2=group["betas"][1], **options
        )
